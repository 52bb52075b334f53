/* Turns a report's sums into each arm's and each pair's estimates. */
#include "bench/report/race.h"

#include "base/text.h"
#include "bench/stats/power.h"

#include <math.h>
#include <stdlib.h>

/* pass@k and pass^k go up to this k. */
enum { MAX_K = 16 };

/* One value for each of an arm's tasks. */
struct task_samples {
    struct bf_sample mean, mean_without_errors, within;
    struct bf_sample pass_at[MAX_K], pass_hat[MAX_K];
};

static double mean_without_errors(const struct bf_cell *cell)
{
    return cell->trials > cell->errors ? cell->sum / (cell->trials - cell->errors) : NAN;
}

static void widen(int64_t *fewest, int64_t *most, int64_t repeats)
{
    if (*fewest == 0 || repeats < *fewest)
        *fewest = repeats;
    if (repeats > *most)
        *most = repeats;
}

static void add_cell(struct bf_report_arm *arm, struct task_samples *samples,
                     const struct bf_cell *cell)
{
    arm->tasks++;
    arm->trials += cell->trials;
    arm->passes += cell->passes;
    arm->errors += cell->errors;
    widen(&arm->fewest_repeats, &arm->most_repeats, cell->trials);
    bf_sample_add(&samples->mean, bf_cell_mean(cell));
    bf_sample_add(&samples->mean_without_errors, mean_without_errors(cell));
    double rate = (double)cell->passes / cell->trials;
    if (cell->trials > 1)
        bf_sample_add(&samples->within, rate * (1 - rate) * cell->trials / (cell->trials - 1));
    for (int k = 1; k <= MAX_K && k <= cell->trials; k++) {
        bf_sample_add(&samples->pass_at[k - 1], bf_pass_at(cell->trials, cell->passes, k));
        bf_sample_add(&samples->pass_hat[k - 1], bf_pass_hat(cell->trials, cell->passes, k));
    }
}

static cJSON *means_by_k(const struct bf_sample samples[MAX_K])
{
    cJSON *means = cJSON_CreateObject();
    for (int k = 1; k <= MAX_K && samples[k - 1].count > 0; k++) {
        BF_FREE char *key = bf_format("%d", k);
        bf_json_set_number(means, key, samples[k - 1].mean);
    }
    return means;
}

