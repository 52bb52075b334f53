/* Where a report's tasks were published, so that a reader can tell which tasks were run. */
#include "bench/report/model.h"

#include "base/text.h"

#include <stdlib.h>

enum { SOURCES_SHOWN = 10 };

void bf_row_free_origin(struct bf_row *row)
{
    bf_replace(&row->digest, NULL);
    bf_record_free(&bf_task_origin_shape, &row->origin);
}

void bf_row_note_origin(struct bf_row *row, const struct bf_task *task)
{
    if (!row->has_origin) {
        row->has_origin = true;
        row->digest = bf_strdup(task->digest);
        bf_record_copy(&bf_task_origin_shape, &task->origin, &row->origin);
    } else if (!bf_same(row->digest, task->digest)) {
        bf_row_free_origin(row);
    }
}

static char *source_of(const struct bf_task_origin *origin)
{
    if (origin->url == NULL)
        return bf_format("the dataset %s", origin->dataset);
    const char *commit = origin->commit != NULL ? origin->commit : "unknown";
    if (origin->dataset == NULL)
        return bf_format("%s at commit %s", origin->url, commit);
    return bf_format("the dataset %s, in %s at commit %s", origin->dataset, origin->url, commit);
}

void bf_print_origins(const struct bf_report *report, struct bf_sheet *sheet)
{
    BF_STRINGS sources = {0};
    for (const struct bf_row *row = report->rows; row != NULL; row = row->hh.next) {
        if (row->cell_count == 0 || (row->origin.url == NULL && row->origin.dataset == NULL))
            continue;
        BF_FREE char *source = source_of(&row->origin);
        bf_strings_add(&sources, source);
    }
    bf_strings_sort(&sources);
    BF_STRINGS lines = {0};
    for (size_t start = 0, end = 0; start < sources.count && lines.count < SOURCES_SHOWN;
         start = end) {
        while (end < sources.count && bf_same(sources.items[start], sources.items[end]))
            end++;
        bf_strings_addf(&lines, "%zu task%s from %s.", end - start,
                        end - start == 1 ? " is" : "s are", sources.items[start]);
    }
    if (lines.count > 0)
        bf_strings_add(&lines, "--json gives each task's source, and its Harbor digest.");
    bf_sheet_list(sheet, "", &lines);
}

cJSON *bf_report_tasks_json(const struct bf_report *report)
{
    cJSON *tasks = cJSON_CreateArray();
    for (const struct bf_row *row = report->rows; row != NULL; row = row->hh.next) {
        if (row->cell_count == 0)
            continue;
        cJSON *task = cJSON_CreateObject();
        cJSON_AddItemToArray(tasks, task);
        bf_json_set_text(task, "task", row->task);
        bf_json_set_text(task, "digest", row->digest);
        bf_json_set_text(task, "url", row->origin.url);
        bf_json_set_text(task, "commit", row->origin.commit);
        bf_json_set_text(task, "folder", row->origin.folder);
        bf_json_set_text(task, "dataset", row->origin.dataset);
    }
    return tasks;
}
