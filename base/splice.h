/* Copies between two sockets, both ways, with back-pressure. The end of one direction is passed on,
 * and the other direction goes on until it ends too or its reader has closed. */
#pragma once

#include "base/loop.h"

/* The socket becomes the splice's, and non-blocking. The functions are for a layer such as TLS:
 * they behave as recv, send, shutdown(SHUT_WR) and close do, and NULL means just those. */
struct bf_splice_end {
    int fd;
    void *layer;
    ssize_t (*receive)(void *layer, void *into, size_t room);
    ssize_t (*send)(void *layer, const void *bytes, size_t length);
    void (*finish)(void *layer);
    void (*close)(void *layer);
};

struct bf_splice;

/* `closed`, which may be NULL, is called once both sockets are closed, never before this returns;
 * the splice is then gone. */
struct bf_splice *bf_splice_start(uv_loop_t *loop, struct bf_splice_end a, struct bf_splice_end b,
                                  bf_callback *closed, void *context);
/* Closes both now; `closed` is not called. */
void bf_splice_stop(struct bf_splice *splice);
