/* Judges a report twice: by the outcomes, and with suspected cheating counted as failure. */
#include "bench/report/race.h"

static int judge(struct bf_report *report, struct bf_err *err)
{
    bf_reports_compute(report, 1);
    if (bf_report_apply_gate(report, err) < 0)
        return -1;
    bf_report_word_verdicts(report);
    return 0;
}

static struct bf_report twin_without_cheating(const struct bf_report *report)
{
    struct bf_report twin = bf_report_twin(report, NULL, NULL);
    for (struct bf_row *row = twin.rows; row != NULL; row = row->hh.next) {
        for (struct bf_cell *cell = row->cells; cell < BF_PAST(row->cells, row->cell_count);
             cell++) {
            cell->passes -= cell->suspected_passes;
            cell->sum -= cell->suspected_sum;
        }
    }
    for (size_t i = 0; i < twin.run_count; i++)
        twin.runs[i].race = twin.runs[i].race_without_cheating;
    return twin;
}

/* The index of the leader if it surely beats some arm, or -1. */
static ptrdiff_t winner_of(const struct bf_report *report)
{
    const struct bf_report_arm *leader = report->ranked[0];
    if (bf_report_race(report) != NULL)
        return bf_race_winner(report) != NULL ? leader - report->arms : -1;
    for (size_t i = 1; i < report->arm_count; i++)
        if (bf_pair_won_by(bf_report_pair(report, leader, report->ranked[i]), leader))
            return leader - report->arms;
    return -1;
}

static bool winner_changes(const struct bf_report *report, const struct bf_report *twin)
{
    if (!report->options.gate)
        return winner_of(report) != winner_of(twin);
    for (size_t i = 0; i < report->gate_count; i++)
        if (report->gates[i].failed != twin->gates[i].failed)
            return true;
    return false;
}

int bf_report_judge(struct bf_report *report, struct bf_err *err)
{
    for (size_t i = 0; i < report->arm_count; i++)
        report->cheating.trials += report->arms[i].suspected;
    if (report->cheating.trials == 0)
        return judge(report, err);

    BF_AUTO(bf_report_free_twin) struct bf_report twin = twin_without_cheating(report);
    if (judge(report, err) < 0 || judge(&twin, err) < 0)
        return -1;
    for (size_t i = 0; i < report->arm_count; i++)
        report->arms[i].score_without_cheating = twin.arms[i].score;
    report->cheating.headline = bf_strdup(twin.headline);
    report->cheating.winner_changes = winner_changes(report, &twin);
    if (report->cheating.winner_changes) {
        BF_FREE char *plain = report->headline;
        report->headline =
            bf_format("%s But the %s changes if suspected cheating counts as failure. %s", plain,
                      report->options.gate ? "result" : "winner", twin.headline);
    }
    return 0;
}
