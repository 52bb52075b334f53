/* The verdict in plain words: a sentence for each pair, the headline, and how to read it. */
#include "bench/report/words.h"

#include "base/buffer.h"
#include "base/text.h"
#include "bench/report/race.h"
#include "bench/report/variants.h"

#include <math.h>

/* Intervals over fewer tasks than this are rough. */
enum { FEW_TASKS = 20 };

/* Whether no results at all could have given the pair a verdict. */
static bool has_too_few_tasks(const struct bf_pair *pair)
{
    return pair->sequential == NULL && pair->differences.count > 0 &&
           pair->differences.count < BF_FEWEST_DIFFERING_TASKS;
}

bool bf_too_small_for_verdict(const struct bf_report *report)
{
    for (size_t i = 0; i < report->pair_count; i++)
        if (!has_too_few_tasks(&report->pairs[i]))
            return false;
    return report->pair_count > 0 && report->gate_count == 0;
}

/* 1 if the pair reads best as a against b, -1 as b against a. */
static int leading_sign(const struct bf_pair *pair)
{
    if (pair->verdict != BF_UNDECIDED)
        return pair->verdict == BF_WINNER_A ? 1 : -1;
    return pair->diff.value < 0 ? -1 : 1;
}

/* " (95%: 3.1 to 14.1) on 113 tasks × 4 repeats" */
static void add_extent(struct bf_buffer *text, const struct bf_report *report,
                       const struct bf_pair *pair)
{
    if (isfinite(pair->diff.low))
        bf_buffer_printf(text, " (95%%: %s)",
                         bf_say_gap_interval(report, pair->diff, leading_sign(pair)).text);
    else if (pair->diff.se == 0)
        bf_buffer_add_text(text, " (the same gap on every task)");
    bf_buffer_printf(text, " on %s", bf_say_size(pair).text);
}

static void add_cost(struct bf_buffer *text, const struct bf_pair *pair)
{
    double ratio = pow(pair->cost_ratio, leading_sign(pair));
    if (fabs(ratio - 1) < 0.05)
        bf_buffer_add_text(text, ", at about the same cost");
    else if (isfinite(ratio))
        bf_buffer_printf(text, ratio < 10 ? ", at %.2g times the cost" : ", at %.0f times the cost",
                         ratio);
}

static void add_why_undecided(struct bf_buffer *text, const struct bf_report *report,
                              const struct bf_pair *pair)
{
    const struct bf_sample *differences = &pair->differences;
    double clean = leading_sign(pair) * bf_sample_mean(&pair->differences_without_errors);
    if (pair->errors_decide && isnan(clean))
        bf_buffer_add_text(text, " Without the errors there is nothing to compare.");
    else if (pair->errors_decide)
        bf_buffer_printf(text,
                         " The verdict depends on how errors count: without them the gap is %s.",
                         bf_say_change(report, clean).text);
    else if (pair->sequential != NULL && pair->p > BF_ALPHA)
        bf_buffer_add_text(text, " The early-stopping test has not reached a verdict.");
    else if (differences->nonzero > 0 && differences->nonzero < BF_FEWEST_DIFFERING_TASKS)
        bf_buffer_printf(text, " They differ on only %s, and a verdict needs at least %d.",
                         bf_say_count(differences->nonzero, "task").text,
                         BF_FEWEST_DIFFERING_TASKS);
    else if (pair->p < BF_ALPHA)
        bf_buffer_printf(text, " With %zu comparisons, this gap may be due to chance.",
                         report->pair_count);

    if (bf_beyond_reach(report, pair->detectable))
        bf_buffer_add_text(text, " A run this small could not have detected any gap.");
    else if (isfinite(pair->detectable))
        bf_buffer_printf(text, " A gap of %s could have been detected.",
                         bf_say_gap(report, pair->detectable).text);
}

