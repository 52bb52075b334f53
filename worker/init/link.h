/* The init's connections to the worker. */
#pragma once

#include "proto/link.h"

struct connection {
    int fd; /* -1 if closed */
    struct bf_buffer received;
};

/* Takes the token out of the environment, and enters the socket's folder. False with errno. */
bool link_start(void);
/* A non-blocking socket that has sent its hello, or -1 if the worker is away or busy. */
int link_dial(uint16_t port);

/* Reads what has come, if the loop says so. False once the worker has closed it. */
bool connection_receive(struct connection *connection);
/* The first frame, if all of it is there. It lives until the next pop or receive. */
bool connection_peek(const struct connection *connection, struct bf_frame *frame);
void connection_pop(struct connection *connection);
/* Moves it, and leaves the original closed. */
struct connection connection_take(struct connection *connection);
void connection_close(struct connection *connection);
