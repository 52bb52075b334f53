/* An attempt's folder: its request log, and its totals for a restarted worker. Writes go through
 * the pool, in order. They outlast the process, not the machine, whose boxes would be gone too. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"
#include "base/loop.h"

struct bf_journal;

struct bf_journal *bf_journal_new(uv_loop_t *loop, const char *folder);
/* What bf_journal_save last wrote in this folder, or NULL. Reads a few hundred bytes at once. */
char *bf_journal_saved(const struct bf_journal *journal);

/* A new entry of this kind, with the time, for the caller to fill and free. */
cJSON *bf_journal_entry(const char *kind);
void bf_journal_add(struct bf_journal *journal, const cJSON *entry);
/* Whether the log can take so many more bytes that it could do without, such as bodies. */
bool bf_journal_has_room(const struct bf_journal *journal, size_t bytes);
void bf_journal_save(struct bf_journal *journal, const char *totals);

/* Calls `done` once all is written, never before it returns. The journal is then gone. */
void bf_journal_close(struct bf_journal *journal, bf_callback *done, void *context);
