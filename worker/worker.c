#include "worker/worker.h"

#include "base/log.h"
#include "base/socket.h"
#include "base/units.h"
#include "project/git.h"
#include "worker/collect.h"
#include "worker/sandbox/engines.h"
#include "worker/sync/uplink.h"

#include <malloc.h>
#include <signal.h>
#include <unistd.h>

static const int handled_signals[] = {SIGTERM, SIGINT, SIGUSR1, SIGUSR2, SIGURG};

enum phase {
    WORKING,
    DRAINING, /* its attempts are yet to be acknowledged */
    LEAVING,  /* it is telling the scheduler */
    ALONE,    /* it has no scheduler, and ends what is under way */
    STOPPED,
};

struct worker {
    uv_loop_t loop;
    struct bf_worker_host host;
    struct bf_trash *trash;
    struct bf_cache *cache;
    struct bf_admission *admission;
    struct bf_gateway *gateway;
    struct bf_runners *runners;
    struct bf_uplink *uplink;

    enum phase phase;
    bool signalled;
    int64_t give_back_at; /* monotonic; 0 for never */
    int64_t busy_at;
    struct bf_collection collection;
    struct bf_timer *review;
    uv_signal_t signals[BF_COUNT(handled_signals)];
    uv_poll_t parent;
    bool watches_parent;
    int status;
    struct bf_err *err;
};

struct bf_budget bf_worker_budget(const struct bf_worker_config *config,
                                  const struct bf_engine_facts *engine)
{
    int64_t reserve = engine->memory_bytes / 16;
    if (reserve < 512 * BF_MIB)
        reserve = engine->memory_bytes < 2 * BF_GIB ? engine->memory_bytes / 4 : 512 * BF_MIB;
    int64_t memory = (engine->memory_bytes - reserve) / BF_MIB * BF_MIB;
    return (struct bf_budget){
        .cpus = config->cpus > 0 ? config->cpus : (double)engine->cpus,
        .memory_bytes = config->memory_bytes > 0 ? config->memory_bytes : memory,
        .machine_bytes = engine->memory_bytes,
        .measured = config->measured,
    };
}

static void changed(void *context)
{
    struct worker *worker = context;
    if (worker->review != NULL && !bf_timer_running(worker->review))
        bf_timer_start(worker->review, 0);
}

static void holds(void *context, const char *name, bool held)
{
    struct worker *worker = context;
    if (worker->uplink != NULL)
        bf_uplink_holds(worker->uplink, name, held);
}

static void go_alone(void *context)
{
    struct worker *worker = context;
    worker->phase = ALONE;
    changed(worker);
}

static void rejected(void *context, const struct bf_err *err)
{
    struct worker *worker = context;
    worker->status = -1;
    *worker->err = *err;
    go_alone(worker);
}

static void drain(struct worker *worker, const char *why)
{
    if (worker->phase != WORKING)
        return;
    bf_log(BF_INFO, "%s: leaving after %zu attempts", why, bf_runners_count(worker->runners));
    worker->phase = DRAINING;
    bf_uplink_drain(worker->uplink);
    changed(worker);
}

static void stop(struct worker *worker)
{
    worker->phase = STOPPED;
    for (size_t i = 0; i < BF_COUNT(handled_signals); i++) {
        uv_close((uv_handle_t *)&worker->signals[i], NULL);
        signal(handled_signals[i], SIG_IGN);
    }
    if (worker->watches_parent)
        uv_close((uv_handle_t *)&worker->parent, NULL);
    bf_timer_free(BF_TAKE(worker->review));
    bf_runners_close(worker->runners);
    bf_gateway_free(worker->gateway);
    bf_admission_free(worker->admission);
    bf_cache_close(worker->cache);
    bf_trash_free(worker->trash);
}

static void review(void *context)
{
    struct worker *worker = context;
    size_t attempts = bf_runners_count(worker->runners);
    double idle_seconds = worker->host.config->idle_seconds;
    int64_t now = bf_monotonic_ms();
    if (attempts > 0)
        worker->busy_at = now;
    if (idle_seconds > 0 && (double)(now - worker->busy_at) >= idle_seconds * 1000)
        drain(worker, "it has been idle");
    if (worker->give_back_at != 0 && now >= worker->give_back_at)
        bf_runners_give_back(worker->runners);
    if (worker->phase == DRAINING && attempts == 0) {
        worker->phase = LEAVING;
        bf_uplink_leave(worker->uplink, go_alone);
    }
    if (worker->phase == ALONE && worker->uplink != NULL) {
        bf_uplink_free(BF_TAKE(worker->uplink));
        bf_runners_abandon(worker->runners);
        bf_cache_wind_down(worker->cache);
        bf_trash_hurry(worker->trash);
    }
    bf_collection_go_on(&worker->collection);
    if (worker->uplink != NULL)
        bf_uplink_poke(worker->uplink);
    else if (!bf_runners_busy(worker->runners) && !bf_cache_busy(worker->cache) &&
             !bf_trash_busy(worker->trash) && worker->collection.phase == BF_GC_IDLE)
        stop(worker);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct worker *worker = handle->data;
    if (number == SIGURG) {
        bf_collection_begin(&worker->collection);
        return;
    }
    /* The boxes may have had the signal too, so nothing that they do from now on can be judged. */
    if (worker->host.shares_signals && (number != SIGUSR1 || !worker->host.config->local)) {
        worker->give_back_at = bf_monotonic_ms();
        drain(worker, "its Slurm job was signalled");
        bf_runners_give_back(worker->runners);
        return;
    }
    double grace_seconds = worker->host.config->grace_seconds;
    /* Whoever takes the host away may say so twice, and no next worker is coming. */
    if (number == SIGTERM && worker->signalled && grace_seconds > 0)
        return;
    /* All that the next worker needs is on disk at every moment, as it must be for kill -9. */
    if (number == SIGUSR1 || worker->signalled) {
        bf_log(BF_INFO, "exiting at once; the next worker here adopts the boxes");
        _exit(0);
    }
    worker->signalled = true;
    if (grace_seconds > 0)
        worker->give_back_at = bf_monotonic_ms() + (int64_t)(grace_seconds * 1000);
    drain(worker, "it was told to stop");
}

