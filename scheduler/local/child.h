/* The local worker's process. It outlives us: at the end of its stdin it finishes its boxes and
 * exits, and the next worker takes over from it. */
#pragma once

#include "base/json.h"

#include <uv.h>

struct bf_child;

/* err has the exit code and the last thing that it logged. The child is gone. */
typedef void bf_child_exited(void *context, const struct bf_err *err);

/* settings is an object of variables. */
struct bf_child *bf_child_start(uv_loop_t *loop, const char *home, const cJSON *settings,
                                bf_child_exited *exited, void *context, struct bf_err *err);
/* Tells it to leave; `exited` follows when it has. */
void bf_child_dismiss(struct bf_child *child);
/* The same, and `exited` is not called. Takes NULL. */
void bf_child_abandon(struct bf_child *child);
