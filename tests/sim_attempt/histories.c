/* sim_attempts [COUNT [FIRST_SEED]]: random jobs under random mishaps, then peace until all is
 * done. With a COUNT of 1 it prints the history. */
#include "world.h"

#include "base/units.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BEGINNING_MS = 100000, LONGEST_MS = 20 * 60 * 1000 };

static char *model_name[] = {"model"};
static struct bf_route model = {.name = "model", .kind = BF_ROUTE_MODEL};
static cJSON *secret_env;

static void add_step(struct job *job, struct bf_step step, enum fate fate)
{
    job->fates[job->template.step_count] = fate;
    job->steps[job->template.step_count++] = step;
    job->has_secrets |= step.secret_env != NULL;
    job->hits_own_limit |= fate == HITS_MEMORY;
}

static void plan_trial(struct job *job)
{
    enum fate fate = chance(500) ? (enum fate)draw(0, FATES - 1) : PASSES;
    bool network = chance(300);
    add_step(job,
             (struct bf_step){.name = "agent",
                              .watch = true,
                              .keep_processes = true,
                              .network = network,
                              .routes = {.items = model_name, .count = 1},
                              .secret_env = chance(500) ? secret_env : NULL},
             fate);
    add_step(job, (struct bf_step){.name = "work", .kind = BF_STEP_COLLECT}, PASSES);
    if (job->template.service_count > 0) {
        add_step(job, (struct bf_step){.name = "stop", .kind = BF_STEP_STOP}, PASSES);
        add_step(job, (struct bf_step){.name = "dump", .kind = BF_STEP_COLLECT, .service = "db"},
                 PASSES);
    }
    static struct bf_prerequisite agent_passed = {.step = "agent", .succeeded = true};
    add_step(job,
             (struct bf_step){.name = "tests",
                              .kind = BF_STEP_PUT,
                              .needs = &agent_passed,
                              .need_count = chance(200)},
             PASSES);
    add_step(job, (struct bf_step){.name = "verifier"}, (enum fate)draw(PASSES, HITS_MEMORY));
    if (chance(500))
        add_step(job, (struct bf_step){.name = "reward", .kind = BF_STEP_COLLECT}, PASSES);
}

static void plan_job(struct job *job, char *name)
{
    int64_t kind = draw(0, 9);
    job->order = (struct bf_order){.job = name,
                                   .attempt = 1,
                                   .class = "all",
                                   .ttl_seconds = 2,
                                   .ends = kind == 0   ? BF_ENDS_WITH_TTL
                                           : kind == 1 ? BF_ENDS_WITH_CLIENT
                                                       : BF_ENDS_WITH_STEPS};
    job->template = (struct bf_template){.limits = {1, BF_GIB, .disk_bytes = DISK_LIMIT},
                                         .entrypoint = chance(300),
                                         .routes = &model,
                                         .route_count = 1,
                                         .steps = job->steps};
    job->image_vanishes = chance(100);
    job->troubled = job->outputs_get_lost = chance(30);
    add_step(job, (struct bf_step){.name = "files", .kind = BF_STEP_PUT}, PASSES);
    if (job->order.ends != BF_ENDS_WITH_CLIENT && chance(300))
        add_step(job, plan_sidecars(job), PASSES);
    if (chance(300))
        add_step(job, (struct bf_step){.name = "health", .required = true, .retry = {3, 0.3, 0, 0}},
                 chance(300) ? FAILS : PASSES);
    if (job->order.ends == BF_ENDS_WITH_STEPS)
        plan_trial(job);
    if (job->order.ends == BF_ENDS_WITH_TTL) {
        add_step(job, (struct bf_step){.name = "verifier", .on_request = true}, PASSES);
        add_step(job, (struct bf_step){.name = "reward", .kind = BF_STEP_COLLECT}, PASSES);
        if (chance(500))
            add_step(job, (struct bf_step){.name = "later", .on_request = true}, PASSES);
    }
    if (job->order.ends == BF_ENDS_WITH_CLIENT) {
        add_step(job, (struct bf_step){.name = "shell", .attach = true, .watch = true}, PASSES);
        add_step(job, (struct bf_step){.name = "work", .kind = BF_STEP_COLLECT}, PASSES);
    }
    after(draw(0, 2000), send_order, job, 0);
    after(draw(0, 3000), come_as_client, job, 0);
}

static void trouble_all(bool fleeting)
{
    for (struct job *job = world.jobs; job < world.jobs + world.job_count; job++) {
        job->troubled = true;
        job->fleeting |= fleeting;
        job->unseen |= fleeting && world.process == 0;
    }
}

