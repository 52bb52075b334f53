/* Whose doing was it? The evidence is the box's counters, the signs on its host, and what the
 * engine says of a box whose init is gone. */
#include "proto/firewall.h"
#include "proto/wiring.h"
#include "worker/attempt/parts.h"

#include <math.h>
#include <signal.h>
#include <sys/param.h>

enum {
    EXIT_KILLED = 128 + SIGKILL,
    EXIT_LOST = 255, /* as an engine marks a container that it lost track of */
    RECENT_MS = 2000,
    LEAST_VICTIM_BYTES = 16 << 20,
    JUST_WOKEN_MS = 1000, /* a step whose end is heard of so soon after a stall ended during it */
    BUSY_READ_MS = 1000,
    STILL_READ_MS = 15000,
    ASLEEP_READ_MS = 3000, /* for a box that has its turn, and may wake at any time */
    FIRST_LOOK_MS = 2000,
    LOOK_AGAIN_MS = 250,
    ENGINE_PATIENCE_MS = 20000,
    INIT_PATIENCE_MS = 120000,
    MAX_SALVAGES = 10, /* an engine that is still removing the old container refuses a new one */
};

static const char killed_for_host[] =
    "the host ran out of memory, and the kernel killed a process in the box";

static bool is_recent(const struct bf_attempt *attempt, int64_t time)
{
    return time > attempt->now - RECENT_MS;
}

/* Whether a box that wakes could be slowed, or could change whose turn it is. */
static bool host_is_contended(const struct bf_attempt *attempt, int64_t now)
{
    return bf_admission_is_overbooked(attempt->admission) ||
           MAX(attempt->host->crowded_at, attempt->host->short_at) > now - RECENT_MS;
}

/* The longer that a box has been still, the less often it is read. Its counters are totals, so a
 * late reading loses nothing. But one that has its turn on a contended host is always read. */
bool bf_attempt_wants_reading(const struct bf_attempt *attempt, int64_t now)
{
    const struct bf_use_watch *use = &attempt->use;
    const struct bf_claim *claim = &attempt->claim;
    if (claim->growth > 0)
        return true;
    if (claim->activity != BF_ACTS)
        return now >= use->read_at +
                          MIN(BUSY_READ_MS + (use->read_at - use->active_at) / 2, STILL_READ_MS);
    int64_t still_ms = use->read_at - MAX(use->active_at, claim->activity_since);
    return host_is_contended(attempt, now) ||
           now >= use->read_at + MIN(still_ms / 4, ASLEEP_READ_MS);
}

static void take_counters(struct bf_use_watch *use, const struct bf_attempt_event *event)
{
    const struct bf_counters *now = event->counters;
    /* The hit comes before the kill, and a reading may fall between them. */
    if (now->oom_kills > use->last.oom_kills &&
        !bf_killed_at_own_limit(event->cgroup, &use->earlier, now))
        use->killed_for_host = true;
    if (use->counted && use->read_at >= use->earlier_at + RECENT_MS) {
        use->earlier = use->middle;
        use->middle = use->last;
        use->earlier_at = use->read_at;
    }
    use->last = *now;
    use->counted = true;
    int64_t peak = now->peak > now->used ? now->peak : now->used;
    use->peak = peak > use->peak ? peak : use->peak;
}

/* Admission knows the box as a whole. The main container is read last. */
static void tell_admission(struct bf_attempt *attempt)
{
    double cpu_seconds = 0;
    double lost_seconds = 0;
    int64_t used = 0;
    for (size_t container = 0; container <= attempt->template->service_count; container++) {
        struct bf_use_watch *use = bf_use_of(attempt, container);
        cpu_seconds += use->last.cpu.seconds;
        lost_seconds = fmax(lost_seconds, use->just_lost_seconds);
        used += use->readable ? use->last.used : 0;
    }
    /* A sidecar that states no limit may outgrow what was guessed for it. */
    if (attempt->template->service_count > 0 && used > attempt->claim.memory_bytes)
        attempt->claim.memory_bytes = used;
    bf_admission_see_box(attempt->admission, &attempt->claim,
                         (struct bf_box_load){attempt->now, cpu_seconds, lost_seconds, used});
}

