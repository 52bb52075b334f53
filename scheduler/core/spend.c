/* Spend meters. Each attempt is allowed a sum ahead, which is on disk before its host hears of it,
 * and the sums never add up to more than the limit. So the limit holds whatever is cut off. */
#include "scheduler/core/model.h"

#include <math.h>

int64_t bf_micros(double dollars)
{
    return dollars > 0 ? llround(fmin(dollars, 1e9) * 1e6) : 0;
}

int64_t bf_charge(const struct bf_traffic *traffic)
{
    return bf_micros((isnan(traffic->cost_usd) ? 0 : traffic->cost_usd) + traffic->estimated_usd +
                     traffic->judging.charged_usd);
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

int64_t bf_spend_unpromised(const struct meter *meter)
{
    return bf_micros(meter->limit) - meter->spending.settled - meter->out;
}

void bf_spend_count(struct attempt *attempt, int sign)
{
    struct meter *meter = attempt->job->kind->spend;
    const struct bf_attempt_status *status = &attempt->status;
    if (meter == NULL)
        return;
    int64_t out = sign * larger(status->allowance, status->spent);
    meter->out += out;
    if (status->lost)
        return;
    meter->running_out += out;
    meter->running_spent += sign * status->spent;
    if (!status->starved || attempt->stopping)
        return;
    meter->starved_count += sign;
    if (sign > 0)
        DL_APPEND2(meter->starved, attempt, prev_starved, next_starved);
    else
        DL_DELETE2(meter->starved, attempt, prev_starved, next_starved);
}

/* What an attempt is allowed at a time: little near the limit, so that the oldest can have the
 * rest, and far from it enough to carry it through a time without the scheduler. */
static int64_t instalment(const struct kind *kind, double jobs_worth)
{
    const struct meter *meter = kind->spend;
    int64_t spare = bf_spend_unpromised(meter) / (16 * (meter->running + 1));
    int64_t ample = smaller(llround(jobs_worth * bf_forecast_new_cost(kind)), spare);
    return larger(llround(bf_forecast_cost(meter) / 4), ample) + 2;
}

int64_t bf_spend_opening(const struct kind *kind)
{
    int64_t left = bf_spend_unpromised(kind->spend);
    if (left <= 0 || kind->spend->starved_count > 0 || !bf_forecast_has_room(kind))
        return 0;
    return smaller(left, instalment(kind, 3));
}

/* Spread evenly, too little would let none finish, so the youngest wait. */
static bool is_funded(const struct attempt *attempt)
{
    const struct meter *meter = attempt->job->kind->spend;
    const struct attempt *youngest = meter->spenders->prev_spender;
    for (int64_t waiting = meter->running - bf_forecast_funded(meter); waiting > 0; waiting--) {
        if (youngest == attempt)
            return false;
        youngest = youngest->prev_spender;
    }
    return true;
}

/* What it should be allowed on top; 0 if it has enough, or nothing is left. */
static int64_t wanted(const struct attempt *attempt)
{
    const struct bf_attempt_status *status = &attempt->status;
    const struct kind *kind = attempt->job->kind;
    int64_t step = larger(instalment(kind, 0.5), status->spent / 4);
    if (status->lost || attempt->stopping || status->allowance - status->spent >= step / 2)
        return 0;
    return larger(0, smaller(step, bf_spend_unpromised(kind->spend)));
}

static void allow(struct bf_core *core, struct attempt *attempt, int64_t more)
{
    struct bf_attempt_status *status = &attempt->status;
    bf_spend_count(attempt, -1);
    status->allowance = larger(status->allowance, status->spent) + more;
    status->starved = false;
    bf_spend_count(attempt, 1);
    bf_attempt_order(core, attempt, (struct bf_order){.kind = BF_ORDER_ALLOW});
}

void bf_spend_progress(struct bf_core *core, struct attempt *attempt, int64_t spent, bool starved)
{
    struct bf_attempt_status *status = &attempt->status;
    bf_spend_count(attempt, -1);
    status->spent = larger(status->spent, spent);
    status->starved = starved && status->spent >= status->allowance;
    bf_spend_count(attempt, 1);
    int64_t more = wanted(attempt);
    if (more > 0 && is_funded(attempt))
        allow(core, attempt, more);
}

void bf_spend_stop(struct bf_core *core, struct meter *meter, enum bf_group_state state)
{
    BF_FREE char *lost = meter->out == meter->running_out
                             ? bf_strdup("")
                             : bf_format(", and lost hosts may have spent $%.2f",
                                         (double)(meter->out - meter->running_out) / 1e6);
    BF_FREE char *detail = bf_format(
        "$%.2f of $%.2f is spent%s; the rest is too little to continue",
        (double)(meter->spending.settled + meter->running_spent) / 1e6, meter->limit, lost);
    bf_group_move(core, meter->group, state, "max_cost", detail);
}

void bf_spend_check_cap(struct bf_core *core, struct meter *meter)
{
    /* While any other runs, it may yet end and give some of its allowance back. */
    if (meter->starved_count == 0 || meter->starved_count < meter->running)
        return;
    bf_spend_stop(core, meter, BF_GROUP_HELD);
    while (meter->starved != NULL)
        bf_attempt_stop(core, meter->starved);
}

void bf_spend_feed(struct bf_core *core, struct meter *meter)
{
    struct attempt *attempt = meter->spenders;
    for (int64_t funded = bf_forecast_funded(meter); funded > 0 && meter->starved_count > 0;
         funded--, attempt = attempt->next_spender) {
        int64_t more = attempt->status.starved ? wanted(attempt) : 0;
        if (more > 0) {
            allow(core, attempt, more);
            bf_attempt_note(core, attempt, BF_EVENT_NONE, NULL);
        }
    }
    bf_spend_check_cap(core, meter);
}

void bf_spend_settle(struct bf_core *core, struct meter *meter, int64_t spent, bool typical)
{
    struct bf_spending *spending = &meter->spending;
    spending->settled += spent;
    if (typical) {
        spending->samples++;
        spending->sum += (double)spent;
        spending->squares += (double)spent * (double)spent;
    }
    meter->group->changed_at = ++core->changes;
    core->effects.save_spending(core->effects.context, meter->group->key, meter->index, spending);
    bf_spend_feed(core, meter);
}
