/* scale_bare_sqlite FILE ROWS: prints the rows a second that SQLite alone commits, with a log and
 * synchronous=FULL, at 100 rows of 200 bytes to a commit. */
#include "base/units.h"

#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    static const char row[200];
    sqlite3 *db = NULL;
    sqlite3_stmt *insert = NULL;
    if (argc != 3 || sqlite3_open(argv[1], &db) != SQLITE_OK)
        return 2;
    long commits = strtol(argv[2], NULL, 10) / 100;
    int failed = sqlite3_exec(db,
                              "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                              "CREATE TABLE rows (key INTEGER PRIMARY KEY, bytes BLOB)",
                              NULL, NULL, NULL);
    failed |= sqlite3_prepare_v2(db, "INSERT INTO rows (bytes) VALUES (?)", -1, &insert, NULL);
    failed |= sqlite3_bind_blob(insert, 1, row, sizeof row, SQLITE_STATIC);
    int64_t start = bf_monotonic_ms();
    for (long i = 0; i < commits && failed == 0; i++) {
        failed |= sqlite3_exec(db, "BEGIN", NULL, NULL, NULL);
        for (int k = 0; k < 100; k++)
            failed |= sqlite3_step(insert) != SQLITE_DONE || sqlite3_reset(insert) != SQLITE_OK;
        failed |= sqlite3_exec(db, "COMMIT", NULL, NULL, NULL);
    }
    printf("%.0f\n", 1e5 * (double)commits / (double)(bf_monotonic_ms() - start + 1));
    sqlite3_finalize(insert);
    sqlite3_close(db);
    return failed != 0;
}
