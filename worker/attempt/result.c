/* From the last step to the scheduler's acknowledgement: settle the result, store it, remove the
 * sandbox, send the outputs, and only then report. */
#include "base/blob.h"
#include "worker/attempt/parts.h"

#include <errno.h>
#include <math.h>

enum { DELIVER_AGAIN_MS = 1000, SIGNAL_LAG_MS = 1000 };

/* Its clients have the routes and the network of the step before its wait. */
static enum bf_attempt_state go_live(struct bf_attempt *attempt)
{
    const struct bf_template *template = attempt->template;
    size_t played = bf_attempt_latest_wait(attempt);
    if (played > 0)
        bf_act_with(attempt, (struct bf_action){.kind = BF_DO_OPEN_ROUTES,
                                                .step = &template->steps[played - 1]});
    bf_clients_restart_time(attempt);
    return BF_ATTEMPT_LIVE;
}

/* Slurm signals a job's processes one by one, so a verifier may die of that before the worker hears
 * of it. No exit code tells of this, since a script can outlive its tests or trap the signal. */
static bool may_have_been_signalled(const struct bf_attempt *attempt)
{
    return attempt->host->shares_signals && attempt->order->ends == BF_ENDS_WITH_STEPS;
}

enum bf_attempt_state bf_after_steps(struct bf_attempt *attempt,
                                     BF_UNUSED const struct bf_attempt_event *event)
{
    const struct bf_result *result = &attempt->checkpoint.result;
    if (result->fault.kind != BF_FAULT_NONE)
        return BF_ATTEMPT_CLOSING;
    if (bf_attempt_is_live(attempt))
        return result->complete ? go_live(attempt) : BF_ATTEMPT_CLOSING;
    bool can_blank = attempt->has_secrets || !attempt->blanks_secrets;
    bool in_doubt = may_have_been_signalled(attempt);
    if (!can_blank || (in_doubt && attempt->now < attempt->finished_at + SIGNAL_LAG_MS))
        return BF_ATTEMPT_WITHHOLDING;
    if (in_doubt && attempt->finished_at == 0)
        bf_attempt_fail(attempt, BF_FAULT_HOST_LOST, "its worker was killed after its last step");
    return BF_ATTEMPT_CLOSING;
}

enum bf_attempt_state bf_after_live(struct bf_attempt *attempt,
                                    const struct bf_attempt_event *event)
{
    if (!attempt->checkpoint.finished) /* a client has asked for the rest of its steps */
        return bf_after_linking(attempt, event);
    struct bf_result *result = &attempt->checkpoint.result;
    int64_t leave_at = attempt->clients.leave_at;
    result->complete = attempt->aborted == NULL && result->fault.kind == BF_FAULT_NONE;
    bool has_expired = leave_at != 0 && attempt->now >= leave_at;
    return result->complete && !has_expired ? BF_ATTEMPT_LIVE : BF_ATTEMPT_CLOSING;
}

static struct bf_use use_so_far(const struct bf_attempt *attempt, int64_t now)
{
    const struct bf_counters *last = &attempt->use.last;
    bool counted = attempt->use.counted;
    double cpu_seconds = last->cpu.seconds;
    for (size_t i = 0; counted && i < attempt->template->service_count; i++)
        cpu_seconds += attempt->sidecars[i].use.last.cpu.seconds;
    return (struct bf_use){
        .cpu_seconds = counted ? cpu_seconds : NAN,
        .peak_memory_bytes = counted ? (double)attempt->use.peak : NAN,
        .cpu_wait_seconds =
            counted && !isnan(last->cpu.stalled_seconds) ? attempt->use.delay.lost_seconds : NAN,
        .held_seconds = bf_claim_held_seconds(&attempt->claim, now),
        .frozen_seconds = bf_claim_frozen_seconds(&attempt->claim, now),
    };
}

/* A cancel, a failing engine or a leaving host does not spoil steps that had all ended, unless a
 * signal may be what ended them. */