static char *pair_sentence(const struct bf_report *report, const struct bf_pair *pair)
{
    const char *first = (leading_sign(pair) > 0 ? pair->a : pair->b)->label;
    const char *second = (leading_sign(pair) > 0 ? pair->b : pair->a)->label;
    if (pair->differences.count == 0)
        return bf_format("Undecided: %s and %s have no finished task in common.", first, second);

    BF_BUFFER text = {0};
    struct bf_phrase gap = bf_say_gap(report, pair->diff.value);
    if (pair->verdict != BF_UNDECIDED)
        bf_buffer_printf(&text, "%s%s beats %s by %s",
                         pair->sequential != NULL ? "On these tasks, " : "", first, second,
                         gap.text);
    else if (fabs(pair->diff.value) < 1e-12)
        bf_buffer_printf(&text, "Undecided: %s and %s score the same", first, second);
    else
        bf_buffer_printf(&text, "Undecided: %s leads %s by %s", first, second, gap.text);
    add_extent(&text, report, pair);
    add_cost(&text, pair);
    bf_buffer_add_text(&text, ".");
    if (has_too_few_tasks(pair))
        bf_buffer_printf(&text, " A verdict needs at least %d tasks.", BF_FEWEST_DIFFERING_TASKS);
    else if (pair->verdict == BF_UNDECIDED)
        add_why_undecided(&text, report, pair);
    return bf_buffer_take(&text);
}

static char *lone_arm_sentence(const struct bf_report *report, const struct bf_report_arm *arm)
{
    BF_BUFFER text = {0};
    bf_buffer_printf(&text, "%s scores %s", arm->label,
                     bf_say_score(report, arm->score.value).text);
    if (isfinite(arm->score.low))
        bf_buffer_printf(&text, " (95%%: %s)", bf_say_score_interval(report, arm->score).text);
    bf_buffer_printf(&text, " on %s. There is no other arm to compare it with.",
                     bf_say_count(arm->tasks, "task").text);
    return bf_buffer_take(&text);
}

static char *leader_sentence(const struct bf_report *report)
{
    const struct bf_report_arm *leader = report->ranked[0];
    BF_STRINGS beaten = {0};
    BF_STRINGS others = {0};
    for (size_t i = 1; i < report->arm_count; i++) {
        bool won = bf_pair_won_by(bf_report_pair(report, leader, report->ranked[i]), leader);
        bf_strings_add(won ? &beaten : &others, report->ranked[i]->label);
    }
    struct bf_phrase score = bf_say_score(report, leader->score.value);
    BF_FREE char *close = bf_say_some(&others);
    if (others.count == 0)
        return bf_format("%s scores %s and beats each of the %zu other arms.", leader->label,
                         score.text, beaten.count);
    if (bf_too_small_for_verdict(report))
        return bf_format("Undecided: %s scores highest, at %s on %s. A verdict needs at least %d "
                         "tasks that the arms have in common.",
                         leader->label, score.text, bf_say_count(leader->tasks, "task").text,
                         BF_FEWEST_DIFFERING_TASKS);
    if (beaten.count == 0)
        return bf_format("Undecided: %s scores highest, at %s, but is not significantly better "
                         "than any other arm.",
                         leader->label, score.text);
    return bf_format("%s scores highest, at %s, and beats %zu of the %zu other arms. It is not "
                     "significantly better than %s.",
                     leader->label, score.text, beaten.count, report->arm_count - 1, close);
}

static char *gate_headline(const struct bf_report *report)
{
    if (report->gate_count == 1)
        return bf_strdup(report->gates[0].sentence);
    BF_STRINGS failed = {0};
    for (size_t i = 0; i < report->gate_count; i++)
        if (report->gates[i].failed)
            bf_strings_add(&failed, report->gates[i].pair->a->label);
    BF_FREE char *names = bf_say_some(&failed);
    if (failed.count > 0)
        return bf_format("The gate fails for %s.", names);
    return bf_format("The gate passes for all %zu arms.", report->gate_count);
}

static char *headline(const struct bf_report *report)
{
    if (report->arm_count == 0 || report->ranked[0]->tasks == 0)
        return bf_strdup("No verdict: there is no finished trial to score.");
    if (report->options.gate)
        return gate_headline(report);
    if (report->arm_count == 1)
        return lone_arm_sentence(report, report->ranked[0]);
    if (bf_report_race(report) != NULL)
        return bf_race_headline(report);
    if (report->pair_count == 1)
        return bf_strdup(report->pairs[0].sentence);
    return leader_sentence(report);
}

