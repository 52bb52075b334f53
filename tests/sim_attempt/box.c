/* A fake sandbox: an init that keeps to proto/link.h, and commands that meet their fates. */
#include "world.h"

void start_box(struct job *job)
{
    job->sandbox = (struct bf_sandbox_state){.running = true};
    job->counters = (struct bf_counters){.used = 100, .peak = 100, .limit = 1000};
    job->has_network = bf_template_uses_network(&job->template);
    start_sidecars(job);
}

void stop_box(struct job *job, int64_t exit_code)
{
    if (!job->sandbox.running)
        return;
    trace(job, "its box stops with %d", (int)exit_code);
    /* Its counters may be gone before they are read. Any recent kill is then taken for its own. */
    bool is_counted = job->linked && chance(700);
    job->unseen |=
        !is_counted && exit_code == EXIT_KILLED && world.now < world.signs.oom_kill_at + 2000;
    job->unseen |= job->counters.oom_kills > 0 && !job->stored;
    if (is_counted)
        read_counters(job);
    job->sandbox.running = false;
    job->sandbox.exit_code = exit_code;
    for (size_t id = 0; id < MAX_COMMANDS; id++)
        job->commands[id].running = false;
    if (!job->linked)
        return;
    job->linked = false;
    if (!is_counted)
        read_counters(job);
    tell(job, (struct bf_attempt_event){.kind = BF_ON_UNLINKED});
}

struct command *running_command(struct job *job)
{
    for (size_t id = 0; id < MAX_COMMANDS; id++)
        if (job->commands[id].running)
            return &job->commands[id];
    return NULL;
}

void end_command(struct command *command, enum bf_step_end end, int64_t exit_code)
{
    if (command == NULL || !command->running)
        return;
    command->running = false;
    command->end = (struct bf_stream_end){.end = end, .exit_code = exit_code, .seconds = 1};
}

void kill_for_memory(struct job *job, bool at_own_limit)
{
    job->counters.oom_kills++;
    job->counters.limit_hits += at_own_limit;
    job->sandbox.oom_killed = true;
    world.signs.oom_kill_at = world.now;
    end_command(running_command(job), BF_END_EXITED, EXIT_KILLED);
}

static void meet_fate(struct job *job, int64_t id)
{
    struct command *command = &job->commands[id];
    enum fate fate = job->fates[command->step];
    command->overdue = job->call != BF_NO_CALL;
    if (!command->running || command->overdue || command->starved)
        return;
    if (fate == PASSES || fate == FAILS) {
        end_command(command, BF_END_EXITED, fate == FAILS);
    } else if (fate == TIMES_OUT) {
        end_command(command, BF_END_TIMEOUT, EXIT_KILLED);
    } else if (fate == HITS_MEMORY) {
        kill_for_memory(job, true);
    } else if (fate == WRECKS) {
        stop_box(job, 139);
    } else if (fate == FILLS_DISK) {
        job->sandbox.written_bytes = 2 * DISK_LIMIT;
        world.signs.written_bytes += 2 * DISK_LIMIT;
    } else if (job->routes_open) {
        tell(job, (struct bf_attempt_event){.kind = BF_ON_OVER_BUDGET});
    }
    if (command->running)
        after(1000, meet_fate, job, id); /* these go on until they are killed */
}

static void wait_for_model(struct job *job, enum bf_model_wait wait)
{
    job->call = wait;
    tell(job, (struct bf_attempt_event){
                  .kind = BF_ON_MODEL_WAIT, .wait = wait, .flag = wait == BF_CALL_OUT});
}

static void get_reply(struct job *job, BF_UNUSED int64_t detail)
{
    if (job->call == BF_CALL_OUT)
        wait_for_model(job, BF_REPLY_HELD);
}

static void call_model(struct job *job, int64_t id)
{
    if (!job->commands[id].running || !job->routes_open || job->call != BF_NO_CALL ||
        job->order.ends != BF_ENDS_WITH_STEPS)
        return;
    wait_for_model(job, BF_CALL_OUT);
    in_process(draw(1, 500), get_reply, job, 0);
}

static void start_command(struct job *job, const struct bf_action *run)
{
    check_command_start(job, run);
    size_t step = (size_t)(run->step - job->steps);
    job->starts[step]++;
    job->commands[run->number] = (struct command){.step = step, .known = true, .running = true};
    int64_t length = draw(1, chance(300) ? 3000 : 100);
    after(length, meet_fate, job, run->number);
    for (int calls = run->step->routes.count > 0 ? 3 : 0; calls > 0; calls--)
        after(draw(0, length), call_model, job, run->number);
}

