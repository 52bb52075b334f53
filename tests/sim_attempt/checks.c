/* What must hold, whatever happens. Each check knows the truth, which the attempt does not. */
#include "world.h"

#include "base/text.h"
#include "worker/admit/state.h"

int requests_so_far(const struct job *job)
{
    const struct bf_strings *keys = &job->attempt->checkpoint.requests;
    return keys->count > 0 ? keys->items[keys->count - 1][0] - '0' : 0;
}

void check_kills_settled(const struct job *job)
{
    const struct bf_result *result = &job->attempt->checkpoint.result;
    int64_t settled = 0;
    for (size_t i = 0; i < result->step_count; i++)
        settled += result->steps[i].oom_kills;
    require(job, settled >= job->counters.oom_kills,
            "a kill for memory before the request would count against the verifier");
}

/* With two waits, each request has played up to the next. With one, the steps have run once for
 * each request, and the result has only the last time's. */
void check_played(const struct job *job)
{
    const struct bf_result *result = &job->attempt->checkpoint.result;
    size_t first = bf_template_on_request(&job->template, 0);
    size_t second = bf_template_on_request(&job->template, 1);
    int requests = requests_so_far(job);
    if (second < job->template.step_count) {
        require(job, job->starts[first] == (requests > 0) && job->starts[second] == (requests > 1),
                "%d requests do not start one verifier each", requests);
        require(job, result->step_count == bf_template_on_request(&job->template, (size_t)requests),
                "it does not wait for its next request");
        return;
    }
    require(job, job->starts[first] == requests, "%d requests start the verifier %d times",
            requests, job->starts[first]);
    require(job,
            result->step_count == (requests > 0 ? job->template.step_count : first) &&
                (bf_result_output(result, "reward") != NULL) == (requests > 0),
            "its result is not that of its last request");
}

void check_command_start(const struct job *job, const struct bf_action *run)
{
    const struct bf_step *step = run->step;
    struct bf_checkpoint saved;
    struct bf_err err;
    require(job, bf_record_parse(&bf_checkpoint_shape, job->checkpoint, &saved, &err) == 0, "%s",
            err.msg);
    require(job, saved.command == run->number, "%s starts before its id is saved", step->name);
    bf_record_free(&bf_checkpoint_shape, &saved);
    int allowed = step->on_request ? requests_so_far(job) : 1;
    require(job, job->starts[step - job->steps] < allowed || step->retry.tries > 0,
            "%s starts twice", step->name);
    require(job, step->secret_env == NULL || job->attempt->has_secrets,
            "%s starts without its secrets", step->name);
    require(job, job->template.service_count == 0 || job->seeded,
            "%s starts before its sidecars are ready", step->name);
    require(job, job->has_network == step->network, "%s starts on the wrong network", step->name);
    require(job, !job->attempt->claim.takes_turns || job->attempt->claim.activity == BF_ACTS,
            "%s starts without a turn", step->name);
}

static bool met_its_fate(const struct bf_step_result *ended, const struct bf_step *step,
                         enum fate fate)
{
    static const enum bf_step_end ends[FATES] = {[TIMES_OUT] = BF_END_TIMEOUT,
                                                 [HITS_MEMORY] = BF_END_OOM,
                                                 [WRECKS] = BF_END_WRECKED,
                                                 [OVERSPENDS] = BF_END_BUDGET,
                                                 [FILLS_DISK] = BF_END_DISK};
    return bf_same(ended->name, step->name) && ended->end == ends[fate] &&
           (ended->end != BF_END_EXITED || ended->exit_code == (fate == FAILS));
}

