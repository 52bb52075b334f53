#include "bench/web/page.h"

#include "base/text.h"
#include "bench/report/model.h"
#include "bench/trajectory/trajectory.h"
#include "bench/web/html.h"
#include "bench/web/turn_lines.h"
#include "bench/web/view.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The members of a trial that its card shows. A line of the page holds their values in this order,
 * after the indexes of its run and its arm, and the numbers of its patch, its verifier's output and
 * its trajectory. */
static const char *const shown[] = {
    "repeat",
    "outcome",
    "reward",
    "agent_seconds",
    "cost_usd",
    "patch_bytes",
    "agent_end",
    "attempts",
    "id",
    "host",
    "rewards",
    "reason",
    "detail",
    "tokens",
    "cpu_wait_seconds",
    "frozen_seconds",
    "turns",
    "peak_context_tokens",
    "failed_test_count",
    "failed_tests",
    "flags",
    "diagnosis_problem",
    "steps",
    "files_incomplete",
};

enum { FAILED_TESTS_SHOWN = 10 };

/* A patch or a log. Trials that left the same one share it. */
struct text {
    cJSON *file;
    size_t max_bytes;
    size_t number; /* from 1 */
    double worth;  /* the most that the arms disagree on a task that has it */
    UT_hash_handle hh;
    char key[];
};

struct trajectory {
    cJSON *files; /* its trial's */
    const char *task;
    size_t number; /* from 1 */
    bool flagged;
    double worth; /* how much the arms disagree on its task */
};

struct task_lines {
    char *task;
    struct bf_buffer lines;
    struct text **texts;
    size_t text_count;
    UT_hash_handle hh;
};

struct bf_page {
    const struct bf_report *report;
    cJSON *manifests;
    struct task_lines *tasks;
    struct text *texts;
    cJSON *flagged;
    bool with_trajectories;
    struct trajectory *trajectories;
    size_t trajectory_count;
};

struct bf_page *bf_page_new(const struct bf_report *report)
{
    struct bf_page *page = BF_NEW(struct bf_page);
    page->report = report;
    page->manifests = cJSON_CreateArray();
    page->flagged = cJSON_CreateObject();
    return page;
}

void bf_page_include_trajectories(struct bf_page *page)
{
    page->with_trajectories = true;
}

void bf_page_drop(struct bf_page **slot)
{
    struct bf_page *page = BF_TAKE(*slot);
    if (page == NULL)
        return;
    struct task_lines *task, *next_task;
    HASH_ITER(hh, page->tasks, task, next_task) {
        HASH_DEL(page->tasks, task);
        free(task->task);
        free(task->texts);
        bf_buffer_free(&task->lines);
        free(task);
    }
    struct text *text, *next_text;
    HASH_ITER(hh, page->texts, text, next_text) {
        HASH_DEL(page->texts, text);
        cJSON_Delete(text->file);
        free(text);
    }
    for (size_t i = 0; i < page->trajectory_count; i++)
        cJSON_Delete(page->trajectories[i].files);
    free(page->trajectories);
    cJSON_Delete(page->flagged);
    cJSON_Delete(page->manifests);
    free(page);
}

void bf_page_add_run(struct bf_page *page, const struct bf_manifest *manifest)
{
    cJSON_AddItemToArray(page->manifests, bf_view_manifest(manifest));
}

static struct task_lines *lines_of(struct bf_page *page, const char *task)
{
    struct task_lines *found = NULL;
    HASH_FIND_STR(page->tasks, task, found);
    if (found == NULL) {
        found = BF_NEW(struct task_lines);
        found->task = bf_strdup(task);
        HASH_ADD_STR(page->tasks, task, found);
    }
    return found;
}

/* Returns the text's number, or 0 if the trial kept none. */
static size_t note_text(struct bf_page *page, struct task_lines *task, const cJSON *file,
                        size_t max_bytes)
{
    if (file == NULL)
        return 0;
    BF_FREE char *key = bf_json_print(file);
    struct text *text = NULL;
    HASH_FIND_STR(page->texts, key, text);
    if (text == NULL) {
        text = bf_calloc(1, sizeof *text + strlen(key) + 1);
        text->file = cJSON_Duplicate(file, true);
        text->max_bytes = max_bytes;
        text->number = HASH_COUNT(page->texts) + 1;
        memcpy(text->key, key, strlen(key));
        HASH_ADD_STR(page->texts, key, text);
    }
    *BF_APPEND(task->texts, task->text_count) = text;
    return text->number;
}

/* Returns the trajectory's number, or 0 if the page is to hold none for this trial. */
static size_t note_trajectory(struct bf_page *page, const struct task_lines *task,
                              const struct bf_trial *trial)
{
    if (!page->with_trajectories || bf_trajectory_blob(trial->files) == NULL)
        return 0;
    struct trajectory *trajectory = BF_APPEND(page->trajectories, page->trajectory_count);
    *trajectory = (struct trajectory){.files = cJSON_Duplicate(trial->files, true),
                                      .task = task->task,
                                      .number = page->trajectory_count,
                                      .flagged = trial->flag_count > 0};
    return trajectory->number;
}

