/* The CPU and memory of the fleet, and of its first hosts, over time. No I/O.
 * It starts fine and grows coarser as it fills, until it spans half a day. */
#pragma once

#include "base/json.h"

struct bf_load_history;

struct bf_load_history *bf_load_history_new(void);
void bf_load_history_free(struct bf_load_history *history);

/* hosts is the array that `boxfleet hosts --json` has. Returns the time until the next is due. */
int64_t bf_load_history_add(struct bf_load_history *history, int64_t now_ms, const cJSON *hosts);
/* {"times": [MS], "fleet": SERIES, "hosts": {NAME: SERIES}}. SERIES has, for each time, null or
 * [cpus, cpus reserved, cpus used, MiB, MiB reserved, MiB used]. */
cJSON *bf_load_history_json(const struct bf_load_history *history);
