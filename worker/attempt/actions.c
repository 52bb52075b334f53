/* The queue of an attempt's actions, and the count of those that are yet to be answered. */
#include "worker/attempt/parts.h"

#include <stdlib.h>

const struct bf_step *bf_next_step(const struct bf_attempt *attempt)
{
    size_t index = (size_t)attempt->checkpoint.step;
    return index < attempt->template->step_count ? &attempt->template->steps[index] : NULL;
}

const struct bf_step *bf_current_step(const struct bf_attempt *attempt)
{
    bool in_steps = attempt->state >= BF_ATTEMPT_WAITING && attempt->state <= BF_ATTEMPT_LOGGING;
    return in_steps ? bf_next_step(attempt) : NULL;
}

bool bf_awaits_request(const struct bf_attempt *attempt)
{
    const struct bf_checkpoint *checkpoint = &attempt->checkpoint;
    return bf_next_step(attempt) != NULL &&
           (size_t)checkpoint->step ==
               bf_template_on_request(attempt->template, checkpoint->requests.count);
}

bool bf_step_runs_programs(const struct bf_step *step)
{
    return step->kind == BF_STEP_START || (step->kind == BF_STEP_RUN && !step->probe);
}

size_t bf_step_container(const struct bf_template *template, const struct bf_step *step)
{
    return (size_t)(bf_template_find_service(template, step->service) + 1);
}

bool bf_step_has_lost_its_sidecar(const struct bf_attempt *attempt, const struct bf_step *step)
{
    size_t container = step != NULL ? bf_step_container(attempt->template, step) : 0;
    return container > 0 &&
           attempt->checkpoint.result.services[container - 1].state == BF_SERVICE_WRECKED;
}

struct bf_link_watch *bf_link_of(struct bf_attempt *attempt, size_t container)
{
    return container > 0 ? &attempt->sidecars[container - 1].link : &attempt->link;
}

struct bf_use_watch *bf_use_of(struct bf_attempt *attempt, size_t container)
{
    return container > 0 ? &attempt->sidecars[container - 1].use : &attempt->use;
}

int64_t bf_sooner(int64_t one, int64_t other)
{
    return one == 0 || (other != 0 && other < one) ? other : one;
}

static bool starts_program(const struct bf_action *action)
{
    return action->kind == BF_DO_START_ENTRYPOINT || action->kind == BF_DO_RUN_SIDECAR ||
           (action->kind == BF_DO_RUN && bf_step_runs_programs(action->step));
}

void bf_act_with(struct bf_attempt *attempt, struct bf_action action)
{
    attempt->may_have_run |= starts_program(&action);
    attempt->under_way[action.kind] += action.kind < BF_DO_CONNECT;
    *BF_APPEND(attempt->actions, attempt->action_count) = action;
}

void bf_act(struct bf_attempt *attempt, enum bf_action_kind kind)
{
    bf_act_with(attempt, (struct bf_action){.kind = kind,
                                            .step = bf_current_step(attempt),
                                            .number = attempt->checkpoint.command});
}

void bf_act_log(struct bf_attempt *attempt, enum bf_level level, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    char *text = bf_vformat(fmt, args);
    va_end(args);
    bf_act_with(attempt, (struct bf_action){.kind = BF_DO_LOG, .number = level, .text = text});
}

bool bf_attempt_next_action(struct bf_attempt *attempt, struct bf_action *action)
{
    if (attempt->actions_taken == attempt->action_count) {
        free(BF_TAKE(attempt->actions));
        attempt->actions_taken = attempt->action_count = 0;
        return false;
    }
    *action = attempt->actions[attempt->actions_taken++];
    return true;
}

bool bf_is_under_way(const struct bf_attempt *attempt, enum bf_action_kind kind)
{
    return attempt->under_way[kind] > 0;
}

bool bf_has_work_under_way(const struct bf_attempt *attempt)
{
    for (int kind = 0; kind < BF_ACTION_KINDS; kind++)
        if (bf_is_under_way(attempt, kind))
            return true;
    return false;
}

void bf_drop_work(struct bf_attempt *attempt)
{
    static const enum bf_action_kind dropped[] = {BF_DO_FETCH, BF_DO_START_ENTRYPOINT,
                                                  BF_DO_WATCH, BF_DO_MOVE_FILES,
                                                  BF_DO_RUN,   BF_DO_KILL_LEFTOVERS};
    for (size_t i = 0; i < BF_COUNT(dropped); i++)
        attempt->under_way[dropped[i]] = 0;
    bf_act_with(attempt, (struct bf_action){.kind = BF_DO_DROP, .number = attempt->abort_end});
}

bool bf_attempt_has_begun(const struct bf_attempt *attempt)
{
    return attempt->state > BF_ATTEMPT_FETCHING;
}

bool bf_attempt_is_up(const struct bf_attempt *attempt)
{
    return attempt->state >= BF_ATTEMPT_LINKING && attempt->state <= BF_ATTEMPT_LIVE;
}

bool bf_attempt_is_live(const struct bf_attempt *attempt)
{
    return attempt->order->ends == BF_ENDS_WITH_TTL;
}
