#include "bench/experiment/regrade.h"
#include "base/log.h"
#include "base/text.h"
#include "bench/secrets/secrets.h"
#include "cli/client/blobs.h"
#include "cli/client/keys.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/run/closing.h"

static const struct bf_option options[] = {
    {.name = "task", .value = "GLOB", .help = "only these tasks; may repeat"},
    {.name = "verify",
     .value = "CMD",
     .help = "for a run on a project: the corrected --verify command"},
    BF_LEND_KEYS_OPTION,
    {.name = "detach", .help = "return without waiting for the run"},
    {0},
};

static int regrade_run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *run = arguments->words.items[0];
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_RUNS, err);
    BF_MANIFEST manifest = {0};
    BF_MANIFEST mended = {0};
    if (client == NULL || bf_runs_manifest(client, run, &manifest, err) < 0 ||
        bf_keys_check_may_change(client, &manifest, err) < 0)
        return -1;
    if (manifest.imported != NULL)
        return bf_fail(err, BF_EINPUT, "%s was imported, so it has no stored work to grade", run);
    BF_FREE char *home = bf_cli_home(arguments);
    if (bf_regrade_read(arguments, home, bf_client_blobs(client), &manifest, &mended, err) < 0 ||
        bf_client_push_manifest(client, &mended, err) < 0)
        return -1;
    cJSON *secrets =
        bf_keys_screen_change(client, &manifest, bf_secrets_for_verifiers(&mended, err), err);
    if (secrets == NULL)
        return -1;
    if (bf_keys_may_go_to(client, &manifest))
        bf_secrets_add_blanked(&manifest, secrets);
    BF_JSON *whole = bf_record_json(&bf_manifest_shape, &mended);
    BF_JSON *body = cJSON_CreateObject();
    bf_json_set(body, "secrets", secrets);
    bf_json_set(body, "tasks", cJSON_DetachItemFromObjectCaseSensitive(whole, "tasks"));
    if (bf_runs_post(client, run, "/regrade", body, NULL, err) < 0)
        return -1;
    bf_log(BF_INFO, "Grading the stored work of %zu task%s again; no agent runs.",
           mended.task_count, bf_plural(mended.task_count));
    return bf_runs_follow_or_detach(client, run, bf_arguments_has(arguments, "detach"),
                                    bf_cli_wants_json(arguments), err);
}

const struct bf_command bf_command_regrade = {
    .name = "regrade",
    .topic = BF_TOPIC_RUNS,
    .usage = "RUN [--task GLOB]...",
    .summary = "grade a run's stored work again after you fix a verifier",
    .details =
        "Reloads each task's verifier from the task's folder, and grades the work of all arms.\n"
        "Earlier grades are kept in each trial's `earlier_grades`. This works only for verifiers\n"
        "that run in their own box.",
    .examples = "boxfleet regrade nightly\nboxfleet regrade nightly --task 'katex-*'",
    .options = {options},
    .min_words = 1,
    .max_words = 1,
    .run = regrade_run,
};
