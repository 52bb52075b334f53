#include "base/log.h"
#include "base/units.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/results/trajectories.h"

#include <string.h>

static const struct bf_option options[] = {
    {.name = "follow", .letter = 'f', .help = "keep printing until the trial ends"},
    {.name = "turn", .value = "N[-M]", .help = "only these turns, in full"},
    {.name = "full", .help = "do not shorten long texts"},
    {.name = "step", .value = "STEP", .help = "only this step of the task, by name or number"},
    {0},
};

static int read_options(const struct bf_arguments *arguments, struct bf_printout *printout,
                        struct bf_err *err)
{
    BF_FREE char *first = bf_strdup(bf_arguments_value(arguments, "turn"));
    printout->full = first != NULL || bf_arguments_has(arguments, "full");
    if (bf_cli_wants_json(arguments) && (first != NULL || bf_arguments_has(arguments, "follow")))
        return bf_fail(
            err, BF_EINPUT,
            "--json prints the whole trajectory, so it cannot be used with -f or --turn");
    if (bf_arguments_has(arguments, "step") && bf_arguments_has(arguments, "follow"))
        return bf_fail(err, BF_EINPUT, "-f follows all steps, so it cannot be used with --step");
    if (first == NULL)
        return 0;
    char *last = first;
    (void)strsep(&last, "-");
    if (bf_parse_integer(first, 1, INT32_MAX, &printout->first_turn, err) < 0 ||
        bf_parse_integer(last != NULL ? last : first, printout->first_turn, INT32_MAX,
                         &printout->last_turn, err) < 0)
        return bf_wrap(err, "--turn takes N or N-M");
    return 0;
}

static int tell_failure(const struct bf_trial *trial, struct bf_err *err)
{
    if (err->code != BF_EMISSING)
        return -1;
    bf_log(BF_ERROR, "the trial %s: %s; `boxfleet logs %s` prints what it wrote", trial->id,
           err->msg, trial->id);
    return BF_EXIT_LOOK;
}

static int print_rest(struct bf_client *client, const char *run, const struct bf_trial *trial,
                      struct bf_printout *printout, struct bf_err *err)
{
    BF_JSON *trajectory = bf_trajectory_fetch(client, trial, err);
    if (trajectory != NULL) {
        bf_printout_finish(printout, trajectory);
        if (printout->first_turn > (int64_t)printout->turn_count)
            return bf_fail(err, BF_EINPUT, "--turn: the trial has no turn past %zu",
                           printout->turn_count);
        (void)putchar('\n');
    }
    bf_trajectory_print_summary(run, trial, stdout);
    (void)fflush(stdout);
    if (printout->shortened)
        bf_log(BF_INFO, "Long texts were shortened; --turn N or --full shows all of them.");
    return trajectory != NULL ? BF_EXIT_DONE : tell_failure(trial, err);
}

static int show_trajectory(const struct bf_arguments *arguments, struct bf_err *err)
{
    BF_PRINTOUT printout = {.out = stdout};
    if (read_options(arguments, &printout, err) < 0)
        return -1;
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    BF_TRIAL trial = {0};
    BF_FREE char *run = NULL;
    if (client == NULL || bf_runs_trial(client, arguments->words.items[0], &trial, &run, err) < 0 ||
        bf_trial_narrow(&trial, bf_arguments_value(arguments, "step"), err) < 0)
        return -1;
    if (bf_cli_wants_json(arguments))
        return bf_trajectory_print_json(client, &trial, err) < 0 ? tell_failure(&trial, err)
                                                                 : BF_EXIT_DONE;
    if (bf_arguments_has(arguments, "follow") &&
        bf_trajectory_follow(client, &trial, &printout, err) < 0)
        return -1;
    return print_rest(client, run, &trial, &printout, err);
}

const struct bf_command bf_command_trajectory = {
    .name = "trajectory",
    .topic = BF_TOPIC_RESULTS,
    .usage = "TRIAL [-f] [--turn N[-M]] [--full] [--step STEP]",
    .summary = "print what a trial's agent thought, ran and saw, turn by turn",
    .details = "Line prefixes: > a prompt, ~ reasoning, $ a command, | output, ! an error. The "
               "last lines\n"
               "have the outcome, the flags and the failed tests. --json prints ATIF.",
    .examples = "boxfleet trajectory nightly/fix-login/codex/1\n"
                "boxfleet trajectory 3fa9-17 --turn 12-14",
    .options = {options},
    .min_words = 1,
    .max_words = 1,
    .run = show_trajectory,
};
