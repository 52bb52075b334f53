#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "bench/run/layout.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/results/text_output.h"
#include "cli/run/words.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static const struct bf_option options[] = {
    {.name = "follow", .letter = 'f', .help = "keep printing until the trial ends"},
    {.name = "agent", .help = "only the harness's stdout and stderr"},
    {.name = "verifier", .help = "only the verifier's output"},
    {.name = "sidecars", .help = "what the task's sidecars wrote, once their box has ended"},
    {.name = "requests", .help = "the requests that went through the gateway, as JSON Lines"},
    {.name = "step", .value = "STEP", .help = "only this step of the task, by name or number"},
    {0},
};

static const struct log {
    const char *title; /* also its option, where it has one */
    const char *file;
    const char *step; /* whose output can be followed; NULL for none */
    bool by_default;
} logs[] = {
    {"setup", "setup_log", NULL, true},
    {"agent", "agent_log", BF_STEP_AGENT, true},
    {"verifier", "verifier_log", BF_STEP_VERIFIER, true},
    {"requests", "requests", NULL, false},
};

struct viewer {
    struct bf_client *client;
    struct bf_trial trial;
    int step; /* of its task, whose logs are being shown; -1 for the trial's own */
    bool follows;
    bool titled;
    cJSON *json; /* NULL to print */
    char *told_wait;
};

static void viewer_free(struct viewer *viewer)
{
    bf_client_drop(&viewer->client);
    bf_trial_free(&viewer->trial);
    cJSON_Delete(viewer->json);
    free(viewer->told_wait);
}

static bool is_under_way(const struct bf_trial *trial)
{
    return trial->outcome == BF_QUEUED || trial->outcome == BF_RUNNING;
}

static int refresh(struct viewer *viewer, struct bf_err *err)
{
    BF_FREE char *id = BF_TAKE(viewer->trial.id);
    bf_trial_free(&viewer->trial);
    return bf_runs_trial(viewer->client, id, &viewer->trial, NULL, err);
}

/* The request log comes when the trial ends. Until then, a wait for the provider has a line. */
static void show_wait(struct viewer *viewer)
{
    const char *detail = viewer->trial.outcome == BF_RUNNING ? viewer->trial.detail : NULL;
    bool is_new = detail != NULL && !bf_same(detail, viewer->told_wait);
    bf_replace(&viewer->told_wait, detail);
    if (!is_new)
        return;
    BF_JSON *entry = cJSON_CreateObject();
    BF_FREE char *plain = bf_text_line(detail);
    bf_json_set_text(entry, "time", bf_show_time(bf_wall_ms()).text);
    bf_json_set_text(entry, "kind", "wait");
    bf_json_set_text(entry, "detail", plain);
    BF_FREE char *line = bf_json_print(entry);
    if (viewer->json != NULL)
        bf_json_set_text(viewer->json, "wait", detail);
    else
        (void)puts(line);
    (void)fflush(stdout);
}

static struct bf_trial *shown_part(struct viewer *viewer)
{
    bool of_step = viewer->step >= 0 && (size_t)viewer->step < viewer->trial.step_count;
    return of_step ? &viewer->trial.steps[viewer->step] : &viewer->trial;
}

/* Shows the log from its box for as long as it is there, and the rest from the store. */
static int show_log(struct viewer *viewer, const struct log *log, struct bf_err *err)
{
    enum { RETRY_MICROSECONDS = 500000 };
    struct bf_trial *trial = shown_part(viewer);
    BF_FREE char *step = bf_text_line(trial->name != NULL ? trial->name : "");
    BF_FREE char *title = bf_format("%s%s%s", step, *step != '\0' ? ": " : "", log->title);
    struct bf_text_output out = {.json = viewer->json, .title = viewer->titled ? title : NULL};
    bool whole = false, of_requests = bf_same(log->file, "requests");
    if (viewer->trial.files_incomplete && bf_json_get(trial->files, log->file) == NULL &&
        (log->step != NULL || of_requests))
        bf_log(BF_INFO, "The %s log is " BF_NOT_IMPORTED ".", title);
    if (of_requests)
        show_wait(viewer);
    while (viewer->follows && is_under_way(trial) && bf_json_get(trial->files, log->file) == NULL &&
           !whole && (log->step != NULL || !log->by_default)) {
        size_t job = bf_same(log->step, BF_STEP_AGENT) ? 0 : trial->jobs.count - 1;
        BF_FREE char *name =
            bf_name_in_step(job == 0 && viewer->step > 0 ? (size_t)viewer->step : 0,
                            log->step != NULL ? log->step : "");
        whole = log->step != NULL && trial->outcome == BF_RUNNING &&
                bf_text_output_follow(&out, viewer->client, trial->jobs.items[job], name, err) == 0;
        if (!whole && err->code == EPIPE)
            return -1;
        if (!whole)
            (void)usleep(RETRY_MICROSECONDS);
        if (refresh(viewer, err) < 0)
            return -1;
        trial = shown_part(viewer);
        if (of_requests)
            show_wait(viewer);
    }
    return whole ? 0 : bf_text_output_file(&out, viewer->client, trial, log->file, err);
}