static void finish_work(struct job *job, struct bf_attempt_event event)
{
    enum bf_action_kind kind = job->work.kind;
    job->work.kind = BF_DO_NOTHING;
    read_disks();
    read_counters(job);
    answer(job, kind, event);
}

/* The init forgets a command once its end is in the transcript. */
static void store_exit(struct job *job, int64_t work)
{
    if (work != job->works)
        return;
    size_t step = (size_t)(job->work.step - job->steps);
    struct command *command = &job->commands[job->work.number];
    const struct bf_err *err = job->has_exit[step] || job->work.step->attach ? NULL : disk_error();
    if (err != NULL) {
        finish_work(job, (struct bf_attempt_event){.err = err});
        return;
    }
    if (!job->has_exit[step])
        job->exits[step] = command->end;
    job->has_exit[step] = !job->work.step->attach;
    command->known = false;
    finish_work(job, (struct bf_attempt_event){.end = &job->exits[step]});
}

static void end_transfer(struct job *job, int64_t work)
{
    static const struct bf_err cut = {BF_EUNREACHABLE, "the box stopped answering"};
    if (work != job->works)
        return;
    bool collects = job->work.kind == BF_DO_MOVE_FILES && job->work.step->kind == BF_STEP_COLLECT;
    struct bf_attempt_event event = {.moved.output.blob = collects ? "collected" : NULL};
    if (!job->sandbox.running)
        event.err = &cut;
    else if (collects)
        event.err = disk_error();
    finish_work(job, event);
}

static void serve_run(struct job *job)
{
    const struct command *command = &job->commands[job->work.number];
    bool is_stored = job->has_exit[job->work.step - job->steps];
    if (!is_stored && job->linked && !command->known)
        start_command(job, &job->work);
    job->work_sent = is_stored || (job->linked && !command->running);
    if (job->work_sent)
        in_process(lag(2000), store_exit, job, job->works);
}

void serve_worker(struct job *job)
{
    serve_sidecars(job);
    struct command *command = running_command(job);
    if (command != NULL && command->overdue && job->call == BF_NO_CALL) {
        command->overdue = false;
        after(1, meet_fate, job, command - job->commands);
    }
    if (job->listening && job->sandbox.running && !job->linked && chance(500)) {
        job->linked = true;
        tell(job, (struct bf_attempt_event){.kind = BF_ON_LINKED, .number = 7});
    }
    if (job->work.kind <= BF_DO_FETCH || job->work_sent)
        return;
    if (job->work.kind == BF_DO_RUN) {
        serve_run(job);
    } else if (job->linked) {
        job->work_sent = true;
        in_process(lag(2000), end_transfer, job, job->works);
    }
}

/* Twice, with the keys "1" and "2". A request that a worker's death has lost is made again. */
static void ask_for_steps(struct job *job, BF_UNUSED int64_t detail)
{
    if (job->over || world.now > LAST_REQUEST_MS)
        return;
    after(300, ask_for_steps, job, 0);
    if (job->attempt == NULL || job->attempt->state != BF_ATTEMPT_LIVE)
        return;
    check_played(job);
    int played = requests_so_far(job);
    if (played >= 2)
        return;
    bool ran_out = chance(200); /* one of the client's own commands, at the box's limit */
    job->counters.oom_kills += ran_out;
    job->counters.limit_hits += ran_out;
    tell(job, (struct bf_attempt_event){.kind = BF_ON_REQUEST,
                                        .text = played ? "2" : "1",
                                        .number = job->counters.oom_kills});
    if (job->attempt != NULL && requests_so_far(job) > played)
        check_kills_settled(job);
}

void come_as_client(struct job *job, BF_UNUSED int64_t detail)
{
    if (job->order.ends == BF_ENDS_WITH_STEPS || job->over)
        return;
    if (job->attempt == NULL || !bf_attempt_is_up(job->attempt)) {
        after(1000, come_as_client, job, 0);
    } else if (job->order.ends == BF_ENDS_WITH_CLIENT) {
        tell(job, (struct bf_attempt_event){.kind = BF_ON_STREAMS, .number = 1});
        tell(job, (struct bf_attempt_event){.kind = BF_ON_ATTACH, .flag = true});
    } else {
        tell(job, (struct bf_attempt_event){.kind = BF_ON_PAUSE, .flag = true});
        tell(job, (struct bf_attempt_event){.kind = BF_ON_PAUSE, .flag = false});
        ask_for_steps(job, 0);
    }
}

void leave_as_client(struct job *job)
{
    job->cancelled = true;
    if (job->attempt == NULL || !job->attempt->clients.attached)
        return;
    tell(job, (struct bf_attempt_event){.kind = BF_ON_ATTACH, .flag = false});
    tell(job, (struct bf_attempt_event){.kind = BF_ON_STREAMS, .number = 0});
}
