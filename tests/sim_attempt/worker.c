/* Carries out attempts' actions on a fake disk and engine, and reports to a fake scheduler. An
 * action takes effect at one moment and is answered at a later one, so a kill can fall between. */
#include "world.h"

#include "base/units.h"

#include <errno.h>
#include <stdlib.h>

enum { TICK_MS = 200, SYNC_MS = 300, SWEEP_MS = 3000 };

static const struct bf_err full = {ENOSPC, "no space left"};
static const struct bf_err unreachable = {BF_EUNREACHABLE, "no answer"};
static const struct bf_err missing = {BF_EMISSING, "it is gone"};

/* An action under way. They are kept for the whole history, so that events can name them. */
static struct task {
    struct bf_action action;
    struct bf_attempt_event answer;
    struct bf_result result;
    int64_t work;
    int stage;
} * tasks;
static size_t task_count;

void forget_tasks(void)
{
    for (size_t i = 0; i < task_count; i++) {
        free(tasks[i].action.text);
        bf_record_free(&bf_result_shape, &tasks[i].result);
    }
    free(BF_TAKE(tasks));
    task_count = 0;
}

/* On a full disk, some small writes still fit. */
const struct bf_err *disk_error(void)
{
    return world.now < world.disk_full_until && chance(500) ? &full : NULL;
}

static const struct bf_err *engine_error(const struct job *job)
{
    return world.now < world.engine_down_until ? &unreachable : job->exists ? NULL : &missing;
}

void read_disks(void)
{
    if (world.now < world.disk_full_until)
        world.signs.full_at = world.now;
}

void read_counters(struct job *job)
{
    static const struct bf_cgroup cgroup = {.version = 2};
    read_sidecars(job);
    tell(job, (struct bf_attempt_event){.kind = BF_ON_READING,
                                        .cgroup = &cgroup,
                                        .counters = job->sandbox.running ? &job->counters : NULL});
}

static const struct bf_err *write_file(char **file, const char *text)
{
    const struct bf_err *err = disk_error();
    if (err == NULL)
        bf_replace(file, text);
    return err;
}

static const struct bf_err *create(struct job *job, struct task *task)
{
    if (task->stage == 0)
        return write_file(&job->checkpoint, task->action.text);
    if (world.now < world.engine_down_until)
        return &unreachable;
    if (task->stage == 1) {
        task->answer.flag = job->image_vanishes;
        job->image_vanishes = false;
        job->exists = job->sandbox.never_started = !task->answer.flag;
    } else if (task->stage == 2) {
        job->has_record = disk_error() == NULL;
        return job->has_record ? NULL : &full;
    } else if (job->exists) {
        start_box(job);
    }
    return engine_error(job);
}

static const struct bf_err *store(struct job *job, const struct bf_result *result)
{
    const struct bf_attempt *attempt = job->attempt;
    require(job,
            attempt->has_secrets || !job->has_secrets || !attempt->adopted || job->troubled ||
                job->cancelled || attempt->refusal != NULL || result->step_count == 0,
            "its result is stored without the secrets to blank");
    BF_FREE char *text = bf_record_print(&bf_result_shape, result);
    job->stored = true;
    if (job->attempt->refusal != NULL)
        return NULL;
    const struct bf_err *err = job->has_folder ? write_file(&job->result, text) : &missing;
    job->unstored |= err != NULL;
    return err;
}

static void remove_sandbox(struct job *job)
{
    stop_box(job, EXIT_KILLED);
    for (size_t i = 0; i < MAX_SIDECARS; i++)
        stop_sidecar(job, i, EXIT_KILLED);
    job->exists = false;
}

static const struct bf_err *take_effect(struct job *job, struct task *task)
{
    switch (task->action.kind) {
    case BF_DO_MAKE_FOLDER:
        job->has_folder = disk_error() == NULL;
        job->disk_refused = !job->has_folder;
        return job->has_folder ? NULL : &full;
    case BF_DO_FETCH:
        return world.now < world.engine_down_until ? &unreachable : disk_error();
    case BF_DO_CREATE:
        return create(job, task);
    case BF_DO_RECREATE:
        if (world.now < world.engine_down_until)
            return &unreachable;
        job->exists = true;
        start_box(job);
        return NULL;
    case BF_DO_SET_NETWORK:
        if (engine_error(job) == NULL && job->sandbox.running)
            job->has_network = task->action.flag;
        return job->sandbox.running ? engine_error(job) : &missing;
    case BF_DO_SAVE:
        return write_file(&job->checkpoint, task->action.text);
    case BF_DO_STORE_LOG:
        task->answer.moved.output.blob = "log";
        return disk_error();
    case BF_DO_DELETE_LOG:
        job->has_exit[task->action.step - job->steps] = false;
        return NULL;
    case BF_DO_MEASURE:
    case BF_DO_INSPECT:
        task->answer.sandbox = task->action.container > 0
                                   ? job->sidecars[task->action.container - 1].sandbox
                                   : job->sandbox;
        return engine_error(job);
    case BF_DO_STORE:
    case BF_DO_SYNC:
        return store(job, &task->result);
    case BF_DO_REMOVE:
        require(job, job->stored, "its sandbox is removed before its result is stored");
        if (engine_error(job) == NULL)
            remove_sandbox(job);
        return NULL;
    case BF_DO_DELIVER:
        job->delivered = !job->outputs_get_lost && world.now >= world.scheduler_away_until;
        return job->outputs_get_lost ? &missing : job->delivered ? NULL : &unreachable;
    default:
        return NULL;
    }
}

