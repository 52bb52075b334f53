#include "base/log.h"
#include "base/text.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/results/run_search.h"

static const struct bf_option options[] = {
    {.name = "ignore-case", .letter = 'i', .help = "ignore case"},
    {.name = "fixed-strings", .letter = 'F', .help = "the pattern is plain text"},
    {.name = "in", .value = "PLACE", .help = "search only this place; may repeat"},
    {0},
};

static void tell_totals(const struct bf_run_search *state)
{
    bf_log(BF_INFO, "%zu matching line%s, in %zu of %zu trial%s.", state->matches,
           bf_plural(state->matches), state->matching_trials, state->trials,
           bf_plural(state->trials));
    for (size_t i = 0; state->arm_count > 1 && i < state->arm_count; i++) {
        const struct bf_searched_arm *arm = &state->arms[i];
        BF_FREE char *name = bf_text_line(arm->name);
        bf_log(BF_INFO, "  %s: %zu of %zu trial%s", name, arm->matching_trials, arm->trials,
               bf_plural(arm->trials));
    }
    if (state->without_trajectory > 0)
        bf_log(BF_INFO, "Searched trials with no trajectory: %zu.", state->without_trajectory);
}

static int search_run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *run = arguments->words.items[0];
    BF_SEARCH search = {0};
    bf_arguments_values(arguments, "in", &search.places);
    if (bf_search_begin(&search, arguments->words.items[1],
                        bf_arguments_has(arguments, "fixed-strings"),
                        bf_arguments_has(arguments, "ignore-case"), bf_searched_logs, err) < 0)
        return -1;
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    BF_JSON *status = client != NULL ? bf_runs_status(client, run, err) : NULL;
    BF_TRIAL_FILTER filter = {0};
    if (status == NULL || bf_runs_read_filter(client, run, arguments, &filter, err) < 0)
        return -1;
    BF_RUN_SEARCH state = {.client = client,
                           .run = run,
                           .filter = &filter,
                           .search = &search,
                           .json = bf_cli_wants_json(arguments)};
    if (bf_run_search(&state, err) < 0)
        return -1;
    tell_totals(&state);
    return state.unread > 0 ? BF_EXIT_LOOK : BF_EXIT_DONE;
}

const struct bf_command bf_command_search = {
    .name = "search",
    .topic = BF_TOPIC_RESULTS,
    .usage = "RUN PATTERN [--in PLACE] [options]",
    .summary = "find lines in a run's trajectories and logs",
    .details =
        "PATTERN is an extended regular expression, as in grep -E. A PLACE is prompt, error,\n"
        "reasoning, message, command, edit, tool, output, setup_log, agent_log or\n"
        "verifier_log.",
    .examples = "boxfleet search nightly 'git (log|show) .*--all' --in command\n"
                "boxfleet search nightly -i 'no such file' --arm codex --outcome fail",
    .options = {options, bf_trial_filter_options},
    .min_words = 2,
    .max_words = 2,
    .run = search_run,
};
