/* The ways to cut an attempt short. */
#include "worker/attempt/parts.h"

#include <errno.h>

static void abort_steps(struct bf_attempt *attempt, enum bf_step_end end, const char *detail)
{
    if (attempt->aborted != NULL)
        return;
    attempt->aborted = bf_strdup(detail);
    attempt->abort_end = end;
}

/* The init is told once this is saved, so that a later worker knows why the command ended. */
void bf_attempt_end_step(struct bf_attempt *attempt, enum bf_step_end end)
{
    const struct bf_step *step = bf_current_step(attempt);
    if (step == NULL || (step->kind != BF_STEP_RUN && step->kind != BF_STEP_START) ||
        attempt->state > BF_ATTEMPT_RESTING || attempt->checkpoint.ending != BF_END_EXITED)
        return;
    attempt->checkpoint.ending = end;
    bf_act(attempt, BF_DO_SAVE);
}

bool bf_client_has_worked(const struct bf_attempt *attempt)
{
    const struct bf_checkpoint *checkpoint = &attempt->checkpoint;
    int64_t attached = bf_template_find_step(attempt->template, NULL);
    return attached >= 0 && (checkpoint->step > attached ||
                             (checkpoint->step == attached && checkpoint->command != 0));
}

void bf_attempt_interrupt(struct bf_attempt *attempt, const char *why)
{
    if (!bf_client_has_worked(attempt)) {
        abort_steps(attempt, BF_END_INTERRUPTED, why);
    } else if (attempt->checkpoint.step == bf_template_find_step(attempt->template, NULL) &&
               attempt->clients.interruption == NULL) {
        attempt->clients.interruption = bf_strdup(why);
        bf_attempt_end_step(attempt, BF_END_INTERRUPTED);
    }
}

void bf_set_fault(struct bf_fault *fault, enum bf_fault_kind kind, const char *step,
                  const char *evidence)
{
    if (fault->kind == BF_FAULT_NONE)
        *fault = (struct bf_fault){kind, bf_strdup(step), bf_strdup(evidence)};
}

void bf_attempt_fail(struct bf_attempt *attempt, enum bf_fault_kind kind, const char *fmt, ...)
{
    if (attempt->state >= BF_ATTEMPT_CLOSING)
        return;
    va_list args;
    va_start(args, fmt);
    BF_FREE char *evidence = bf_vformat(fmt, args);
    va_end(args);
    const struct bf_step *step = bf_current_step(attempt);
    bf_set_fault(&attempt->checkpoint.result.fault, kind, step != NULL ? step->name : NULL,
                 evidence);
    if (attempt->checkpoint.finished)
        return;
    /* A client's own box is never tried again, so its work is collected if the box is sound. */
    if (kind != BF_FAULT_ENGINE && kind != BF_FAULT_EVICTED)
        bf_attempt_interrupt(attempt, evidence);
    else
        abort_steps(attempt, BF_END_INTERRUPTED, evidence);
}

void bf_attempt_fail_for(struct bf_attempt *attempt, enum bf_fault_kind kind,
                         const struct bf_err *err)
{
    if (err->code == BF_EUNREACHABLE) {
        bf_act(attempt, BF_DO_DOUBT_ENGINE);
        kind = BF_FAULT_ENGINE;
    } else if (err->code == ENOSPC) {
        kind = BF_FAULT_EVICTED;
    }
    bf_attempt_fail(attempt, kind, "%s", err->msg);
}

void bf_attempt_refuse(struct bf_attempt *attempt, const char *reason)
{
    bf_act_log(attempt, BF_DEBUG, "refused: %s", reason);
    bf_replace(&attempt->refusal, reason);
    if (attempt->admitted)
        bf_attempt_fail(attempt, BF_FAULT_CANCELLED, "%s", reason);
}

/* A live or interactive box is left out: a client may hold it already, and cannot follow it to
 * another host. */
static bool has_done_nothing(const struct bf_attempt *attempt)
{
    const struct bf_result *result = &attempt->checkpoint.result;
    return attempt->order->ends == BF_ENDS_WITH_STEPS && attempt->state < BF_ATTEMPT_CLOSING &&
           !attempt->may_have_run && !result->touched && !result->complete &&
           result->fault.kind == BF_FAULT_NONE;
}

void bf_attempt_give_back(struct bf_attempt *attempt, const char *why)
{
    if (!bf_attempt_has_begun(attempt) || has_done_nothing(attempt))
        bf_attempt_refuse(attempt, why);
    else
        bf_attempt_fail(attempt, BF_FAULT_HOST_LOST, "%s", why);
}

void bf_attempt_wreck(struct bf_attempt *attempt, size_t container, const char *detail)
{
    bf_act_log(attempt, BF_INFO, "%s", detail);
    if (container == 0) {
        abort_steps(attempt, BF_END_WRECKED, detail);
        return;
    }
    if (!bf_attempt_is_up(attempt))
        return;
    struct bf_service_result *service = &attempt->checkpoint.result.services[container - 1];
    const struct bf_step *step = bf_next_step(attempt);
    service->state = BF_SERVICE_WRECKED;
    bf_replace(&service->detail, detail);
    bf_replace(&service->ended_in, step != NULL ? step->name : NULL);
    if (bf_step_has_lost_its_sidecar(attempt, bf_current_step(attempt)))
        bf_drop_work(attempt);
}
