/* One worker in one thread, on a made-up clock. Its attempts and its admission are the real ones.
 * The disk, the engine, the inits, the gateway, the clients and the scheduler are fakes, which fail
 * on purpose. All chance comes from the seed, so a history can be played again. */
#pragma once

#include "scheduler/core/heap.h"
#include "worker/attempt/attempt.h"

enum { MAX_JOBS = 4, MAX_STEPS = 10, MAX_SIDECARS = 2, MAX_COMMANDS = 512, EXIT_KILLED = 137 };
#define DISK_LIMIT 1000
#define LAST_REQUEST_MS 200000

/* What a step does if it is left alone. */
enum fate { PASSES, FAILS, TIMES_OUT, HITS_MEMORY, WRECKS, OVERSPENDS, FILLS_DISK, FATES };

struct command {
    size_t step;
    bool known; /* to the init, which forgets it once its end is acknowledged */
    bool running;
    bool overdue; /* it would have ended, but waits for its model */
    int starved;  /* for so many tenths of a second */
    struct bf_stream_end end;
};

enum sidecar_fate { SERVES, NEVER_HEALTHY, CRASHES_ONCE, KILLS_ITS_INIT, SIDECAR_FATES };

struct fake_sidecar {
    struct bf_sandbox_state sandbox;
    struct bf_counters counters;
    struct command program;
    int64_t program_id;
    int starts;
    bool linked;    /* these three die with the worker's process */
    int64_t wanted; /* the id of the program that it is asked for */
    int64_t check;
};

struct job {
    /* The plan. */
    struct bf_order order;
    struct bf_template template;
    struct bf_step steps[MAX_STEPS];
    enum fate fates[MAX_STEPS];
    const struct bf_step *checks;
    enum sidecar_fate database_fate;
    bool has_secrets;
    bool hits_own_limit;
    bool image_vanishes; /* once, between its fetch and its use */
    bool outputs_get_lost;

    /* The disk. */
    bool has_folder;
    bool has_record;
    char *checkpoint;
    char *result;
    bool has_exit[MAX_STEPS]; /* in that step's transcript */
    struct bf_stream_end exits[MAX_STEPS];
    int64_t disk_idle_at;

    /* The sandbox and its init. */
    bool exists;
    bool has_network;
    struct bf_sandbox_state sandbox;
    struct bf_counters counters;
    struct command commands[MAX_COMMANDS];
    struct fake_sidecar sidecars[MAX_SIDECARS];

    /* These die with the worker's process. */
    struct bf_attempt *attempt;
    bool acting;
    int64_t timer_at;
    bool listening;
    bool linked;
    struct bf_action work; /* that the init is wanted for */
    bool work_sent;
    int64_t works; /* counts them, so that one which was dropped is not answered */
    enum bf_model_wait call;
    bool routes_open;

    /* What has really happened. */
    bool ordered;
    bool restarted;
    int starts[MAX_STEPS];
    bool had_turn;     /* for a step that runs programs */
    bool asked_to_run; /* an init was, for any program */
    bool owed_retry;   /* it had run nothing when its host was reclaimed */
    bool troubled;     /* by the host or the provider */
    bool fleeting;     /* the evidence of that is only in the worker's memory */
    bool unseen;       /* and no process that had it lived to judge */
    bool was_healthy;
    bool seeded;
    bool sidecar_was_hit; /* by the host, while a step ran */
    bool cancelled;
    bool disk_refused; /* its folder */
    bool stored;       /* or the disk would not have it */
    bool unstored;     /* the latter */
    bool delivered;
    bool vouched_for; /* by a request */
    char *reported;
    bool over;
};

struct world {
    uint64_t seed;
    uint64_t chance;
    int64_t now;
    bool traced;
    struct bf_heap events;
    int slowness; /* chances are in thousandths */
    int64_t disk_full_until;
    int64_t engine_down_until;
    int64_t scheduler_away_until;
    struct job jobs[MAX_JOBS];
    size_t job_count;

    int64_t process; /* its number; 0 while the worker is down */
    int64_t processes;
    int64_t requests;
    struct bf_admission *admission;
    struct bf_host_signs signs;
};

/* Over all histories. */
struct tally {
    int64_t events;
    int64_t kills_in[BF_ATTEMPT_STATES];
    int64_t faults[BF_FAULT_MAX_COST + 1];
    int64_t refusals;
    int64_t unused_boxes; /* that were up when their host was reclaimed */
    int64_t held_turns;
};

extern struct world world;
extern struct tally tally;

typedef void happening(struct job *job, int64_t detail);

/* world.c */
void after(int64_t delay_ms, happening *happen, struct job *job, int64_t detail);
/* The same, unless the worker's present process has died by then. */
void in_process(int64_t delay_ms, happening *happen, struct job *job, int64_t detail);
/* False if nothing is left to happen. */
bool play_next(void);
void forget_events(void);
/* Draw in at most one argument of a call: compilers differ in their order, and so would a seed. */
int64_t draw(int64_t low, int64_t high);
bool chance(int thousandths);
/* Usually short, and now and then as long as that. */
int64_t lag(int64_t longest_ms);
void trace(const struct job *job, const char *fmt, ...) BF_PRINTF(2);
void fail(const struct job *job, const char *fmt, ...) BF_PRINTF(2) __attribute__((noreturn));
#define require(job, condition, ...) ((condition) ? (void)0 : fail(job, __VA_ARGS__))

/* box.c: the sandbox, its init and what runs there. */
void start_box(struct job *job);
void stop_box(struct job *job, int64_t exit_code);
/* The command of a step that runs now, or NULL. */
struct command *running_command(struct job *job);
void end_command(struct command *command, enum bf_step_end end, int64_t exit_code);
void kill_for_memory(struct job *job, bool at_own_limit);
/* Lets the init dial, and serve what it is wanted for. */
void serve_worker(struct job *job);
happening come_as_client;
void leave_as_client(struct job *job);

/* sidecars.c */
/* Gives the job some, and returns the step that starts them. */
struct bf_step plan_sidecars(struct job *job);
void start_sidecars(struct job *job);
void stop_sidecar(struct job *job, size_t index, int64_t exit_code);
void hit_sidecar(struct job *job);
void read_sidecars(struct job *job);
void ask_of_sidecar(struct job *job, const struct bf_action *action);
void forget_sidecars(struct job *job);
void serve_sidecars(struct job *job);

/* worker.c: what worker/runner and worker/sync do. */
void tell(struct job *job, struct bf_attempt_event event);
void answer(struct job *job, enum bf_action_kind action, struct bf_attempt_event event);
void read_counters(struct job *job);
const struct bf_err *disk_error(void);
void read_disks(void);
void forget_tasks(void);
happening start_worker, kill_worker, send_order;

/* checks.c */
void check_command_start(const struct job *job, const struct bf_action *run);
/* Of a live box's client, as its attempt knows them. */
int requests_so_far(const struct job *job);
void check_played(const struct job *job);
void check_kills_settled(const struct job *job);
void check_report(struct job *job, const struct bf_attempt_report *report);
void check_discard(const struct job *job);
void check_end(void);
