/* A template's steps, one after another. A command's id is saved before the init hears of it, and
 * the init starts no id twice, so a later worker can ask for the same again. */
#include "base/text.h"
#include "proto/prerequisite.h"
#include "worker/attempt/parts.h"

enum { TRANSFER_TRIES = 3 };

static enum bf_attempt_state record_step(struct bf_attempt *attempt);

static enum bf_attempt_state finish(struct bf_attempt *attempt)
{
    attempt->checkpoint.finished = true;
    attempt->finished_at = attempt->now;
    return BF_ATTEMPT_FINISHING;
}

static void end_current(struct bf_attempt *attempt, enum bf_step_end end, const char *detail)
{
    attempt->current.end = end;
    bf_replace(&attempt->current.detail, detail);
}

static enum bf_attempt_state take_next_step(struct bf_attempt *attempt)
{
    const struct bf_step *step = bf_next_step(attempt);
    if (step == NULL || (step->on_request && bf_awaits_request(attempt)) ||
        !bf_step_may_begin(step, &attempt->checkpoint.result, attempt->order->inputs)) {
        attempt->checkpoint.result.complete = true;
        return finish(attempt);
    }
    if (attempt->aborted != NULL)
        end_current(attempt, attempt->abort_end, attempt->aborted);
    else if (step->attach && attempt->checkpoint.command != 0)
        end_current(attempt, BF_END_INTERRUPTED,
                    attempt->salvages > 0 ? "its container was killed"
                                          : "its worker was restarted");
    else
        return BF_ATTEMPT_WAITING;
    return record_step(attempt);
}

static enum bf_attempt_state record_step(struct bf_attempt *attempt)
{
    struct bf_checkpoint *checkpoint = &attempt->checkpoint;
    const struct bf_step *step = bf_next_step(attempt);
    struct bf_step_result *ended =
        BF_APPEND(checkpoint->result.steps, checkpoint->result.step_count);
    *ended = attempt->current;
    bf_replace(&ended->name, step->name);
    attempt->current = (struct bf_step_result){0};
    checkpoint->step++;
    checkpoint->step_begun = false;
    checkpoint->command = 0;
    checkpoint->failures = 0;
    checkpoint->ending = BF_END_EXITED;

    bool box_goes_on = step->attach && attempt->aborted == NULL;
    bool stops = ended->end == BF_END_WRECKED || attempt->state == BF_ATTEMPT_BOOTING ||
                 (ended->end == BF_END_INTERRUPTED && !box_goes_on) ||
                 (step->required && (ended->end != BF_END_EXITED || ended->exit_code != 0));
    return stops ? finish(attempt) : take_next_step(attempt);
}

enum bf_attempt_state bf_after_linking(struct bf_attempt *attempt,
                                       BF_UNUSED const struct bf_attempt_event *event)
{
    return attempt->link.up ? take_next_step(attempt) : BF_ATTEMPT_LINKING;
}

static bool may_precede_entrypoint(const struct bf_step *step)
{
    return step->service != NULL || step->await_count > 0;
}

/* Whether the entrypoint, if there is one, starts with this step. */
static bool is_first_in_main(const struct bf_template *template, const struct bf_step *step)
{
    const struct bf_step *first = template->steps;
    while (first < step && may_precede_entrypoint(first))
        first++;
    return first == step && !may_precede_entrypoint(step);
}

static bool entrypoint_is_due(const struct bf_attempt *attempt)
{
    return attempt->has_entrypoint && !attempt->checkpoint.entrypoint_started &&
           !may_precede_entrypoint(bf_current_step(attempt));
}

static bool lacks_secrets(const struct bf_attempt *attempt, const struct bf_step *step)
{
    bool starts_a_program =
        step->kind == BF_STEP_RUN || step->kind == BF_STEP_START || entrypoint_is_due(attempt);
    const struct bf_template *template = attempt->template;
    int count = cJSON_GetArraySize(step->secret_env) + cJSON_GetArraySize(template->secret_env);
    for (size_t i = 0; i < template->service_count; i++)
        count += cJSON_GetArraySize(template->services[i].secret_env);
    return !attempt->has_secrets && starts_a_program && count > 0;
}

