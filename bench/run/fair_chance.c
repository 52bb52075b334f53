#include "bench/run/fair_chance.h"

#include "base/text.h"

static bool host_disturbed(const struct bf_trial_facts *seen, struct bf_trial *trial)
{
    const struct bf_fault *fault = &seen->last_box->fault;
    return fault->kind == BF_FAULT_EVICTED &&
           bf_settle(trial, BF_ERRORED, "evicted", "%s", bf_or_else(fault->evidence, "evicted"));
}

static bool is_of_judge(const struct bf_fault *fault)
{
    const char *step = NULL;
    if (fault->kind == BF_FAULT_PROVIDER && fault->step != NULL)
        (void)bf_step_of_name(fault->step, &step);
    return bf_same(step, BF_STEP_VERIFIER);
}

static bool provider_failed(const struct bf_trial_facts *seen, struct bf_trial *trial)
{
    const struct bf_fault *fault = &seen->agent_box->fault;
    return fault->kind == BF_FAULT_PROVIDER && !is_of_judge(fault) &&
           bf_settle(trial, BF_ERRORED, "provider", "%s",
                     bf_or_else(fault->evidence, "the provider failed"));
}

/* A verifier that hears nothing from its judge tends to write a reward of 0. */
static bool judge_failed(const struct bf_trial_facts *seen, struct bf_trial *trial)
{
    const struct bf_result *box = seen->last_box;
    if (is_of_judge(&box->fault))
        return bf_settle(trial, BF_ERRORED, "judge", "%s",
                         bf_or_else(box->fault.evidence, "the judge's provider failed"));
    const cJSON *unserved = cJSON_GetArrayItem(box->traffic.judging.unserved, 0);
    return box->fault.kind == BF_FAULT_NONE && unserved != NULL &&
           bf_settle(trial, BF_ERRORED, "judge", "the verifier's last model request failed: %s",
                     unserved->valuestring);
}

/* A box stopped before anything that the agent did could reach it. */
static bool setup_failed(const struct bf_trial_facts *seen, struct bf_trial *trial)
{
    const struct bf_result *box = seen->last_box;
    bool too_early = box == seen->agent_box
                         ? seen->agent == NULL
                         : !bf_step_went_well(bf_result_step(box, BF_STEP_VERIFIER_PROBE));
    if (!too_early || box->fault.kind != BF_FAULT_NONE)
        return false;
    const struct bf_step_result *step = bf_last_step(box);
    const char *name = step != NULL ? step->name : NULL;
    BF_FREE char *how = bf_how_step_ended(step);
    if (bf_same(name, BF_STEP_KIT_PROBE))
        return bf_settle(
            trial, BF_ERRORED, "harness",
            "its kit cannot run on this image (is it musl, or another architecture?): %s", how);
    if (step != NULL && step->detail != NULL &&
        (bf_starts_with(name, BF_STEP_SERVICES) || bf_starts_with(name, BF_STEP_VERIFIER_SERVICES)))
        return bf_settle(trial, BF_ERRORED, "setup", "%s", step->detail);
    if (bf_same(name, BF_STEP_ARM_FILES))
        return bf_settle(trial, BF_ERRORED, "setup",
                         "the arm's files could not be put into the working directory; `boxfleet "
                         "logs` says why: %s",
                         how);
    if (bf_same(name, BF_STEP_HEALTH) || bf_same(name, BF_STEP_MAIN_HEALTH) ||
        bf_same(name, BF_STEP_SETUP_HEALTH))
        return bf_settle(trial, BF_ERRORED, "setup", "the health check failed: %s", how);
    if (bf_same(name, BF_STEP_VERIFIER_PROBE))
        return bf_settle(trial, BF_ERRORED, "setup", "the verifier cannot start on this image: %s",
                         how);
    return bf_settle(trial, BF_ERRORED, "setup", "%s", how);
}

/* Whether the step came before `first`, from which on the agent has had a say in this box. */
static bool came_before(const struct bf_result *box, const char *name, const char *first)
{
    const struct bf_step_result *step = name != NULL ? bf_result_step(box, name) : NULL;
    const struct bf_step_result *limit = bf_result_step(box, first);
    return step != NULL && limit != NULL && step < limit;
}

/* A later step of a task lacks the step `start`: an agent has been in its box already. */
static bool sidecar_failed_in(const struct bf_result *box, const char *start, const char *first,
                              struct bf_trial *trial)
{
    if (box == NULL || bf_result_step(box, start) == NULL)
        return false;
    for (size_t i = 0; i < box->service_count; i++) {
        BF_FREE char *how = bf_how_sidecar_died(&box->services[i]);
        if (how != NULL && came_before(box, box->services[i].ended_in, first))
            return bf_settle(trial, BF_ERRORED, "setup", "%s, before the agent had any effect",
                             how);
    }
    return false;
}

/* What the host does to a sidecar is a fault of the box. One that dies by itself later is judged
 * with the work, or an agent could earn another try by killing it. */
static bool sidecar_failed(const struct bf_trial_facts *seen, struct bf_trial *trial)
{
    return sidecar_failed_in(seen->agent_box, BF_STEP_SERVICES BF_STEP_READY, BF_STEP_AGENT,
                             trial) ||
           sidecar_failed_in(seen->verifier_box, BF_STEP_VERIFIER_SERVICES BF_STEP_READY,
                             BF_STEP_VERIFIER_PROBE, trial);
}

