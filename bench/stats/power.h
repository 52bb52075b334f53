/* What a comparison of a given size can detect, at BF_ALPHA with 80% power (Miller, "Adding Error
 * Bars to Evals", arXiv 2411.00640). Normal quantiles make it optimistic below about 30 tasks. */
#pragma once

/* The variance of one task's difference is between + within / repeats. */
struct bf_variance {
    double between; /* tasks suit the arms differently; no number of repeats lessens it */
    double within;  /* chance in one trial of each arm */
};

double bf_detectable_gap(struct bf_variance variance, double tasks, double repeats);
/* How many times as large that is for the hardest of so many comparisons, under Holm. */
double bf_holm_inflation(double comparisons);
double bf_tasks_needed(struct bf_variance variance, double gap, double repeats);
/* NaN where no number of repeats is enough. */
double bf_repeats_needed(struct bf_variance variance, double gap, double tasks);