static int show_sidecars(const struct viewer *viewer, struct bf_err *err)
{
    const cJSON *file = NULL;
    cJSON_ArrayForEach(file, viewer->trial.files) {
        BF_FREE char *title = bf_text_line(file->string);
        struct bf_text_output out = {.json = viewer->json, .title = title};
        if (bf_starts_with(file->string, BF_SIDECAR_LOGS) &&
            bf_text_output_file(&out, viewer->client, &viewer->trial, file->string, err) < 0)
            return -1;
    }
    return 0;
}

static void tell_outcome(const struct viewer *viewer, const char *name)
{
    const struct bf_trial *trial = &viewer->trial;
    BF_FREE char *outcome = bf_outcome_words(trial);
    if (is_under_way(trial) && !viewer->follows)
        bf_log(BF_INFO, "The trial is %s; `boxfleet logs -f %s` follows it.", outcome, name);
    else if (viewer->titled && !is_under_way(trial))
        bf_log(BF_INFO, "Outcome: %s%s%s", outcome, trial->detail != NULL ? ": " : "",
               trial->detail != NULL ? trial->detail : "");
}

static size_t count_chosen(const struct bf_arguments *arguments)
{
    size_t chosen = bf_arguments_has(arguments, "sidecars");
    for (size_t i = 0; i < BF_COUNT(logs); i++)
        chosen += bf_arguments_has(arguments, logs[i].title);
    return chosen;
}

/* The request log is the whole trial's, and the others are its steps' if it has any. */
static int show_chosen(struct viewer *viewer, const struct bf_arguments *arguments,
                       struct bf_err *err)
{
    for (const struct log *log = logs; log < logs + BF_COUNT(logs); log++) {
        bool is_of_step = viewer->trial.step_count > 0 && log->by_default;
        bool is_wanted = count_chosen(arguments) == 0 ? log->by_default
                                                      : bf_arguments_has(arguments, log->title);
        if (is_wanted && is_of_step == (viewer->step >= 0) && show_log(viewer, log, err) < 0)
            return -1;
    }
    return 0;
}

static int show_steps(struct viewer *viewer, const struct bf_arguments *arguments,
                      struct bf_err *err)
{
    const char *name = bf_arguments_value(arguments, "step");
    if (name != NULL) {
        viewer->step = bf_trial_find_step(&viewer->trial, name, err);
        return viewer->step < 0 ? -1 : show_chosen(viewer, arguments, err);
    }
    cJSON *whole = viewer->json;
    bool has_steps = viewer->trial.step_count > 0;
    cJSON *steps = has_steps && whole != NULL ? cJSON_AddArrayToObject(whole, "steps") : NULL;
    int status = 0;
    viewer->titled |= has_steps && !bf_arguments_has(arguments, "requests");
    for (size_t i = 0; status == 0 && i < viewer->trial.step_count; i++) {
        viewer->step = (int)i;
        if (steps != NULL) {
            cJSON_AddItemToArray(steps, viewer->json = cJSON_CreateObject());
            bf_json_set_text(viewer->json, "name", viewer->trial.steps[i].name);
        }
        status = show_chosen(viewer, arguments, err);
    }
    viewer->json = whole;
    return status;
}

static int show_logs(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *name = arguments->words.items[0];
    BF_AUTO(viewer_free)
    struct viewer viewer = {
        .client = bf_client_open(arguments, BF_CLIENT_READS, err),
        .follows = bf_arguments_has(arguments, "follow"),
        .json = bf_cli_wants_json(arguments) ? cJSON_CreateObject() : NULL,
    };
    if (viewer.client == NULL || bf_runs_trial(viewer.client, name, &viewer.trial, NULL, err) < 0)
        return -1;
    if (viewer.follows && viewer.json != NULL)
        return bf_fail(err, BF_EINPUT, "--json prints one document, so it cannot be used with -f");
    viewer.titled = count_chosen(arguments) != 1;
    if (show_steps(&viewer, arguments, err) < 0)
        return -1;
    viewer.step = -1;
    if (show_chosen(&viewer, arguments, err) < 0)
        return -1;
    if (bf_arguments_has(arguments, "sidecars") && show_sidecars(&viewer, err) < 0)
        return -1;
    if (viewer.json != NULL)
        bf_cli_print_json(viewer.json);
    else
        tell_outcome(&viewer, name);
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_logs = {
    .name = "logs",
    .topic = BF_TOPIC_RESULTS,
    .usage = "TRIAL [-f] [--agent|--verifier|--sidecars|--requests] [--step STEP]",
    .summary = "print what a trial's agent and verifier wrote",
    .details =
        "TRIAL is an id, or RUN/TASK/ARM/REPEAT. On a terminal, control characters are escaped.\n"
        "A pipe or a file gets the raw bytes.",
    .examples = "boxfleet logs nightly/fix-login/codex/1\nboxfleet logs -f --agent 3fa9c1d2-17",
    .options = {options},
    .min_words = 1,
    .max_words = 1,
    .run = show_logs,
};
