#include "bench/stats/power.h"

#include "bench/stats/betting.h"
#include "bench/stats/distribution.h"
#include "bench/stats/estimate.h"

#include <math.h>

#define POWER 0.8

static double z_at(double alpha)
{
    return bf_normal_quantile(1 - alpha / 2) + bf_normal_quantile(POWER);
}

static double z_squared(void)
{
    return pow(z_at(BF_ALPHA), 2);
}

double bf_holm_inflation(double comparisons)
{
    return z_at(BF_ALPHA / fmax(1, comparisons)) / z_at(BF_ALPHA);
}

static double of_one_task(struct bf_variance variance, double repeats)
{
    return variance.between + variance.within / repeats;
}

double bf_detectable_gap(struct bf_variance variance, double tasks, double repeats)
{
    return sqrt(z_squared() * of_one_task(variance, repeats) / tasks);
}

double bf_least_visible_gap(double tasks, double repeats)
{
    const double needed = BF_FEWEST_DIFFERING_TASKS;
    if (tasks < needed)
        return INFINITY;
    /* The chance that a task must have of differing, for enough of them to do so. */
    double chance = bf_beta_quantile(POWER, needed, tasks - needed + 1);
    return 1 - pow(1 - chance, 1 / repeats);
}

double bf_betting_detectable_gap(int64_t pairs, int64_t split_pairs)
{
    int64_t losses = split_pairs / 2;
    int64_t wins = split_pairs - losses;
    for (; bf_betting_wealth(wins, losses) < 2 / BF_ALPHA; wins++)
        losses -= losses > 0;
    double variance = (wins + losses) - pow(wins - losses, 2) / pairs;
    return (wins - losses + bf_normal_quantile(POWER) * sqrt(fmax(0, variance))) / pairs;
}

double bf_tasks_needed(struct bf_variance variance, double gap, double repeats)
{
    return ceil(z_squared() * of_one_task(variance, repeats) / (gap * gap));
}

double bf_repeats_needed(struct bf_variance variance, double gap, double tasks)
{
    double room = tasks * gap * gap / z_squared() - variance.between;
    return room > 0 ? fmax(1, ceil(variance.within / room)) : NAN;
}