/* With no cgroup, nothing says whom the kernel killed. So a box that shrank by a quarter just then,
 * on a host that was out of memory, is taken for the one. */
static bool shrank_at_host_kill(const struct bf_attempt *attempt, const struct bf_counters *before,
                                const struct bf_counters *now)
{
    return now->watched && now->oom_kills == before->oom_kills && before->used <= now->limit &&
           now->used < before->used / 4 * 3 && before->used - now->used > LEAST_VICTIM_BYTES &&
           is_recent(attempt, attempt->host->oom_kill_at) &&
           is_recent(attempt, attempt->host->short_at);
}

void bf_on_reading(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    const struct bf_template *template = attempt->template;
    size_t container = event->container;
    if (template->service_count > 0 && attempt->sidecars == NULL)
        return; /* it never came up */
    struct bf_use_watch *use = bf_use_of(attempt, container);
    use->just_lost_seconds = 0;
    if (event->counters != NULL) {
        double cpus =
            (container > 0 ? template->services[container - 1].limits : template->limits).cpus;
        use->killed_for_host |= shrank_at_host_kill(attempt, &use->last, event->counters);
        take_counters(use, event);
        use->just_lost_seconds =
            bf_delay_see(&use->delay, attempt->now, use->last.cpu, cpus > 0 ? cpus : 1);
    }
    use->read_at = attempt->now;
    use->readable = event->flag || event->counters != NULL;
    if (!event->flag && (container == 0 || use->readable))
        attempt->use.active_at = attempt->now;
    if (container == 0 && use->readable && attempt->admitted)
        tell_admission(attempt);
    if (container > 0 && use->killed_for_host && !attempt->checkpoint.finished &&
        attempt->order->ends == BF_ENDS_WITH_STEPS)
        bf_attempt_fail(
            attempt, BF_FAULT_EVICTED,
            "the host ran out of memory, and the kernel killed a process in the sidecar %s",
            template->services[container - 1].name);
}

/* A client's own box is never retried, so it may as well go on. */
void bf_blame_host_kill(struct bf_attempt *attempt)
{
    if (attempt->use.killed_for_host && attempt->order->ends == BF_ENDS_WITH_STEPS)
        bf_attempt_fail(attempt, BF_FAULT_EVICTED, "%s", killed_for_host);
}

static void blame_gateway(struct bf_attempt *attempt, const struct bf_attempt_event *done)
{
    bool exited = attempt->current.end == BF_END_EXITED;
    if (exited && done->broken_stream != NULL)
        bf_attempt_fail(attempt, BF_FAULT_PROVIDER, "%s", done->broken_stream);
    if (exited && done->gave_up_hold) {
        attempt->use.lacked_cpu = true;
        bf_attempt_fail(
            attempt, BF_FAULT_EVICTED,
            "the harness gave up on a reply that boxfleet delayed because the host was busy");
    }
    /* The init stops the clock for a worker that stands still, but not the harness's own. */
    int64_t woke_at = attempt->host->woke_at;
    bool stalled = woke_at > attempt->began_at && attempt->now < woke_at + JUST_WOKEN_MS;
    if (attempt->order->ends == BF_ENDS_WITH_STEPS && (done->end->call_went_unserved || stalled))
        bf_attempt_fail(attempt, BF_FAULT_HOST_LOST,
                        "its worker was down, so its requests got no answer");
}

