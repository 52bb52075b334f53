/* One command in a box, from the worker's side. Launching an id again, as after a restart, picks
 * the command up where its transcript ends and never starts it twice. On the loop. */
#pragma once

#include "worker/steps/switchboard.h"
#include "worker/steps/transcript.h"

/* It may be freed inside any of these. None fires from inside a call. */
struct bf_launch_events {
    /* A STDOUT or STDERR frame, which is already in the transcript if there is one. */
    void (*output)(void *owner, const struct bf_frame *frame);
    /* Optional: the input's backlog is gone. */
    void (*input_taken)(void *owner);
    /* `failure` is not NULL if this host could not keep the transcript. */
    void (*ended)(void *owner, const struct bf_stream_end *end, const struct bf_err *failure);
};

struct bf_launch_setup {
    uv_loop_t *loop;
    struct bf_switchboard *board;
    int64_t id;
    const struct bf_buffer *fields; /* of its RUN frame, but for id and offset */
    const char *transcript;         /* its path, or NULL to store nothing */
    const struct bf_launch_events *events;
    void *owner;
};

struct bf_launch;

/* Copies what it needs of the setup. Past BF_EXEC_OUTPUT_LIMIT of transcript, the command is killed
 * as BF_END_DISK. */
struct bf_launch *bf_launch_start(const struct bf_launch_setup *setup);
/* Leaves the command as it is, unless it is BF_RUN_BOUND. Takes NULL. */
void bf_launch_free(struct bf_launch *launch);

void bf_launch_kill(struct bf_launch *launch, enum bf_step_end end);
/* Passes on a client's STDIN, RESIZE or SIGNAL. Returns the bytes of input that wait. */
size_t bf_launch_feed(struct bf_launch *launch, const struct bf_frame *frame);
/* The input that follows starts again from its first byte. */
void bf_launch_rewind_input(struct bf_launch *launch);
void bf_launch_pause_output(struct bf_launch *launch, bool paused);
