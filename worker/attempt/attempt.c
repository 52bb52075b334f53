/* The table of states, the one function that moves between them, and the invariant. */
#include "worker/attempt/parts.h"

#include <assert.h>
#include <stdlib.h>

/* A box that ends sooner is not worth a report of progress, nor a result a sync. */
enum { PROGRESS_AFTER_MS = 1000, DURABLE_AFTER_MS = 1000 };

#define TO(state) (1U << BF_ATTEMPT_##state)
#define NEXT_STEP (TO(WAITING) | TO(FINISHING))
#define END_OF_STEP (TO(LOGGING) | NEXT_STEP | TO(SALVAGING))
#define A_TRY (TO(SAVING) | TO(ATTACHING))
#define END_OF_STEPS (TO(WITHHOLDING) | TO(LIVE) | TO(CLOSING))
#define STORED (TO(DELIVERING) | TO(REPORTING))

// clang-format off
static const struct state {
    const char *name;
    enum bf_action_kind action; /* on entering it; it then stays until that is done */
    bf_transition *after;
    bf_transition *if_aborted; /* NULL if it runs its course */
    unsigned successors;
} states[BF_ATTEMPT_STATES] = {
    [BF_ATTEMPT_NEW]         = {"new",         BF_DO_NOTHING,          bf_after_new,        NULL,              TO(ACCEPTING) | TO(LINKING) | END_OF_STEPS | STORED},
    [BF_ATTEMPT_ACCEPTING]   = {"accepting",   BF_DO_MAKE_FOLDER,      bf_after_accepting,  NULL,              TO(FETCHING) | TO(CLOSING)},
    [BF_ATTEMPT_FETCHING]    = {"fetching",    BF_DO_FETCH,            bf_after_fetching,   bf_abort_fetching, TO(CREATING) | TO(CLOSING)},
    [BF_ATTEMPT_CREATING]    = {"creating",    BF_DO_CREATE,           bf_after_creating,   NULL,              TO(LINKING) | TO(FETCHING)},
    [BF_ATTEMPT_SALVAGING]   = {"salvaging",   BF_DO_RECREATE,         bf_after_salvaging,  NULL,              TO(LINKING)},
    [BF_ATTEMPT_LINKING]     = {"linking",     BF_DO_NOTHING,          bf_after_linking,    bf_abort_step,     END_OF_STEP},

    [BF_ATTEMPT_WAITING]     = {"waiting",     BF_DO_NOTHING,          bf_after_waiting,    bf_abort_step,     TO(BOOTING) | A_TRY | END_OF_STEP},
    [BF_ATTEMPT_BOOTING]     = {"booting",     BF_DO_START_ENTRYPOINT, bf_after_booting,    bf_abort_step,     A_TRY | END_OF_STEP},
    [BF_ATTEMPT_ATTACHING]   = {"attaching",   BF_DO_NOTHING,          bf_after_attaching,  bf_abort_step,     TO(SAVING) | END_OF_STEP},
    [BF_ATTEMPT_SAVING]      = {"saving",      BF_DO_SAVE,             bf_after_saving,     bf_abort_step,     TO(WATCHING) | TO(MOVING) | TO(STARTING) | TO(RUNNING) | TO(CHECKING) | END_OF_STEP},
    [BF_ATTEMPT_WATCHING]    = {"watching",    BF_DO_WATCH,            bf_after_watching,   bf_abort_step,     A_TRY | TO(CHECKING) | END_OF_STEP},
    [BF_ATTEMPT_MOVING]      = {"moving",      BF_DO_MOVE_FILES,       bf_after_moving,     bf_abort_step,     TO(SAVING) | TO(CHECKING) | END_OF_STEP},
    [BF_ATTEMPT_STARTING]    = {"starting",    BF_DO_NOTHING,          bf_after_starting,   bf_abort_step,     TO(CHECKING) | END_OF_STEP},
    [BF_ATTEMPT_RUNNING]     = {"running",     BF_DO_RUN,              bf_after_running,    bf_abort_step,     TO(RESTING) | TO(CHECKING) | END_OF_STEP},
    [BF_ATTEMPT_RESTING]     = {"resting",     BF_DO_NOTHING,          bf_after_resting,    bf_abort_step,     A_TRY | END_OF_STEP},
    [BF_ATTEMPT_CHECKING]    = {"checking",    BF_DO_NOTHING,          bf_after_checking,   bf_abort_step,     TO(CLEARING) | END_OF_STEP},
    [BF_ATTEMPT_CLEARING]    = {"clearing",    BF_DO_KILL_LEFTOVERS,   bf_after_clearing,   bf_abort_clearing, END_OF_STEP},
    [BF_ATTEMPT_LOGGING]     = {"logging",     BF_DO_STORE_LOG,        bf_after_logging,    NULL,              NEXT_STEP},

    [BF_ATTEMPT_FINISHING]   = {"finishing",   BF_DO_SAVE,             bf_after_steps,      NULL,              END_OF_STEPS},
    [BF_ATTEMPT_WITHHOLDING] = {"withholding", BF_DO_NOTHING,          bf_after_steps,      NULL,              TO(CLOSING)},
    [BF_ATTEMPT_LIVE]        = {"live",        BF_DO_NOTHING,          bf_after_live,       NULL,              TO(CLOSING) | NEXT_STEP},
    [BF_ATTEMPT_CLOSING]     = {"closing",     BF_DO_CLOSE,            bf_after_closing,    NULL,              TO(STORING)},
    [BF_ATTEMPT_STORING]     = {"storing",     BF_DO_STORE,            bf_after_storing,    NULL,              STORED},
    [BF_ATTEMPT_DELIVERING]  = {"delivering",  BF_DO_DELIVER,          bf_after_delivering, NULL,              TO(POSTPONED) | TO(REPORTING)},
    [BF_ATTEMPT_POSTPONED]   = {"postponed",   BF_DO_NOTHING,          bf_after_postponed,  NULL,              TO(DELIVERING)},
    [BF_ATTEMPT_REPORTING]   = {"reporting",   BF_DO_NOTHING,          bf_after_reporting,  NULL,              TO(LEAVING)},
    [BF_ATTEMPT_LEAVING]     = {"leaving",     BF_DO_NOTHING,          bf_after_leaving,    NULL,              TO(GONE)},
    [BF_ATTEMPT_GONE]        = {"gone",        BF_DO_DISCARD,          NULL,                NULL,              0},
};
// clang-format on

