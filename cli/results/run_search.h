/* Searches the trajectories and logs of a run's trials, one trial at a time, and prints each match
 * as it is found. Blocks. */
#pragma once

#include "bench/run/trial_filter.h"
#include "bench/trajectory/search.h"
#include "cli/client/client.h"

/* The places that are logs, for bf_search_begin. */
extern const char *const bf_searched_logs[];

struct bf_searched_arm {
    char *name;
    size_t trials, matching_trials;
};

/* The caller fills in the first group, and zeroes the rest. */
struct bf_run_search {
    struct bf_client *client;
    const char *run;
    const struct bf_trial_filter *filter;
    struct bf_search *search;
    bool json;

    const struct bf_trial *trial; /* the one that is being searched */
    size_t matches;
    size_t trials;
    size_t matching_trials;
    struct bf_searched_arm *arms;
    size_t arm_count;
    size_t without_trajectory;
    size_t unread; /* files, each of which has had a warning */
};

#define BF_RUN_SEARCH BF_AUTO(bf_run_search_free) struct bf_run_search
void bf_run_search_free(struct bf_run_search *state);

int bf_run_search(struct bf_run_search *state, struct bf_err *err);
