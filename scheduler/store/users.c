/* Users, the blobs that each may name, and what each has stored and used. */
#include "scheduler/store/private.h"

#include "base/units.h"
#include "scheduler/store/reader.h"
#include "scheduler/store/upkeep.h"

void bf_store_user(struct bf_store *store, const struct bf_user *user, const char *token_hash)
{
    bf_sql_run(store->sql,
               "INSERT INTO users (name, token_hash, read_only, max_boxes, max_stored_bytes)"
               " VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET token_hash = ?2,"
               " read_only = ?3, max_boxes = ?4, max_stored_bytes = ?5",
               "ttill", user->name, token_hash, user->read_only, user->max_boxes,
               user->max_stored_bytes);
}

static void forget_old_loose_blobs(struct bf_store *store)
{
    bf_sql_run(store->sql, "DELETE FROM loose_blobs WHERE at < ?", "l",
               store->now - BF_LOOSE_BLOB_MS);
}

void bf_store_upload(struct bf_store *store, const char *user, const char *blob)
{
    forget_old_loose_blobs(store);
    bf_sql_run(store->sql,
               "REPLACE INTO loose_blobs VALUES (?1, ?2, iif(EXISTS"
               " (SELECT 1 FROM blobs WHERE blob = ?2 AND owner = ?1), 0, ?3), ?4)",
               "ttll", user, blob, bf_stored_blob_bytes(store->blobs, blob), store->now);
}

void bf_store_name_blob(struct bf_store *store, int64_t group, const char *owner, const char *blob)
{
    bf_sql_run(store->sql,
               "INSERT OR IGNORE INTO blobs (grp, blob, owner, bytes) VALUES (?, ?, ?, ?)", "lttl",
               group, blob, owner, bf_stored_blob_bytes(store->blobs, blob));
    if (!bf_is_admin(owner))
        bf_sql_run(store->sql, "UPDATE loose_blobs SET bytes = 0 WHERE owner = ? AND blob = ?",
                   "tt", owner, blob);
}

void bf_store_bequeath(struct bf_store *store, int64_t group, const char *owner)
{
    bf_sql_run(store->sql,
               "UPDATE users SET (box_ms, spent) = (SELECT users.box_ms + box_ms,"
               " users.spent + spent FROM groups WHERE key = ?) WHERE name = ?",
               "lt", group, owner);
    forget_old_loose_blobs(store);
}

int64_t bf_store_stored_bytes(struct bf_store *store, const char *user)
{
    sqlite3_stmt *row =
        bf_sql_query(store->sql, "SELECT stored_bytes FROM users WHERE name = ?", "t", user);
    return bf_sql_row(store->sql, row) ? sqlite3_column_int64(row, 0) : 0;
}

int bf_store_check_storage(struct bf_store *store, const char *owner, struct bf_err *err)
{
    sqlite3_stmt *row = bf_sql_query(store->sql,
                                     "SELECT stored_bytes, max_stored_bytes FROM users WHERE name ="
                                     " ? AND max_stored_bytes BETWEEN 1 AND stored_bytes - 1",
                                     "t", owner);
    if (!bf_sql_row(store->sql, row))
        return 0;
    return bf_fail(err, BF_ELIMIT,
                   "%s stores %s, which is past their cap of %s; `boxfleet rm` frees space", owner,
                   bf_show_size(sqlite3_column_int64(row, 0)).text,
                   bf_show_size(sqlite3_column_int64(row, 1)).text);
}

bool bf_sql_user_has_blob(struct bf_sql *sql, const char *user, const char *blob, int64_t since)
{
    if (bf_is_admin(user))
        return true;
    sqlite3_stmt *row = bf_sql_query(
        sql,
        "SELECT 1 FROM blobs WHERE blob = ?2 AND owner = ?1 UNION ALL"
        " SELECT 1 FROM loose_blobs WHERE owner = ?1 AND blob = ?2 AND at > ?3 UNION ALL"
        " SELECT 1 FROM blobs CROSS JOIN groups ON key = grp WHERE blob = ?2 AND shared LIMIT 1",
        "ttl", user, blob, since);
    bool found = bf_sql_row(sql, row);
    sqlite3_reset(row);
    return found;
}

