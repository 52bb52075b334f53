/* Starts a command's first process. */
#pragma once

#include "proto/link.h"

#include <sys/types.h>

/* The init's ends of the child's descriptors: non-blocking, or -1. On a terminal, input and the
 * first output are both the terminal's master. */
struct child {
    pid_t pid;
    int input;
    int outputs[2]; /* stdout and stderr */
    int report;     /* gives why it could not start, or nothing; ends once that is known */
};

/* request is a RUN frame. Never blocks. */
int spawn(const struct bf_frame *request, struct child *child, struct bf_err *err);
/* Sets the terminal's size from a frame's rows and columns. */
void spawn_resize(int terminal, const struct bf_frame *frame);
