/* The disk limit is watched, as few file systems give an engine quotas. Measuring a box walks its
 * files, so that is done only once the machine as a whole has written enough for it to matter. */
#include "base/units.h"
#include "worker/attempt/parts.h"

/* Another's deletions can hide what a box writes, so a busy one is measured now and then anyway. */
enum { ANYWAY_MS = 5 * 60 * 1000, PAUSE_MS = 500 };

static void measure(struct bf_attempt *attempt)
{
    attempt->disk.written_then = attempt->host->written_bytes;
    bf_act(attempt, BF_DO_MEASURE);
}

static bool may_be_over(const struct bf_attempt *attempt)
{
    int64_t since = attempt->host->written_bytes - attempt->disk.written_then;
    return attempt->checkpoint.disk_allowed > 0 &&
           attempt->disk.used + since >= attempt->checkpoint.disk_allowed;
}

static bool disk_was_full(const struct bf_attempt *attempt)
{
    return attempt->host->full_at >= attempt->began_at;
}

void bf_disk_watch(struct bf_attempt *attempt)
{
    int64_t last = attempt->disk.measured_at > 0 ? attempt->disk.measured_at : attempt->up_since;
    /* The step of an adopted box could not be ended yet. */
    if (attempt->state == BF_ATTEMPT_LINKING)
        return;
    /* A box that has not run has not written. */
    if (attempt->checkpoint.disk_allowed == 0 || attempt->use.active_at < last ||
        attempt->now < last + PAUSE_MS || bf_is_under_way(attempt, BF_DO_MEASURE))
        return;
    if (may_be_over(attempt) || attempt->now >= last + ANYWAY_MS)
        measure(attempt);
}

void bf_on_measured(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    attempt->disk.measured_at = attempt->now;
    if (!bf_attempt_is_up(attempt))
        return;
    if (event->err == NULL)
        attempt->disk.used = event->sandbox.written_bytes;
    else
        bf_act_log(attempt, BF_WARNING, "measure its files: %s", event->err->msg);

    int64_t limit = attempt->template->limits.disk_bytes;
    if (limit == 0 || attempt->disk.used <= attempt->checkpoint.disk_allowed)
        return;
    /* The verifier must be able to judge what an agent left, so later steps get more. */
    attempt->checkpoint.disk_allowed = attempt->disk.used + limit / 4;
    if (attempt->state == BF_ATTEMPT_CHECKING)
        return;
    bf_act_log(attempt, BF_INFO, "it has written %s, past its limit",
               bf_show_size(attempt->disk.used).text);
    bf_attempt_end_step(attempt, BF_END_DISK);
    if (attempt->state == BF_ATTEMPT_LIVE)
        bf_attempt_fail(attempt, BF_FAULT_EVICTED, "the box exceeded its disk limit");
}

void bf_disk_begin_check(struct bf_attempt *attempt)
{
    bool ran_a_program = bf_step_runs_programs(bf_current_step(attempt));
    attempt->disk.check_due = bf_is_under_way(attempt, BF_DO_MEASURE) || disk_was_full(attempt) ||
                              (ran_a_program && may_be_over(attempt));
}

/* A step that failed for a full disk was not judged fairly, unless the box filled it itself. */
static void blame_full_disk(struct bf_attempt *attempt)
{
    int64_t limit = attempt->template->limits.disk_bytes;
    int64_t lost = attempt->disk.free_at_start - attempt->host->free_bytes;
    bool own_doing = attempt->disk.used > (limit > 0 ? limit : lost / 2);
    if (disk_was_full(attempt) && !own_doing && attempt->order->ends == BF_ENDS_WITH_STEPS)
        bf_attempt_fail(attempt, BF_FAULT_EVICTED, "the host's disk was full");
}

bool bf_disk_is_checked(struct bf_attempt *attempt)
{
    if (attempt->disk.check_due && !bf_is_under_way(attempt, BF_DO_MEASURE)) {
        attempt->disk.check_due = false;
        measure(attempt);
    }
    if (bf_is_under_way(attempt, BF_DO_MEASURE))
        return false;
    blame_full_disk(attempt);
    return attempt->aborted == NULL;
}
