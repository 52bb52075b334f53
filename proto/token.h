/* A token is "bfc_SECRET" for a client or "bfw_SECRET" for a worker, followed by ".PIN" if the
 * scheduler made its own certificate. The whole of it is sent as the bearer. */
#pragma once

#include "base/http_client.h"

/* Of the routes that clients use. Raised only when old clients could not follow. */
#define BF_API_LEVEL 1

/* The token in `file`, or else in BOXFLEET_TOKEN; the caller frees it. NULL with BF_EINPUT if
 * there is none. */
char *bf_token_load(const char *file, struct bf_err *err);

/* How a client or a worker reaches a scheduler. */
struct bf_address {
    char *url;                /* with no slash at its end: append "/v1/..." */
    struct bf_http_peer peer; /* points into this struct's own strings */
    char *token;
    char *socket;
};

/* url is http://HOST:PORT (loopback only, since the token would travel in the clear), https://...,
 * HOST:PORT, or unix:PATH for the local scheduler, which takes no token. Otherwise the token is
 * read as by bf_token_load. SSL_CERT_FILE names the authority of a user's own certificate. */
int bf_address_open(const char *url, const char *token_file, struct bf_address *out,
                    struct bf_err *err);
void bf_address_free(struct bf_address *address);