/* Only what runs a program can use the network, so other steps leave it as it is. The first step
 * is the exception, since the image's entrypoint starts with it. True if it has to wait. */
static bool switch_network(struct bf_attempt *attempt, const struct bf_step *step)
{
    const struct bf_template *template = attempt->template;
    if (!bf_template_uses_network(template) || attempt->checkpoint.step_begun)
        return false;
    const struct bf_step *end = template->steps + template->step_count;
    bool starts_entrypoint = template->entrypoint && is_first_in_main(template, step);
    while (starts_entrypoint && step + 1 < end && !bf_step_runs_programs(step))
        step++;
    if (!bf_step_runs_programs(step) ||
        attempt->network == (step->network ? BF_NETWORK_OPEN : BF_NETWORK_CLOSED))
        return false;
    attempt->opening_network = step->network;
    if (attempt->link.up)
        bf_act_with(attempt, (struct bf_action){.kind = BF_DO_SET_NETWORK, .flag = step->network});
    return true;
}

void bf_on_network_set(struct bf_attempt *attempt, const struct bf_attempt_event *done)
{
    attempt->network = done->err != NULL          ? BF_NETWORK_UNKNOWN
                       : attempt->opening_network ? BF_NETWORK_OPEN
                                                  : BF_NETWORK_CLOSED;
    /* A box that has died cannot be connected, and that may be its own doing. */
    if (done->err != NULL && attempt->link.up)
        bf_attempt_fail_for(attempt, BF_FAULT_ENGINE, done->err);
}

static enum bf_attempt_state number_command(struct bf_attempt *attempt)
{
    struct bf_checkpoint *checkpoint = &attempt->checkpoint;
    if (bf_current_step(attempt)->attach && !attempt->clients.attached)
        return BF_ATTEMPT_ATTACHING;
    if (checkpoint->command == 0)
        checkpoint->command = ++checkpoint->last_command;
    return BF_ATTEMPT_SAVING;
}

static enum bf_attempt_state try_step(struct bf_attempt *attempt)
{
    const struct bf_step *step = bf_current_step(attempt);
    const struct bf_checkpoint *checkpoint = &attempt->checkpoint;
    bool watches_first = step->watch && checkpoint->command == 0 && checkpoint->failures == 0;
    return step->kind != BF_STEP_RUN || watches_first ? BF_ATTEMPT_SAVING : number_command(attempt);
}

enum bf_attempt_state bf_after_waiting(struct bf_attempt *attempt,
                                       BF_UNUSED const struct bf_attempt_event *event)
{
    const struct bf_step *step = bf_current_step(attempt);
    if (!bf_sidecars_are_accounted_for(attempt) || bf_is_under_way(attempt, BF_DO_SET_NETWORK) ||
        lacks_secrets(attempt, step) || switch_network(attempt, step) ||
        bf_turn_is_missing(attempt, step))
        return BF_ATTEMPT_WAITING;
    /* An adopted step has been running all along, through whatever befell its host meanwhile. */
    attempt->began_at = attempt->checkpoint.step_begun ? attempt->up_since : attempt->now;
    attempt->checkpoint.step_begun = true;
    attempt->transfer_tries = 0;
    attempt->relaying = true;
    attempt->report.step_is_news = true;
    bf_act(attempt, BF_DO_OPEN_ROUTES);
    if (!entrypoint_is_due(attempt))
        return try_step(attempt);
    if (attempt->checkpoint.last_command < BF_ENTRYPOINT_ID)
        attempt->checkpoint.last_command = BF_ENTRYPOINT_ID;
    return BF_ATTEMPT_BOOTING;
}

