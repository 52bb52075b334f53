#include "bench/secrets/secrets.h"
#include "cli/client/keys.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/run/closing.h"

static const struct bf_option options[] = {
    {.name = "name", .value = "RUN", .help = "the new run's name (default: a generated name)"},
    BF_LEND_KEYS_OPTION,
    {.name = "detach", .help = "return without waiting for the run"},
    {0},
};

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    BF_MANIFEST manifest = {0};
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_RUNS, err);
    if (client == NULL || bf_runs_manifest(client, arguments->words.items[0], &manifest, err) < 0)
        return -1;
    if (!bf_manifest_has_inputs(&manifest))
        return bf_fail(
            err, BF_EINPUT,
            "%s was imported, without the tasks and kits to run it again; export it as an archive "
            "with --with-inputs",
            manifest.name);
    manifest.settings.build_proxy_password &= bf_keys_may_go_to(client, &manifest);
    cJSON *secrets = bf_keys_screen(client, &manifest, bf_secrets_for_run(&manifest, err), err);
    bf_manifest_forget_run(&manifest);
    bf_replace(&manifest.name, bf_arguments_value(arguments, "name"));
    if (bf_runs_submit_with(client, &manifest, secrets, err) < 0)
        return -1;
    return bf_runs_follow_or_detach(client, manifest.name, bf_arguments_has(arguments, "detach"),
                                    bf_cli_wants_json(arguments), err);
}

const struct bf_command bf_command_rerun = {
    .name = "rerun",
    .topic = BF_TOPIC_RUNS,
    .usage = "RUN [--name NEW]",
    .summary = "start a new run with the same settings as an earlier run",
    .details = "The new run uses the earlier run's stored tasks, kits, limits and seed.\n"
               "Keys and --env values are read from the environment again.",
    .examples = "boxfleet rerun nightly --name nightly-again",
    .options = {options},
    .min_words = 1,
    .max_words = 1,
    .run = run,
};
