#include "worker/gateway/journal.h"

#include "base/files.h"
#include "base/log.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LOG_FILE "requests.jsonl"
#define TOTALS_FILE "totals.json"
#define MAX_LOG_BYTES ((size_t)BF_GIB)
#define MAX_UNWRITTEN_BYTES ((size_t)(64 * BF_MIB))

struct batch {
    struct bf_buffer lines;
    char *totals;
};

struct bf_journal {
    uv_loop_t *loop;
    char *folder;
    size_t log_bytes;
    struct batch next;
    struct batch writing; /* the pool's, while busy */
    bool busy;
    bool warned;
    bf_callback *closed;
    void *context;
};

struct bf_journal *bf_journal_new(uv_loop_t *loop, const char *folder)
{
    struct bf_journal *journal = BF_NEW(struct bf_journal);
    *journal = (struct bf_journal){.loop = loop, .folder = bf_strdup(folder)};
    return journal;
}

char *bf_journal_saved(const struct bf_journal *journal)
{
    BF_FREE char *path = bf_path_join(journal->folder, TOTALS_FILE);
    BF_BUFFER text = {0};
    struct bf_err err;
    return bf_file_read(path, 64 * BF_KIB, &text, &err) == 0 ? bf_buffer_take(&text) : NULL;
}

static int write_totals(const char *folder, const char *totals, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(folder, TOTALS_FILE);
    BF_FREE char *draft = bf_format("%s.new", path);
    if (bf_file_write(draft, totals, strlen(totals), 0644, err) < 0)
        return -1;
    return rename(draft, path) == 0 ? 0 : bf_fail(err, errno, "rename %s", draft);
}

static int append_lines(const char *folder, const struct bf_buffer *lines, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(folder, LOG_FILE);
    BF_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0 || bf_write_all(fd, bf_buffer_text(lines), lines->length) < 0)
        return bf_fail(err, errno, "write %s", path);
    return 0;
}

static void write_batch(void *context)
{
    struct bf_journal *journal = context;
    const struct batch *batch = &journal->writing;
    struct bf_err err;
    if (batch->totals == NULL && batch->lines.length == 0)
        return;
    if (bf_make_folders(journal->folder, 0700, &err) == 0 &&
        (batch->totals == NULL || write_totals(journal->folder, batch->totals, &err) == 0) &&
        append_lines(journal->folder, &batch->lines, &err) == 0)
        return;
    if (!journal->warned)
        bf_log(BF_WARNING, "a request log will have gaps: %s", err.msg);
    journal->warned = true;
}

static void batch_written(void *context);

static void flush(struct bf_journal *journal)
{
    if (journal->busy)
        return;
    journal->busy = true;
    journal->writing = journal->next;
    journal->next = (struct batch){0};
    bf_work(journal->loop, write_batch, batch_written, journal);
}

static void batch_written(void *context)
{
    struct bf_journal *journal = context;
    bf_buffer_free(&journal->writing.lines);
    free(BF_TAKE(journal->writing.totals));
    journal->busy = false;
    if (journal->next.lines.length > 0 || journal->next.totals != NULL) {
        flush(journal);
    } else if (journal->closed != NULL) {
        journal->closed(journal->context);
        free(journal->folder);
        free(journal);
    }
}

cJSON *bf_journal_entry(const char *kind)
{
    cJSON *entry = cJSON_CreateObject();
    bf_json_set_text(entry, "time", bf_show_time(bf_wall_ms()).text);
    bf_json_set_text(entry, "kind", kind);
    return entry;
}

void bf_journal_add(struct bf_journal *journal, const cJSON *entry)
{
    BF_FREE char *line = bf_json_print(entry);
    journal->log_bytes += strlen(line) + 1;
    bf_buffer_add_text(&journal->next.lines, line);
    bf_buffer_add_text(&journal->next.lines, "\n");
    flush(journal);
}

bool bf_journal_has_room(const struct bf_journal *journal, size_t bytes)
{
    return journal->log_bytes + bytes <= MAX_LOG_BYTES &&
           journal->next.lines.length + bytes <= MAX_UNWRITTEN_BYTES;
}

void bf_journal_save(struct bf_journal *journal, const char *totals)
{
    bf_replace(&journal->next.totals, totals);
    flush(journal);
}

void bf_journal_close(struct bf_journal *journal, bf_callback *done, void *context)
{
    journal->closed = done;
    journal->context = context;
    flush(journal);
}