/* The trial without what its card leaves out. */
static cJSON *card_of(const struct bf_page *page, const struct bf_trial *trial)
{
    struct bf_shape sparse = bf_trial_shape;
    sparse.write_all = false;
    cJSON *card = bf_record_json(&sparse, trial), *flag = NULL;
    if (isnan(trial->tokens.input))
        cJSON_DeleteItemFromObject(card, "tokens");
    if (!(trial->cpu_wait_seconds >= BF_NOTABLE_WAIT_SECONDS))
        cJSON_DeleteItemFromObject(card, "cpu_wait_seconds");
    if (!(trial->frozen_seconds > 0))
        cJSON_DeleteItemFromObject(card, "frozen_seconds");
    for (size_t i = FAILED_TESTS_SHOWN; i < trial->failed_tests.count; i++)
        cJSON_DeleteItemFromArray(bf_json_get(card, "failed_tests"), FAILED_TESTS_SHOWN);
    cJSON *step = NULL;
    cJSON_ArrayForEach(step, bf_json_get(card, "steps")) {
        cJSON_DeleteItemFromObject(step, "files");
        cJSON_DeleteItemFromObject(step, "jobs");
    }
    if (!page->with_trajectories)
        cJSON_ArrayForEach(flag, bf_json_get(card, "flags"))
            cJSON_DeleteItemFromObject(flag, "evidence");
    return card;
}

void bf_page_add_trial(struct bf_page *page, const struct bf_trial *trial)
{
    size_t arm = 0;
    if (!bf_trial_finished(trial) || !bf_report_find_arm(page->report, trial, &arm))
        return;
    struct task_lines *task = lines_of(page, trial->task);
    BF_JSON *all = card_of(page, trial);
    bf_view_add_flags(page->flagged, page->report, trial);

    size_t patch = note_text(page, task, bf_json_get(trial->files, "patch"), BF_PAGE_PATCH_BYTES);
    size_t log =
        note_text(page, task, bf_json_get(trial->files, "verifier_log"), BF_PAGE_LOG_BYTES);
    bf_buffer_printf(&task->lines, "%s[%zu,%zu,%zu,%zu,%zu", task->lines.length > 0 ? "," : "",
                     page->report->run_count - 1, arm, patch, log,
                     note_trajectory(page, task, trial));
    size_t count = BF_COUNT(shown);
    while (bf_json_get(all, shown[count - 1]) == NULL)
        count--;
    for (size_t i = 0; i < count; i++) {
        BF_FREE char *value = bf_json_print(bf_json_get(all, shown[i]));
        bf_buffer_printf(&task->lines, ",%s", value);
    }
    bf_buffer_add_text(&task->lines, "]");
}

/* In JSON, "<" occurs only inside strings. Without it, nothing can end the script element. */
static size_t put_json_text(const char *json, FILE *out)
{
    size_t written = 0;
    while (*json != '\0') {
        size_t plain = strcspn(json, "<");
        written += fwrite(json, 1, plain, out);
        json += plain;
        if (*json == '<')
            written += fwrite("\\u003c", 1, 6, out);
        json += *json == '<';
    }
    return written;
}

static size_t put_json(cJSON *owned, FILE *out)
{
    BF_JSON *json = owned;
    BF_FREE char *text = bf_json_print(json);
    return put_json_text(text, out);
}

static void put_view(const struct bf_page *page, FILE *out)
{
    BF_BUFFER json = {0};
    bf_view_add_report(&json, page->report);
    fputs("{", out);
    put_json_text(json.data, out);
    fputs(",\"flagged\":", out);
    put_json(cJSON_Duplicate(page->flagged, true), out);
    cJSON *limits = cJSON_CreateObject();
    bf_json_set_number(limits, "patch", BF_PAGE_PATCH_BYTES);
    bf_json_set_number(limits, "log", BF_PAGE_LOG_BYTES);
    bf_json_set_number(limits, "all", BF_PAGE_TEXT_BYTES);
    bf_json_set_number(limits, "turn_text", BF_PAGE_TURN_TEXT_BYTES);
    bf_json_set_number(limits, "trajectories",
                       page->with_trajectories ? BF_PAGE_TRAJECTORY_BYTES : 0);
    fputs(",\"limits\":", out);
    put_json(limits, out);
    fputs("}", out);
}

static void put_trials(const struct bf_page *page, FILE *out)
{
    fputs("{\"columns\":", out);
    put_json(cJSON_CreateStringArray(shown, BF_COUNT(shown)), out);
    fputs(",\"tasks\":[", out);
    for (const struct task_lines *task = page->tasks; task != NULL; task = task->hh.next) {
        fputs(task != page->tasks ? ",\n[" : "[", out);
        put_json(cJSON_CreateString(task->task), out);
        fputs(",[", out);
        put_json_text(task->lines.data, out);
        fputs("]]", out);
    }
    fputs("]}", out);
}

