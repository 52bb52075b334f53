/* A report split by a key of its tasks' metadata: the scores and gaps within each group of tasks.
 */
#include "bench/report/words.h"

#include "base/text.h"

#include <stdlib.h>

#define NO_VALUE "(none)"

enum { KEYS_SUGGESTED = 30, MAX_GROUPS = 200, MAX_GROUP_PAIRS = 100000 };

/* "Python" and "python" are one group. */
static void add_value(struct bf_strings *values, const cJSON *value)
{
    BF_FREE char *text =
        cJSON_IsString(value) ? bf_text_name(value->valuestring) : bf_json_print(value);
    BF_FREE char *folded = text != NULL ? bf_text_folded(text) : NULL;
    if (folded != NULL && folded[0] != '\0')
        bf_strings_add(values, folded);
}

void bf_split_add_task(struct bf_report *report, struct bf_row *row, const struct bf_task *task)
{
    if (report->options.by == NULL)
        return;
    const cJSON *value = bf_json_get(task->metadata, report->options.by), *item;
    cJSON_ArrayForEach(item, task->metadata)
        if (item->string != NULL && report->metadata_keys.count < KEYS_SUGGESTED &&
            !bf_strings_has(&report->metadata_keys, item->string))
            bf_strings_add(&report->metadata_keys, item->string);
    if (cJSON_IsArray(value))
        cJSON_ArrayForEach(item, value)
            add_value(&row->groups, item);
    else if (value != NULL)
        add_value(&row->groups, value);
    bf_strings_sort_unique(&row->groups);
}

static int refuse_key(const struct bf_report *report, struct bf_err *err)
{
    BF_FREE char *keys = bf_strings_join(&report->metadata_keys, ", ");
    if (keys[0] == '\0')
        return bf_fail(err, BF_EINPUT,
                       "--by needs the [metadata] of task.toml, and these tasks have none. "
                       "Imported tables and runs of boxfleet 0.2.0 do not store it");
    return bf_fail(err, BF_EINPUT, "no task has \"%.100s\" in its metadata; --by can be one of %s",
                   report->options.by, keys);
}

static int list_groups(struct bf_report *report, struct bf_err *err)
{
    struct bf_strings *names = &report->group_names;
    bool has_key = false, has_rest = false;
    for (const struct bf_row *row = report->rows; row != NULL; row = row->hh.next) {
        has_key |= row->groups.count > 0;
        has_rest |= row->cell_count > 0 && row->groups.count == 0;
        if (row->cell_count > 0)
            bf_strings_extend(names, &row->groups);
    }
    if (!has_key)
        return refuse_key(report, err);
    bf_strings_sort_unique(names);
    if (has_rest && !bf_strings_has(names, NO_VALUE))
        bf_strings_add(names, NO_VALUE);
    size_t pairs = names->count * report->arm_count * (report->arm_count - 1) / 2;
    if (names->count > MAX_GROUPS || pairs > MAX_GROUP_PAIRS)
        return bf_fail(err, BF_ELIMIT,
                       "--by %.100s makes %zu groups and %zu comparisons, past the limits of %d "
                       "and %d; choose another key, or fewer tasks or arms",
                       report->options.by, names->count, pairs, MAX_GROUPS, MAX_GROUP_PAIRS);
    return 0;
}

static bool is_in_group(const struct bf_row *row, const void *name)
{
    return row->groups.count > 0 ? bf_strings_has(&row->groups, name) : bf_same(name, NO_VALUE);
}

/* The t-test does not hold where the size of a run depended on its results. */
static void withhold_verdicts(struct bf_report *group)
{
    for (size_t i = 0; i < group->pair_count; i++)
        bf_pair_withhold_verdict(&group->pairs[i]);
}

static bool may_have_stopped_early(const struct bf_report *report)
{
    for (size_t i = 0; i < report->run_count; i++)
        if (report->runs[i].may_stop_early)
            return true;
    return false;
}

int bf_split_compute(struct bf_report *report, struct bf_err *err)
{
    if (report->options.by == NULL)
        return 0;
    if (list_groups(report, err) < 0)
        return -1;
    size_t count = report->group_names.count;
    report->groups = bf_calloc(count, sizeof *report->groups);
    for (size_t i = 0; i < count; i++) {
        struct bf_report *group = &report->groups[i];
        *group = bf_report_twin(report, is_in_group, report->group_names.items[i]);
        for (size_t run = 0; run < group->run_count; run++)
            group->runs[run].may_stop_early = group->runs[run].is_race = false;
    }
    bf_reports_compute(report->groups, count);
    for (size_t i = 0; i < count && may_have_stopped_early(report); i++)
        withhold_verdicts(&report->groups[i]);
    return 0;
}

static void print_scores(const struct bf_report *report, struct bf_sheet *sheet)
{
    BF_TABLE table = {.align = "llrrr"};
    bf_table_heading(&table, "group|arm|score|95% interval|tasks");
    for (size_t i = 0; i < report->group_names.count; i++) {
        for (size_t k = 0; k < report->arm_count; k++) {
            const struct bf_report_arm *arm = report->groups[i].ranked[k];
            bf_table_cell(&table, "%s", report->group_names.items[i]);
            bf_table_cell(&table, "%s", arm->label);
            bf_table_cell(&table, "%s", bf_say_score(report, arm->score.value).text);
            bf_table_cell(&table, "%s", bf_say_score_interval(report, arm->score).text);
            bf_table_cell(&table, "%lld", (long long)arm->tasks);
        }
    }
    bf_sheet_table(sheet, &table);
}

void bf_split_print(const struct bf_report *report, struct bf_sheet *sheet)
{
    if (report->groups == NULL)
        return;
    BF_FREE char *title = bf_format("By %s", report->options.by);
    bf_sheet_paragraph(sheet, title, true);
    print_scores(report, sheet);
    BF_TABLE table = {.align = "lllrrrrrl"};
    bf_table_heading(&table, "group|" BF_PAIR_COLUMNS);
    size_t compared = 0;
    for (size_t i = 0; i < report->group_names.count; i++) {
        const struct bf_report *group = &report->groups[i];
        bf_add_pair_rows(group, report->group_names.items[i], &table);
        for (size_t k = 0; k < group->pair_count; k++)
            compared += group->pairs[k].diff.p >= 0;
    }
    if (report->pair_count == 0)
        return;
    bf_sheet_table(sheet, &table);
    BF_FREE char *caution =
        may_have_stopped_early(report)
            ? bf_strdup("The groups have no verdicts, because a run that may stop early biases "
                        "their tests.")
            : bf_format("Holm's correction covers the %s in all groups. A verdict in one group "
                        "and none in another does not show that the groups differ.",
                        bf_say_count((int64_t)compared, "comparison").text);
    bf_sheet_paragraph(sheet, caution, false);
}

void bf_split_free(struct bf_report *report)
{
    for (size_t i = 0; report->groups != NULL && i < report->group_names.count; i++)
        bf_report_free_twin(&report->groups[i]);
    free(report->groups);
    bf_strings_free(&report->group_names);
    bf_strings_free(&report->metadata_keys);
}