static void on_parent(uv_poll_t *handle, BF_UNUSED int status, BF_UNUSED int events)
{
    char byte = 0;
    if (read(STDIN_FILENO, &byte, 1) > 0)
        return;
    uv_poll_stop(handle);
    go_alone(handle->data);
}

static void listen_for_ends(struct worker *worker)
{
    for (size_t i = 0; i < BF_COUNT(handled_signals); i++) {
        uv_signal_init(&worker->loop, &worker->signals[i]);
        worker->signals[i].data = worker;
        uv_signal_start(&worker->signals[i], on_signal, handled_signals[i]);
    }
    worker->watches_parent = worker->host.config->local &&
                             uv_poll_init(&worker->loop, &worker->parent, STDIN_FILENO) == 0;
    worker->parent.data = worker;
    if (worker->watches_parent)
        uv_poll_start(&worker->parent, UV_READABLE | UV_DISCONNECT, on_parent);
}

/* Otherwise its lack would show only after an agent's work, and cost each trial all its attempts.
 */
static int check_git(struct bf_err *err)
{
    BF_PROCESS git = {0};
    if (bf_git("/dev/null", (const char *[]){"--version", NULL}, &git, err) == 0)
        return 0;
    err->code = BF_EINPUT;
    return bf_wrap(err, "install git on this machine");
}

static void introduce(const struct bf_worker_host *host, struct bf_budget budget)
{
    bf_log(BF_INFO, "worker %s offers %g CPUs and %s, admitting by %s", host->config->name,
           budget.cpus, bf_show_size(budget.memory_bytes).text,
           budget.measured ? "measured use" : "declared size");
    bf_engine_warn_of_limits(host->engine, &host->engine->facts.unenforced);
}

static int assemble(struct worker *worker, struct bf_err *err)
{
    static const struct bf_cache_events cache_events = {.holds = holds, .changed = changed};
    struct bf_worker_host *host = &worker->host;
    struct bf_budget budget = bf_worker_budget(host->config, &host->engine->facts);
    budget.starts = (int64_t)host->queues[BF_QUEUE_MAKE].width;
    introduce(host, budget);

    worker->review = bf_timer_new(host->loop, review, worker);
    worker->trash = bf_trash_new(host, changed, worker);
    worker->cache = bf_cache_open(host, worker->trash, &cache_events, worker);
    worker->collection = (struct bf_collection){.host = host,
                                                .cache = worker->cache,
                                                .trash = worker->trash,
                                                .changed = changed,
                                                .context = worker};
    worker->admission = bf_admission_new(budget);
    worker->gateway = bf_gateway_new(host->loop, host->config->no_loopback);
    struct bf_runners_setup runners = {
        host, worker->cache, worker->trash, worker->admission, worker->gateway, changed, worker};
    worker->runners = bf_runners_open(&runners, err);
    if (worker->runners == NULL)
        return -1;
    struct bf_uplink_setup uplink = {
        host, worker->runners, worker->cache, worker->admission, worker->gateway, rejected, worker};
    worker->uplink = bf_uplink_new(&uplink);
    bf_trash_empty(worker->trash);
    listen_for_ends(worker);
    return 0;
}

/* At boot a fleet's worker may come up before its engine. Any other failure is left to the start.
 */
static void await_engine(const struct bf_worker_config *config)
{
    for (bool said = false; !config->local; said = true, (void)sleep(1)) {
        struct bf_err err;
        BF_ENGINE *engine = bf_engine_open(config->engine, config->home, &err);
        if (engine != NULL || err.code != BF_EUNREACHABLE)
            return;
        if (!said)
            bf_log(BF_WARNING, "waiting for the engine: %s", err.msg);
    }
}

int bf_worker_run(const struct bf_worker_config *config, struct bf_err *err)
{
    /* Each of our many threads would otherwise keep a heap of its own. */
    mallopt(M_ARENA_MAX, 2);
    bf_raise_fd_limit();
    signal(SIGPIPE, SIG_IGN);

    await_engine(config);

    /* Static, since after a failure threads may use it until the process has exited. */
    static struct worker worker;
    worker = (struct worker){.err = err, .busy_at = bf_monotonic_ms()};
    uv_loop_init(&worker.loop);
    BF_FREE char *folder = bf_worker_host_folder(config);
    if (bf_worker_host_open(&worker.host, &worker.loop, config, folder, err) < 0 ||
        check_git(err) < 0)
        return -1;
    bf_log_as_daemon("worker");
    if (assemble(&worker, err) < 0)
        return -1;
    uv_run(&worker.loop, UV_RUN_DEFAULT);
    uv_loop_close(&worker.loop);
    bf_worker_host_close(&worker.host);
    return worker.status;
}