static void count_kills(struct bf_attempt *attempt)
{
    const struct bf_result *result = &attempt->checkpoint.result;
    struct bf_step_result *step = &attempt->current;
    step->oom_kills = attempt->use.last.oom_kills;
    for (size_t i = 0; i < result->step_count; i++)
        step->oom_kills -= result->steps[i].oom_kills;
    if (step->oom_kills <= 0 && !attempt->use.last.watched)
        return;
    bool killed = step->end == BF_END_EXITED && step->exit_code == EXIT_KILLED;
    if (killed && step->oom_kills > 0)
        step->end = BF_END_OOM;
    else if (killed && is_recent(attempt, attempt->host->oom_kill_at))
        attempt->use.killed_for_host = true; /* not by its init, and just when the kernel killed */
    bf_blame_host_kill(attempt);
}

void bf_blame_command(struct bf_attempt *attempt, const struct bf_attempt_event *done)
{
    const struct bf_step *step = bf_current_step(attempt);
    if (attempt->adopted && attempt->current.end == BF_END_INTERRUPTED && !step->attach)
        bf_attempt_fail(attempt, BF_FAULT_HOST_LOST,
                        "its worker was restarted while it was ending the attempt");
    if (done->end->went_offline && attempt->order->ends == BF_ENDS_WITH_STEPS)
        bf_attempt_fail(attempt, BF_FAULT_ENGINE, "the box lost the open network during the step");
    if (step->routes.count > 0)
        blame_gateway(attempt, done);
    if (attempt->use.readable) {
        bf_turn_blame_delay(attempt);
        if (bf_step_container(attempt->template, step) == 0)
            count_kills(attempt);
    }
}

/* An init that falls silent well below its limit, on a host with no memory left, was starved. */
void bf_blame_silence(struct bf_attempt *attempt)
{
    struct bf_result *result = &attempt->checkpoint.result;
    const struct bf_counters *last = &attempt->use.last;
    if (result->step_count > 0 && result->steps[result->step_count - 1].end == BF_END_WRECKED &&
        attempt->use.readable && is_recent(attempt, attempt->host->short_at) &&
        last->peak < last->limit / 4 * 3 && last->used < last->limit / 4 * 3)
        bf_set_fault(&result->fault, BF_FAULT_EVICTED, NULL,
                     "the box stalled while the host was out of memory");
}

/* For a message. The caller frees it. */
static char *name_of(const struct bf_attempt *attempt, size_t container)
{
    return container > 0
               ? bf_format("the sidecar %s", attempt->template->services[container - 1].name)
               : bf_strdup("the box");
}

/* Nothing in a box can send SIGKILL to its PID 1, so that came from the kernel or from outside. */
static void blame_dead_box(struct bf_attempt *attempt, size_t container,
                           const struct bf_sandbox_state *box)
{
    const struct bf_link_watch *link = bf_link_of(attempt, container);
    int64_t code = box->exit_code;
    /* The engine's flag is also set by a kill long before. */
    bool by_oom = link->seen_closing ? link->ended_by_oom : box->oom_killed;
    const struct bf_use_watch *use = bf_use_of(attempt, container);
    bool by_host = use->killed_for_host || link->host_was_short || use->last.watched;
    BF_FREE char *name = name_of(attempt, container);
    BF_FREE char *detail =
        code == EXIT_KILLED
            ? bf_format("%s's init was killed at its memory limit", name)
            : bf_format("%s's init ended with exit code %lld", name, (long long)code);
    if (box->never_started ||
        (code == BF_EXIT_NO_WIRING && attempt->adopted && attempt->checkpoint.boot == 0))
        bf_attempt_refuse(attempt, "its worker was restarted before the box had started");
    else if (link->engine_was_down || code == EXIT_LOST)
        bf_attempt_fail(attempt, BF_FAULT_ENGINE,
                        "the container engine was stopped, and %s with it", name);
    else if (code == BF_EXIT_NO_FIREWALL && !link->ever_up)
        bf_attempt_fail(attempt, BF_FAULT_ENGINE, "%s " BF_NO_FIREWALL_WORDS, name);
    else if (code == EXIT_KILLED && !by_oom)
        bf_attempt_fail(attempt, BF_FAULT_ENGINE, "%s was killed from outside", name);
    else if (code == EXIT_KILLED && by_host)
        bf_attempt_fail(attempt, BF_FAULT_EVICTED,
                        "the host ran out of memory, and the kernel killed a process in %s", name);
    else if (!link->ever_up && !attempt->adopted)
        bf_attempt_fail(attempt, BF_FAULT_ENGINE, "%s before it reached the worker", detail);
    else
        bf_attempt_wreck(attempt, container, detail);
}

