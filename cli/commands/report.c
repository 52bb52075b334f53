#include "base/text.h"
#include "bench/exchange/output.h"
#include "cli/command.h"
#include "cli/results/reports.h"

static const struct bf_option options[] = {
    {.name = "metric",
     .value = "KEY",
     .help = "score by this key of reward.json instead of pass or fail"},
    {.name = "arm", .value = "NAME", .help = "only this arm; may repeat"},
    {.name = "task", .value = "GLOB", .help = "only these tasks; may repeat"},
    {.name = "exclude-task", .value = "GLOB", .help = "leave these tasks out; may repeat"},
    {.name = "by",
     .value = "KEY",
     .help = "also split the scores by this key of the tasks' metadata"},
    {.name = "html", .value = "FILE", .help = "also write a self-contained HTML report"},
    {.name = "trajectories", .help = "include the agents' trajectories in the HTML report"},
    {.name = "markdown", .value = "FILE", .help = "also write Markdown; - is stdout"},
    {.name = "baseline",
     .value = "RUN|FILE",
     .help = "compare each arm with the same arm in these earlier results"},
    {.name = "fail-if-worse",
     .value = "POINTS",
     .help = "exit with 1 if an arm is significantly worse than its baseline, by more than this"},
    {.name = "all-pairs", .help = "list every pair, however many arms there are"},
    {0},
};

static bool goes_to_stdout(const struct bf_arguments *arguments, const char *option)
{
    return bf_same(bf_arguments_value(arguments, option), "-");
}

static int choose(const struct bf_arguments *arguments, struct bf_report_options *chosen,
                  struct bf_err *err)
{
    const char *points = bf_arguments_value(arguments, "fail-if-worse");
    *chosen = (struct bf_report_options){.metric = bf_arguments_value(arguments, "metric"),
                                         .all_pairs = bf_arguments_has(arguments, "all-pairs"),
                                         .by = bf_arguments_value(arguments, "by"),
                                         .gate = points != NULL};
    if (goes_to_stdout(arguments, "html") + goes_to_stdout(arguments, "markdown") +
            bf_cli_wants_json(arguments) >
        1)
        return bf_fail(err, BF_EINPUT,
                       "only one of --json, --html and --markdown can go to stdout");
    if (bf_arguments_has(arguments, "trajectories") && !bf_arguments_has(arguments, "html"))
        return bf_fail(err, BF_EINPUT, "--trajectories needs an --html FILE to put them in");
    if (points != NULL && !bf_arguments_has(arguments, "baseline"))
        return bf_fail(err, BF_EINPUT, "--fail-if-worse needs a --baseline to compare with");
    if (points != NULL && bf_parse_number(points, 0, 100, &chosen->fail_if_worse, err) < 0)
        return bf_wrap(err, "--fail-if-worse");
    return 0;
}

static int gather(struct bf_client *client, const struct bf_arguments *arguments,
                  struct bf_report_feed *feed, struct bf_err *err)
{
    const char *baseline = bf_arguments_value(arguments, "baseline");
    for (size_t i = 0; i < arguments->words.count; i++)
        if (bf_reports_add(client, arguments->words.items[i], feed, err) < 0)
            return -1;
    if (baseline != NULL && bf_reports_add_baseline(client, baseline, feed, err) < 0)
        return -1;
    return bf_report_finish(feed->report, err);
}

static int save_markdown(const struct bf_report *report, const char *path, struct bf_err *err)
{
    FILE *out = bf_open_output(path, err);
    if (out == NULL)
        return -1;
    bf_report_print_markdown(report, out);
    return bf_close_output(out, path, err);
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *html = bf_arguments_value(arguments, "html");
    const char *markdown = bf_arguments_value(arguments, "markdown");
    struct bf_report_options chosen;
    if (choose(arguments, &chosen, err) < 0)
        return -1;
    BF_TRIAL_FILTER slice = {0};
    bf_arguments_values(arguments, "arm", &slice.arms);
    bf_arguments_values(arguments, "task", &slice.tasks);
    bf_arguments_values(arguments, "exclude-task", &slice.excluded_tasks);
    chosen.slice = slice;
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    BF_REPORT *report = bf_report_new(&chosen);
    BF_PAGE *page = html != NULL ? bf_page_new(report) : NULL;
    if (page != NULL && bf_arguments_has(arguments, "trajectories"))
        bf_page_include_trajectories(page);
    if (client == NULL ||
        gather(client, arguments, &(struct bf_report_feed){report, page}, err) < 0 ||
        (html != NULL && bf_reports_save_page(client, page, html, err) < 0) ||
        (markdown != NULL && save_markdown(report, markdown, err) < 0))
        return -1;
    if (bf_cli_wants_json(arguments)) {
        BF_JSON *json = bf_report_json(report);
        bf_json_set(json, "tasks", bf_report_tasks_json(report));
        bf_cli_print_json(json);
    } else if (!goes_to_stdout(arguments, "html") && !goes_to_stdout(arguments, "markdown")) {
        bf_report_print(report, stdout);
    }
    return bf_report_needs_a_look(report) ? BF_EXIT_LOOK : BF_EXIT_DONE;
}

const struct bf_command bf_command_report = {
    .name = "report",
    .topic = BF_TOPIC_RESULTS,
    .usage = "RUN... [options]",
    .summary = "compare the arms: scores, confidence intervals, costs and the verdict",
    .details =
        "Arms from several runs are pooled if their name, harness, kit, model and settings match.\n"
        "Exits with 1 if the --fail-if-worse gate fails, or if there is no finished trial to "
        "score.",
    .examples = "boxfleet report nightly --html nightly.html\n"
                "boxfleet report nightly --exclude-task 'flaky-*' --by language\n"
                "boxfleet report pr-17 --baseline main.jsonl --fail-if-worse 3 --markdown gate.md",
    .options = {options},
    .min_words = 1,
    .max_words = BF_ANY_WORDS,
    .run = run,
};