static void end_task(struct job *job, int64_t index)
{
    struct task *task = &tasks[index];
    if (task->action.kind == BF_DO_FETCH && task->work != job->works)
        return;
    struct bf_result result = task->result;
    task->result = (struct bf_result){0};
    struct bf_attempt_event event = task->answer;
    event.result = &result;
    answer(job, task->action.kind, event);
    bf_record_free(&bf_result_shape, &result);
}

static void do_task(struct job *job, int64_t index)
{
    const struct bf_err *err = take_effect(job, &tasks[index]);
    struct task *task = &tasks[index];
    task->answer.err = err;
    if (task->action.kind == BF_DO_CREATE && err == NULL && ++task->stage < 4)
        in_process(lag(5000), do_task, job, index);
    else
        in_process(1, end_task, job, index);
}

static void start_task(struct job *job, struct bf_action action)
{
    struct task *task = BF_APPEND(tasks, task_count);
    *task =
        (struct task){.action = action, .answer.container = action.container, .work = job->works};
    const struct bf_checkpoint *checkpoint = &job->attempt->checkpoint;
    enum bf_action_kind kind = action.kind;
    if (kind == BF_DO_SAVE || kind == BF_DO_CREATE)
        task->action.text = bf_record_print(&bf_checkpoint_shape, checkpoint);
    if (kind == BF_DO_STORE || kind == BF_DO_SYNC)
        bf_record_copy(&bf_result_shape, &checkpoint->result, &task->result);
    int64_t delay = lag(5000);
    if (kind == BF_DO_SAVE || kind == BF_DO_STORE_LOG || kind == BF_DO_DELETE_LOG) {
        delay += job->disk_idle_at > world.now ? job->disk_idle_at - world.now : 0;
        job->disk_idle_at = world.now + delay + 1;
    }
    in_process(delay, do_task, job, (int64_t)task_count - 1);
}

static void give_turns(void)
{
    struct bf_claim *claim = NULL;
    while ((claim = bf_admission_next_turn(world.admission, world.now)) != NULL) {
        tally.held_turns += claim->held_ms > 0;
        for (struct job *job = world.jobs; job < world.jobs + world.job_count; job++)
            if (job->attempt != NULL && &job->attempt->claim == claim)
                tell(job, (struct bf_attempt_event){.kind = BF_ON_TURN});
    }
}

static void free_attempt(struct job *job)
{
    bf_attempt_free(job->attempt);
    free(BF_TAKE(job->attempt));
    job->listening = job->linked = job->routes_open = false;
    forget_sidecars(job);
    job->work.kind = BF_DO_NOTHING;
    job->call = BF_NO_CALL;
    job->timer_at = 0;
}

static void discard(struct job *job, BF_UNUSED int64_t detail)
{
    check_discard(job);
    job->has_folder = false;
    free_attempt(job);
}

static void release_reply(struct job *job, BF_UNUSED int64_t detail)
{
    if (job->call != BF_REPLY_HELD)
        return;
    job->call = BF_NO_CALL;
    tell(job, (struct bf_attempt_event){.kind = BF_ON_MODEL_WAIT, .wait = BF_NO_CALL});
}

static void kill_command(struct job *job, int64_t end)
{
    if (job->linked && job->work.kind == BF_DO_RUN)
        end_command(&job->commands[job->work.number], (enum bf_step_end)end, EXIT_KILLED);
}

/* As a launch does, since an order may overtake the command that it is about. */
static void keep_killing(struct job *job, int64_t work)
{
    if (work != job->works || job->work.kind != BF_DO_RUN)
        return;
    kill_command(job, job->attempt->checkpoint.ending);
    in_process(500, keep_killing, job, work);
}

