#include "bench/report/print_causes.h"

#include "bench/report/words.h"

#include <math.h>

/* Each column's cost is twice the one before, and the last is that of the dearest pass. */
enum { COST_COLUMNS = 5 };

void bf_print_cheating(const struct bf_report *report, struct bf_sheet *sheet)
{
    if (report->cheating.trials == 0)
        return;
    BF_FREE char *text =
        bf_format("Cheating is suspected in %s that earned a reward. With suspected cheating "
                  "counted as failure: %s",
                  bf_say_count(report->cheating.trials, "trial").text, report->cheating.headline);
    bf_sheet_paragraph(sheet, text, false);
    BF_TABLE table = {.align = "lrrr"};
    bf_table_heading(&table, "arm|suspected|score if they fail|95% interval");
    for (size_t i = 0; i < report->arm_count; i++) {
        const struct bf_report_arm *arm = report->ranked[i];
        bf_table_cell(&table, "%s", arm->label);
        bf_table_cell(&table, "%lld", (long long)arm->suspected);
        bf_table_cell(&table, "%s", bf_say_score(report, arm->score_without_cheating.value).text);
        bf_table_cell(&table, "%s",
                      bf_say_score_interval(report, arm->score_without_cheating).text);
    }
    bf_sheet_table(sheet, &table);
}

static const char *or_dash(const char *text)
{
    return text != NULL ? text : "-";
}

static void print_work(const struct bf_report *report, struct bf_sheet *sheet)
{
    BF_TABLE table = {.align = "lllrr"};
    bf_table_heading(&table, "arm|model|effort|turns|peak context");
    bool any_known = false;
    for (size_t i = 0; i < report->arm_count; i++) {
        const struct bf_report_arm *arm = report->ranked[i];
        BF_FREE char *effort = bf_arm_effort(arm);
        any_known |= arm->model != NULL || effort != NULL || arm->sums.turns.count > 0;
        bf_table_cell(&table, "%s", arm->label);
        bf_table_cell(&table, "%s", or_dash(arm->model));
        bf_table_cell(&table, "%s", or_dash(effort));
        if (arm->sums.turns.count > 0)
            bf_table_cell(&table, "%.1f", bf_sample_mean(&arm->sums.turns));
        else
            bf_table_cell(&table, "-");
        bf_table_cell(&table, "%s", bf_say_amount(bf_sample_mean(&arm->sums.peak_context)).text);
    }
    if (any_known)
        bf_sheet_table(sheet, &table);
}

static void print_failures(const struct bf_report *report, struct bf_sheet *sheet)
{
    BF_TABLE table = {.align = "lll"};
    bf_table_heading(&table, "arm|kinds of failure|flags");
    bool any = false;
    for (size_t i = 0; i < report->arm_count; i++) {
        const struct bf_report_arm *arm = report->ranked[i];
        BF_JSON *flag_counts = bf_arm_flag_counts(arm);
        BF_FREE char *kinds = bf_say_counts(arm->failure_kinds);
        BF_FREE char *flags = bf_say_counts(flag_counts);
        any |= arm->passes < arm->trials || flag_counts->child != NULL;
        bf_table_cell(&table, "%s", arm->label);
        bf_table_cell(&table, "%s", kinds);
        bf_table_cell(&table, "%s", flags);
    }
    if (any)
        bf_sheet_table(sheet, &table);
}

static double dearest_pass(const struct bf_report *report)
{
    double dearest = 0;
    for (size_t i = 0; i < report->arm_count; i++) {
        const struct bf_arm_sums *sums = &report->arms[i].sums;
        if (sums->pass_cost_count > 0)
            dearest = fmax(dearest, sums->pass_costs[sums->pass_cost_count - 1]);
    }
    return dearest;
}

static void print_passes_by_cost(const struct bf_report *report, struct bf_sheet *sheet)
{
    double dearest = dearest_pass(report);
    if (dearest == 0)
        return;
    BF_TABLE table = {.align = "lrrrrr"};
    bf_table_cell(&table, "passed at a cost of up to");
    for (int halvings = COST_COLUMNS - 1; halvings >= 0; halvings--)
        bf_table_cell(&table, "%s", bf_say_dollars(ldexp(dearest, -halvings)).text);
    for (size_t i = 0; i < report->arm_count; i++) {
        bf_table_cell(&table, "%s", report->ranked[i]->label);
        for (int halvings = COST_COLUMNS - 1; halvings >= 0; halvings--) {
            double share = bf_share_passed_within(report->ranked[i], ldexp(dearest, -halvings));
            if (isnan(share))
                bf_table_cell(&table, "-");
            else
                bf_table_cell(&table, "%.1f%%", 100 * share);
        }
    }
    bf_sheet_table(sheet, &table);
}

static void add_record_cell(struct bf_table *table, const struct bf_report *report,
                            struct bf_test_record record)
{
    bf_table_cell(table, "%s %d/%d", report->arms[record.arm].label, record.failed, record.trials);
}

static void print_separating_tests(const struct bf_report *report, struct bf_sheet *sheet)
{
    BF_TABLE table = {.align = "llll"};
    bf_table_heading(&table, "task|fails most|fails least|test that separates the arms");
    for (size_t i = 0; i < report->separating_test_count; i++) {
        const struct bf_separating_test *test = &report->separating_tests[i];
        bf_table_cell(&table, "%s", test->task);
        add_record_cell(&table, report, test->worse);
        add_record_cell(&table, report, test->better);
        bf_table_cell(&table, "%s", test->test);
    }
    if (report->separating_test_count > 0)
        bf_sheet_table(sheet, &table);
}

void bf_print_causes(const struct bf_report *report, struct bf_sheet *sheet)
{
    print_work(report, sheet);
    print_failures(report, sheet);
    bf_sheet_list(sheet, "", &report->differences);
    print_passes_by_cost(report, sheet);
    print_separating_tests(report, sheet);
}
