#include "bench/run/step_outcome.h"

#include "base/text.h"
#include "bench/run/facts.h"
#include "bench/run/step_history.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* A step whose rewards lack the key that decides still counts, with 0 for that key. */
static bool has_verdict(const struct bf_trial *step)
{
    return !isnan(step->reward) ||
           (bf_same(step->reason, "no_reward") && cJSON_GetArraySize(step->rewards) > 0);
}

static void take_outcome(const struct bf_trial *step, struct bf_trial *trial)
{
    trial->outcome = step->outcome;
    bf_replace(&trial->reason, step->reason);
    free(trial->detail);
    trial->detail =
        step->detail != NULL ? bf_format("in the step %s: %s", step->name, step->detail) : NULL;
}

static void leave_out(struct bf_trial *step, enum bf_outcome outcome, const char *reason)
{
    step->outcome = outcome;
    step->reward = NAN;
    bf_replace(&step->reason, reason);
    bf_replace(&step->detail, NULL);
}

static bool is_under_way(size_t reached, struct bf_trial *trial)
{
    static const enum bf_outcome unfinished[] = {BF_RUNNING, BF_QUEUED, BF_CANCELLED};
    for (size_t k = 0; k < BF_COUNT(unfinished); k++) {
        for (size_t i = 0; i < trial->step_count; i++) {
            if (trial->steps[i].outcome != unfinished[k])
                continue;
            trial->outcome = unfinished[k];
            bf_replace(&trial->reason, trial->steps[i].reason);
            for (i = reached + 1; trial->outcome == BF_RUNNING && i < trial->step_count; i++)
                leave_out(&trial->steps[i], BF_QUEUED, NULL);
            return true;
        }
    }
    return false;
}

static bool fails_gate(const cJSON *min_reward, const struct bf_trial *step, struct bf_trial *trial)
{
    const cJSON *least = NULL;
    cJSON_ArrayForEach(least, min_reward) {
        double value = bf_json_number(step->rewards, least->string, NAN);
        if (value >= least->valuedouble)
            continue;
        BF_FREE char *got = isnan(value) ? bf_strdup("missing") : bf_format("%g", value);
        return bf_settle(trial, BF_FAIL, "min_reward",
                         "after the step %s, \"%s\" was %s, and the next step needs %g", step->name,
                         bf_or_else(least->string, ""), got, least->valuedouble);
    }
    return false;
}

/* The box stopped between two steps, although the first had its verdict. */
static void explain_early_end(const struct bf_result *box, const struct bf_trial *step,
                              struct bf_trial *trial)
{
    if (box->fault.kind != BF_FAULT_NONE) {
        const char *name = bf_fault_names[box->fault.kind];
        bf_settle(trial, BF_ERRORED, name, "%s", bf_or_else(box->fault.evidence, name));
    } else if (box->complete) {
        bf_settle(trial, BF_FAIL, "stopped_early",
                  "no step ran after %s, whose verifier failed when the trial first ran",
                  step->name);
    } else {
        BF_FREE char *how = bf_how_step_ended(bf_last_step(box));
        bf_settle(trial, BF_FAIL, "box_wrecked", "%s", how);
    }
}

/* How far the trial came. */
struct step_progress {
    size_t begun;  /* the steps that count as begun */
    size_t judged; /* those of them that have a verdict */
    bool stopped;  /* before the end, and the trial says why */
};

static struct step_progress follow_steps(const struct bf_tag *tag, const struct bf_result *box,
                                         struct bf_trial *trial)
{
    size_t reached = MIN(bf_steps_reached(box), trial->step_count - 1);
    for (size_t i = 0; i < trial->step_count; i++) {
        const struct bf_trial *step = &trial->steps[i];
        if (!has_verdict(step)) {
            /* A separate verifier never runs after a box that ended short, which is the cause. */
            bool is_victim = !box->complete && !has_verdict(&trial->steps[reached]);
            take_outcome(is_victim ? &trial->steps[reached] : step, trial);
            return (struct step_progress){is_victim ? reached + 1 : i + 1, i, true};
        }
        if (i + 1 == trial->step_count)
            break;
        if (fails_gate(tag->steps[i].min_reward, step, trial))
            return (struct step_progress){i + 1, i + 1, true};
        if (i == reached) {
            explain_early_end(box, step, trial);
            return (struct step_progress){i + 1, i + 1, true};
        }
    }
    return (struct step_progress){trial->step_count, trial->step_count, false};
}

/* Each key's mean, in which a step that lacks it counts 0. */
static void average(const struct bf_trial *steps, size_t count, const char *key,
                    struct bf_trial *trial)
{
    double sum = 0;
    cJSON *value = NULL;
    for (size_t i = 0; i < count; i++) {
        sum += steps[i].reward;
        cJSON_ArrayForEach(value, steps[i].rewards)
            bf_json_set_number(trial->rewards, value->string,
                               bf_json_number(trial->rewards, value->string, 0) +
                                   value->valuedouble);
    }
    cJSON_ArrayForEach(value, trial->rewards)
        cJSON_SetNumberValue(value, value->valuedouble / (double)count);
    trial->reward = bf_json_number(trial->rewards, bf_or_else(key, "reward"), sum / (double)count);
}

/* Harbor gives such a trial the reward of the steps before, since the cause may be the agent's. */
static bool keeps_reward(const struct bf_trial *trial)
{
    static const char *const errors[] = {"setup", "no_reward", "bad_reward"};
    for (size_t i = 0; i < BF_COUNT(errors); i++)
        if (bf_same(trial->reason, errors[i]))
            return true;
    return trial->outcome == BF_FAIL && !bf_same(trial->reason, "tampered");
}

void bf_outcome_of_steps(const struct bf_tag *tag, const struct bf_result *box,
                         struct bf_trial *trial)
{
    if (is_under_way(bf_steps_reached(box), trial))
        return;
    struct step_progress progress = follow_steps(tag, box, trial);
    for (size_t i = progress.begun; i < trial->step_count; i++)
        leave_out(&trial->steps[i], BF_CANCELLED, "not_reached");
    size_t first = tag->last_step_decides ? progress.begun - 1 : 0;
    if (progress.judged > first && (!progress.stopped || keeps_reward(trial)))
        average(trial->steps + first, progress.judged - first, tag->reward_key, trial);
    if (progress.stopped)
        return;
    if (isnan(trial->reward))
        bf_settle(trial, BF_ERRORED, "no_reward",
                  "the steps' rewards have no key \"%s\"; --reward-key names the key that decides "
                  "pass or fail",
                  bf_or_else(tag->reward_key, "reward"));
    else
        trial->outcome = trial->reward >= 1 ? BF_PASS : BF_FAIL;
}
