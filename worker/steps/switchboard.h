/* The worker's end of a box's link (proto/link.h): it listens, turns away all that cannot prove
 * itself to be the init, holds the control connection, and hands out the spares. On the loop. */
#pragma once

#include "base/loop.h"
#include "proto/link.h"

/* It may be freed inside any of these. None fires from inside a call. */
struct bf_switchboard_events {
    void (*linked)(void *owner, int64_t boot);
    void (*lost)(void *owner);
    void (*relay)(void *owner, int64_t port, int fd);
    /* The init has not dialled for five minutes, though it is connected. */
    void (*silent)(void *owner);
    /* The init is of another version, or of a container that was started again. */
    void (*unusable)(void *owner, const char *why);
};

struct bf_switchboard_setup {
    uv_loop_t *loop;
    const char *folder;
    const char *token;
    int64_t boot;                    /* of the init that was here before, or 0 */
    const struct bf_buffer *control; /* the fields of the CONTROL frame */
    const struct bf_switchboard_events *events;
    void *owner;
};

/* A wish for a connection to the init, inside whatever has it. */
struct bf_dial {
    void (*connected)(struct bf_dial *dial, int fd);
    bool waiting;
    struct bf_dial *prev, *next;
};

struct bf_switchboard;

/* Copies what it needs of the setup. */
struct bf_switchboard *bf_switchboard_new(const struct bf_switchboard_setup *setup,
                                          struct bf_err *err);
void bf_switchboard_free(struct bf_switchboard *board);
bool bf_switchboard_linked(const struct bf_switchboard *board);

/* Wishes are served in order, perhaps before this returns, and only while linked. */
void bf_switchboard_dial(struct bf_switchboard *board, struct bf_dial *dial);
void bf_switchboard_cancel(struct bf_switchboard *board, struct bf_dial *dial);
/* Sends a frame on the control connection. It is dropped while there is none. */
void bf_switchboard_order(struct bf_switchboard *board, int type, const struct bf_buffer *fields);
