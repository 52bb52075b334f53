/* The commands that the worker has asked for: their input, output, deadlines and ends. */
#pragma once

#include "worker/init/link.h"

#include <sys/types.h>

/* Takes the connection, for a new command or for the one that already has the request's id. */
void commands_run(struct connection *connection, const struct bf_frame *request);
/* An ACK, KILL, SIGNAL or RESIZE. */
void commands_obey(const struct bf_frame *order);
void commands_reaped(pid_t pid, int exit_code);
/* One turn of the loop. */
void commands_serve(void);
