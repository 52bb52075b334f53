/* Transactions, and the core's changes as rows. */
#include "scheduler/store/private.h"

#include "base/blob.h"
#include "base/files.h"
#include "base/local_disk.h"
#include "base/log.h"
#include "base/units.h"

#include <fcntl.h>
#include <unistd.h>

/* SQLite would make it readable by all, and gives its log the same mode. */
static int create_private(const char *database, struct bf_err *err)
{
    if (bf_is_file(database))
        return 0;
    BF_CLOSE int fd = open(database, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 ? bf_fail(err, errno, "create %s", database) : 0;
}

struct bf_store *bf_store_open(const char *database, const char *blobs, struct bf_err *err)
{
    BF_FREE char *home = bf_path_parent(database);
    if (bf_check_local_disk(home, err) < 0 || create_private(database, err) < 0)
        return NULL;
    (void)bf_reserve_release(database);
    struct bf_sql *sql = bf_sql_open(database, true, err);
    if (sql == NULL || bf_schema_prepare(sql, database, blobs, err) < 0) {
        bf_sql_close(sql);
        return NULL;
    }
    struct bf_store *store = BF_NEW(struct bf_store);
    store->sql = sql;
    store->database = bf_strdup(database);
    store->blobs = bf_strdup(blobs);
    store->secrets = bf_path_join(home, "secrets");
    store->images = bf_path_join(home, "images");
    return store;
}

void bf_store_close(struct bf_store *store)
{
    bf_sql_close(store->sql);
    free(store->database);
    free(store->blobs);
    free(store->secrets);
    free(store->images);
    free(store);
}

void bf_store_begin(struct bf_store *store)
{
    store->now = bf_wall_ms();
    /* A transaction that has read first is refused a busy lock at once, without waiting. */
    bf_sql_run(store->sql, "BEGIN IMMEDIATE", "");
}

static void add_tally(struct bf_store *store, struct tally *kept)
{
    struct tally tally = *kept;
    *kept = (struct tally){0};
    if (tally.unfinished != 0 || tally.running != 0 || tally.queued_after != 0 ||
        tally.box_ms != 0 || tally.spent != 0)
        bf_sql_run(store->sql,
                   "UPDATE groups SET unfinished = unfinished + ?, running = running + ?,"
                   " queued_after = queued_after + ?, box_ms = box_ms + ?, spent = spent + ? WHERE "
                   "key = ?",
                   "lllldl", tally.unfinished, tally.running, tally.queued_after, tally.box_ms,
                   tally.spent, tally.group);
}

void bf_store_add_tally(struct bf_store *store)
{
    for (size_t i = 0; i < TALLIES; i++)
        add_tally(store, &store->tallies[i]);
}

int bf_store_commit(struct bf_store *store, struct bf_err *err)
{
    bf_store_add_tally(store);
    int status = bf_sql_commit(store->sql, err);
    for (size_t i = 0; status == 0 && i < store->dropped_secrets.count; i++)
        bf_secrets_delete(store, store->dropped_secrets.items[i]);
    bf_strings_free(&store->dropped_secrets);
    if (status == 0)
        bf_reserve_refill(store);
    return status;
}

static void tally_job(struct tally *tally, enum bf_job_state state, bool after, int sign)
{
    tally->unfinished += bf_is_finished(state) ? 0 : sign;
    tally->running += state == BF_JOB_RUNNING ? sign : 0;
    tally->queued_after += state == BF_JOB_QUEUED && after ? sign : 0;
}

/* A lost attempt's result is the last that was heard of it, with the loss as its fault. */
static char *lost_result(struct bf_store *store, const struct bf_job_change *change,
                         const char *reported)
{
    const char *evidence = reported == NULL ? change->detail : "its host reconnected too late";
    sqlite3_stmt *row = bf_sql_query(
        store->sql,
        "SELECT json_set(json_remove(coalesce(?1, (SELECT progress FROM notes WHERE job = ?2 AND"
        " attempt = ?3), '{}'), '$.complete'), '$.fault', json_object('kind', ?4, 'evidence', ?5))",
        "tlltt", reported, change->job, change->attempt, bf_fault_names[BF_FAULT_HOST_LOST],
        evidence);
    return bf_sql_row(store->sql, row) ? bf_strdup(bf_sql_text(row, 0)) : NULL;
}

/* Returns its sequence number. */
static int64_t add_event(struct bf_store *store, const struct bf_job_change *change,
                         const char *what, const char *result)
{
    return bf_sql_run(store->sql,
                      "INSERT INTO events (grp, job, previous, at, what, attempt, host, detail,"
                      " result) VALUES (?1, ?2, (SELECT seq FROM states WHERE job = ?2), ?3, ?4,"
                      " ?5, ?6, ?7, ?8)",
                      "llltlttt", change->group, change->job, store->now, what, change->attempt,
                      change->host, change->detail, result);
}

static int64_t add_history(struct bf_store *store, const struct bf_job_change *change,
                           const char *result)
{
    const char *what = bf_event_names[change->event];
    if (change->event == BF_EVENT_LOST || change->event == BF_EVENT_FENCED) {
        BF_FREE char *lost = lost_result(store, change, result);
        return add_event(store, change, what, lost);
    }
    if (change->event == BF_EVENT_STATE)
        return add_event(store, change, bf_job_state_names[change->status.state], NULL);
    if (change->event == BF_EVENT_NONE)
        return 0;
    return add_event(store, change, what, change->event == BF_EVENT_ENDED ? result : NULL);
}

static void save_note(struct bf_store *store, const struct bf_job_change *change,
                      const char *progress)
{
    const struct bf_attempt_status *status = &change->attempt_status;
    if (change->note == BF_NOTE_DELETE)
        bf_sql_run(store->sql, "DELETE FROM notes WHERE job = ? AND attempt = ?", "ll", change->job,
                   change->attempt);
    if (change->note == BF_NOTE_WRITE)
        bf_sql_run(store->sql,
                   "INSERT INTO notes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT"
                   " DO UPDATE SET lost = ?4, counted = ?5, starved = ?6, steps = ?7,"
                   " allowance = ?8, spent = ?9, progress = coalesce(?10, progress)",
                   "lltiiilllt", change->job, change->attempt, change->host, status->lost,
                   status->counted, status->starved, status->steps, status->allowance,
                   status->spent, progress);
}

/* An attempt that goes with no result has spent at least what its last progress said. */
static double spent_in_note(struct bf_store *store, const struct bf_job_change *change)
{
    sqlite3_stmt *row = bf_sql_query(
        store->sql, "SELECT " BF_SQL_SPENT("progress") " FROM notes WHERE job = ? AND attempt = ?",
        "ll", change->job, change->attempt);
    return bf_sql_row(store->sql, row) ? sqlite3_column_double(row, 0) : 0;
}

void bf_store_job(struct bf_store *store, const struct bf_job_change *change,
                  const struct bf_printed_result *result)
{
    const struct bf_job_status *status = &change->status;
    int64_t seq = add_history(store, change, result->json);
    bool goes_silently = change->note == BF_NOTE_DELETE && result->json == NULL;
    double spent = goes_silently ? spent_in_note(store, change) : result->spent;
    save_note(store, change, result->json);
    bf_sql_run(store->sql,
               "UPDATE states SET state = ?, seq = max(seq, ?), complete = ?, evicted = ?,"
               " cancelling = ?, used = ?, last_offer = ?, last_ended = ? WHERE job = ?",
               "iliiiiiil", status->state, seq, status->complete, status->evicted,
               status->cancelling, (int)status->used, (int)status->last_offer,
               (int)status->last_ended, change->job);
    struct tally *tally = &store->tallies[change->group % TALLIES];
    if (tally->group != change->group)
        add_tally(store, tally);
    tally->group = change->group;
    tally->box_ms += result->box_ms;
    tally->spent += spent;
    tally_job(tally, change->before, change->after, -1);
    tally_job(tally, status->state, change->after, 1);
}

void bf_store_output(struct bf_store *store, int64_t group, const char *owner, const char *blob)
{
    struct bf_err err;
    if (bf_blob_sync(store->blobs, blob, &err) < 0)
        bf_log(BF_WARNING, "a result's output is not safe on disk: %s", err.msg);
    bf_store_name_blob(store, group, owner, blob);
}

int64_t bf_store_group_event(struct bf_store *store, int64_t group, const char *what,
                             const char *detail)
{
    return bf_sql_run(store->sql, "INSERT INTO events (grp, at, what, detail) VALUES (?, ?, ?, ?)",
                      "lltt", group, store->now, what, detail);
}

void bf_store_group(struct bf_store *store, const struct bf_group_change *change)
{
    bf_sql_run(store->sql,
               "UPDATE groups SET state = ?1, reason = ?2,"
               " detail = coalesce(?3, CASE WHEN reason = ?2 THEN detail END) WHERE key = ?4",
               "ittl", (int)change->state, change->reason, change->detail, change->group);
    bf_store_group_event(store, change->group, bf_group_state_names[change->state], change->reason);
}

void bf_store_spending(struct bf_store *store, int64_t group, size_t meter,
                       const struct bf_spending *spending)
{
    bf_sql_run(store->sql,
               "UPDATE meters SET settled = ?, samples = ?, total = ?, squares = ?"
               " WHERE grp = ? AND place = ?",
               "llddli", spending->settled, spending->samples, spending->sum, spending->squares,
               group, (int)meter);
}

void bf_store_host(struct bf_store *store, const char *name, const char *json)
{
    if (json != NULL)
        bf_sql_run(store->sql,
                   "INSERT INTO hosts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET json = ?2", "tt",
                   name, json);
    else
        bf_sql_run(store->sql, "DELETE FROM hosts WHERE name = ?", "t", name);
}
