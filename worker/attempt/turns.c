/* A box's fair share of its host: it waits for a turn before it acts, its clock stops while the
 * host keeps it waiting, and an attempt that was slowed too much all the same is void. */
#include "base/units.h"
#include "worker/attempt/parts.h"

#include <math.h>

enum { LEAST_CREDIT_MS = 10 };

static void ask_turn(struct bf_attempt *attempt, enum bf_turn_kind kind)
{
    bf_claim_ask_turn(&attempt->claim, kind, attempt->now);
    bf_act(attempt, BF_DO_GIVE_TURNS);
}

static void set_activity(struct bf_attempt *attempt, enum bf_activity activity)
{
    bf_claim_set_activity(&attempt->claim, activity, attempt->now);
    bf_act(attempt, BF_DO_GIVE_TURNS);
}

static bool calls_model(const struct bf_template *template, const struct bf_step *step)
{
    for (size_t i = 0; i < template->route_count; i++) {
        const struct bf_route *route = &template->routes[i];
        if (route->kind == BF_ROUTE_MODEL && bf_strings_has(&step->routes, route->name))
            return true;
    }
    return false;
}

bool bf_turn_is_missing(struct bf_attempt *attempt, const struct bf_step *step)
{
    struct bf_claim *claim = &attempt->claim;
    if (!claim->takes_turns || !bf_step_runs_programs(step))
        return false;
    if (claim->activity == BF_BETWEEN_STEPS) {
        claim->turn =
            calls_model(attempt->template, step) ? BF_TURN_FOR_AGENT : BF_TURN_FOR_PROGRAM;
        if (attempt->checkpoint.step_begun)
            set_activity(attempt, BF_ACTS); /* it had its turn from the last worker */
        else
            ask_turn(attempt, claim->turn);
    }
    for (size_t container = 0; container <= attempt->template->service_count; container++)
        bf_use_of(attempt, container)->delay.excess_seconds = 0;
    return claim->activity == BF_AWAITS_TURN;
}

void bf_turn_end(struct bf_attempt *attempt)
{
    if (attempt->claim.activity != BF_BETWEEN_STEPS)
        set_activity(attempt, BF_BETWEEN_STEPS);
}

void bf_on_turn(struct bf_attempt *attempt, BF_UNUSED const struct bf_attempt_event *event)
{
    if (attempt->claim.turn == BF_TURN_FOR_REPLY)
        bf_act(attempt, BF_DO_RELEASE_REPLIES);
}

static bool has_had_turn(const struct bf_attempt *attempt)
{
    return attempt->state != BF_ATTEMPT_WAITING && attempt->claim.activity != BF_BETWEEN_STEPS;
}

void bf_on_model_wait(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    const struct bf_claim *claim = &attempt->claim;
    if (!has_had_turn(attempt))
        return;
    if (event->flag && claim->activity == BF_ACTS)
        set_activity(attempt, BF_AWAITS_MODEL);
    if (event->wait == BF_REPLY_HELD && claim->activity == BF_ACTS)
        bf_act(attempt, BF_DO_RELEASE_REPLIES);
    else if (event->wait == BF_REPLY_HELD)
        ask_turn(attempt, BF_TURN_FOR_REPLY);
    else if (event->wait == BF_CALL_OUT && claim->activity == BF_AWAITS_TURN)
        set_activity(attempt, BF_AWAITS_MODEL); /* it gave up on the held reply */
    else if (event->wait == BF_NO_CALL && claim->activity != BF_ACTS)
        set_activity(attempt, BF_ACTS); /* it had an error, or gave up, and goes on with no turn */
}

void bf_turn_blame_delay(struct bf_attempt *attempt)
{
    if (!has_had_turn(attempt))
        return;
    double excess = 0;
    for (size_t container = 0; container <= attempt->template->service_count; container++)
        excess = fmax(excess, bf_use_of(attempt, container)->delay.excess_seconds);
    if (excess <= attempt->max_delay_seconds)
        return;
    attempt->use.lacked_cpu = true;
    bf_attempt_fail(attempt, BF_FAULT_EVICTED,
                    "its host was so short of CPU that the box ran at under half its speed, and "
                    "was delayed by over %s beyond that",
                    bf_show_duration(attempt->max_delay_seconds).text);
}

void bf_turn_send_heartbeat(struct bf_attempt *attempt)
{
    int64_t lost_ms = llround(attempt->use.delay.lost_seconds * 1000) - attempt->use.credited_ms;
    int64_t last = attempt->use.heartbeat_at;
    /* Only a box that calls the gateway can be kept waiting by a worker that stands still. */
    bool promised = attempt->template->route_count > 0 && has_had_turn(attempt);
    bool due = promised ? attempt->now >= last + BF_HEARTBEAT_MS : last != 0;
    if (!due && lost_ms < LEAST_CREDIT_MS)
        return;
    attempt->use.credited_ms += lost_ms;
    attempt->use.heartbeat_at = promised ? attempt->now : 0;
    bf_act_with(attempt,
                (struct bf_action){.kind = BF_DO_HEARTBEAT, .number = lost_ms, .flag = promised});
}

struct bf_init_state bf_attempt_init_state(const struct bf_attempt *attempt)
{
    return (struct bf_init_state){
        .clock_stopped = attempt->awaits_provider || attempt->claim.activity == BF_AWAITS_TURN,
        .frozen = attempt->claim.frozen_at != 0 || attempt->checkpoint.paused,
        .relaying = attempt->relaying,
    };
}
