#include "base/embedded.h"
#include "base/hash.h"
#include "base/http_client.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "proto/token.h"
#include "scheduler/local/home.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

#define WANTED_METRIC "\nboxfleet_hosts_wanted "

enum { MAX_JOBS = 10000, MAX_FAILURES = 3, PATIENCE_SECONDS = 120 };

extern const struct bf_embedded bf_slurm_scripts[];

static const struct bf_option options[] = {
    {.name = "max-jobs",
     .value = "N",
     .help = "with up: the maximum number of pending and running jobs"},
    {.name = "interval", .value = "TIME", .help = "with up: the polling interval (default: 30s)"},
    {0},
};

/* Slurm's queue is the only record of the jobs, so a later `slurm up` takes them over. */
struct slurm_supply {
    struct bf_address scheduler;
    const struct bf_strings *sbatch_options;
    char *job_name; /* the same for all jobs of one scheduler */
    char *token_file;
    int64_t max_jobs;
    int64_t first_job; /* that this command submitted; 0 for none */
};

struct slurm_queue {
    int64_t jobs; /* this and the next: waiting or running */
    int64_t nodes;
    int64_t running;
    int64_t failed; /* of this command's own, for as long as Slurm remembers them */
    int64_t last_failed;
    int64_t last_pending;
    int64_t last_pending_nodes;
};

static int ask_hosts_wanted(const struct slurm_supply *supply, int64_t *wanted, struct bf_err *err)
{
    BF_FREE char *url = bf_format("%s/metrics", supply->scheduler.url);
    struct bf_http_request request = {
        .url = url, .peer = supply->scheduler.peer, .timeout_seconds = PATIENCE_SECONDS};
    BF_HTTP_REPLY reply = {0};
    if (bf_http_perform(NULL, &request, &reply, err) < 0 || bf_http_check(&reply, err) < 0)
        return -1;
    const char *line = strstr(bf_buffer_text(&reply.body), WANTED_METRIC);
    if (line == NULL)
        return bf_fail(err, BF_EINPUT, "%s does not say how many hosts it wants; upgrade it",
                       supply->scheduler.url);
    *wanted = strtoll(line + strlen(WANTED_METRIC), NULL, 10);
    return 0;
}

static int call_slurm(struct bf_process *process, struct bf_err *err)
{
    process->timeout_seconds = PATIENCE_SECONDS;
    if (bf_process_check(process, err) == 0)
        return 0;
    if (err->code == ENOENT)
        bf_err_set(err, BF_EINPUT, "%s is not on PATH; run this on a login node", process->argv[0]);
    return -1;
}

/* A row has a job's id, its number of nodes and its state. */
static void count_job(const struct slurm_supply *supply, char *row, struct slurm_queue *queue)
{
    int64_t id = strtoll(row, &row, 10);
    int64_t nodes = strtoll(row, &row, 10);
    const char *state = bf_trim(row + strcspn(row, " ")); /* a range of nodes may end here */
    bool pending = bf_same(state, "PENDING");
    if (pending || bf_same(state, "RUNNING") || bf_same(state, "CONFIGURING") ||
        bf_same(state, "SUSPENDED")) {
        queue->jobs++;
        queue->nodes += nodes;
        queue->running += !pending;
    }
    if (pending) {
        queue->last_pending = id;
        queue->last_pending_nodes = nodes;
    }
    if (bf_same(state, "FAILED") && supply->first_job != 0 && id >= supply->first_job) {
        queue->failed++;
        queue->last_failed = id;
    }
}

static int read_queue(const struct slurm_supply *supply, struct slurm_queue *queue,
                      struct bf_err *err)
{
    BF_PROCESS squeue = {.argv = (const char *[]){"squeue", "--me", "--all", "--noheader", "--name",
                                                  supply->job_name, "--states=all", "--sort=i",
                                                  "--format=%A %D %T", NULL}};
    if (call_slurm(&squeue, err) < 0)
        return -1;
    BF_STRINGS rows = {0};
    bf_strings_split(&rows, bf_buffer_text(&squeue.out), "\n");
    *queue = (struct slurm_queue){0};
    for (size_t i = 0; i < rows.count; i++)
        count_job(supply, rows.items[i], queue);
    return 0;
}

static int submit(struct slurm_supply *supply, struct bf_err *err)
{
    BF_STRINGS argv = {0};
    bf_strings_add(&argv, "sbatch");
    bf_strings_extend(&argv, supply->sbatch_options);
    bf_strings_addf(&argv, "--job-name=%s", supply->job_name);
    bf_strings_split(&argv, "--parsable /dev/stdin --scheduler", " ");
    bf_strings_add(&argv, supply->scheduler.url);
    bf_strings_addf(&argv, "--token-file=%s", supply->token_file);
    BF_PROCESS sbatch = {.argv = (const char *const *)argv.items,
                         .input = bf_slurm_scripts->data,
                         .input_length = bf_slurm_scripts->size};
    if (call_slurm(&sbatch, err) < 0)
        return -1;
    int64_t id = strtoll(bf_buffer_text(&sbatch.out), NULL, 10);
    if (id <= 0)
        return bf_fail(err, BF_EINPUT, "sbatch printed no job id; check the options after --");
    supply->first_job = supply->first_job != 0 ? supply->first_job : id;
    bf_log(BF_INFO, "Submitted job %lld.", (long long)id);
    return 0;
}

/* A job that has just started is spared. It leaves by itself when it has been idle. */
static int cancel_pending(int64_t job, struct bf_err *err)
{
    BF_FREE char *id = bf_format("%lld", (long long)job);
    BF_PROCESS scancel = {.argv = (const char *[]){"scancel", "--state=PENDING", id, NULL}};
    if (call_slurm(&scancel, err) < 0)
        return -1;
    bf_log(BF_INFO, "Cancelled job %s, which was waiting and is no longer needed.", id);
    return 0;
}