static int worthiest_first(const struct text *a, const struct text *b)
{
    return (a->worth < b->worth) - (a->worth > b->worth);
}

static void rank_texts(struct bf_page *page)
{
    for (const struct task_lines *task = page->tasks; task != NULL; task = task->hh.next) {
        double worth = bf_view_disagreement(page->report, task->task);
        for (size_t i = 0; i < task->text_count; i++)
            task->texts[i]->worth = fmax(task->texts[i]->worth, worth);
    }
    HASH_SORT(page->texts, worthiest_first);
}

static void put_texts(struct bf_page *page, const struct bf_blob_source *source, FILE *out)
{
    rank_texts(page);
    fputs("{", out);
    size_t written = 0;
    for (const struct text *text = page->texts; text != NULL && written < BF_PAGE_TEXT_BYTES;
         text = text->hh.next) {
        BF_BUFFER bytes = {0};
        struct bf_err err;
        if (bf_trial_file_excerpt(source, text->file, text->max_bytes, &bytes, &err) < 0)
            bf_buffer_printf(&bytes, "\n[... this could not be read ...]\n");
        BF_FREE char *valid = bf_text_utf8(bf_buffer_text(&bytes), bytes.length);
        written += fprintf(out, "%s\"%zu\":", written > 0 ? ",\n" : "", text->number);
        written += put_json(cJSON_CreateString(valid), out);
    }
    fputs("}", out);
}

static int most_telling_first(const void *left, const void *right)
{
    const struct trajectory *a = left, *b = right;
    if (a->flagged != b->flagged)
        return b->flagged - a->flagged;
    if (a->worth != b->worth)
        return a->worth < b->worth ? 1 : -1;
    return (a->number > b->number) - (a->number < b->number);
}

static void read_trajectory(const struct bf_blob_source *source, const cJSON *files,
                            struct bf_buffer *lines)
{
    struct bf_err err;
    BF_JSON *atif = NULL;
    if (source->pull == NULL || source->pull(source->context, bf_trajectory_blob(files), &err) == 0)
        atif = bf_trajectory_load(source->blobs, files, "agent", &err);
    /* The error may name a folder of this machine, and the page is for sharing. */
    if (atif != NULL)
        bf_turn_lines_add(lines, atif, BF_PAGE_TURN_TEXT_BYTES);
    else
        bf_turn_lines_add_missing(lines, err.code == BF_EMISSING
                                             ? "It has no trajectory."
                                             : "Its trajectory could not be read.");
}

/* Each is an element of its own, so that opening one parses no other. */
static void put_trajectories(struct bf_page *page, const struct bf_blob_source *source, FILE *out)
{
    if (page->trajectory_count == 0)
        return;
    for (size_t i = 0; i < page->trajectory_count; i++)
        page->trajectories[i].worth =
            bf_view_disagreement(page->report, page->trajectories[i].task);
    qsort(page->trajectories, page->trajectory_count, sizeof *page->trajectories,
          most_telling_first);
    size_t written = 0;
    for (size_t i = 0; i < page->trajectory_count && written < BF_PAGE_TRAJECTORY_BYTES; i++) {
        BF_BUFFER lines = {0};
        read_trajectory(source, page->trajectories[i].files, &lines);
        fprintf(out, "<script type=\"application/x-ndjson\" id=\"trajectory-%zu\">",
                page->trajectories[i].number);
        written += put_json_text(lines.data, out);
        fputs("</script>\n", out);
    }
}

static void put_title(const struct bf_report *report, FILE *out)
{
    /* Chat tools show it before any script runs. */
    BF_FREE char *title = bf_text_line(report->headline);
    for (const char *at = title; *at != '\0'; at++)
        if (*at == '<' || *at == '&')
            fprintf(out, "&#%d;", *at);
        else
            fputc(*at, out);
}

struct writing {
    struct bf_page *page;
    const struct bf_blob_source *source;
};

static bool put_part(void *context, const char *name, FILE *out)
{
    const struct writing *writing = context;
    struct bf_page *page = writing->page;
    if (bf_same(name, "verdict"))
        put_title(page->report, out);
    else if (bf_same(name, "view"))
        put_view(page, out);
    else if (bf_same(name, "manifests"))
        put_json(cJSON_Duplicate(page->manifests, true), out);
    else if (bf_same(name, "trials"))
        put_trials(page, out);
    else if (bf_same(name, "texts"))
        put_texts(page, writing->source, out);
    else if (bf_same(name, "trajectories"))
        put_trajectories(page, writing->source, out);
    else
        return false;
    return true;
}

void bf_page_write(struct bf_page *page, const struct bf_blob_source *source, FILE *out)
{
    bf_html_write("file.html", put_part, &(struct writing){page, source}, out);
}
