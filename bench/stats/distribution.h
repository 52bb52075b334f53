/* The t, normal and beta distributions. Any thread. Arguments out of range give NaN. */
#pragma once

double bf_t_quantile(double probability, double degrees);
/* The chance of a statistic at least as far from zero as t, on either side. */
double bf_t_two_sided(double t, double degrees);
double bf_normal_quantile(double probability);
double bf_beta_quantile(double probability, double a, double b);
