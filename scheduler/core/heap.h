/* A binary heap of nodes that live inside their owners, so that any of them can be removed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The lowest rank comes first, compared left to right. A rank may change only out of the heap. */
struct bf_heap_node {
    int64_t rank[3];
    size_t place; /* from 1; 0 when in no heap */
};

/* Zeroed is empty. */
struct bf_heap {
    struct bf_heap_node **nodes;
    size_t count;
    size_t capacity;
};

void bf_heap_add(struct bf_heap *heap, struct bf_heap_node *node);
/* Does nothing if the node is in no heap. */
void bf_heap_remove(struct bf_heap *heap, struct bf_heap_node *node);
/* NULL if it is empty. */
struct bf_heap_node *bf_heap_first(const struct bf_heap *heap);
void bf_heap_free(struct bf_heap *heap);
