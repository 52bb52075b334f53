/* From a pilot's report: how large a run must be to detect a gap, or what a budget can detect. */
#pragma once

#include "bench/report/report.h"

struct bf_plan_request {
    double gap;             /* as a share; or 0, with a budget */
    double budget_usd;      /* for the whole run, the pilot's trials included */
    struct bf_strings arms; /* the two to compare; none for the two that lead */
    int64_t parallel;       /* trials at once; 0 for as many as the pilot had */
};

struct bf_plan;

#define BF_PLAN BF_AUTO(bf_plan_drop) struct bf_plan
void bf_plan_drop(struct bf_plan **plan);

/* pilot is a finished report on one run. Fails with BF_EINPUT where it is too small to tell. */
struct bf_plan *bf_plan_new(const struct bf_report *pilot, const struct bf_plan_request *request,
                            struct bf_err *err);
void bf_plan_print(const struct bf_plan *plan, FILE *out);
cJSON *bf_plan_json(const struct bf_plan *plan);
