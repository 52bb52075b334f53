/* Messages on stderr: plain for a person, one JSON object a line for a daemon. Any thread. */
#pragma once

#include "base/error.h"

enum bf_level { BF_DEBUG, BF_INFO, BF_WARNING, BF_ERROR };

/* From now on, write JSON lines that name this component. BOXFLEET_DEBUG=1 shows BF_DEBUG. */
void bf_log_as_daemon(const char *component);
/* The message is made printable, so it may hold text from tasks and boxes. */
void bf_log(enum bf_level level, const char *fmt, ...) BF_PRINTF(2);