/* A program that writes then fails, and the disk stays full until the worker has had a look. */
static void fill_disk(int64_t length)
{
    trouble_all(true);
    world.disk_full_until = world.now + 300 + length;
    for (struct job *job = world.jobs; job < world.jobs + world.job_count; job++)
        if (job->sandbox.written_bytes == 0)
            end_command(running_command(job), BF_END_EXITED, 28);
}

static void stop_engine(int64_t length)
{
    trouble_all(false);
    world.engine_down_until = world.now + length;
    bool keeps_boxes = chance(500);
    for (struct job *job = world.jobs; job < world.jobs + world.job_count && !keeps_boxes; job++) {
        stop_box(job, 255);
        for (size_t i = 0; i < MAX_SIDECARS; i++)
            stop_sidecar(job, i, 255);
    }
}

/* The kernel's counters cannot tell these from what the box did at its own limit. */
static void hit_box(struct job *job)
{
    if (job->hits_own_limit || job->sandbox.oom_killed || !job->sandbox.running)
        return;
    job->troubled = true;
    int64_t kind = draw(0, 2);
    if (kind == 0) {
        kill_for_memory(job, false);
    } else {
        stop_box(job, EXIT_KILLED);
        job->exists &= kind == 1;
    }
}

/* It gets no CPU, so a time limit inside it runs out. */
static void starve(struct job *job, int64_t id)
{
    struct command *command = &job->commands[id];
    if (!command->running || job->order.ends != BF_ENDS_WITH_STEPS)
        return;
    job->troubled = job->fleeting = true;
    job->unseen |= world.process == 0;
    job->counters.cpu.stalled_seconds += 0.1;
    if (++command->starved < 100)
        after(100, starve, job, id);
    else
        end_command(command, BF_END_EXITED, 124);
}

static void reclaim(struct job *job, BF_UNUSED int64_t detail)
{
    if (job->attempt == NULL)
        return;
    bool is_trial = job->order.ends == BF_ENDS_WITH_STEPS;
    bool was_up = bf_attempt_is_up(job->attempt) && job->attempt->refusal == NULL;
    /* A later worker cannot tell how far these had come. */
    bool in_doubt = job->restarted && (job->had_turn || job->template.entrypoint);
    job->owed_retry = is_trial && !job->asked_to_run && !in_doubt && !job->troubled;
    job->troubled = true;
    tally.unused_boxes += job->owed_retry && was_up;
    tell(job, (struct bf_attempt_event){.kind = BF_ON_RECLAIM, .text = "reclaimed"});
    require(job, is_trial || !was_up || job->attempt->refusal == NULL,
            "it is refused though a client may hold it");
}

static void reclaim_host(void)
{
    for (struct job *job = world.jobs; job < world.jobs + world.job_count; job++)
        reclaim(job, 0);
}

/* As Slurm does: the box's processes get the signal first, and the worker a moment later. */
static void signal_job(struct job *job)
{
    job->troubled = job->fleeting = true;
    end_command(running_command(job), BF_END_EXITED, 128 + SIGTERM);
    in_process(draw(0, 900), reclaim, job, 0);
}

static void have_mishap(struct job *job)
{
    int64_t length = draw(1, chance(300) ? 30000 : 500);
    int64_t kind = draw(0, 13);
    trace(job, "mishap %d", (int)kind);
    if (world.signs.shares_signals && world.process != 0 && running_command(job) != NULL &&
        job->order.ends == BF_ENDS_WITH_STEPS) {
        signal_job(job);
    } else if (kind < 5) {
        kill_worker(NULL, length);
    } else if (kind == 5) {
        fill_disk(length);
    } else if (kind == 6) {
        stop_engine(length);
    } else if (kind < 9 && job->template.service_count > 0 && chance(700)) {
        hit_sidecar(job);
    } else if (kind < 9) {
        hit_box(job);
    } else if (kind == 9 && running_command(job) != NULL) {
        starve(job, running_command(job) - job->commands);
    } else if (kind == 10) {
        world.scheduler_away_until = world.now + length;
    } else if (kind == 11) {
        job->cancelled = true;
    } else if (kind == 12 && job->routes_open) {
        job->troubled = true;
        tell(job, (struct bf_attempt_event){
                      .kind = BF_ON_FAULT, .fault = BF_FAULT_PROVIDER, .text = "502"});
    } else if (kind != 12 && job->order.ends != BF_ENDS_WITH_STEPS) {
        leave_as_client(job);
    } else {
        reclaim_host();
    }
}

static bool is_at_peace(void)
{
    for (const struct job *job = world.jobs; job < world.jobs + world.job_count; job++)
        if (!job->ordered || job->attempt != NULL || job->has_folder || job->exists)
            return false;
    return world.process != 0;
}

