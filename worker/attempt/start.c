/* From an order, or from what an earlier process left, to a box that is up. */
#include "worker/attempt/parts.h"

enum { MAX_FETCHES = 4 };

static void describe_claim(struct bf_attempt *attempt)
{
    const struct bf_order *order = attempt->order;
    const struct bf_limits total = bf_template_total_limits(attempt->template);
    const struct bf_limits *limits = &total;
    attempt->claim = (struct bf_claim){
        .class_name = order->class,
        .cpus = limits->cpus,
        .memory_bytes = limits->memory_bytes,
        .whole = order->full_reservation || order->ends == BF_ENDS_WITH_CLIENT,
        .reserved = order->full_reservation,
        .takes_turns = order->ends == BF_ENDS_WITH_STEPS,
        .precious = bf_attempt_is_live(attempt),
    };
    if (attempt->checkpoint.disk_allowed == 0)
        attempt->checkpoint.disk_allowed = limits->disk_bytes;
}

static void admit(struct bf_attempt *attempt)
{
    attempt->admitted = true;
    bf_admission_add(attempt->admission, &attempt->claim);
}

static void come_up(struct bf_attempt *attempt)
{
    attempt->up_since = attempt->now;
    bf_sidecars_prepare(attempt);
    bf_act(attempt, BF_DO_CONNECT);
    for (size_t container = 0; container <= attempt->template->service_count; container++)
        bf_await_link(attempt, container);
    bf_clients_restart_time(attempt);
}

static enum bf_attempt_state take_order(struct bf_attempt *attempt, const struct bf_err *unusable)
{
    describe_claim(attempt);
    if (unusable != NULL) {
        bf_attempt_fail_for(attempt, BF_FAULT_ENGINE, unusable);
    } else if (bf_admission_fits(attempt->admission, &attempt->claim)) {
        admit(attempt);
    } else {
        bf_attempt_refuse(attempt, "the host has no free capacity for it now");
        return BF_ATTEMPT_REPORTING;
    }
    return BF_ATTEMPT_ACCEPTING;
}

/* A step is saved before it starts anything, but an entrypoint is not. */
static bool may_have_run_before(const struct bf_attempt *attempt)
{
    const struct bf_template *template = attempt->template;
    size_t begun = (size_t)attempt->checkpoint.step + attempt->checkpoint.step_begun;
    for (size_t i = 0; i < begun && i < template->step_count; i++)
        if (bf_step_runs_programs(&template->steps[i]))
            return true;
    return attempt->has_entrypoint;
}

static enum bf_attempt_state adopt(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    const struct bf_checkpoint *checkpoint = &attempt->checkpoint;
    describe_claim(attempt);
    admit(attempt);
    attempt->adopted = true;
    attempt->may_have_run = may_have_run_before(attempt);
    if (event->err != NULL) {
        bf_attempt_fail_for(attempt, BF_FAULT_ENGINE, event->err);
        return BF_ATTEMPT_CLOSING;
    }
    attempt->claim.paused = checkpoint->paused;
    attempt->relaying = checkpoint->finished;
    attempt->disk.used =
        attempt->checkpoint.disk_allowed; /* nobody has watched what it wrote meanwhile */
    come_up(attempt);
    const struct bf_fault *fault = &checkpoint->result.fault;
    if (fault->kind != BF_FAULT_NONE)
        bf_attempt_fail(attempt, fault->kind, "%s", fault->evidence);
    return checkpoint->finished ? bf_after_steps(attempt, event) : BF_ATTEMPT_LINKING;
}

enum bf_attempt_state bf_after_new(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    switch (event->kind) {
    case BF_ON_ORDER:
        return take_order(attempt, event->err);
    case BF_ON_ADOPT:
        return adopt(attempt, event);
    case BF_ON_RESTORE:
        return bf_after_storing(attempt, event);
    case BF_ON_REFUSE:
        return BF_ATTEMPT_REPORTING;
    case BF_ON_FAULT:
        return BF_ATTEMPT_CLOSING;
    default:
        return BF_ATTEMPT_NEW;
    }
}

enum bf_attempt_state bf_after_accepting(struct bf_attempt *attempt,
                                         const struct bf_attempt_event *done)
{
    if (done->err != NULL)
        bf_attempt_fail_for(attempt, BF_FAULT_ENGINE, done->err);
    return attempt->aborted != NULL ? BF_ATTEMPT_CLOSING : BF_ATTEMPT_FETCHING;
}

enum bf_attempt_state bf_after_fetching(struct bf_attempt *attempt,
                                        const struct bf_attempt_event *done)
{
    if (done->err != NULL) {
        bf_attempt_fail_for(attempt, BF_FAULT_IMAGE, done->err);
        return BF_ATTEMPT_FETCHING;
    }
    if (attempt->template->errand != NULL) {
        attempt->checkpoint.result.complete = true;
        return BF_ATTEMPT_CLOSING;
    }
    attempt->fetches++;
    attempt->disk.written_then = attempt->host->written_bytes;
    attempt->disk.free_at_start = attempt->host->free_bytes;
    return BF_ATTEMPT_CREATING;
}

enum bf_attempt_state bf_abort_fetching(struct bf_attempt *attempt,
                                        BF_UNUSED const struct bf_attempt_event *event)
{
    bf_drop_work(attempt);
    return BF_ATTEMPT_CLOSING;
}

enum bf_attempt_state bf_after_creating(struct bf_attempt *attempt,
                                        const struct bf_attempt_event *done)
{
    /* Someone has removed the image since the cache looked, or a blob was corrupt and is gone. */
    if (done->flag && attempt->fetches < MAX_FETCHES && attempt->aborted == NULL)
        return BF_ATTEMPT_FETCHING;
    if (done->err != NULL)
        bf_attempt_fail_for(attempt, BF_FAULT_ENGINE, done->err);
    attempt->network =
        bf_template_uses_network(attempt->template) ? BF_NETWORK_OPEN : BF_NETWORK_CLOSED;
    come_up(attempt);
    return BF_ATTEMPT_LINKING;
}

enum bf_attempt_state bf_begin_salvaging(struct bf_attempt *attempt,
                                         BF_UNUSED const struct bf_attempt_event *event)
{
    attempt->salvage_due = false;
    attempt->salvages++;
    bf_drop_work(attempt);
    bf_turn_end(attempt);
    attempt->checkpoint.boot = 0; /* so that a later worker takes the new init too */
    bf_act(attempt, BF_DO_SAVE);
    return BF_ATTEMPT_SALVAGING;
}

/* After a failure, the next look at the box leads to another try, or to its end. */
enum bf_attempt_state bf_after_salvaging(struct bf_attempt *attempt,
                                         const struct bf_attempt_event *done)
{
    if (done->err != NULL)
        bf_act_log(attempt, BF_WARNING, "%s", done->err->msg);
    bf_await_link(attempt, 0);
    return BF_ATTEMPT_LINKING;
}
