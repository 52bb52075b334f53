#include "base/log.h"
#include "base/text.h"
#include "cli/box/result.h"
#include "cli/client/jobs.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/results/text_output.h"

#include <math.h>
#include <sys/mman.h>

static const struct bf_option options[] = {
    {.name = "changes",
     .help = "print the changes to the working directory, even if there is a model.patch"},
    {.name = "step",
     .value = "STEP",
     .help = "print the patch as it was after this step of the task"},
    {0},
};

static int print_box_patch(struct bf_client *client, const char *id, bool as_json,
                           struct bf_err *err)
{
    BF_JOB_RESULT result = {0};
    BF_FREE char *base = NULL;
    BF_CLOSE int fd = memfd_create("patch", MFD_CLOEXEC);
    bool failed = bf_box_result_await(client, id, &result, &base, err) < 0 ||
                  bf_box_result_check(&result, err) < 0 ||
                  bf_box_result_write(client, &result, base, fd, err) < 0;
    if (!failed && !bf_box_result_has_patch(&result))
        bf_log(BF_INFO, "The box changed nothing.");
    BF_JSON *answer = as_json ? cJSON_CreateObject() : NULL;
    if (failed || bf_text_output_fd(&(struct bf_text_output){.json = answer}, fd, "patch", err) < 0)
        return -1;
    if (answer != NULL) {
        bf_json_set_text(answer, "box", id);
        bf_cli_print_json(answer);
    }
    return BF_EXIT_DONE;
}

static int print_patch(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *id = arguments->words.items[0];
    BF_CLIENT *client =
        bf_client_open(arguments, bf_is_box_id(id) ? BF_CLIENT_READS_HERE : BF_CLIENT_READS, err);
    if (client != NULL && bf_is_box_id(id))
        return print_box_patch(client, id, bf_cli_wants_json(arguments), err);
    BF_TRIAL trial = {0};
    if (client == NULL || bf_runs_trial(client, id, &trial, NULL, err) < 0 ||
        bf_trial_narrow(&trial, bf_arguments_value(arguments, "step"), err) < 0)
        return -1;
    const char *name = bf_arguments_has(arguments, "changes") ? "changes_patch" : "patch";
    if (bf_trial_lost_file(&trial, name)) {
        bf_log(BF_ERROR, "the patch of the trial %s is " BF_NOT_IMPORTED, trial.id);
        return BF_EXIT_LOOK;
    }
    if (isnan(trial.patch_bytes)) {
        bf_log(BF_ERROR, "the trial %s has no patch: its outcome is %s%s%s", trial.id,
               bf_outcome_names[trial.outcome], trial.detail != NULL ? ", " : "",
               trial.detail != NULL ? trial.detail : "");
        return BF_EXIT_LOOK;
    }
    BF_JSON *answer = bf_cli_wants_json(arguments) ? cJSON_CreateObject() : NULL;
    if (bf_text_output_file(&(struct bf_text_output){.json = answer}, client, &trial, name, err) <
        0)
        return -1;
    if (answer != NULL) {
        bf_json_set_text(answer, "trial", trial.id);
        bf_cli_print_json(answer);
    } else if (bf_json_get(trial.files, name) == NULL) {
        bf_log(BF_INFO, "The agent changed nothing.");
    } else if (trial.patch_bytes == 0 && bf_same(name, "patch")) {
        bf_log(BF_INFO, "The task's model.patch is empty%s.",
               bf_json_get(trial.files, "changes_patch") != NULL
                   ? ", but the agent changed files; --changes prints those changes"
                   : "");
    }
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_patch = {
    .name = "patch",
    .topic = BF_TOPIC_RESULTS,
    .usage = "TRIAL [--changes] [--step STEP]\nBOX",
    .summary = "print a trial's patch, or a box's",
    .details = "Prints the task's own model.patch if it makes one, and otherwise everything that "
               "the agent\n"
               "changed in its working directory, committed or not. TRIAL is an id, or "
               "RUN/TASK/ARM/REPEAT.\n"
               "BOX is an id that `boxfleet ls` shows.",
    .examples = "boxfleet patch nightly/fix-login/codex/1 > fix.patch",
    .options = {options},
    .min_words = 1,
    .max_words = 1,
    .run = print_patch,
};