static void settle_fault(struct bf_attempt *attempt)
{
    struct bf_result *result = &attempt->checkpoint.result;
    enum bf_fault_kind kind = result->fault.kind;
    if (result->complete && !bf_attempt_is_live(attempt) && !may_have_been_signalled(attempt) &&
        (kind == BF_FAULT_CANCELLED || kind == BF_FAULT_ENGINE || kind == BF_FAULT_HOST_LOST))
        bf_record_free(&bf_fault_shape, &result->fault);
    result->complete &= result->fault.kind == BF_FAULT_NONE;
    if (result->fault.kind != BF_FAULT_NONE && attempt->refusal == NULL)
        bf_act_log(attempt, BF_INFO, "ended with the error %s: %s", bf_fault_names[kind],
                   result->fault.evidence);
}

static void leave_admission(struct bf_attempt *attempt)
{
    const struct bf_result *result = &attempt->checkpoint.result;
    bool lacked_memory = result->fault.kind == BF_FAULT_EVICTED && !attempt->use.lacked_cpu;
    enum bf_claim_end end = lacked_memory      ? BF_CLAIM_LACKED_MEMORY
                            : result->complete ? BF_CLAIM_COMPLETE
                                               : BF_CLAIM_CUT_SHORT;
    if (attempt->admitted)
        bf_admission_remove(attempt->admission, &attempt->claim, end, result->use.cpu_wait_seconds);
    attempt->admitted = false;
}

enum bf_attempt_state bf_after_closing(struct bf_attempt *attempt,
                                       const struct bf_attempt_event *done)
{
    struct bf_result *result = &attempt->checkpoint.result;
    if (done->traffic != NULL)
        bf_record_copy(&bf_traffic_shape, done->traffic, &result->traffic);
    result->use = use_so_far(attempt, attempt->now);
    bf_sidecars_count_kills(attempt);
    bf_blame_silence(attempt);
    settle_fault(attempt);
    leave_admission(attempt);
    return BF_ATTEMPT_STORING;
}

/* If the disk is full, the result is delivered from memory. */
enum bf_attempt_state bf_after_storing(struct bf_attempt *attempt,
                                       const struct bf_attempt_event *event)
{
    struct bf_result *result = &attempt->checkpoint.result;
    if (event->err != NULL)
        bf_act_log(attempt, BF_WARNING, "%s", event->err->msg);
    bf_record_free(&bf_result_shape, result);
    *result = *event->result;
    bf_record_init(&bf_result_shape, event->result);
    attempt->report.stored_at = attempt->now;
    bf_act(attempt, BF_DO_REMOVE);
    bool has_outputs = attempt->refusal == NULL && result->output_count > 0;
    return has_outputs ? BF_ATTEMPT_DELIVERING : BF_ATTEMPT_REPORTING;
}

void bf_result_drop_outputs(struct bf_result *result, const char *why)
{
    while (result->output_count > 0)
        bf_record_free(&bf_output_shape, &result->outputs[--result->output_count]);
    result->complete = false;
    bf_set_fault(&result->fault, BF_FAULT_HOST_LOST, NULL, why);
}

/* Only what no later try could mend costs the attempt its result. */
static bool is_lost_for_good(const struct bf_err *err)
{
    return err->code == ENOENT || err->code == BF_EMISSING || err->code == BF_BLOB_CORRUPT ||
           err->code == BF_ELIMIT;
}

enum bf_attempt_state bf_after_delivering(struct bf_attempt *attempt,
                                          const struct bf_attempt_event *done)
{
    if (done->err == NULL)
        return BF_ATTEMPT_REPORTING;
    if (is_lost_for_good(done->err)) {
        BF_FREE char *why = bf_format("its outputs could not be delivered: %s", done->err->msg);
        bf_act_log(attempt, BF_WARNING, "%s", why);
        bf_result_drop_outputs(&attempt->checkpoint.result, why);
        return BF_ATTEMPT_REPORTING;
    }
    bf_act_log(attempt, attempt->report.postponed ? BF_DEBUG : BF_WARNING,
               "its outputs are waiting to be delivered: %s", done->err->msg);
    attempt->report.postponed = true;
    attempt->resume_at = attempt->now + DELIVER_AGAIN_MS;
    return BF_ATTEMPT_POSTPONED;
}

