#include "bench/run/order.h"

#include "base/hash.h"

static void shuffle(size_t *items, size_t count, uint64_t *state)
{
    for (size_t i = count; i > 1; i--) {
        size_t other = bf_seeded_below(state, i);
        size_t item = items[i - 1];
        items[i - 1] = items[other];
        items[other] = item;
    }
}

static size_t draw_sample(const struct bf_manifest *manifest, size_t **tasks, uint64_t *state)
{
    *state = (uint64_t)manifest->settings.seed;
    *tasks = bf_calloc(manifest->task_count, sizeof **tasks);
    for (size_t i = 0; i < manifest->task_count; i++)
        (*tasks)[i] = i;
    shuffle(*tasks, manifest->task_count, state);
    size_t sample = (size_t)manifest->settings.sample;
    return sample > 0 && sample < manifest->task_count ? sample : manifest->task_count;
}

size_t bf_order_sample(const struct bf_manifest *manifest, size_t **tasks)
{
    uint64_t state = 0;
    return draw_sample(manifest, tasks, &state);
}

size_t bf_order_draw(const struct bf_manifest *manifest, struct bf_slot **slots)
{
    uint64_t state = 0;
    BF_FREE size_t *tasks = NULL;
    size_t task_count = draw_sample(manifest, &tasks, &state);
    size_t count = 0;
    *slots = bf_calloc(task_count * (size_t)manifest->settings.repeats, sizeof **slots);
    for (int64_t repeat = 1; repeat <= manifest->settings.repeats; repeat++) {
        shuffle(tasks, task_count, &state);
        /* The first arm on a host waits for the image, so no arm is always first. */
        for (size_t i = 0; i < task_count; i++)
            (*slots)[count++] =
                (struct bf_slot){tasks[i], repeat, bf_seeded_below(&state, manifest->arm_count)};
    }
    return count;
}
