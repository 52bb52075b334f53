/* The order in which trials start. It follows from the manifest alone, and stored runs rely on it.
 */
#pragma once

#include "bench/run/manifest.h"

/* One task and repeat; its arms take neighbouring positions, starting with `first_arm`. */
struct bf_slot {
    size_t task; /* an index into the manifest's tasks */
    int64_t repeat;
    size_t first_arm;
};

/* The tasks of the sample, as indexes; returns their count. A larger sample holds a smaller one. */
size_t bf_order_sample(const struct bf_manifest *manifest, size_t **tasks);
/* Every task of the sample once before any twice, each round in a new shuffle. Returns the count.
 */
size_t bf_order_draw(const struct bf_manifest *manifest, struct bf_slot **slots);
