#include "cli/run/leaks.h"

#include "base/blob_reader.h"
#include "base/log.h"
#include "base/text.h"
#include "bench/experiment/leaks.h"
#include "bench/secrets/secrets.h"
#include "cli/client/jobs.h"
#include "cli/client/runs.h"

#include <stdlib.h>

enum { MAX_OUTPUT_BYTES = 16 << 20, POLL_SECONDS = 20 };

struct searches {
    struct bf_client *client;
    struct bf_experiment *experiment;
    cJSON *changes;               /* task -> the blob of what its solution changed, or null */
    struct bf_leak_search *items; /* in the order of the submission's jobs */
    size_t count;
    struct bf_submission submission;
};

static void searches_free(struct searches *searches)
{
    for (size_t i = 0; i < searches->count; i++)
        bf_leak_search_free(&searches->items[i]);
    free(searches->items);
    cJSON_Delete(searches->changes);
    bf_record_free(&bf_submission_shape, &searches->submission);
}

static void note_changes(void *context, const struct bf_trial *trial)
{
    if (bf_same(trial->arm, "oracle"))
        bf_json_set_text(context, trial->task,
                         bf_json_text(bf_json_get(trial->files, "changes"), "blob"));
}

static int plan(struct searches *searches, struct bf_err *err)
{
    const struct bf_manifest *manifest = &searches->experiment->manifest;
    bf_jobs_begin(&searches->submission, "leaks");
    searches->submission.priority = manifest->settings.priority;
    /* These hold the registries' credentials, and no model's key. */
    searches->submission.secrets = bf_secrets_for_verifiers(manifest, err);
    if (searches->submission.secrets == NULL ||
        bf_runs_trials(searches->client, manifest->name, note_changes, searches->changes, err) < 0)
        return -1;
    for (size_t i = 0; i < manifest->task_count; i++) {
        const struct bf_task *task = &manifest->tasks[i];
        const struct bf_draft *draft = bf_experiment_draft(searches->experiment, task->name);
        const char *changes = bf_json_text(searches->changes, task->name);
        if (draft == NULL || draft->problems.faults > 0)
            continue;
        struct bf_leak_search *search = BF_APPEND(searches->items, searches->count);
        search->task = task;
        if ((changes != NULL && bf_client_pull(searches->client, changes, err) < 0) ||
            bf_leak_search_read(search, bf_client_blobs(searches->client), changes, err) < 0)
            return bf_wrap(err, "the solution of %s", task->name);
        bf_leak_search_plan(search, &manifest->settings, &searches->submission);
    }
    return 0;
}

static int await_all(struct bf_client *client, const char *group, struct bf_err *err)
{
    for (;;) {
        BF_JSON *state = bf_jobs_await(client, group, POLL_SECONDS, err);
        if (state == NULL)
            return -1;
        if (!bf_same(bf_json_text(state, "state"), "open") ||
            bf_json_integer(state, "unfinished", 0) == 0)
            return 0;
    }
}

/* Gives what the search printed, even where it then fails for having ended short. */
static int read_output(struct bf_client *client, const char *id, struct bf_buffer *text,
                       struct bf_err *err)
{
    BF_JSON *job = bf_client_get(client, err, "/v1/jobs/%s", id);
    BF_JOB_RESULT result = {0};
    if (job == NULL || bf_jobs_read_result(job, &result, err) < 0)
        return -1;
    const struct bf_output *output = bf_result_output(&result, BF_STEP_LEAKS);
    if (output != NULL && (bf_client_pull(client, output->blob, err) < 0 ||
                           bf_blob_file_to_buffer(bf_client_blobs(client), output->blob, "output",
                                                  MAX_OUTPUT_BYTES, text, err) < 0))
        return -1;
    const struct bf_step_result *step = bf_result_step(&result, BF_STEP_LEAKS);
    if (step != NULL && step->end == BF_END_EXITED && step->exit_code == 0)
        return 0;
    const char *why = bf_result_why_short(&result);
    return bf_fail(err, BF_EFAILED, "the search ended early (%s)",
                   why != NULL    ? why
                   : step != NULL ? bf_step_end_names[step->end]
                                  : "it never began");
}

static void judge(const struct searches *searches, size_t index)
{
    const struct bf_leak_search *search = &searches->items[index];
    struct bf_draft *draft = bf_experiment_draft(searches->experiment, search->task->name);
    BF_BUFFER output = {0};
    struct bf_err err;
    if (read_output(searches->client, searches->submission.jobs[index].id, &output, &err) < 0)
        bf_problems_warn(&draft->problems, draft->folder, 0,
                         "the image was not fully searched for leaks: %s", err.msg);
    bf_leak_search_judge(search, bf_buffer_text(&output), draft);
}

int bf_find_leaks(struct bf_client *client, struct bf_experiment *experiment, struct bf_err *err)
{
    BF_AUTO(searches_free)
    struct searches searches = {
        .client = client, .experiment = experiment, .changes = cJSON_CreateObject()};
    if (plan(&searches, err) < 0)
        return -1;
    if (searches.count == 0)
        return 0;
    bf_log(BF_INFO, "Searching the images for leaked solutions");
    if (bf_jobs_submit(client, &searches.submission, err) < 0)
        return -1;
    int status = await_all(client, searches.submission.group, err);
    for (size_t i = 0; status == 0 && i < searches.count; i++)
        judge(&searches, i);
    bf_jobs_remove(client, searches.submission.group);
    return status;
}
