/* What a comparison of a given size can detect, at BF_ALPHA with 80% power (Miller, "Adding Error
 * Bars to Evals", arXiv 2411.00640). Normal quantiles make it optimistic below about 30 tasks. */
#pragma once

#include <stdint.h>

/* The variance of one task's difference is between + within / repeats. */
struct bf_variance {
    double between; /* tasks suit the arms differently; no number of repeats lessens it */
    double within;  /* chance in one trial of each arm */
};

double bf_detectable_gap(struct bf_variance variance, double tasks, double repeats);
/* The gap in passes that makes enough tasks differ for a verdict, however little they spread.
 * Infinite with too few tasks. */
double bf_least_visible_gap(double tasks, double repeats);
/* For the betting test, where just one arm passed in split_pairs of the pairs. Over 1 with too few.
 */
double bf_betting_detectable_gap(int64_t pairs, int64_t split_pairs);
/* How many times as large a gap must be for the hardest of so many comparisons, under Holm. */
double bf_holm_inflation(double comparisons);
double bf_tasks_needed(struct bf_variance variance, double gap, double repeats);
/* NaN where no number of repeats is enough. */
double bf_repeats_needed(struct bf_variance variance, double gap, double tasks);