static int cheapest_first(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double bf_share_passed_within(const struct bf_report_arm *arm, double cost_usd)
{
    size_t within = 0, beyond = arm->sums.pass_cost_count;
    while (within < beyond) {
        size_t middle = within + (beyond - within) / 2;
        if (arm->sums.pass_costs[middle] <= cost_usd)
            within = middle + 1;
        else
            beyond = middle;
    }
    return arm->sums.cost.count > 0 ? (double)within / arm->trials : NAN;
}

static void estimate_arm(struct bf_report_arm *arm, const struct task_samples *samples, bool share)
{
    arm->score = bf_estimate_score(&samples->mean, share);
    arm->score_without_errors = bf_sample_mean(&samples->mean_without_errors);
    arm->within_variance = bf_sample_mean(&samples->within);
    arm->variance = bf_sample_variance(&samples->mean);
    arm->pass_at = means_by_k(samples->pass_at);
    arm->pass_hat = means_by_k(samples->pass_hat);

    const struct bf_arm_sums *sums = &arm->sums;
    if (sums->pass_cost_count > 0)
        qsort(sums->pass_costs, sums->pass_cost_count, sizeof *sums->pass_costs, cheapest_first);
    arm->cost_usd = bf_sample_sum(&sums->cost);
    arm->cost_per_trial_usd = bf_sample_mean(&sums->cost);
    arm->cost_per_pass_usd =
        arm->passes > 0 ? arm->cost_per_trial_usd * arm->trials / arm->passes : NAN;
    arm->agent_seconds = bf_sample_mean(&sums->agent_seconds);
    arm->trial_seconds = bf_sample_mean(&sums->trial_seconds);
    arm->tokens = (struct bf_tokens){
        round(bf_sample_sum(&sums->input)), round(bf_sample_sum(&sums->cached)),
        round(bf_sample_sum(&sums->cache_write)), round(bf_sample_sum(&sums->output))};
}

static void estimate_arms(struct bf_report *report)
{
    BF_FREE struct task_samples *samples = bf_calloc(report->arm_count + 1, sizeof *samples);
    for (const struct bf_row *row = report->rows; row != NULL; row = row->hh.next)
        for (size_t i = 0; i < row->cell_count; i++) {
            const struct bf_cell *cell = &row->cells[i];
            add_cell(&report->arms[cell->arm], &samples[cell->arm], cell);
        }
    for (size_t i = 0; i < report->arm_count; i++)
        estimate_arm(&report->arms[i], &samples[i], report->share);
}

static int64_t heats_survived(const struct bf_report *report, const struct bf_report_arm *arm)
{
    const struct bf_race *race = bf_report_race(report);
    int64_t beaten_at = race != NULL ? race->arms[arm - report->arms].beaten_at : 0;
    return beaten_at > 0 ? beaten_at : INT64_MAX;
}

/* Arms that a race dropped, or with no score, come last. A tie keeps the order of the runs. */
static int best_first(const void *left, const void *right, void *report)
{
    const struct bf_report_arm *a = *(const struct bf_report_arm *const *)left;
    const struct bf_report_arm *b = *(const struct bf_report_arm *const *)right;
    if (heats_survived(report, a) != heats_survived(report, b))
        return heats_survived(report, a) > heats_survived(report, b) ? -1 : 1;
    double score_a = a->tasks > 0 ? a->score.value : -INFINITY;
    double score_b = b->tasks > 0 ? b->score.value : -INFINITY;
    if (score_a != score_b)
        return score_a > score_b ? -1 : 1;
    return (a > b) - (a < b);
}

static void rank_arms(struct bf_report *report)
{
    report->ranked = bf_calloc(report->arm_count + 1, sizeof *report->ranked);
    for (size_t i = 0; i < report->arm_count; i++)
        report->ranked[i] = &report->arms[i];
    qsort_r(report->ranked, report->arm_count, sizeof *report->ranked, best_first, report);
}

/* A baseline's arm is compared only with its namesake, unless there is one arm on each side. */
static bool are_compared(const struct bf_report *report, const struct bf_report_arm *a,
                         const struct bf_report_arm *b)
{
    if (!b->baseline)
        return true;
    return !a->baseline && (bf_same(a->name, b->name) || report->arm_count == 2);
}

static size_t place_in(const struct bf_report_run *run, size_t arm)
{
    size_t place = 0;
    while (run->arms[place] != arm)
        place++;
    return place;
}

static const struct bf_sequential_test *sequential_test_of(const struct bf_report *report,
                                                           const struct bf_report_arm *a,
                                                           const struct bf_report_arm *b)
{
    const struct bf_report_run *run = &report->runs[a->first_run];
    bool one_run =
        a->last_run == a->first_run && b->first_run == a->first_run && b->last_run == a->first_run;
    if (!one_run || !run->may_stop_early || report->options.metric != NULL)
        return NULL;
    return bf_race_test(&run->race, place_in(run, a - report->arms),
                        place_in(run, b - report->arms));
}

static void add_shared_task(struct bf_pair *pair, const struct bf_cell *a, const struct bf_cell *b)
{
    bf_sample_add(&pair->differences, bf_cell_mean(a) - bf_cell_mean(b));
    bf_sample_add(&pair->differences_without_errors,
                  mean_without_errors(a) - mean_without_errors(b));
    bf_sample_add(&pair->inverse_repeats_a, 1.0 / a->trials);
    bf_sample_add(&pair->inverse_repeats_b, 1.0 / b->trials);
    widen(&pair->fewest_repeats, &pair->most_repeats, a->trials);
    widen(&pair->fewest_repeats, &pair->most_repeats, b->trials);
}

static void make_pairs(struct bf_report *report)
{
    size_t count = report->arm_count;
    report->pairs = bf_calloc(count * count / 2 + 1, sizeof *report->pairs);
    report->pair_of = bf_calloc(count * count + 1, sizeof *report->pair_of);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = i + 1; j < count; j++) {
            const struct bf_report_arm *a = &report->arms[i], *b = &report->arms[j];
            if (!are_compared(report, a, b))
                continue;
            struct bf_pair *pair = &report->pairs[report->pair_count++];
            *pair =
                (struct bf_pair){.a = a, .b = b, .sequential = sequential_test_of(report, a, b)};
            report->pair_of[i * count + j] = pair;
        }
    }
    for (const struct bf_row *row = report->rows; row != NULL; row = row->hh.next) {
        for (size_t i = 0; i < row->cell_count; i++) {
            for (size_t j = 0; j < row->cell_count; j++) {
                const struct bf_cell *a = &row->cells[i], *b = &row->cells[j];
                struct bf_pair *pair = report->pair_of[a->arm * count + b->arm];
                if (pair != NULL)
                    add_shared_task(pair, a, b);
            }
        }
    }
}

const struct bf_pair *bf_report_pair(const struct bf_report *report, const struct bf_report_arm *a,
                                     const struct bf_report_arm *b)
{
    size_t first = (a < b ? a : b) - report->arms;
    size_t second = (a < b ? b : a) - report->arms;
    return report->pair_of[first * report->arm_count + second];
}

