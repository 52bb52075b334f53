#include "worker/gateway/shares.h"

#include <stdlib.h>

/* With a margin, since requests do not all take as long to arrive. */
#define MINUTE_MS 60500

struct bf_share_state *bf_share_get(struct bf_share_state **table, const char *group,
                                    const char *meter)
{
    if (meter == NULL)
        return NULL;
    BF_FREE char *key = bf_format("%s %s", group, meter);
    struct bf_share_state *share;
    HASH_FIND_STR(*table, key, share);
    if (share == NULL) {
        share = BF_NEW(struct bf_share_state);
        share->key = BF_TAKE(key);
        HASH_ADD_KEYPTR(hh, *table, share->key, strlen(share->key), share);
    }
    return share;
}

static int64_t start_at(const struct bf_share_state *share, size_t index)
{
    int64_t start;
    memcpy(&start, share->starts.data + index * sizeof start, sizeof start);
    return start;
}

/* Forgets older starts. */
static size_t recent_starts(struct bf_share_state *share, int64_t now)
{
    size_t count = share->starts.length / sizeof(int64_t), old = 0;
    while (old < count && start_at(share, old) + MINUTE_MS <= now)
        old++;
    if (old > 0)
        bf_buffer_consume(&share->starts, old * sizeof(int64_t));
    return count - old;
}

int64_t bf_share_next_start(struct bf_share_state *share, int64_t now)
{
    size_t count = recent_starts(share, now);
    if (share->amount < 1)
        return INT64_MAX;
    if ((double)count + 1 <= share->amount)
        return now;
    return start_at(share, count - (size_t)share->amount) + MINUTE_MS;
}

void bf_share_note_start(struct bf_share_state *share, int64_t now)
{
    bf_buffer_add(&share->starts, &now, sizeof now);
}

static void forget(struct bf_share_state **table, struct bf_share_state *share)
{
    HASH_DEL(*table, share);
    bf_buffer_free(&share->starts);
    free(share->key);
    free(share);
}

void bf_shares_visit(struct bf_share_state **table, int64_t now, bf_share_visit *visit,
                     void *context)
{
    struct bf_share_state *share, *next;
    HASH_ITER(hh, *table, share, next) {
        size_t used = share->under_way + recent_starts(share, now);
        size_t split = strcspn(share->key, " ");
        BF_FREE char *group = bf_strndup(share->key, split);
        if (used > 0 || share->amount > 0)
            visit(context, &(struct bf_share_use){.group = group,
                                                  .meter = share->key + split + 1,
                                                  .share = share->amount,
                                                  .used = (double)used});
        else if (share->users == 0)
            forget(table, share);
    }
}

void bf_shares_free(struct bf_share_state **table)
{
    while (*table != NULL)
        forget(table, *table);
}
