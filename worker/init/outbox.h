/* A command's frames on their way to the worker, kept until it has stored them.
 *
 * Output that must all arrive makes the command wait while the outbox is full. A log never does for
 * long: past its head, or while the worker is away, it goes into a ring that keeps the end. */
#pragma once

#include "proto/link.h"

struct outbox {
    bool is_log;
    struct bf_buffer frames; /* from the offset `stored` on */
    int64_t stored;
    int64_t sent;
    int64_t full_since;
    char *ring;
    int64_t ring_total; /* bytes that went into the ring since it was last emptied */
    int64_t left_out;
};

/* Whether to read more of the command's output now. */
bool outbox_accepts(struct outbox *outbox, bool connected);
void outbox_add_output(struct outbox *outbox, int type, const char *bytes, size_t length);
/* The last frame. */
void outbox_add_exit(struct outbox *outbox, const struct bf_buffer *fields);
void outbox_acknowledge(struct outbox *outbox, int64_t offset);
/* Sends what the socket takes. False if the connection is broken. */
bool outbox_send(struct outbox *outbox, int fd);
void outbox_free(struct outbox *outbox);