static void note_early_stop(struct bf_report *report, const struct bf_report_run *run)
{
    int64_t spared = run->trials - run->scored - run->finished_unscored;
    double saved =
        (run->trials - run->scored) * bf_sample_mean(&run->cost) - run->unscored_cost_usd;
    if (bf_report_is_slice(report) && run->spared > 0)
        bf_strings_addf(&report->notes,
                        "%s stopped an arm when it was behind, so the gaps tend to be too large. "
                        "The report of the whole run says what was decided.",
                        run->name);
    if (run->is_race || bf_report_is_slice(report) || bf_race_last_drop(&run->race) == 0)
        return;
    bf_strings_addf(&report->notes,
                    "%s was decided after %s of trials, by a sequential test. The verdict says "
                    "which arm is better on these tasks, not on tasks like these. To generalize, "
                    "use a run whose size is fixed in advance.",
                    run->name, bf_say_count(bf_race_last_drop(&run->race), "pair").text);
    if (spared == 0)
        return;
    BF_FREE char *dollars =
        saved > 0 ? bf_format(" and about %s", bf_say_dollars(saved).text) : bf_strdup("");
    bf_strings_addf(
        &report->notes,
        "Stopping early saved %lld of %lld trials%s. An early stop inflates the gap, so "
        "read it and its interval as optimistic.",
        (long long)spared, (long long)run->trials, dollars);
}

static void note_unfinished(struct bf_report *report, const struct bf_report_run *run)
{
    bool ended =
        run->scored + run->finished_unscored + run->spared == run->trials ||
        (!run->is_race && !bf_report_is_slice(report) && bf_race_last_drop(&run->race) > 0);
    if (run->scored == run->trials || ended)
        return;
    BF_BUFFER text = {0};
    bool running = bf_same(run->state, "running");
    bf_buffer_printf(&text, "%s %s", run->name, running ? "is still running" : "is unfinished");
    if (run->reason != NULL && !running)
        bf_buffer_printf(&text, " (%s)", run->reason);
    bf_buffer_printf(&text,
                     ": %s%lld of its %lld trials are scored, and none of the rest "
                     "counts as a failure.",
                     run->has_stopped_arm ? "" : "the first ", (long long)run->scored,
                     (long long)run->trials);
    if (run->finished_unscored > 0)
        bf_buffer_printf(
            &text,
            " Another %lld finished before trials that come earlier in the run's order, and are "
            "left out because counting them would favour the faster arm.",
            (long long)run->finished_unscored);
    if (running && !run->may_stop_early && report->pair_count > 0)
        bf_buffer_add_text(&text, " The verdict is provisional: stopping as soon as it looks good "
                                  "makes a false verdict more likely.");
    bf_strings_add(&report->notes, text.data);
}

static void note_slice(struct bf_report *report)
{
    if (bf_report_is_slice(report))
        bf_strings_add(&report->notes,
                       "This report covers only the chosen arms and tasks. Choosing them after "
                       "seeing the results makes a false verdict more likely.");
}

/* One task has no interval to qualify. */
static int64_t fewer_tasks(int64_t fewest, int64_t tasks)
{
    return tasks > 1 && tasks < fewest ? tasks : fewest;
}

static void note_few_tasks(struct bf_report *report)
{
    int64_t fewest = FEW_TASKS;
    for (size_t i = 0; i < report->arm_count; i++)
        fewest = fewer_tasks(fewest, report->arms[i].tasks);
    for (size_t i = 0; i < report->pair_count; i++)
        fewest = fewer_tasks(fewest, report->pairs[i].differences.count);
    if (fewest < FEW_TASKS && !bf_too_small_for_verdict(report))
        bf_strings_addf(&report->notes, "With only %lld tasks, the intervals are approximate.",
                        (long long)fewest);
}

void bf_report_word_verdicts(struct bf_report *report)
{
    for (size_t i = 0; i < report->pair_count; i++)
        report->pairs[i].sentence = pair_sentence(report, &report->pairs[i]);
    report->headline = headline(report);
    if (report->options.metric != NULL)
        bf_strings_addf(&report->notes, "Scores are means of the reward key \"%s\".",
                        report->options.metric);
    for (size_t i = 0; i < report->run_count; i++) {
        note_early_stop(report, &report->runs[i]);
        note_unfinished(report, &report->runs[i]);
    }
    bf_race_add_notes(report);
    bf_note_changed_arms(report);
    note_slice(report);
    note_few_tasks(report);
}
