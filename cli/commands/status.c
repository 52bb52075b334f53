#include "base/table.h"
#include "base/text.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/run/tally.h"
#include "cli/run/words.h"

#include <math.h>

static void print_json(cJSON *status, const struct bf_run_tally *tally)
{
    bf_json_set(status, "counts", bf_counts_json(&tally->all));
    cJSON *arms = bf_json_set(status, "arms", cJSON_CreateArray());
    for (size_t i = 0; i < tally->arm_count; i++)
        cJSON_AddItemToArray(arms, bf_counts_json(&tally->arms[i]));
    bf_cli_print_json(status);
}

static void print_note(const char *label, const char *text)
{
    BF_FREE char *line = bf_text_line(text);
    (void)printf("%s %s\n", label, line);
}

static void print_text(const cJSON *status, const struct bf_run_tally *tally)
{
    const char *state = bf_json_text(status, "state");
    (void)printf("%s: %s, %zu of %zu trials finished", bf_json_text(status, "run"), state,
                 bf_counts_finished(&tally->all), tally->all.trials);
    /* Only the first counts judges, and only the second knows an imported run's costs. */
    double spent = fmax(bf_json_number(status, "spent_usd", 0), tally->all.cost_usd);
    if (spent > 0)
        (void)printf(", $%.2f spent", spent);
    (void)putchar('\n');
    if (bf_json_text(status, "reason") != NULL) {
        BF_FREE char *why = bf_stop_words(status);
        print_note(bf_same(state, "running") ? "The run is stopping" : "The run stopped", why);
    }
    const cJSON *notice;
    cJSON_ArrayForEach(notice, bf_json_get(status, "notices")) {
        BF_FREE char *line = bf_text_line(bf_json_text(notice, "text"));
        (void)puts(line);
    }
    if (bf_json_text(status, "waiting") != NULL)
        print_note("The next trial is waiting:", bf_json_text(status, "waiting"));

    BF_TABLE table = {.align = "lrrrrrr"};
    bf_table_heading(&table, "arm|queued|running|pass|fail|error|cancelled");
    for (size_t row = 0; row < tally->arm_count; row++) {
        const struct bf_counts *arm = &tally->arms[row];
        bf_table_cell(&table, "%s", arm->arm);
        for (size_t i = 0; i < BF_COUNT(arm->by_outcome); i++)
            bf_table_cell(&table, "%zu", arm->by_outcome[i]);
    }
    (void)putchar('\n');
    bf_table_print(&table, stdout);
}

static int show_status(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *run = arguments->words.items[0];
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    BF_JSON *status = client != NULL ? bf_runs_status(client, run, err) : NULL;
    BF_TALLY tally = {0};
    if (status == NULL || bf_runs_trials(client, run, bf_run_tally_visit, &tally, err) < 0)
        return -1;
    if (bf_cli_wants_json(arguments))
        print_json(status, &tally);
    else
        print_text(status, &tally);
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_status = {
    .name = "status",
    .topic = BF_TOPIC_RUNS,
    .usage = "RUN",
    .summary = "show a run's progress, and what it is waiting for",
    .examples = "boxfleet status nightly",
    .min_words = 1,
    .max_words = 1,
    .run = show_status,
};
