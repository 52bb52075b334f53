#include "base/text.h"
#include "bench/exchange/archive.h"
#include "bench/exchange/results.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "proto/owner.h"

#include <stdio.h>

static const struct bf_option options[] = {
    {.name = "name",
     .value = "RUN",
     .help = "the run's name (default: the name in the archive, or a generated name)"},
    {.name = "private", .help = "on a fleet, let no other user read the run"},
    {.name = "reward-key",
     .value = "KEY",
     .help = "for a job folder: the reward key that decides pass or fail"},
    {0},
};

static void announce(const struct bf_arguments *arguments, const struct bf_manifest *manifest,
                     size_t trials)
{
    if (!bf_cli_wants_json(arguments)) {
        printf("Imported %zu trial%s of %zu arm%s on %zu task%s. For the verdict: boxfleet report "
               "%s\n",
               trials, bf_plural(trials), manifest->arm_count, bf_plural(manifest->arm_count),
               manifest->task_count, bf_plural(manifest->task_count), manifest->name);
        return;
    }
    BF_JSON *json = cJSON_CreateObject();
    bf_json_set_text(json, "run", manifest->name);
    bf_json_set_number(json, "trials", trials);
    bf_json_set_number(json, "arms", manifest->arm_count);
    bf_json_set_number(json, "tasks", manifest->task_count);
    bf_cli_print_json(json);
}

/* The trials keep their ids, unless this scheduler has a run with those already. */
static int submit_archived(struct bf_client *client, struct bf_archived_run *run,
                           struct bf_err *err)
{
    struct bf_manifest *manifest = &run->manifest;
    bf_manifest_stamp(manifest);
    BF_JSON *namesake = bf_runs_status(client, manifest->name, err);
    if (namesake != NULL)
        return bf_fail(err, BF_ECONFLICT,
                       "there is a run named \"%s\" already; choose another --name",
                       manifest->name);
    if (bf_archived_run_pack(run, bf_client_blobs(client), err) < 0 ||
        bf_client_push(client, &run->blobs, err) < 0)
        return -1;
    if (bf_runs_submit(client, manifest, err) == 0)
        return 0;
    if (err->code != BF_ECONFLICT)
        return -1;
    bf_replace(&manifest->uid, bf_random_hex(8).hex);
    return bf_archived_run_pack(run, bf_client_blobs(client), err) < 0
               ? -1
               : bf_runs_submit(client, manifest, err);
}

static int import_archive(const struct bf_arguments *arguments, struct bf_client *client,
                          struct bf_err *err)
{
    if (bf_arguments_has(arguments, "reward-key"))
        return bf_fail(err, BF_EINPUT, "--reward-key is for a job folder; see `report --metric`");
    BF_ARCHIVED_RUN run = {0};
    if (bf_archive_read(arguments->words.items[0], bf_client_blobs(client), &run, err) < 0)
        return -1;
    /* A colleague exports it as USER:RUN. */
    BF_FREE char *exported_as = BF_TAKE(run.manifest.name);
    if (bf_arguments_has(arguments, "name"))
        run.manifest.name = bf_strdup(bf_arguments_value(arguments, "name"));
    else if (exported_as != NULL)
        run.manifest.name = bf_strdup(bf_name_of(exported_as));
    run.manifest.settings.is_private |= bf_arguments_has(arguments, "private");
    if (submit_archived(client, &run, err) < 0)
        return -1;
    announce(arguments, &run.manifest, (size_t)run.index.trials);
    return BF_EXIT_DONE;
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    if (client == NULL)
        return -1;
    if (bf_is_run_archive(arguments->words.items[0]))
        return import_archive(arguments, client, err);
    struct bf_import_options chosen = {.reward_key = bf_arguments_value(arguments, "reward-key"),
                                       .blobs = bf_client_blobs(client)};
    BF_RESULTS *results = bf_results_read(arguments->words.items[0], &chosen, err);
    if (results == NULL || bf_results_pack(results, chosen.blobs, err) < 0)
        return -1;
    struct bf_manifest *manifest = bf_results_manifest(results);
    bf_replace(&manifest->name, bf_arguments_value(arguments, "name"));
    manifest->settings.is_private |= bf_arguments_has(arguments, "private");
    if (bf_runs_submit(client, manifest, err) < 0)
        return -1;
    announce(arguments, manifest, bf_results_count(results));
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_import = {
    .name = "import",
    .topic = BF_TOPIC_RESULTS,
    .usage = "PATH --name RUN",
    .summary = "import existing results as a run",
    .details = "PATH is boxfleet's own archive or JSON Lines, a job folder of Harbor or Pier, or a "
               "CSV with\n"
               "the columns arm,task,trials,passed or, with one row per trial, arm,task,reward.\n"
               "A task's org/ prefix is dropped.",
    .examples = "boxfleet import jobs/2026-08-01__12-00-00 --name pier-run\n"
                "boxfleet import results.csv --name last-month",
    .options = {options},
    .min_words = 1,
    .max_words = 1,
    .run = run,
};
