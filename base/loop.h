/* Timers and pool work on libuv, with the lifetime of their handles taken care of. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <uv.h>

typedef void bf_callback(void *context);

struct bf_timer;
struct bf_timer *bf_timer_new(uv_loop_t *loop, bf_callback *fire, void *context);
/* Fires once. Starting a running timer moves it. */
void bf_timer_start(struct bf_timer *timer, uint64_t delay_ms);
void bf_timer_repeat(struct bf_timer *timer, uint64_t interval_ms);
void bf_timer_stop(struct bf_timer *timer);
bool bf_timer_running(const struct bf_timer *timer);
/* It never fires again. Takes NULL, and may be called from the timer's own callback. */
void bf_timer_free(struct bf_timer *timer);

/* Calls work on a pool thread, then done on the loop. context must live until then. */
void bf_work(uv_loop_t *loop, bf_callback *work, bf_callback *done, void *context);
