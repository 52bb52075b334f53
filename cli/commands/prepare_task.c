/* As `prepare`, for a task that is to be a live box. It reads the task as `run` does. */
#include "bench/secrets/secrets.h"
#include "cli/client/blobs.h"
#include "cli/command.h"
#include "cli/run/launch.h"

static int refuse_options_of_runs(const struct bf_arguments *arguments, struct bf_err *err)
{
    BF_STRINGS names = {0};
    bf_strings_split(&names,
                     "harness name repeats sample seed priority private shared parallel "
                     "timeout stop-when-decided race detach dry-run",
                     " ");
    for (size_t i = 0; i < names.count; i++)
        if (bf_arguments_has(arguments, names.items[i]))
            return bf_fail(err, BF_EINPUT, "--%s is for a run, and does not apply to a live box",
                           names.items[i]);
    return 0;
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    if (refuse_options_of_runs(arguments, err) < 0)
        return -1;
    BF_EXPERIMENT experiment = {0};
    struct bf_manifest *manifest = &experiment.manifest;
    BF_FREE char *home = bf_cli_home(arguments);
    bf_experiment_read(arguments, BF_TO_LEND, &experiment);
    BF_CLIENT *client = bf_launch_connect(arguments, &experiment, err);
    if (client == NULL || bf_experiment_check(&experiment, err) < 0 ||
        bf_experiment_finish(&experiment, home, bf_client_blobs(client), err) < 0)
        return -1;
    bf_manifest_stamp(manifest);
    BF_JSON *secrets = bf_secrets_for_run(manifest, err);
    if (secrets == NULL || bf_client_push_manifest(client, manifest, err) < 0)
        return -1;
    BF_JSON *keys = cJSON_CreateObject();
    bf_json_set(keys, "secrets", BF_TAKE(secrets));
    bf_json_set(keys, "task", bf_record_json(&bf_manifest_shape, manifest));
    bf_cli_print_json(keys);
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_prepare_task = {
    .name = "prepare-task",
    .topic = BF_TOPIC_HIDDEN,
    .usage = "TASK [options]\n--project DIR --prompt TEXT --verify CMD --image IMAGE [options]",
    .summary = "upload what a task's live box needs, and print the JSON fields for POST /v1/boxes",
    .details = "The output holds the values of --env, and your registry credentials and proxies.",
    .examples = "boxfleet prepare-task tasks/fix-parser --memory 4g > box.json",
    .options = {bf_task_options, bf_run_options},
    .max_words = 1,
    .run = run,
};