static const struct bf_field sidecar_fields[] = {
    BF_FIELD(bf_sidecar_checkpoint, boot, BF_INTEGER),
    BF_FIELD(bf_sidecar_checkpoint, command, BF_INTEGER),
};
static const struct bf_shape sidecar_shape = BF_FULL_SHAPE(bf_sidecar_checkpoint, sidecar_fields);

static const struct bf_field checkpoint_fields[] = {
    BF_FIELD(bf_checkpoint, format, BF_INTEGER),
    BF_FIELD(bf_checkpoint, token, BF_TEXT),
    BF_FIELD(bf_checkpoint, boot, BF_INTEGER),
    BF_FIELD(bf_checkpoint, last_command, BF_INTEGER),
    BF_FIELD(bf_checkpoint, entrypoint_started, BF_FLAG),
    BF_FIELD(bf_checkpoint, step, BF_INTEGER),
    BF_FIELD(bf_checkpoint, step_begun, BF_FLAG),
    BF_FIELD(bf_checkpoint, command, BF_INTEGER),
    BF_FIELD(bf_checkpoint, failures, BF_INTEGER),
    BF_FIELD_OF(bf_checkpoint, ending, BF_CHOICE, bf_step_end_names),
    BF_FIELD(bf_checkpoint, disk_allowed, BF_INTEGER),
    BF_FIELD(bf_checkpoint, paused, BF_FLAG),
    BF_FIELD(bf_checkpoint, finished, BF_FLAG),
    BF_FIELD(bf_checkpoint, requests, BF_TEXTS),
    BF_FIELD_LIST(bf_checkpoint, sidecars, sidecar_count, &sidecar_shape),
    BF_FIELD_OF(bf_checkpoint, result, BF_RECORD, &bf_result_shape),
};
const struct bf_shape bf_checkpoint_shape = BF_SHAPE(bf_checkpoint, checkpoint_fields);