enum bf_attempt_state bf_after_postponed(struct bf_attempt *attempt,
                                         BF_UNUSED const struct bf_attempt_event *event)
{
    return attempt->now >= attempt->resume_at ? BF_ATTEMPT_DELIVERING : BF_ATTEMPT_POSTPONED;
}

enum bf_attempt_state bf_after_reporting(struct bf_attempt *attempt,
                                         BF_UNUSED const struct bf_attempt_event *event)
{
    return attempt->report.acknowledged ? BF_ATTEMPT_LEAVING : BF_ATTEMPT_REPORTING;
}

enum bf_attempt_state bf_after_leaving(struct bf_attempt *attempt,
                                       BF_UNUSED const struct bf_attempt_event *event)
{
    return bf_has_work_under_way(attempt) ? BF_ATTEMPT_LEAVING : BF_ATTEMPT_GONE;
}

void bf_on_synced(struct bf_attempt *attempt, const struct bf_attempt_event *done)
{
    attempt->report.durable = true;
    if (done->err != NULL)
        bf_act_log(attempt, BF_WARNING, "its result is not yet saved to disk: %s", done->err->msg);
}

bool bf_attempt_owns_sandbox(const struct bf_attempt *attempt)
{
    return attempt->state <= BF_ATTEMPT_STORING || bf_is_under_way(attempt, BF_DO_REMOVE);
}

bool bf_attempt_is_at_rest(const struct bf_attempt *attempt)
{
    return (attempt->state == BF_ATTEMPT_POSTPONED || attempt->state == BF_ATTEMPT_REPORTING) &&
           !bf_has_work_under_way(attempt) && (attempt->report.durable || attempt->refusal != NULL);
}

bool bf_attempt_has_report(const struct bf_attempt *attempt)
{
    return attempt->state == BF_ATTEMPT_REPORTING ||
           (bf_attempt_is_up(attempt) && attempt->report.news > attempt->report.news_acknowledged);
}

/* Only its steps and its use. The step under way shows as it would end if the host were lost. */
static void describe_progress(const struct bf_attempt *attempt, int64_t now, struct bf_result *out)
{
    const struct bf_result *result = &attempt->checkpoint.result;
    bf_record_init(&bf_result_shape, out);
    out->use = use_so_far(attempt, now);
    for (size_t i = 0; i < result->step_count; i++)
        bf_record_copy(&bf_step_result_shape, &result->steps[i],
                       BF_APPEND(out->steps, out->step_count));
    const struct bf_step *step = bf_current_step(attempt);
    if (step == NULL || attempt->state == BF_ATTEMPT_WAITING)
        return;
    struct bf_step_result begun = {.name = step->name, .end = BF_END_INTERRUPTED};
    bf_record_copy(&bf_step_result_shape,
                   attempt->state > BF_ATTEMPT_RESTING ? &attempt->current : &begun,
                   BF_APPEND(out->steps, out->step_count));
}

void bf_attempt_report(struct bf_attempt *attempt, int64_t request, int64_t now,
                       struct bf_attempt_report *report)
{
    report->job = bf_strdup(attempt->order->job);
    report->attempt = attempt->order->attempt;
    if (attempt->state == BF_ATTEMPT_REPORTING) {
        report->kind = attempt->refusal != NULL ? BF_REPORT_REFUSED : BF_REPORT_RESULT;
        report->reason = bf_strdup(attempt->refusal);
        bf_record_copy(&bf_result_shape, &attempt->checkpoint.result, &report->result);
        attempt->report.result_in = request;
    } else {
        report->kind = BF_REPORT_PROGRESS;
        describe_progress(attempt, now, &report->result);
        attempt->report.news_sent = attempt->report.news;
        attempt->report.news_in = request;
    }
}

void bf_on_acknowledged(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    if (attempt->report.news_in == event->number)
        attempt->report.news_acknowledged = attempt->report.news_sent;
    attempt->report.acknowledged |= attempt->report.result_in == event->number;
}