bool bf_pair_won_by(const struct bf_pair *pair, const struct bf_report_arm *arm)
{
    return pair != NULL && pair->verdict == (pair->a == arm ? BF_WINNER_A : BF_WINNER_B);
}

bool bf_beyond_reach(const struct bf_report *report, double gap)
{
    return isinf(gap) || (report->share && gap > 1);
}

/* By the rule that names this pair's winner. Arms that happened to agree show too little spread. */
static double detectable_gap(const struct bf_report *report, const struct bf_pair *pair)
{
    double tasks = pair->differences.count;
    struct bf_variance spread = {.between = bf_sample_variance(&pair->differences)};
    if (tasks == 0)
        return NAN;
    if (pair->sequential != NULL)
        return bf_betting_detectable_gap(pair->sequential->pairs,
                                         pair->sequential->all.wins + pair->sequential->all.losses);
    if (tasks < BF_FEWEST_DIFFERING_TASKS)
        return INFINITY;
    if (report->options.metric != NULL)
        return pair->diff.se > 0 ? bf_detectable_gap(spread, tasks, 1) : NAN;
    double chance = pair->a->within_variance * pair->inverse_repeats_a.mean +
                    pair->b->within_variance * pair->inverse_repeats_b.mean;
    spread.between = fmax(spread.between, chance);
    double repeats = 2 / (pair->inverse_repeats_a.mean + pair->inverse_repeats_b.mean);
    return fmax(bf_detectable_gap(spread, tasks, 1), bf_least_visible_gap(tasks, repeats));
}

static void estimate_pair(const struct bf_report *report, struct bf_pair *pair)
{
    pair->diff = bf_estimate_difference(&pair->differences, report->share);
    pair->p = pair->sequential != NULL ? bf_betting_p(&pair->sequential->all) : pair->diff.p;
    pair->detectable_alone = detectable_gap(report, pair);
    double ratio = pair->a->cost_per_trial_usd / pair->b->cost_per_trial_usd;
    pair->cost_ratio = isfinite(ratio) && ratio > 0 ? ratio : NAN;
}

static double p_without_errors(const struct bf_pair *pair)
{
    if (pair->sequential != NULL)
        return bf_betting_p(&pair->sequential->clean);
    return bf_estimate_difference(&pair->differences_without_errors, false).p;
}

/* A winner must be one both with errors counted as failures and with them left out. */
static void judge_pair(struct bf_pair *pair, double p_holm, double p_holm_without_errors)
{
    enum bf_winner with = bf_difference_winner(&pair->differences, p_holm);
    enum bf_winner without =
        bf_difference_winner(&pair->differences_without_errors, p_holm_without_errors);
    if (pair->sequential != NULL) {
        with = p_holm <= BF_ALPHA ? pair->sequential->all.winner : BF_UNDECIDED;
        without = p_holm_without_errors <= BF_ALPHA ? pair->sequential->clean.winner : BF_UNDECIDED;
    }
    /* Other pairs' errors move Holm's correction too, and say nothing about these two arms. */
    pair->errors_decide = with != without && pair->a->errors + pair->b->errors > 0;
    pair->verdict = pair->errors_decide ? BF_UNDECIDED : with;
    pair->p_holm = p_holm;
}

void bf_pair_withhold_verdict(struct bf_pair *pair)
{
    pair->verdict = BF_UNDECIDED;
    pair->errors_decide = false;
    pair->p = pair->p_holm = pair->detectable = NAN;
}

static void judge_pairs(struct bf_pair **pairs, size_t count)
{
    BF_FREE double *with = bf_calloc(count + 1, sizeof *with);
    BF_FREE double *without = bf_calloc(count + 1, sizeof *without);
    for (size_t i = 0; i < count; i++) {
        with[i] = pairs[i]->p;
        without[i] = p_without_errors(pairs[i]);
    }
    bf_holm(with, count);
    bf_holm(without, count);
    size_t open = 0;
    for (size_t i = 0; i < count; i++)
        open += with[i] >= BF_ALPHA;
    double inflation = bf_holm_inflation(open);
    for (size_t i = 0; i < count; i++) {
        judge_pair(pairs[i], with[i], without[i]);
        pairs[i]->detectable = inflation * pairs[i]->detectable_alone;
    }
}

void bf_reports_compute(struct bf_report *reports, size_t count)
{
    BF_FREE struct bf_pair **pairs = NULL;
    size_t pair_count = 0;
    for (struct bf_report *report = reports; report < BF_PAST(reports, count); report++) {
        estimate_arms(report);
        rank_arms(report);
        make_pairs(report);
        for (size_t i = 0; i < report->pair_count; i++) {
            estimate_pair(report, &report->pairs[i]);
            *BF_APPEND(pairs, pair_count) = &report->pairs[i];
        }
    }
    judge_pairs(pairs, pair_count);
}