/* A shell's way to say that it could not execute something. An agent that worked first and then
 * exits with the same code is judged like any other. */
static bool shell_found_nothing(const struct bf_trial_facts *seen)
{
    return seen->tag->through_shell &&
           (seen->agent->exit_code == 126 || seen->agent->exit_code == 127) &&
           seen->agent_box->traffic.requests == 0 &&
           bf_result_output(seen->agent_box, BF_STEP_CHANGES) == NULL;
}

static bool harness_failed(const struct bf_trial_facts *seen, struct bf_trial *trial)
{
    const struct bf_step_result *agent = seen->agent;
    if (agent == NULL)
        return false;
    if (agent->end == BF_END_CANNOT_START)
        return bf_settle(trial, BF_ERRORED, "harness", "it could not be executed: %s",
                         bf_or_else(agent->detail, "no reason given"));
    if (agent->end != BF_END_EXITED || seen->agent_box->fault.kind == BF_FAULT_PROVIDER)
        return false;
    if (shell_found_nothing(seen))
        return bf_settle(trial, BF_ERRORED, "harness",
                         "its command could not be executed (exit code %d)", (int)agent->exit_code);
    return seen->tag->calls_model && seen->agent_box->traffic.requests == 0 &&
           bf_settle(trial, BF_ERRORED, "harness",
                     "it exited with code %d without a request to the model",
                     (int)agent->exit_code);
}

/* Harnesses make a request or two without tools on the side, such as for a session's title. */
enum { SIDE_REQUESTS = 2 };

static bool model_never_served(const struct bf_trial_facts *seen, struct bf_trial *trial)
{
    const struct bf_traffic *traffic = &seen->agent_box->traffic;
    if (seen->agent == NULL || seen->agent->end == BF_END_INTERRUPTED)
        return false;
    if (traffic->served == 0 && traffic->unserved != NULL)
        return bf_settle(trial, BF_ERRORED, "provider", "no model request succeeded: %s",
                         traffic->unserved);
    return traffic->tools_rejected != NULL && traffic->tool_calls == 0 &&
           traffic->served <= SIDE_REQUESTS &&
           bf_settle(trial, BF_ERRORED, "provider", "no model request with tools succeeded: %s",
                     traffic->tools_rejected);
}

/* The harness died of a request that was not served, or spent its cap on trying it again. Without
 * one that had tools it could not go on, even if it ended quietly or tried until its time was up.
 */
static bool model_stopped_serving(const struct bf_trial_facts *seen, struct bf_trial *trial)
{
    const struct bf_step_result *agent = seen->agent;
    const struct bf_traffic *traffic = &seen->agent_box->traffic;
    if (agent == NULL || traffic->unserved == NULL)
        return false;
    bool exited = agent->end == BF_END_EXITED;
    bool died = agent->end == BF_END_BUDGET || (exited && !bf_step_went_well(agent));
    bool stranded = traffic->unserved_had_tools && (exited || agent->end == BF_END_TIMEOUT);
    return (died || stranded) && bf_settle(trial, BF_ERRORED, "provider",
                                           "its last model request failed: %s", traffic->unserved);
}

/* Whether a separate verifier gets what this step of the agent's box collected. */
static bool is_for_verifier(const struct bf_tag *tag, const char *step)
{
    return bf_starts_with(step, "artifact") ||
           ((tag->by_exit_code || tag->by_grader) && bf_same(step, BF_STEP_CHANGES));
}

/* The verifier saw only a part of the work, so its reward says nothing either way. */
static bool work_past_limit(const struct bf_trial_facts *seen, struct bf_trial *trial)
{
    const struct bf_result *box = seen->agent_box;
    for (size_t i = 0; seen->tag->role == BF_ROLE_AGENT && i < box->step_count; i++)
        if (box->steps[i].past_limit != NULL && is_for_verifier(seen->tag, box->steps[i].name))
            return bf_settle(
                trial, BF_ERRORED, "too_large", "the verifier did not get %s%s",
                box->steps[i].past_limit,
                seen->tag->by_exit_code
                    ? "; if that is not part of the work, list it in .gitignore or --protect"
                    : "");
    return false;
}

bool bf_lacked_fair_chance(const struct bf_trial_facts *seen, struct bf_trial *trial)
{
    /* Each condition, and the ways in which it is not met. They come before the reward: leaving
     * out only the disturbed trials that failed would favour the arm that is disturbed most. */
    static bf_rule *const unmet[] = {
        /* It had the CPU and memory that it declared, when it wanted them. */
        host_disturbed,
        /* Its box was set up with all its inputs, and its harness ran. */
        setup_failed,
        sidecar_failed,
        harness_failed,
        /* Its model answered. */
        provider_failed,
        model_never_served,
        model_stopped_serving,
        /* All its work reached the verifier. */
        work_past_limit,
        /* The model that its verifier asked answered too. */
        judge_failed,
    };
    for (size_t i = 0; i < BF_COUNT(unmet); i++) {
        if (unmet[i](seen, trial))
            return true;
    }
    return false;
}