/* The first step bears the failure of the image's entrypoint or health check, and none follows. */
enum bf_attempt_state bf_after_booting(struct bf_attempt *attempt,
                                       const struct bf_attempt_event *done)
{
    attempt->checkpoint.entrypoint_started = true;
    if (done->end == NULL || done->end->end != BF_END_CANNOT_START)
        return try_step(attempt);
    bf_act_with(attempt, (struct bf_action){.kind = BF_DO_OPEN_ROUTES});
    bf_turn_end(attempt);
    end_current(attempt, BF_END_CANNOT_START, done->end->detail);
    attempt->current.exit_code = done->end->exit_code;
    return record_step(attempt);
}

enum bf_attempt_state bf_after_attaching(struct bf_attempt *attempt,
                                         BF_UNUSED const struct bf_attempt_event *event)
{
    return number_command(attempt);
}

/* After the last step, a failure only means that a later worker would record that step again. */
void bf_on_saved(struct bf_attempt *attempt, const struct bf_attempt_event *done)
{
    bf_replace(&attempt->save_error, done->err != NULL ? done->err->msg : NULL);
    if (done->err != NULL && !attempt->checkpoint.finished)
        bf_attempt_fail(attempt, BF_FAULT_EVICTED, "%s", done->err->msg);
}

static double seconds_so_far(const struct bf_attempt *attempt)
{
    return (double)(attempt->now - attempt->began_at) / 1000;
}

static enum bf_attempt_state end_work(struct bf_attempt *attempt)
{
    bf_act_with(attempt, (struct bf_action){.kind = BF_DO_OPEN_ROUTES});
    attempt->awaits_provider = false;
    bf_turn_end(attempt);
    bf_disk_begin_check(attempt);
    return BF_ATTEMPT_CHECKING;
}

static enum bf_attempt_state end_short(struct bf_attempt *attempt, enum bf_step_end end,
                                       const char *detail)
{
    end_current(attempt, end, detail);
    attempt->current.exit_code = 1;
    attempt->current.seconds = seconds_so_far(attempt);
    return end_work(attempt);
}

static bool has_lost_sidecar(const struct bf_attempt *attempt)
{
    return bf_step_has_lost_its_sidecar(attempt, bf_current_step(attempt));
}

static enum bf_attempt_state end_without_sidecar(struct bf_attempt *attempt)
{
    return end_short(attempt, BF_END_CANNOT_START, "its sidecar has died");
}

enum bf_attempt_state bf_after_saving(struct bf_attempt *attempt,
                                      BF_UNUSED const struct bf_attempt_event *done)
{
    if (has_lost_sidecar(attempt))
        return end_without_sidecar(attempt);
    switch (bf_current_step(attempt)->kind) {
    case BF_STEP_RUN:
        return attempt->checkpoint.command != 0 ? BF_ATTEMPT_RUNNING : BF_ATTEMPT_WATCHING;
    case BF_STEP_START:
        return BF_ATTEMPT_STARTING;
    case BF_STEP_STOP:
        return end_work(attempt); /* the clearing that follows does it */
    default:
        return BF_ATTEMPT_MOVING;
    }
}

enum bf_attempt_state bf_after_starting(struct bf_attempt *attempt,
                                        BF_UNUSED const struct bf_attempt_event *event)
{
    if (attempt->checkpoint.ending != BF_END_EXITED)
        return end_short(attempt, attempt->checkpoint.ending, NULL);
    BF_FREE char *why = NULL;
    enum bf_startup startup = bf_startup_advance(attempt, &why);
    int64_t deadline = bf_startup_deadline(attempt);
    if (startup == BF_STARTUP_WAITS && (deadline == 0 || attempt->now < deadline))
        return BF_ATTEMPT_STARTING;
    bf_turn_blame_delay(attempt);
    if (startup != BF_STARTUP_READY)
        return end_short(attempt,
                         startup == BF_STARTUP_WAITS ? BF_END_TIMEOUT : BF_END_CANNOT_START, why);
    attempt->current.seconds = seconds_so_far(attempt);
    return end_work(attempt);
}

/* An errno is this host's disk, and anything else its engine. */
static enum bf_attempt_state fail_on_host(struct bf_attempt *attempt, const struct bf_err *err)
{
    bf_attempt_fail(attempt, err->code > 0 ? BF_FAULT_EVICTED : BF_FAULT_ENGINE, "%s", err->msg);
    return attempt->state;
}