static void note_programs(struct job *job, const struct bf_action *action)
{
    enum bf_action_kind kind = action->kind;
    job->asked_to_run |=
        kind == BF_DO_START_ENTRYPOINT || kind == BF_DO_RUN || kind == BF_DO_RUN_SIDECAR;
    job->had_turn |= kind == BF_DO_OPEN_ROUTES && action->step != NULL &&
                     (action->step->kind == BF_STEP_RUN || action->step->kind == BF_STEP_START);
}

static void carry_out(struct job *job, struct bf_action action)
{
    note_programs(job, &action);
    switch (action.kind) {
    case BF_DO_START_ENTRYPOINT:
    case BF_DO_WATCH:
    case BF_DO_MOVE_FILES:
    case BF_DO_RUN:
    case BF_DO_KILL_LEFTOVERS:
        job->work = action;
        job->work_sent = false;
        job->works++;
        break;
    case BF_DO_KILL:
        keep_killing(job, job->works);
        break;
    case BF_DO_DROP:
        kill_command(job, action.number);
        job->work.kind = BF_DO_NOTHING;
        job->works++;
        break;
    case BF_DO_CONNECT:
        job->listening = true;
        read_counters(job);
        break;
    case BF_DO_OPEN_ROUTES:
        job->routes_open = action.step != NULL && action.step->routes.count > 0;
        job->call = BF_NO_CALL;
        break;
    case BF_DO_RUN_SIDECAR:
    case BF_DO_CHECK_SIDECAR:
        ask_of_sidecar(job, &action);
        break;
    case BF_DO_GIVE_TURNS:
        give_turns();
        break;
    case BF_DO_RELEASE_REPLIES:
        in_process(1, release_reply, job, 0);
        break;
    case BF_DO_LOG:
        trace(job, "%s", action.text);
        free(action.text);
        break;
    case BF_DO_DISCARD:
        in_process(lag(1000), discard, job, 0);
        break;
    case BF_DO_HEARTBEAT:
    case BF_DO_DOUBT_ENGINE:
    case BF_DO_NOTIFY:
        break;
    default:
        job->routes_open &= action.kind != BF_DO_CLOSE;
        if (action.kind == BF_DO_REMOVE) {
            job->listening = job->linked = false;
            forget_sidecars(job);
        }
        start_task(job, action);
    }
}

static void ring(struct job *job, int64_t at)
{
    if (job->timer_at != at)
        return;
    job->timer_at = 0;
    tell(job, (struct bf_attempt_event){.kind = BF_ON_TIMER});
}

void tell(struct job *job, struct bf_attempt_event event)
{
    if (job->attempt == NULL)
        return;
    tally.events++;
    bf_attempt_handle(job->attempt, &event, world.now);
    if (job->acting)
        return;
    job->acting = true;
    for (struct bf_action action; bf_attempt_next_action(job->attempt, &action);)
        carry_out(job, action);
    job->acting = false;
    int64_t at = bf_attempt_wake_at(job->attempt);
    if (at != 0 && at != job->timer_at)
        in_process(at > world.now ? at - world.now : 0, ring, job, at);
    job->timer_at = at;
}

void answer(struct job *job, enum bf_action_kind action, struct bf_attempt_event event)
{
    event.kind = BF_ON_DONE;
    event.action = action;
    tell(job, event);
}

static void tick(BF_UNUSED struct job *none, BF_UNUSED int64_t detail)
{
    read_disks();
    bf_admission_see_host(world.admission, (struct bf_host_load){world.now, 64 * BF_GIB, 0, 1});
    for (struct job *job = world.jobs; job < world.jobs + world.job_count; job++) {
        if (job->attempt != NULL && bf_attempt_is_up(job->attempt) &&
            bf_attempt_wants_reading(job->attempt, world.now))
            read_counters(job);
        tell(job, (struct bf_attempt_event){.kind = BF_ON_TICK});
    }
    give_turns();
    in_process(TICK_MS, tick, NULL, 0);
}

static void sweep(BF_UNUSED struct job *none, BF_UNUSED int64_t detail)
{
    for (struct job *job = world.jobs; job < world.jobs + world.job_count; job++)
        if (engine_error(job) == NULL &&
            (job->attempt == NULL || !bf_attempt_owns_sandbox(job->attempt)))
            remove_sandbox(job);
    in_process(SWEEP_MS, sweep, NULL, 0);
}

static void acknowledge(struct job *job, int64_t request)
{
    tell(job, (struct bf_attempt_event){.kind = BF_ON_ACKNOWLEDGED, .number = request});
}