/* Holds after every event. */
static void check_invariant(const struct bf_attempt *attempt)
{
    enum bf_attempt_state state = attempt->state;
    const struct bf_checkpoint *checkpoint = &attempt->checkpoint;
    const struct bf_result *result = &checkpoint->result;
    /* It waits for its state's action, and no other state's is under way but a save. */
    for (const struct state *row = states; row < &states[BF_ATTEMPT_GONE]; row++)
        assert(row->action == BF_DO_NOTHING || row->action == BF_DO_SAVE ||
               attempt->under_way[row->action] == (row == &states[state]));
    assert(states[state].action != BF_DO_SAVE || bf_is_under_way(attempt, BF_DO_SAVE));
    /* It has room while it has a box, and a turn only within a step. */
    assert(attempt->admitted ? state <= BF_ATTEMPT_CLOSING : !bf_attempt_is_up(attempt));
    assert(attempt->claim.activity == BF_BETWEEN_STEPS ||
           (state >= BF_ATTEMPT_WAITING && state <= BF_ATTEMPT_RESTING));
    assert(!bf_attempt_is_up(attempt) || checkpoint->finished == (state >= BF_ATTEMPT_FINISHING));
    assert(state < BF_ATTEMPT_STORING || !result->complete || result->fault.kind == BF_FAULT_NONE);
}

static void move(struct bf_attempt *attempt, enum bf_attempt_state next)
{
    assert(states[attempt->state].successors & (1U << next));
    attempt->state = next;
    attempt->claim.starting = next == BF_ATTEMPT_CREATING;
    bf_act_log(attempt, BF_DEBUG, "%s", states[next].name);
    if (next < BF_ATTEMPT_WAITING || next > BF_ATTEMPT_FINISHING)
        bf_act(attempt, BF_DO_NOTIFY);
    if (states[next].action != BF_DO_NOTHING)
        bf_act(attempt, states[next].action);
}

static bool must_abort(const struct bf_attempt *attempt)
{
    return attempt->aborted != NULL && states[attempt->state].if_aborted != NULL;
}

static void advance(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    while (attempt->state != BF_ATTEMPT_GONE) {
        const struct state *row = &states[attempt->state];
        enum bf_attempt_state next = attempt->state;
        if (attempt->salvage_due)
            next = bf_begin_salvaging(attempt, event);
        else if (!must_abort(attempt) && !bf_is_under_way(attempt, row->action))
            next = row->after(attempt, event);
        if (next == attempt->state && must_abort(attempt))
            next = row->if_aborted(attempt, event);
        if (next == attempt->state)
            return;
        move(attempt, next);
    }
}

static void on_done(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    static bf_event_handler *const handlers[BF_ACTION_KINDS] = {
        [BF_DO_SET_NETWORK] = bf_on_network_set,
        [BF_DO_SAVE] = bf_on_saved,
        [BF_DO_MEASURE] = bf_on_measured,
        [BF_DO_INSPECT] = bf_on_inspected,
        [BF_DO_SYNC] = bf_on_synced,
    };
    attempt->under_way[event->action]--;
    if (handlers[event->action] != NULL)
        handlers[event->action](attempt, event);
    if (attempt->state > BF_ATTEMPT_STORING)
        bf_act(attempt, BF_DO_NOTIFY);
}

static bool take_if_due(const struct bf_attempt *attempt, int64_t *time)
{
    bool due = *time != 0 && attempt->now >= *time;
    if (due)
        *time = 0;
    return due;
}

static void on_timer(struct bf_attempt *attempt, BF_UNUSED const struct bf_attempt_event *event)
{
    if (!bf_attempt_is_up(attempt))
        return;
    for (size_t container = 0; container <= attempt->template->service_count; container++) {
        struct bf_link_watch *link = bf_link_of(attempt, container);
        if (!take_if_due(attempt, &link->inspect_at) || link->up || link->inspecting)
            continue;
        link->inspecting = true;
        bf_act_with(attempt, (struct bf_action){.kind = BF_DO_INSPECT, .container = container});
    }
    if (attempt->state != BF_ATTEMPT_LIVE && take_if_due(attempt, &attempt->clients.leave_at) &&
        !bf_attempt_is_live(attempt))
        bf_attempt_fail(attempt, BF_FAULT_CANCELLED, "its client disconnected");
}

int64_t bf_attempt_wake_at(const struct bf_attempt *attempt)
{
    bool rests = attempt->state == BF_ATTEMPT_RESTING || attempt->state == BF_ATTEMPT_POSTPONED;
    int64_t at = rests ? attempt->resume_at : 0;
    if (!bf_attempt_is_up(attempt))
        return at;
    at = bf_sooner(at, bf_sooner(attempt->link.inspect_at, attempt->clients.leave_at));
    return bf_sooner(at, bf_sidecars_wake_at(attempt));
}