/* With no fault, a trial's result is just what its box would have done on a quiet host. */
static void check_judged(const struct job *job, const struct bf_result *result)
{
    bool stopped = false;
    size_t count = 0;
    for (; count < job->template.step_count && !stopped; count++) {
        const struct bf_step *step = &job->steps[count];
        enum fate fate = job->fates[count];
        if (step->need_count > 0 &&
            job->fates[bf_template_find_step(&job->template, step->needs->step)] != PASSES)
            break;
        if (count < result->step_count && result->steps[count].end == BF_END_CANNOT_START) {
            require(job,
                    job->database_fate == (step->service != NULL ? KILLS_ITS_INIT : NEVER_HEALTHY),
                    "the host's trouble in %s is taken for a sidecar's own doing", step->name);
            stopped = step->required;
            continue;
        }
        require(job, count < result->step_count && met_its_fate(&result->steps[count], step, fate),
                "the host's trouble in %s is taken for the box's own doing", step->name);
        require(job, step->kind != BF_STEP_RUN || job->starts[count] > 0, "%s never ran",
                step->name);
        require(job,
                (step->kind != BF_STEP_RUN && step->kind != BF_STEP_COLLECT) ||
                    bf_result_output(result, step->name) != NULL,
                "the output of %s is lost", step->name);
        stopped = fate == WRECKS || (step->required && fate != PASSES);
    }
    require(job, result->step_count == count && result->complete == !stopped,
            "its steps are not its template's");
    require(job, !job->sidecar_was_hit || !result->complete,
            "it is judged though the host killed its sidecar");
}

/* A client's box is never tried again, so its work is collected although it was cancelled. */
static void check_collected(const struct job *job, const struct bf_result *result)
{
    int64_t attached = bf_template_find_step(&job->template, NULL);
    require(job,
            job->troubled || job->starts[attached] == 0 || bf_result_output(result, "work") != NULL,
            "its client's work is lost");
}

static void check_result(struct job *job, const struct bf_result *result)
{
    require(job, job->stored, "its result is reported before it is stored");
    require(job, result->output_count == 0 || job->delivered,
            "its result is reported before its outputs");
    BF_FREE char *text = bf_record_print(&bf_result_shape, result);
    require(job, job->reported == NULL || job->unstored || bf_same(job->reported, text),
            "it has two results");
    bf_replace(&job->reported, text);
    tally.faults[result->fault.kind] += !job->over;

    /* A refusal that outlives its worker comes as a cancel, which uses up no attempt either. */
    bool was_refused = result->fault.kind == BF_FAULT_CANCELLED && result->step_count == 0;
    bool may_fault = job->troubled || job->cancelled ||
                     (job->restarted && (was_refused || world.signs.shares_signals ||
                                         job->order.ends != BF_ENDS_WITH_STEPS));
    require(job, result->fault.kind == BF_FAULT_NONE || may_fault,
            "the box's own doing is taken for a fault: %s", result->fault.evidence);
    require(job, result->fault.kind != BF_FAULT_HOST_LOST || !job->owed_retry || job->asked_to_run,
            "it uses a retry though it ran nothing");
    if (job->order.ends == BF_ENDS_WITH_CLIENT)
        check_collected(job, result);
    if (job->order.ends == BF_ENDS_WITH_STEPS && result->fault.kind == BF_FAULT_NONE &&
        !job->unseen)
        check_judged(job, result);
}

void check_report(struct job *job, const struct bf_attempt_report *report)
{
    if (report->kind == BF_REPORT_PROGRESS)
        return;
    if (report->kind == BF_REPORT_RESULT)
        check_result(job, &report->result);
    require(job, report->kind != BF_REPORT_REFUSED || !job->asked_to_run,
            "it is refused after a program has run");
    tally.refusals += report->kind == BF_REPORT_REFUSED && !job->over;
    job->over = true;
}

void check_discard(const struct job *job)
{
    require(job, job->over, "it is discarded before the scheduler has its result");
    for (const struct bf_claim *claim = world.admission->claims; claim != NULL; claim = claim->next)
        require(job, claim != &job->attempt->claim, "its room on the host is leaked");
}

void check_end(void)
{
    for (const struct job *job = world.jobs; job < world.jobs + world.job_count; job++) {
        require(job, job->attempt == NULL, "it never ends");
        /* With no folder the scheduler takes it back, or finds it lost. */
        require(job, job->over || !job->vouched_for || job->disk_refused, "its result is lost");
        require(job, !job->exists, "its sandbox is leaked");
    }
}
