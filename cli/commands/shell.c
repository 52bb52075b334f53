#include "bench/box/shell.h"
#include "base/log.h"
#include "base/text.h"
#include "bench/run/templates.h"
#include "bench/secrets/secrets.h"
#include "cli/box/session.h"
#include "cli/client/keys.h"
#include "cli/client/runs.h"
#include "cli/command.h"

#include <unistd.h>

static const struct bf_option options[] = {
    {.name = "verifier", .help = "open the verifier's box, with the work as it was graded"},
    {.name = "user",
     .value = "USER",
     .help = "run as this user (default: the agent's or verifier's)"},
    {.name = "network", .help = "give the box network access, even if the trial had none"},
    {.name = "step",
     .value = "STEP",
     .help = "open the work as it was after this step (default: the last step that ran)"},
    BF_LEND_KEYS_OPTION,
    {0},
};

static const struct bf_task *find_task(const struct bf_manifest *manifest, const char *name)
{
    for (size_t i = 0; i < manifest->task_count; i++)
        if (bf_same(manifest->tasks[i].name, name))
            return &manifest->tasks[i];
    return NULL;
}

/* Returns the index of the step that the trial now stands for, or 0 if its task has none. */
static int choose_step(const struct bf_arguments *arguments, struct bf_trial *trial,
                       struct bf_err *err)
{
    BF_FREE char *name = bf_strdup(bf_arguments_value(arguments, "step"));
    for (size_t i = 0; !bf_arguments_has(arguments, "step") && i < trial->step_count; i++)
        if (i == 0 || trial->steps[i].agent_end != NULL)
            bf_replace(&name, trial->steps[i].name);
    int index = bf_trial_narrow(trial, name, err);
    if (index > 0 && trial->agent_end == NULL)
        return bf_fail(err, BF_EINPUT, "the trial did not reach the step %s; choose an earlier one",
                       trial->name);
    return index;
}

static void greet(const struct bf_shell_request *shell)
{
    const char *verifier = shell->task->verify != NULL ? shell->task->verify : BF_TEST_SCRIPT;
    if (shell->as_verifier)
        bf_log(BF_INFO, "The verifier's box, with the trial's work; nothing in it is kept. Run: %s",
               verifier);
    else
        bf_log(BF_INFO, "A fresh box with the trial's changes; nothing in it is kept. "
                        "--verifier opens the box that grades it.");
}

static int open_shell(const struct bf_shell_request *shell, struct bf_box_session *session,
                      struct bf_err *err)
{
    cJSON *secrets = bf_secrets_for_shell(shell->task, shell->as_verifier, err);
    session->submission.secrets = bf_keys_screen(session->client, shell->manifest, secrets, err);
    if (session->submission.secrets == NULL)
        return -1;
    bf_template_for_shell(shell, bf_box_session_template(session));
    if (shell->command->count == 0)
        greet(shell);
    BF_FREE char *about = bf_format("shell %s", shell->trial->id);
    int exit_code = bf_box_session_run(session, about, err);
    if (exit_code < 0)
        return bf_console_failure(err);
    BF_FREE char *difference = bf_shell_other_reward(shell, &session->result);
    if (difference != NULL)
        bf_log(BF_WARNING, "%s", difference);
    return exit_code;
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    struct bf_console console = bf_console_for(isatty(STDIN_FILENO));
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_RUNS, err);
    BF_TRIAL trial = {0};
    BF_FREE char *run_name = NULL;
    BF_MANIFEST manifest = {0};
    if (client == NULL ||
        bf_runs_trial(client, arguments->words.items[0], &trial, &run_name, err) < 0 ||
        bf_runs_manifest(client, run_name, &manifest, err) < 0)
        return -1;
    const struct bf_task *task = find_task(&manifest, trial.task);
    if (!bf_manifest_has_inputs(&manifest) || task == NULL)
        return bf_fail(err, BF_EINPUT, "%s was imported, so its tasks' boxes are not known",
                       run_name);
    if (trial.outcome == BF_QUEUED || trial.outcome == BF_RUNNING)
        return bf_fail(
            err, BF_EINPUT,
            "the trial has not finished; `boxfleet exec %s -- COMMAND` runs a command in its box",
            trial.id);
    int step = choose_step(arguments, &trial, err);
    if (step < 0)
        return -1;
    const struct bf_task at_step = bf_task_at_step(task, (size_t)step);

    const struct bf_shell_request shell = {
        .manifest = &manifest,
        .task = &at_step,
        .workdir_files = task->step_count > 0 ? task->steps[0].environment.files : NULL,
        .trial = &trial,
        .command = &arguments->trailing,
        .user = bf_arguments_value(arguments, "user"),
        .network = bf_arguments_has(arguments, "network"),
        .as_verifier =
            bf_arguments_has(arguments, "verifier") || bf_names_test_script(&arguments->trailing),
    };
    BF_BOX_SESSION session = {.client = client, .console = console};
    return open_shell(&shell, &session, err);
}

const struct bf_command bf_command_shell = {
    .name = "shell",
    .topic = BF_TOPIC_RESULTS,
    .usage = "TRIAL [--verifier] [--step STEP] [-- COMMAND...]",
    .summary = "open a fresh box with a finished trial's work",
    .details =
        "The box has the trial's image, limits, kit and tests, and the changes that the agent\n"
        "made to its working directory. It reaches no model, and nothing in it is kept.\n"
        "A command that names " BF_TEST_SCRIPT " runs in the verifier's box, as with --verifier.",
    .examples = "boxfleet shell nightly/fix-parser/codex/1\n"
                "boxfleet shell nightly/fix-parser/codex/1 -- /tests/test.sh",
    .options = {options},
    .min_words = 1,
    .max_words = 1,
    .takes_command = true,
    .no_json = true,
    .run = run,
};