static bool runs_verifier_with_sidecars(const struct job *job)
{
    return job->attempt != NULL && job->attempt->state == BF_ATTEMPT_RUNNING &&
           job->template.service_count > 0 &&
           job->attempt->checkpoint.step == bf_template_find_step(&job->template, "verifier");
}

static void hit_sidecar_soon(struct job *job, BF_UNUSED int64_t detail)
{
    hit_sidecar(job);
}

/* Mishaps come at changes of state, so that a state that lasts a moment gets as many as any. */
static void play(void)
{
    static char *names[MAX_JOBS] = {"a", "b", "c", "d"};
    world.slowness = chance(500) ? (int)draw(0, 200) : 0;
    world.job_count = (size_t)draw(1, MAX_JOBS);
    for (size_t i = 0; i < world.job_count; i++)
        plan_job(&world.jobs[i], names[i]);
    start_worker(NULL, 0);
    enum bf_attempt_state seen[MAX_JOBS] = {0};
    int64_t mishaps = draw(0, 5);
    while (!is_at_peace() && world.now < BEGINNING_MS + LONGEST_MS && play_next()) {
        for (size_t i = 0; i < world.job_count; i++) {
            struct job *job = &world.jobs[i];
            serve_worker(job);
            bool moved = job->attempt != NULL && job->attempt->state != seen[i];
            seen[i] = job->attempt != NULL ? job->attempt->state : BF_ATTEMPT_NEW;
            int odds = seen[i] == BF_ATTEMPT_RUNNING || job->restarted ? 120 : 30;
            if (moved && seen[i] == BF_ATTEMPT_SALVAGING && chance(300))
                kill_worker(NULL, draw(1, 500)); /* too few histories get here for chance alone */
            if (moved && runs_verifier_with_sidecars(job) && chance(100))
                after(1, hit_sidecar_soon, job, 0); /* likewise */
            if (mishaps > 0 && chance(moved ? odds : 1)) {
                mishaps--;
                have_mishap(job);
            }
        }
    }
    check_end();
}

static void play_seed(uint64_t seed, bool traced)
{
    world = (struct world){.seed = seed, .chance = seed, .now = BEGINNING_MS, .traced = traced};
    play();
    for (struct job *job = world.jobs; job < world.jobs + world.job_count; job++) {
        free(job->checkpoint);
        free(job->result);
        free(job->reported);
    }
    bf_admission_free(world.admission);
    forget_events();
    forget_tasks();
}

/* Histories that never reach the hard cases would prove nothing. */
static bool show_tally(uint64_t count)
{
    bool is_thorough = tally.refusals > 0 && tally.unused_boxes > 0 && tally.held_turns > 0;
    int64_t kills = 0;
    for (int state = BF_ATTEMPT_ACCEPTING; state < BF_ATTEMPT_STATES; state++) {
        kills += tally.kills_in[state];
        is_thorough &= tally.kills_in[state] > 0;
        if (tally.kills_in[state] == 0 && count >= 1000)
            printf("No worker was killed in state %d.\n", state);
    }
    printf("%" PRIu64 " histories, %" PRId64 " events, %" PRId64
           " attempts that lost their worker, %" PRId64 " turns held.\n"
           "%" PRId64 " refused, %" PRId64 " with no fault",
           count, tally.events, kills, tally.held_turns, tally.refusals,
           tally.faults[BF_FAULT_NONE]);
    for (int kind = BF_FAULT_ENGINE; kind <= BF_FAULT_CANCELLED; kind++) {
        printf(", %" PRId64 " %s", tally.faults[kind], bf_fault_names[kind]);
        is_thorough &= tally.faults[kind] > 0;
    }
    printf(".\n");
    return is_thorough;
}

static char seed_note[64];

/* For the attempt's own invariant, and for the sanitizers. */
static void name_seed(BF_UNUSED int number)
{
    (void)!write(STDOUT_FILENO, seed_note, sizeof seed_note - 1);
    _Exit(1);
}

int main(int argc, char **argv)
{
    uint64_t count = argc > 1 ? strtoull(argv[1], NULL, 10) : 2000;
    uint64_t first = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    (void)signal(SIGABRT, name_seed);
    BF_JSON *names = secret_env = cJSON_CreateObject();
    bf_json_set_text(names, "KEY", "KEY");
    for (uint64_t seed = first; seed < first + count; seed++) {
        (void)snprintf(seed_note, sizeof seed_note,
                       "FAILED with seed %-20" PRIu64 " in an assertion         \n", seed);
        play_seed(seed, count == 1);
    }
    return !show_tally(count) && count >= 1000;
}

/* Makes a sanitizer's report end in name_seed. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "abort_on_error=1:quarantine_size_mb=16";
}
