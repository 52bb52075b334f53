/* What the files of this room offer each other. Each uses only those above it here, and attempt.c
 * uses them all. */
#pragma once

#include "base/log.h"
#include "worker/attempt/attempt.h"

/* Chooses the state that follows the present one, or the same to stay. In a state with an action,
 * it is called once, with the event that answers that. */
typedef enum bf_attempt_state bf_transition(struct bf_attempt *, const struct bf_attempt_event *);
typedef void bf_event_handler(struct bf_attempt *, const struct bf_attempt_event *);

/* actions.c */
void bf_act(struct bf_attempt *attempt, enum bf_action_kind kind);
void bf_act_with(struct bf_attempt *attempt, struct bf_action action);
void bf_act_log(struct bf_attempt *attempt, enum bf_level level, const char *fmt, ...) BF_PRINTF(3);
bool bf_is_under_way(const struct bf_attempt *attempt, enum bf_action_kind kind);
bool bf_has_work_under_way(const struct bf_attempt *attempt);
/* No answer will come for what it was fetching, or doing for its step. */
void bf_drop_work(struct bf_attempt *attempt);
/* NULL outside the steps. */
const struct bf_step *bf_current_step(const struct bf_attempt *attempt);
/* The step that the checkpoint is at, or NULL after the last. */
const struct bf_step *bf_next_step(const struct bf_attempt *attempt);
/* Whether it runs a program or starts sidecars, and so needs a turn and its network. */
bool bf_step_runs_programs(const struct bf_step *step);
/* Whether the next step is `on_request`, and no client has asked for it. */
bool bf_awaits_request(const struct bf_attempt *attempt);
/* The sooner of two times, of which 0 is never. */
int64_t bf_sooner(int64_t one, int64_t other);
struct bf_link_watch *bf_link_of(struct bf_attempt *attempt, size_t container);
struct bf_use_watch *bf_use_of(struct bf_attempt *attempt, size_t container);
/* Whether the step works in a sidecar that has done away with its init. */
bool bf_step_has_lost_its_sidecar(const struct bf_attempt *attempt, const struct bf_step *step);

/* fault.c: the ways to cut an attempt short. They take effect when the table is next consulted. */
void bf_set_fault(struct bf_fault *fault, enum bf_fault_kind kind, const char *step,
                  const char *evidence);
void bf_attempt_fail(struct bf_attempt *attempt, enum bf_fault_kind kind, const char *fmt, ...)
    BF_PRINTF(3);
/* The same for a failed call to the engine or the disk. */
void bf_attempt_fail_for(struct bf_attempt *attempt, enum bf_fault_kind kind,
                         const struct bf_err *err);
void bf_attempt_refuse(struct bf_attempt *attempt, const char *reason);
/* Refuses it if it has run nothing, so that it uses no retry. Otherwise its host is lost. */
void bf_attempt_give_back(struct bf_attempt *attempt, const char *why);
/* A container has done away with its init, which is no fault. The box goes on without a sidecar. */
void bf_attempt_wreck(struct bf_attempt *attempt, size_t container, const char *detail);
/* Whether it has an `attach` step, and that has started. */
bool bf_client_has_worked(const struct bf_attempt *attempt);
/* Ends the `attach` step if that has started, and lets the rest follow. Otherwise it aborts. */
void bf_attempt_interrupt(struct bf_attempt *attempt, const char *why);
/* Kills the run step under way, if any. Later steps follow. */
void bf_attempt_end_step(struct bf_attempt *attempt, enum bf_step_end end);

/* turns.c */
/* Asks for one if the step needs it. */
bool bf_turn_is_missing(struct bf_attempt *attempt, const struct bf_step *step);
void bf_turn_end(struct bf_attempt *attempt);
void bf_turn_send_heartbeat(struct bf_attempt *attempt);
/* Evicts it if it has waited too long for CPUs. */
void bf_turn_blame_delay(struct bf_attempt *attempt);
bf_event_handler bf_on_turn, bf_on_model_wait;

/* blame.c */
void bf_blame_host_kill(struct bf_attempt *attempt);
void bf_blame_command(struct bf_attempt *attempt, const struct bf_attempt_event *done);
void bf_blame_silence(struct bf_attempt *attempt);
/* Finds out, soon, why the init is not connected, if it still is not. */
void bf_await_link(struct bf_attempt *attempt, size_t container);
bf_event_handler bf_on_reading, bf_on_linked, bf_on_unlinked, bf_on_inspected;

/* sidecars.c: each one's program, health check and restarts. */
void bf_sidecars_prepare(struct bf_attempt *attempt);
/* Has the sidecar's program start, unless it has. */
void bf_sidecar_start(struct bf_attempt *attempt, size_t index);
/* Whether its program has ended for good. */
bool bf_sidecar_is_over(const struct bf_attempt *attempt, size_t index);
/* Does what is due, after any event. */
void bf_sidecars_tend(struct bf_attempt *attempt);
int64_t bf_sidecars_wake_at(const struct bf_attempt *attempt);
/* False while an init is away and it is not known why. No step begins or is recorded then. */
bool bf_sidecars_are_accounted_for(const struct bf_attempt *attempt);
/* Brings their results up to date. */
void bf_sidecars_count_kills(struct bf_attempt *attempt);
bf_event_handler bf_on_sidecar_ended, bf_on_sidecar_checked;

/* startup.c: a start step. */
enum bf_startup { BF_STARTUP_READY, BF_STARTUP_WAITS, BF_STARTUP_FAILED };
/* Starts the sidecars whose turn has come. Unless all is ready, *why says which holds it up, for
 * the caller to free. */
enum bf_startup bf_startup_advance(struct bf_attempt *attempt, char **why);
/* 0 for none. Time that the host took from the sidecars does not count. */
int64_t bf_startup_deadline(const struct bf_attempt *attempt);

/* disk.c */
void bf_disk_watch(struct bf_attempt *attempt);
/* At a step's end. Then call the second until it is true. */
void bf_disk_begin_check(struct bf_attempt *attempt);
bool bf_disk_is_checked(struct bf_attempt *attempt);
bf_event_handler bf_on_measured;

/* clients.c */
/* Its time to live, or the wait for its client, starts again. */
void bf_clients_restart_time(struct bf_attempt *attempt);
bf_event_handler bf_on_streams, bf_on_attach, bf_on_request, bf_on_pause, bf_on_use;

/* result.c */
bf_transition bf_after_steps, bf_after_live, bf_after_closing, bf_after_storing,
    bf_after_delivering, bf_after_postponed, bf_after_reporting, bf_after_leaving;
bf_event_handler bf_on_synced, bf_on_acknowledged;

/* steps.c */
bf_transition bf_after_linking, bf_after_waiting, bf_after_booting, bf_after_attaching,
    bf_after_saving, bf_after_watching, bf_after_moving, bf_after_starting, bf_after_running,
    bf_after_resting, bf_after_checking, bf_after_clearing, bf_after_logging, bf_abort_step,
    bf_abort_clearing;
bf_event_handler bf_on_network_set, bf_on_saved;

/* start.c */
bf_transition bf_after_new, bf_after_accepting, bf_after_fetching, bf_after_creating,
    bf_begin_salvaging, bf_after_salvaging, bf_abort_fetching;
