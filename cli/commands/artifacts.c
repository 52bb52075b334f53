#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "bench/run/files.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/results/reports.h"

static int save_artifacts(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *folder = arguments->words.items[1];
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    BF_TRIAL trial = {0};
    if (client == NULL || bf_runs_trial(client, arguments->words.items[0], &trial, NULL, err) < 0)
        return -1;
    BF_STRINGS blobs = {0};
    bf_trial_files_blobs(&trial, &blobs);
    struct bf_blob_source source = bf_reports_blob_source(client);
    if (bf_trial_files_fetch(&source, &trial, folder, err) < 0)
        return -1;
    if (bf_same(trial.reason, "too_large") && trial.detail != NULL)
        bf_log(BF_WARNING, "Some of the trial's files were not kept: %s", trial.detail);
    if (bf_cli_wants_json(arguments)) {
        BF_JSON *answer = cJSON_CreateObject();
        bf_json_set_text(answer, "trial", trial.id);
        bf_json_set_text(answer, "folder", folder);
        bf_cli_print_json(answer);
    } else if (blobs.count == 0 && trial.files_incomplete) {
        bf_log(BF_INFO, "The trial's files are " BF_NOT_IMPORTED ".");
    } else if (blobs.count == 0) {
        bf_log(BF_INFO, "The trial has no files; its outcome is %s.",
               bf_outcome_names[trial.outcome]);
    } else {
        bf_log(BF_INFO, "Wrote the trial's files to %s", folder);
    }
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_artifacts = {
    .name = "artifacts",
    .topic = BF_TOPIC_RESULTS,
    .usage = "TRIAL DIR",
    .summary = "save a trial's artifacts, logs and patch to a folder",
    .details = "DIR gets artifacts/ (by their paths in the box), agent/ and verifier/ (from "
               "/logs), the logs,\n"
               "and changes.patch. Existing files are never overwritten.",
    .examples = "boxfleet artifacts nightly/fix-login/codex/1 out/",
    .min_words = 2,
    .max_words = 2,
    .run = save_artifacts,
};
