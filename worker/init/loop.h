/* The init's event loop. In each turn, every part acts on what is ready and says again what it
 * wants. All descriptors are non-blocking, so a stale "ready" does no harm. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

/* Takes -1. */
void loop_want(int fd, short events);
/* Also true after an error or hang-up, which the next read or write then reports. */
bool loop_ready(int fd, short events);
void loop_wake_at(int64_t when);
/* Monotonic milliseconds. */
int64_t loop_now(void);
/* False if it cannot go on. */
bool loop_wait(void);
/* Closes *fd unless it is -1, and sets it to -1. */
void loop_close(int *fd);
/* Whether the call that just failed only has to be tried again. */
bool loop_would_block(void);