static enum bf_attempt_state after_failed_transfer(struct bf_attempt *attempt,
                                                   const struct bf_err *err)
{
    if (err->code == BF_EUNREACHABLE && ++attempt->transfer_tries < TRANSFER_TRIES)
        return BF_ATTEMPT_SAVING; /* if the box is dead, the next try waits for the abort */
    if (err->code != BF_EINPUT && err->code != BF_ELIMIT && err->code != BF_EUNREACHABLE)
        return fail_on_host(attempt, err);
    end_current(attempt, BF_END_CANNOT_START, err->msg);
    attempt->current.exit_code = 1;
    bf_replace(&attempt->current.past_limit, err->code == BF_ELIMIT ? err->msg : NULL);
    return end_work(attempt);
}

enum bf_attempt_state bf_after_watching(struct bf_attempt *attempt,
                                        const struct bf_attempt_event *done)
{
    return done->err != NULL ? after_failed_transfer(attempt, done->err) : number_command(attempt);
}

static void add_output(struct bf_attempt *attempt, const char *suffix, struct bf_output output)
{
    struct bf_result *result = &attempt->checkpoint.result;
    BF_FREE char *name = bf_format("%s%s", bf_current_step(attempt)->name, suffix);
    if (output.blob != NULL && bf_result_output(result, name) == NULL)
        *BF_APPEND(result->outputs, result->output_count) =
            (struct bf_output){BF_TAKE(name), bf_strdup(output.blob), output.bytes};
}

/* A step that is tried again replaces its tally. */
static void add_tally(struct bf_attempt *attempt, const struct bf_traffic *traffic)
{
    struct bf_result *result = &attempt->checkpoint.result;
    char *name = bf_current_step(attempt)->name;
    if (result->tally_count == 0 || !bf_same(result->tallies[result->tally_count - 1].step, name))
        *BF_APPEND(result->tallies, result->tally_count) =
            (struct bf_traffic_tally){.step = bf_strdup(name)};
    struct bf_traffic *noted = &result->tallies[result->tally_count - 1].traffic;
    struct bf_traffic counts = *traffic;
    counts.effort = NULL;
    counts.refused_packages = (struct bf_strings){0};
    bf_record_free(&bf_traffic_shape, noted);
    bf_record_copy(&bf_traffic_shape, &counts, noted);
}

enum bf_attempt_state bf_after_moving(struct bf_attempt *attempt,
                                      const struct bf_attempt_event *done)
{
    if (has_lost_sidecar(attempt))
        return end_without_sidecar(attempt);
    if (bf_current_step(attempt)->tally && done->traffic != NULL)
        add_tally(attempt, done->traffic);
    attempt->current.seconds = seconds_so_far(attempt);
    if (done->err != NULL)
        return after_failed_transfer(attempt, done->err);
    add_output(attempt, "", done->moved.output);
    add_output(attempt, ".patch", done->moved.patch);
    struct bf_result *result = &attempt->checkpoint.result;
    if (result->texts == NULL)
        result->texts = cJSON_CreateObject();
    bf_json_merge(result->texts, done->moved.texts);
    end_current(attempt, BF_END_EXITED, done->moved.detail);
    bf_replace(&attempt->current.past_limit, done->moved.past_limit);
    return end_work(attempt);
}

static bool plan_another_try(struct bf_attempt *attempt)
{
    const struct bf_retry *rule = &bf_current_step(attempt)->retry;
    if (rule->tries == 0 || attempt->checkpoint.ending != BF_END_EXITED ||
        (attempt->current.end == BF_END_EXITED && attempt->current.exit_code == 0))
        return false;
    bool starting = seconds_so_far(attempt) < rule->start_period_seconds;
    if (!starting && ++attempt->checkpoint.failures >= rule->tries)
        return false;
    double seconds = starting ? rule->start_interval_seconds : rule->interval_seconds;
    attempt->resume_at = attempt->now + (seconds > 0 ? (int64_t)(seconds * 1000) : 0);
    return true;
}

