/* Moves blobs between a folder and a scheduler. Every call blocks. A transfer that breaks goes on
 * from where it was, and what arrives is checked against its name. */
#pragma once

#include "proto/token.h"

struct bf_transfer {
    struct bf_http *http; /* from bf_http_new(NULL); interrupting it ends the call with EINTR */
    const struct bf_address *address;
    const char *blobs;
    double patience_seconds; /* with no progress for so long, it fails with BF_EUNREACHABLE */
    int64_t bytes;           /* grows by what is received */
};

/* Does nothing if the folder has it. BF_EMISSING if the scheduler does not. */
int bf_transfer_fetch(struct bf_transfer *transfer, const char *blob, struct bf_err *err);
/* Sends those that the scheduler lacks. They are on its disk when this returns. */
int bf_transfer_send(struct bf_transfer *transfer, const struct bf_strings *blobs,
                     struct bf_err *err);

#define BF_MAX_BLOBS_ASKED 10000 /* in one call of /v1/blobs/missing */
