/* Holds each arm against its baseline: which tasks flipped, and whether it is surely worse. */
#include "bench/report/words.h"

#include "base/buffer.h"

#include <math.h>

/* A task has flipped when its share of passes has moved by at least this. */
#define FLIP 0.5

static void find_flips(const struct bf_report *report, struct bf_gate *gate)
{
    for (const struct bf_row *row = report->rows; row != NULL; row = row->hh.next) {
        const struct bf_cell *now = bf_row_cell(row, gate->pair->a - report->arms);
        const struct bf_cell *then = bf_row_cell(row, gate->pair->b - report->arms);
        if (now == NULL || then == NULL)
            continue;
        double change = (double)now->passes / now->trials - (double)then->passes / then->trials;
        if (fabs(change) >= FLIP)
            *BF_APPEND(gate->flips, gate->flip_count) =
                (struct bf_flip){row->task, then, now, change < 0};
    }
}

/* Differences that are all alike have no interval; the sign test then stands in for it. */
static bool surely_below(const struct bf_pair *pair, double bound)
{
    if (isfinite(pair->diff.high))
        return pair->diff.high < bound;
    return pair->diff.p < BF_ALPHA && pair->diff.value < bound;
}

static void add_reach(struct bf_buffer *text, const struct bf_report *report,
                      const struct bf_pair *pair, double allowed)
{
    double drop = allowed + pair->detectable_alone;
    if (bf_beyond_reach(report, drop))
        bf_buffer_add_text(text, " There are too few tasks to detect a drop reliably.");
    else if (isfinite(drop))
        bf_buffer_printf(text, " A drop of %s could have been detected.",
                         bf_say_gap(report, drop).text);
    else if (isfinite(pair->diff.low))
        bf_buffer_printf(text,
                         " No task changed, so only a drop of over %s could have been detected.",
                         bf_say_gap(report, fmax(allowed, pair->diff.high)).text);
}

static void judge(const struct bf_report *report, struct bf_gate *gate)
{
    const struct bf_pair *pair = gate->pair;
    double allowed = report->options.fail_if_worse / (report->share ? 100 : 1);
    gate->failed = report->options.gate && surely_below(pair, -allowed);

    BF_BUFFER text = {0};
    if (report->options.gate)
        bf_buffer_printf(&text, "The gate %s: ", gate->failed ? "fails" : "passes");
    bf_buffer_printf(&text, "%s is %s %s its baseline", pair->a->label,
                     bf_say_gap(report, pair->diff.value).text,
                     pair->diff.value < 0 ? "below" : "above");
    if (isfinite(pair->diff.low))
        bf_buffer_printf(&text, " (95%%: %s)", bf_say_gap_interval(report, pair->diff, 1).text);
    bf_buffer_printf(&text, " on %s", bf_say_size(pair).text);
    if (report->options.gate)
        bf_buffer_printf(&text, ", which %s a drop of more than %s",
                         gate->failed ? "shows" : "does not show",
                         bf_say_gap(report, allowed).text);
    bf_buffer_add_text(&text, ".");
    if (!gate->failed || !bf_beyond_reach(report, allowed + pair->detectable_alone))
        add_reach(&text, report, pair, allowed);
    gate->sentence = bf_buffer_take(&text);
}

static bool lacks_metric(const struct bf_report_arm *arm)
{
    return arm->sums.without_metric > 0 && arm->sums.without_metric == arm->trials - arm->errors;
}

/* A gate that compares nothing could never fail, so it must not pass either. */
int bf_report_apply_gate(struct bf_report *report, struct bf_err *err)
{
    if (report->run_count == 0 || !report->runs[report->run_count - 1].baseline)
        return 0;
    for (size_t i = 0; i < report->pair_count; i++) {
        const struct bf_pair *pair = &report->pairs[i];
        if (!pair->b->baseline)
            continue;
        if (pair->differences.count == 0)
            return bf_fail(err, BF_EINPUT, "%s and %s have no finished task in common",
                           pair->a->label, pair->b->label);
        if (lacks_metric(pair->b) && !lacks_metric(pair->a))
            return bf_fail(err, BF_EINPUT,
                           "%s has no value for the reward key \"%s\"; a CSV does not store reward "
                           "keys, so export the baseline as jsonl",
                           pair->b->label, report->options.metric);
        struct bf_gate *gate = BF_APPEND(report->gates, report->gate_count);
        gate->pair = pair;
        find_flips(report, gate);
        judge(report, gate);
    }
    if (report->gate_count > 0)
        return 0;
    BF_STRINGS names = {0};
    for (size_t i = 0; i < report->arm_count; i++)
        if (report->arms[i].baseline)
            bf_strings_add(&names, report->arms[i].name);
    BF_FREE char *some = bf_say_some(&names);
    return bf_fail(err, BF_EINPUT,
                   "no arm has the same name as an arm of the baseline (%s); arms are matched by "
                   "name, unless each side has only one",
                   some);
}