/* The margin leaves time for a submission that relies on the answer. */
bool bf_reader_user_has_blob(struct bf_reader *reader, const char *user, const char *blob)
{
    return bf_sql_user_has_blob(reader->sql, user, blob,
                                bf_wall_ms() - BF_LOOSE_BLOB_MS + BF_BLOB_GRACE_MS);
}

int64_t bf_reader_upload_room(struct bf_reader *reader, const char *user)
{
    sqlite3_stmt *row = bf_sql_query(
        reader->sql,
        "SELECT max_stored_bytes - stored_bytes - (SELECT total(bytes) FROM loose_blobs"
        " WHERE owner = name AND at > ?) FROM users WHERE name = ? AND max_stored_bytes > 0",
        "lt", bf_wall_ms() - BF_BLOB_GRACE_MS, user);
    return bf_sql_row(reader->sql, row) ? sqlite3_column_int64(row, 0) : INT64_MAX;
}

/* A group's id has its owner, and `notes` have the attempts that have not ended. */
#define OWNER_OF_GROUP "iif(instr(id, ':'), substr(id, 1, instr(id, ':') - 1), '" BF_ADMIN "')"

/* When the attempt of a note was offered: its first event in its job's chain. */
#define OFFERED_AT                                                                                 \
    "(WITH RECURSIVE chain (previous, at) AS (SELECT previous, at FROM states JOIN events"         \
    " USING (seq) WHERE states.job = notes.job UNION ALL SELECT e.previous, e.at FROM chain c"     \
    " JOIN events e ON e.seq = c.previous WHERE e.attempt = notes.attempt)"                        \
    " SELECT min(at) FROM chain)"
#define SPENT_SO_FAR BF_SQL_SPENT("progress")

double bf_reader_spent_under_way(struct bf_reader *reader, const char *group)
{
    sqlite3_stmt *row =
        bf_sql_query(reader->sql,
                     "SELECT total(" SPENT_SO_FAR ") FROM notes CROSS JOIN jobs ON key = job"
                     " WHERE grp = (SELECT key FROM groups WHERE id = ?)",
                     "t", group);
    return bf_sql_row(reader->sql, row) ? sqlite3_column_double(row, 0) : 0;
}

int bf_reader_usage(struct bf_reader *reader, bf_usage_visit *visit, void *context,
                    struct bf_err *err)
{
    sqlite3_stmt *row = bf_sql_query(
        reader->sql,
        "WITH parts (grp, boxes, ms, dollars) AS (SELECT key, running, box_ms, spent FROM groups"
        "  UNION ALL SELECT grp, 0, iif(lost, 0, max(0, ? - " OFFERED_AT ")), " SPENT_SO_FAR
        "  FROM notes CROSS JOIN jobs ON key = job),"
        " sums AS (SELECT " OWNER_OF_GROUP " AS name, total(boxes) AS boxes, total(ms) AS ms,"
        "  total(dollars) AS dollars FROM parts CROSS JOIN groups ON key = grp GROUP BY 1)"
        " SELECT name, read_only, max_boxes, max_stored_bytes, stored_bytes, boxes,"
        " box_ms + coalesce(ms, 0), spent + coalesce(dollars, 0)"
        " FROM users LEFT JOIN sums USING (name) ORDER BY name",
        "l", bf_wall_ms());
    while (bf_sql_row(reader->sql, row))
        visit(context, &(struct bf_usage_row){
                           .user = {(char *)bf_sql_text(row, 0), sqlite3_column_int(row, 1) != 0,
                                    sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3)},
                           .stored_bytes = sqlite3_column_int64(row, 4),
                           .boxes = sqlite3_column_int64(row, 5),
                           .box_ms = sqlite3_column_int64(row, 6),
                           .spent = sqlite3_column_double(row, 7)});
    return bf_sql_check(reader->sql, err);
}