static void on_tick(struct bf_attempt *attempt, BF_UNUSED const struct bf_attempt_event *event)
{
    bool waits_on_disk = attempt->state > BF_ATTEMPT_STORING &&
                         attempt->state <= BF_ATTEMPT_REPORTING && attempt->refusal == NULL;
    if (waits_on_disk && attempt->now >= attempt->report.stored_at + DURABLE_AFTER_MS &&
        !attempt->report.durable && !bf_is_under_way(attempt, BF_DO_SYNC))
        bf_act(attempt, BF_DO_SYNC);
    if (!bf_attempt_is_up(attempt))
        return;
    if (attempt->report.step_is_news && attempt->now >= attempt->up_since + PROGRESS_AFTER_MS) {
        attempt->report.step_is_news = false;
        attempt->report.news++;
    }
    bf_turn_send_heartbeat(attempt);
    bf_disk_watch(attempt);
    bf_blame_host_kill(attempt);
    bf_turn_blame_delay(attempt);
}

static void note(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    static bf_event_handler *const handlers[] = {
        [BF_ON_DONE] = on_done,
        [BF_ON_TIMER] = on_timer,
        [BF_ON_TICK] = on_tick,
        [BF_ON_READING] = bf_on_reading,
        [BF_ON_TURN] = bf_on_turn,
        [BF_ON_ACKNOWLEDGED] = bf_on_acknowledged,
        [BF_ON_LINKED] = bf_on_linked,
        [BF_ON_UNLINKED] = bf_on_unlinked,
        [BF_ON_SIDECAR_ENDED] = bf_on_sidecar_ended,
        [BF_ON_SIDECAR_CHECKED] = bf_on_sidecar_checked,
        [BF_ON_MODEL_WAIT] = bf_on_model_wait,
        [BF_ON_STREAMS] = bf_on_streams,
        [BF_ON_ATTACH] = bf_on_attach,
        [BF_ON_PAUSE] = bf_on_pause,
        [BF_ON_REQUEST] = bf_on_request,
        [BF_ON_USE] = bf_on_use,
    };
    switch (event->kind) {
    case BF_ON_FAULT:
        bf_attempt_fail(attempt, event->fault, "%s", event->text);
        break;
    case BF_ON_REFUSE:
        if (!bf_attempt_has_begun(attempt))
            bf_attempt_refuse(attempt, event->text);
        break;
    case BF_ON_RECLAIM:
        bf_attempt_give_back(attempt, event->text);
        break;
    case BF_ON_SECRETS:
        attempt->has_secrets = true;
        break;
    case BF_ON_SILENCE:
        bf_attempt_wreck(attempt, event->container,
                         event->container > 0 ? "its init stopped answering"
                                              : "the box's init stopped answering");
        break;
    case BF_ON_PROVIDER_WAIT:
        attempt->awaits_provider = event->flag;
        break;
    case BF_ON_OVER_BUDGET:
        bf_attempt_end_step(attempt, BF_END_BUDGET);
        break;
    case BF_ON_NEWS:
        attempt->report.news++;
        bf_act(attempt, BF_DO_NOTIFY);
        break;
    default:
        if (handlers[event->kind] != NULL)
            handlers[event->kind](attempt, event);
    }
}

void bf_attempt_handle(struct bf_attempt *attempt, const struct bf_attempt_event *event,
                       int64_t now)
{
    bool is_answer = event->kind == BF_ON_DONE;
    if (attempt->state == BF_ATTEMPT_GONE ||
        (is_answer && !bf_is_under_way(attempt, event->action)))
        return;
    attempt->now = now;
    note(attempt, event);
    advance(attempt, event);
    bf_sidecars_tend(attempt);
    /* A command starts on a save, and the reason to end one is saved first, so this covers both. */
    if (is_answer && event->action == BF_DO_SAVE && attempt->state == BF_ATTEMPT_RUNNING &&
        attempt->checkpoint.ending != BF_END_EXITED)
        bf_act_with(attempt,
                    (struct bf_action){.kind = BF_DO_KILL, .number = attempt->checkpoint.ending});
    check_invariant(attempt);
}

void bf_attempt_free(struct bf_attempt *attempt)
{
    for (struct bf_action action; bf_attempt_next_action(attempt, &action);)
        free(action.text);
    bf_record_free(&bf_checkpoint_shape, &attempt->checkpoint);
    bf_record_free(&bf_step_result_shape, &attempt->current);
    free(attempt->sidecars);
    free(attempt->refusal);
    free(attempt->save_error);
    free(attempt->aborted);
    free(attempt->clients.interruption);
}