static void sync_job(struct job *job)
{
    job->vouched_for = true;
    tell(job, (struct bf_attempt_event){.kind = BF_ON_SECRETS});
    if (job->cancelled)
        tell(job, (struct bf_attempt_event){
                      .kind = BF_ON_FAULT, .fault = BF_FAULT_CANCELLED, .text = "cancelled"});
    if (!bf_attempt_has_report(job->attempt))
        return;
    struct bf_attempt_report report = {0};
    bf_attempt_report(job->attempt, ++world.requests, world.now, &report);
    check_report(job, &report);
    free(report.job);
    free(report.reason);
    bf_record_free(&bf_result_shape, &report.result);
    if (chance(800))
        in_process(draw(1, SYNC_MS - 1), acknowledge, job, world.requests);
}

static void sync_all(BF_UNUSED struct job *none, BF_UNUSED int64_t detail)
{
    for (struct job *job = world.jobs; job < world.jobs + world.job_count; job++)
        if (world.now >= world.scheduler_away_until && job->attempt != NULL &&
            job->attempt->state != BF_ATTEMPT_ACCEPTING)
            sync_job(job);
    in_process(SYNC_MS, sync_all, NULL, 0);
}

static void new_attempt(struct job *job)
{
    job->attempt = BF_NEW(struct bf_attempt);
    *job->attempt = (struct bf_attempt){.order = &job->order,
                                        .template = &job->template,
                                        .admission = world.admission,
                                        .host = &world.signs,
                                        .state_folder = "/state",
                                        .max_delay_seconds = 2,
                                        .has_entrypoint = job->template.entrypoint,
                                        .checks = job->checks,
                                        .blanks_secrets = job->has_secrets};
    bf_record_init(&bf_checkpoint_shape, &job->attempt->checkpoint);
}

void send_order(struct job *job, BF_UNUSED int64_t detail)
{
    if (world.process == 0) {
        after(SYNC_MS, send_order, job, 0);
        return;
    }
    job->ordered = true;
    new_attempt(job);
    tell(job, (struct bf_attempt_event){.kind = BF_ON_SECRETS});
    tell(job, (struct bf_attempt_event){.kind = BF_ON_ORDER});
}

static void restore(struct job *job)
{
    struct bf_err err;
    struct bf_result result;
    new_attempt(job);
    if (job->result != NULL) {
        require(job, bf_record_parse(&bf_result_shape, job->result, &result, &err) == 0, "%s",
                err.msg);
        tell(job, (struct bf_attempt_event){.kind = BF_ON_RESTORE, .result = &result});
    } else if (job->has_record) {
        require(job,
                bf_record_parse(&bf_checkpoint_shape, job->checkpoint, &job->attempt->checkpoint,
                                &err) == 0,
                "%s", err.msg);
        tell(job, (struct bf_attempt_event){.kind = BF_ON_ADOPT});
        if (job->attempt->checkpoint.paused)
            after(lag(5000), come_as_client, job, 0); /* its call to resume was cut */
    } else {
        tell(job, (struct bf_attempt_event){.kind = BF_ON_REFUSE, .text = "restarted"});
    }
}

void start_worker(BF_UNUSED struct job *none, BF_UNUSED int64_t detail)
{
    trace(NULL, "the worker starts");
    world.process = ++world.processes;
    world.signs = (struct bf_host_signs){.written_bytes = world.signs.written_bytes,
                                         .shares_signals = world.seed % 8 == 0};
    world.admission = bf_admission_new((struct bf_budget){
        .cpus = 1, .memory_bytes = 64 * BF_GIB, .starts = MAX_JOBS, .measured = true});
    tick(NULL, 0);
    for (struct job *job = world.jobs; job < world.jobs + world.job_count; job++)
        if (job->has_folder)
            restore(job);
    in_process(draw(1, SWEEP_MS), sweep, NULL, 0);
    in_process(lag(5000), sync_all, NULL, 0);
}

void kill_worker(BF_UNUSED struct job *none, int64_t away_ms)
{
    if (world.process == 0)
        return;
    trace(NULL, "the worker is killed");
    world.process = 0;
    for (struct job *job = world.jobs; job < world.jobs + world.job_count; job++) {
        if (job->attempt == NULL)
            continue;
        tally.kills_in[job->attempt->state]++;
        job->unseen |= job->fleeting;
        job->restarted = true;
        if (job->attempt->admitted)
            bf_admission_remove(world.admission, &job->attempt->claim, BF_CLAIM_CUT_SHORT, 0);
        if (job->order.ends == BF_ENDS_WITH_CLIENT && running_command(job) != NULL &&
            job->steps[running_command(job)->step].attach)
            end_command(running_command(job), BF_END_INTERRUPTED, EXIT_KILLED);
        free_attempt(job);
    }
    bf_admission_free(BF_TAKE(world.admission));
    after(away_ms, start_worker, NULL, 0);
}
