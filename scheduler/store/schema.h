/* The database's tables, and the way from each earlier version of them. */
#pragma once

#include "scheduler/core/saved.h"
#include "scheduler/store/sql.h"

/* What the events table calls each enum bf_event. A change of state has the state's name. */
extern const char *const bf_event_names[];

/* The time and the dollars in a column that holds a bf_result. An unknown time is NULL, and
 * unknown dollars are 0. */
#define BF_SQL_TIME(column, key)                                                                   \
    "round((julianday(json_extract(" column ", '$." key "')) - 2440587.5) * 86400000)"
#define BF_SQL_BOX_MS(column)                                                                      \
    "max(0, " BF_SQL_TIME(column, "finished_at") " - " BF_SQL_TIME(column, "started_at") ")"
#define BF_SQL_DOLLARS(column, key) "coalesce(json_extract(" column ", '$.traffic." key "'), 0)"
#define BF_SQL_SPENT(column)                                                                       \
    "(" BF_SQL_DOLLARS(column, "cost_usd") " + " BF_SQL_DOLLARS(column, "judging.cost_usd") ")"

/* Sets a connection up for writing, and brings its tables to this version. */
int bf_schema_prepare(struct bf_sql *sql, const char *path, const char *blobs, struct bf_err *err);
/* What the table `blobs` has as a blob's bytes: the size of its file, or 0 if it is absent. */
int64_t bf_stored_blob_bytes(const char *blobs, const char *blob);