/* A client's own box is never tried again, and its files outlast its container. */
static bool has_work_to_collect(const struct bf_attempt *attempt)
{
    const struct bf_template *template = attempt->template;
    return attempt->state < BF_ATTEMPT_LOGGING && attempt->aborted == NULL &&
           attempt->salvages < MAX_SALVAGES && bf_client_has_worked(attempt) &&
           template->steps[template->step_count - 1].kind == BF_STEP_COLLECT;
}

void bf_on_inspected(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    const struct bf_err *err = event->err;
    struct bf_link_watch *link = bf_link_of(attempt, event->container);
    BF_FREE char *name = name_of(attempt, event->container);
    BF_FREE char *silent = bf_format("%s's init no longer answers", name);
    link->inspecting = false;
    if (!bf_attempt_is_up(attempt) || link->up)
        return;
    int64_t waited = attempt->now - link->down_since;
    link->engine_was_down |= err != NULL && err->code != BF_EMISSING;
    bool is_dead = err != NULL ? err->code == BF_EMISSING : !event->sandbox.running;
    bool has_work = event->container == 0 && has_work_to_collect(attempt);
    if (is_dead && has_work && bf_is_under_way(attempt, BF_DO_MEASURE))
        link->inspect_at = attempt->now + LOOK_AGAIN_MS;
    else if (is_dead && has_work)
        attempt->salvage_due = true;
    else if (err != NULL && err->code == BF_EMISSING)
        bf_attempt_fail(attempt, BF_FAULT_ENGINE, "%s's container was removed", name);
    else if (err != NULL && waited >= (has_work ? INIT_PATIENCE_MS : ENGINE_PATIENCE_MS))
        bf_attempt_fail_for(attempt, BF_FAULT_ENGINE, err);
    else if (is_dead)
        blame_dead_box(attempt, event->container, &event->sandbox);
    else if (waited < INIT_PATIENCE_MS)
        link->inspect_at = attempt->now + LOOK_AGAIN_MS + waited / 10;
    else if (link->ever_up)
        bf_attempt_wreck(attempt, event->container, silent);
    else
        bf_attempt_fail(attempt, BF_FAULT_ENGINE,
                        "the box's init cannot reach the worker's socket: the engine must see %s "
                        "as the worker does, and gVisor needs --host-uds=open",
                        attempt->state_folder);
}

void bf_await_link(struct bf_attempt *attempt, size_t container)
{
    struct bf_link_watch *link = bf_link_of(attempt, container);
    link->down_since = attempt->now;
    link->engine_was_down = false;
    link->inspect_at = attempt->now + (link->seen_closing ? LOOK_AGAIN_MS : FIRST_LOOK_MS);
}

void bf_on_linked(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    struct bf_link_watch *link = bf_link_of(attempt, event->container);
    link->up = link->ever_up = true;
    if (event->container == 0)
        attempt->checkpoint.boot = event->number;
    else
        attempt->checkpoint.sidecars[event->container - 1].boot = event->number;
}

/* It comes with a fresh reading, since the engine is about to remove the box's cgroup. */
void bf_on_unlinked(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    struct bf_link_watch *link = bf_link_of(attempt, event->container);
    const struct bf_use_watch *use = bf_use_of(attempt, event->container);
    link->up = false;
    link->seen_closing = true;
    link->ended_by_oom = is_recent(attempt, attempt->host->oom_kill_at);
    if (use->readable)
        link->ended_by_oom &= use->last.oom_kills > 0;
    else
        link->host_was_short = is_recent(attempt, attempt->host->short_at);
    bf_await_link(attempt, event->container);
}