/* The changes are bounded too, so that jobs which end at once cannot flood Slurm. */
static int adjust(struct slurm_supply *supply, struct bf_err *err)
{
    int64_t wanted = 0;
    if (ask_hosts_wanted(supply, &wanted, err) < 0)
        return -1;
    for (int64_t changes = 0; changes < supply->max_jobs; changes++) {
        struct slurm_queue queue;
        if (read_queue(supply, &queue, err) < 0)
            return -1;
        bool too_few = queue.nodes < wanted && queue.jobs < supply->max_jobs;
        bool too_many =
            queue.last_pending != 0 &&
            (queue.jobs > supply->max_jobs || queue.nodes - queue.last_pending_nodes >= wanted);
        if (!too_few && !too_many)
            break;
        if (too_few && queue.failed >= MAX_FAILURES && queue.running == 0)
            return bf_fail(err, BF_EINPUT,
                           "%lld worker jobs have failed, and none runs; the output of job %lld "
                           "says why",
                           (long long)queue.failed, (long long)queue.last_failed);
        if ((too_few ? submit(supply, err) : cancel_pending(queue.last_pending, err)) < 0)
            return -1;
    }
    return 0;
}

/* Once a job has been submitted, a scheduler or a Slurm that is away is waited for. */
static int keep_up(struct slurm_supply *supply, double interval_seconds, struct bf_err *err)
{
    for (bool first = true;; first = false, uv_sleep((unsigned)(interval_seconds * 1000))) {
        if (adjust(supply, err) == 0)
            continue;
        if (first || err->code == BF_EINPUT || err->code == BF_EDENIED ||
            (supply->first_job == 0 && err->code != BF_EUNREACHABLE))
            return -1;
        bf_log(BF_WARNING, "%s; retrying", err->msg);
    }
}

static int read_options(const struct bf_arguments *arguments, int64_t *max_jobs, double *seconds,
                        struct bf_err *err)
{
    const char *limit = bf_arguments_value(arguments, "max-jobs");
    const char *interval = bf_arguments_value(arguments, "interval");
    if (limit == NULL || bf_cli_scheduler(arguments) == NULL ||
        !bf_arguments_has(arguments, "token-file"))
        return bf_fail(err, BF_EINPUT,
                       "`slurm up` needs --max-jobs N, --scheduler URL as the nodes reach it, and "
                       "--token-file with a worker.token that the nodes can read");
    if (bf_parse_integer(limit, 1, MAX_JOBS, max_jobs, err) < 0)
        return bf_wrap(err, "--max-jobs");
    if (interval != NULL && bf_parse_duration(interval, seconds, err) < 0)
        return bf_wrap(err, "--interval");
    return *seconds >= 1 && *seconds <= 3600
               ? 0
               : bf_fail(err, BF_EINPUT, "--interval must be between 1s and 1h");
}

static int up(const struct bf_arguments *arguments, struct bf_err *err)
{
    struct slurm_supply supply = {.sbatch_options = &arguments->trailing};
    const char *token_file = bf_arguments_value(arguments, "token-file");
    double interval_seconds = 30;
    if (read_options(arguments, &supply.max_jobs, &interval_seconds, err) < 0 ||
        bf_address_open(bf_cli_scheduler(arguments), token_file, &supply.scheduler, err) < 0)
        return -1;
    BF_FREE char *path = realpath(token_file, NULL);
    BF_FREE char *program = bf_own_program();
    const char *url = supply.scheduler.url;
    BF_FREE char *name = bf_format("boxfleet-%.8s", bf_sha256(url, strlen(url)).hex);
    supply.job_name = name;
    supply.token_file = path;
    setenv("BOXFLEET_PROGRAM", program, false);
    bf_log(BF_INFO, "Keeping up to %lld jobs named %s. Ctrl-C leaves them as they are.",
           (long long)supply.max_jobs, name);
    int status = path != NULL ? keep_up(&supply, interval_seconds, err)
                              : bf_fail(err, BF_EINPUT, "%s is not a file", token_file);
    bf_address_free(&supply.scheduler);
    return status;
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *action = arguments->words.items[0];
    if (bf_same(action, "up"))
        return up(arguments, err);
    if (!bf_same(action, "script") || arguments->given_count + arguments->trailing.count > 0)
        return bf_fail(err, BF_EINPUT, "use `slurm up` with its options, or `slurm script` alone");
    (void)fputs(bf_slurm_scripts->data, stdout);
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_slurm = {
    .name = "slurm",
    .topic = BF_TOPIC_FLEET,
    .usage = "up --scheduler URL --token-file FILE --max-jobs N [-- SBATCH-OPTIONS]\nscript",
    .summary = "submit and cancel Slurm worker jobs to match the queue",
    .details =
        "`up` runs until you stop it. It submits jobs while trials wait for a host, and cancels\n"
        "waiting jobs that are no longer needed. A job that has started ends when it is idle.\n"
        "The workers get your BOXFLEET_WORKER_* variables. `script` prints the jobs' script.",
    .examples = "boxfleet slurm up --scheduler https://head:7878 --token-file worker.token "
                "--max-jobs 8 -- --cpus-per-task 32 --mem 120G --time 8:00:00\n"
                "boxfleet slurm script > workers.sh",
    .options = {options},
    .no_json = true,
    .min_words = 1,
    .max_words = 1,
    .takes_command = true,
    .run = run,
};
