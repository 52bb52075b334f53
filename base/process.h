/* Runs another program and waits for it. Blocks, so a daemon calls it from bf_work. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

struct bf_process {
    const char *const *argv; /* argv[0] is looked up in our own PATH */
    const char *const *env;  /* NULL for ours */
    const char *dir;         /* NULL for ours */
    const void *input;       /* its whole stdin */
    size_t input_length;
    int in_fd;              /* above 0: its stdin, in place of `input` */
    int out_fd;             /* above 0: its stdout goes there, not into `out` */
    size_t max_output;      /* for each of out and errors; 0 for 64 MiB */
    double timeout_seconds; /* 0 for none */

    int exit_code; /* 128 + N after signal N */
    struct bf_buffer out;
    struct bf_buffer errors;
};

#define BF_PROCESS BF_AUTO(bf_process_free) struct bf_process

/* Returns 0 whatever the exit code. Fails if the program cannot start (ENOENT if it is missing),
 * or is killed for time (ETIMEDOUT) or for too much output (BF_ELIMIT). */
int bf_process_run(struct bf_process *process, struct bf_err *err);
/* The same, and an exit code other than 0 fails with the end of its stderr. */
int bf_process_check(struct bf_process *process, struct bf_err *err);
void bf_process_free(struct bf_process *process);
