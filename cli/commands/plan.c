#include "bench/report/plan.h"
#include "cli/command.h"
#include "cli/results/reports.h"

static const struct bf_option options[] = {
    {.name = "detect",
     .value = "POINTS",
     .help = "the smallest gap to detect, in percentage points"},
    {.name = "budget", .value = "USD", .help = "the budget for the whole run, in dollars"},
    {.name = "arm",
     .value = "NAME",
     .help = "an arm to compare; may repeat, up to two arms (default: the two best)"},
    {.name = "parallel",
     .value = "N",
     .help = "the number of concurrent trials (default: as in the pilot)"},
    {0},
};

static int choose(const struct bf_arguments *arguments, struct bf_plan_request *request,
                  struct bf_err *err)
{
    const char *points = bf_arguments_value(arguments, "detect");
    const char *budget = bf_arguments_value(arguments, "budget");
    const char *parallel = bf_arguments_value(arguments, "parallel");
    if ((points == NULL) == (budget == NULL))
        return bf_fail(err, BF_EINPUT, "give either --detect POINTS or --budget USD");
    if (points != NULL && bf_parse_number(points, 0.01, 100, &request->gap, err) < 0)
        return bf_wrap(err, "--detect");
    request->gap /= 100;
    if (budget != NULL &&
        bf_parse_number(budget + (budget[0] == '$'), 0, 1e9, &request->budget_usd, err) < 0)
        return bf_wrap(err, "--budget");
    if (parallel != NULL && bf_parse_integer(parallel, 1, 1000000, &request->parallel, err) < 0)
        return bf_wrap(err, "--parallel");
    return 0;
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    BF_STRINGS arms = {0};
    bf_arguments_values(arguments, "arm", &arms);
    struct bf_plan_request request = {.arms = arms};
    if (choose(arguments, &request, err) < 0)
        return -1;
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    BF_REPORT *pilot = bf_report_new(NULL);
    struct bf_report_feed feed = {.report = pilot};
    if (client == NULL || bf_reports_add(client, arguments->words.items[0], &feed, err) < 0 ||
        bf_report_finish(pilot, err) < 0)
        return -1;
    BF_PLAN *plan = bf_plan_new(pilot, &request, err);
    if (plan == NULL)
        return -1;
    BF_JSON *json = bf_cli_wants_json(arguments) ? bf_plan_json(plan) : NULL;
    if (json != NULL)
        bf_cli_print_json(json);
    else
        bf_plan_print(plan, stdout);
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_plan = {
    .name = "plan",
    .topic = BF_TOPIC_RESULTS,
    .usage = "RUN --detect POINTS\nRUN --budget USD",
    .summary = "use a pilot run to size a run, or to see what gap a budget can detect",
    .examples = "boxfleet plan pilot --detect 5\n"
                "boxfleet plan pilot --budget 2000 --parallel 64",
    .options = {options},
    .min_words = 1,
    .max_words = 1,
    .run = run,
};
