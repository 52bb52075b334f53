/* Listening and dialling. Descriptors are close-on-exec; failure is -1 with the errno as code. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* Paths may be longer than sockaddr_un holds. Listening replaces what is at the path, and gives a
 * non-blocking socket; connecting gives a blocking one. */
int bf_listen_unix(const char *path, struct bf_err *err);
int bf_connect_unix(const char *path, struct bf_err *err);

struct bf_bound {
    int port;
    bool loopback;
};

/* address is HOST:PORT or [IPV6]:PORT; port 0 takes a free one. May block to look the name up. */
int bf_listen_tcp(const char *address, struct bf_bound *bound, struct bf_err *err);

/* Raises this process's limit on descriptors as far as it may. */
void bf_raise_fd_limit(void);