enum bf_attempt_state bf_after_running(struct bf_attempt *attempt,
                                       const struct bf_attempt_event *done)
{
    if (has_lost_sidecar(attempt))
        return end_without_sidecar(attempt);
    if (done->err != NULL)
        return fail_on_host(attempt, done->err);
    /* One that was told to end may have exited just before the kill came. */
    enum bf_step_end end =
        done->end->end == BF_END_EXITED ? attempt->checkpoint.ending : done->end->end;
    const char *interruption = end == BF_END_INTERRUPTED ? attempt->clients.interruption : NULL;
    end_current(attempt, end, interruption != NULL ? interruption : done->end->detail);
    attempt->current.exit_code = done->end->exit_code;
    attempt->current.seconds = done->end->seconds;
    if (plan_another_try(attempt))
        return BF_ATTEMPT_RESTING;
    bf_blame_command(attempt, done);
    return end_work(attempt);
}

enum bf_attempt_state bf_after_resting(struct bf_attempt *attempt,
                                       BF_UNUSED const struct bf_attempt_event *event)
{
    if (attempt->now < attempt->resume_at)
        return BF_ATTEMPT_RESTING;
    bf_act(attempt, BF_DO_DELETE_LOG);
    attempt->checkpoint.command = 0;
    return try_step(attempt);
}

static enum bf_attempt_state keep_log(struct bf_attempt *attempt)
{
    const struct bf_step *step = bf_next_step(attempt);
    bool has_log = attempt->checkpoint.command != 0 && !step->attach;
    return has_log ? BF_ATTEMPT_LOGGING : record_step(attempt);
}

enum bf_attempt_state bf_after_checking(struct bf_attempt *attempt,
                                        BF_UNUSED const struct bf_attempt_event *event)
{
    if (!bf_disk_is_checked(attempt) || !bf_sidecars_are_accounted_for(attempt))
        return BF_ATTEMPT_CHECKING;
    if (bf_current_step(attempt)->kind == BF_STEP_STOP)
        return BF_ATTEMPT_CLEARING; /* of command 0 and all later ones */
    /* The init spared what the step left running if it took the end for a plain exit. */
    bool has_leftovers = bf_current_step(attempt)->keep_processes &&
                         attempt->current.end != BF_END_EXITED && attempt->checkpoint.command != 0;
    return has_leftovers && !has_lost_sidecar(attempt) ? BF_ATTEMPT_CLEARING : keep_log(attempt);
}

enum bf_attempt_state bf_after_clearing(struct bf_attempt *attempt,
                                        BF_UNUSED const struct bf_attempt_event *done)
{
    return keep_log(attempt);
}

enum bf_attempt_state bf_after_logging(struct bf_attempt *attempt,
                                       const struct bf_attempt_event *done)
{
    if (done->err == NULL) {
        add_output(attempt, "", done->moved.output);
    } else {
        bf_attempt_fail(attempt, BF_FAULT_EVICTED, "%s", done->err->msg);
        attempt->current.end = BF_END_INTERRUPTED;
    }
    return record_step(attempt);
}

/* It ends the step without the init's help, and keeps its output so far. */
enum bf_attempt_state bf_abort_step(struct bf_attempt *attempt,
                                    BF_UNUSED const struct bf_attempt_event *event)
{
    bf_drop_work(attempt);
    bf_turn_end(attempt);
    if (attempt->checkpoint.boot == 0 || bf_next_step(attempt) == NULL)
        return finish(attempt);
    end_current(attempt, attempt->abort_end, attempt->aborted);
    bool was_working = attempt->state > BF_ATTEMPT_WAITING && attempt->state <= BF_ATTEMPT_RESTING;
    if (was_working && attempt->current.seconds == 0)
        attempt->current.seconds = seconds_so_far(attempt);
    return keep_log(attempt);
}

/* That step is over, and the next one bears the abort. */
enum bf_attempt_state bf_abort_clearing(struct bf_attempt *attempt,
                                        BF_UNUSED const struct bf_attempt_event *event)
{
    bf_drop_work(attempt);
    return keep_log(attempt);
}
