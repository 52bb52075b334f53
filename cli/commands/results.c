#include "base/log.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/results/trial_table.h"

struct listing {
    const struct bf_trial_filter *filter;
    struct bf_trial_table *table;
};

static void add_if_chosen(void *context, const struct bf_trial *trial)
{
    const struct listing *listing = context;
    if (bf_trial_filter_passes(listing->filter, trial))
        bf_trial_table_add(listing->table, trial);
}

static int show_results(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *run = arguments->words.items[0];
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    BF_JSON *status = client != NULL ? bf_runs_status(client, run, err) : NULL;
    BF_TRIAL_FILTER filter = {0};
    if (status == NULL || bf_runs_read_filter(client, run, arguments, &filter, err) < 0)
        return -1;
    if (bf_cli_wants_json(arguments))
        return bf_runs_print_json(client, status, &filter, NULL, NULL, err);
    BF_TRIAL_TABLE table = {0};
    if (bf_runs_trials(client, run, add_if_chosen, &(struct listing){&filter, &table}, err) < 0)
        return -1;
    if (table.notes.count == 0)
        bf_log(BF_INFO, "No trial of %s matches.", run);
    else
        bf_trial_table_print(&table, stdout);
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_results = {
    .name = "results",
    .topic = BF_TOPIC_RESULTS,
    .usage = "RUN [--arm NAME] [--task GLOB] [--outcome WORD] [--flag NAME]",
    .summary = "list a run's trials, in the order in which they start",
    .details =
        "The # column is the repeat number. --json has every field of each trial, with full names.",
    .examples = "boxfleet results nightly\n"
                "boxfleet results nightly --arm codex --outcome fail --outcome error\n"
                "boxfleet results nightly --outcome pass --flag any",
    .options = {bf_trial_filter_options},
    .min_words = 1,
    .max_words = 1,
    .run = show_results,
};
