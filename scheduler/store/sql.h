/* One SQLite connection, with its statements prepared once. The first failure sticks: later calls
 * do nothing and give no rows, so callers check once, at the end, with bf_sql_check. */
#pragma once

#include "base/error.h"

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

struct bf_sql;

struct bf_sql *bf_sql_open(const char *path, bool writable, struct bf_err *err);
void bf_sql_close(struct bf_sql *sql);
/* Hands over the failure, if there was one, and clears it. A full disk is ENOSPC. */
int bf_sql_check(struct bf_sql *sql, struct bf_err *err);
void bf_sql_fail(struct bf_sql *sql, const struct bf_err *err);
bool bf_sql_failed(const struct bf_sql *sql);

/* `text` must be a constant. `types` has a letter for each value: i for an int, l for an int64_t,
 * d for a double, t for a string or NULL. Strings must live while the statement is in use. */
sqlite3_stmt *bf_sql_query(struct bf_sql *sql, const char *text, const char *types, ...);
/* Moves to the next row, if there is one. */
bool bf_sql_row(struct bf_sql *sql, sqlite3_stmt *statement);
/* Runs a statement that gives no rows. Returns the key of the row that it inserted, or 0. */
int64_t bf_sql_finish(struct bf_sql *sql, sqlite3_stmt *statement);
#define bf_sql_run(sql, ...) bf_sql_finish(sql, bf_sql_query(sql, __VA_ARGS__))
/* Runs several statements that take no values. */
void bf_sql_script(struct bf_sql *sql, const char *text);

/* Commits the open transaction or, after a failure, rolls it back. */
int bf_sql_commit(struct bf_sql *sql, struct bf_err *err);

/* Valid until the statement moves on. */
static inline const char *bf_sql_text(sqlite3_stmt *statement, int column)
{
    return (const char *)sqlite3_column_text(statement, column);
}
