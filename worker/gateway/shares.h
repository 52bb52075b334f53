/* This host's shares of the limits on requests at once and in a minute. No I/O and no clock. */
#pragma once

#include "base/buffer.h"
#include "worker/gateway/gateway.h"

#include <uthash.h>

struct bf_share_state {
    char *key; /* the group, a space and the meter */
    double amount;
    size_t users;            /* turns that point to it */
    size_t under_way;        /* for a limit at once */
    struct bf_buffer starts; /* for a limit in a minute: int64_t times, oldest first */
    UT_hash_handle hh;
};

/* Finds or makes it. A NULL meter gives NULL. */
struct bf_share_state *bf_share_get(struct bf_share_state **table, const char *group,
                                    const char *meter);
/* When the next request may start under a limit in a minute; INT64_MAX with no share. */
int64_t bf_share_next_start(struct bf_share_state *share, int64_t now);
void bf_share_note_start(struct bf_share_state *share, int64_t now);
/* Also forgets the shares that are neither granted nor in use. */
void bf_shares_visit(struct bf_share_state **table, int64_t now, bf_share_visit *visit,
                     void *context);
void bf_shares_free(struct bf_share_state **table);
