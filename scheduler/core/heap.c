#include "scheduler/core/heap.h"

#include "base/memory.h"

#include <stdlib.h>

static bool comes_before(const struct bf_heap_node *a, const struct bf_heap_node *b)
{
    for (size_t i = 0; i < BF_COUNT(a->rank); i++)
        if (a->rank[i] != b->rank[i])
            return a->rank[i] < b->rank[i];
    return false;
}

static void put(struct bf_heap *heap, size_t place, struct bf_heap_node *node)
{
    heap->nodes[place] = node;
    node->place = place;
}

/* Finds the node its place, starting from a gap. */
static void settle(struct bf_heap *heap, size_t gap, struct bf_heap_node *node)
{
    for (; gap > 1 && comes_before(node, heap->nodes[gap / 2]); gap /= 2)
        put(heap, gap, heap->nodes[gap / 2]);
    for (size_t child = 2 * gap; child <= heap->count; gap = child, child *= 2) {
        if (child < heap->count && comes_before(heap->nodes[child + 1], heap->nodes[child]))
            child++;
        if (!comes_before(heap->nodes[child], node))
            break;
        put(heap, gap, heap->nodes[child]);
    }
    put(heap, gap, node);
}

void bf_heap_add(struct bf_heap *heap, struct bf_heap_node *node)
{
    if (++heap->count >= heap->capacity) {
        heap->capacity = 2 * heap->count;
        heap->nodes = bf_realloc(heap->nodes, heap->capacity, sizeof *heap->nodes);
    }
    settle(heap, heap->count, node);
}

void bf_heap_remove(struct bf_heap *heap, struct bf_heap_node *node)
{
    if (node->place == 0)
        return;
    struct bf_heap_node *last = heap->nodes[heap->count--];
    if (last != node)
        settle(heap, node->place, last);
    node->place = 0;
}

struct bf_heap_node *bf_heap_first(const struct bf_heap *heap)
{
    return heap->count > 0 ? heap->nodes[1] : NULL;
}

void bf_heap_free(struct bf_heap *heap)
{
    free(heap->nodes);
    *heap = (struct bf_heap){0};
}
