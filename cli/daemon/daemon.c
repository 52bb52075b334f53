#include "cli/daemon/daemon.h"

#include "base/files.h"
#include "base/log.h"
#include "base/socket.h"
#include "base/units.h"
#include "base/version.h"
#include "bench/live/plan.h"
#include "bench/live/verdict.h"
#include "bench/service/service.h"
#include "bench/web/service.h"
#include "scheduler/local/home.h"
#include "scheduler/local/local.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

enum { LOCK_WAIT_MS = 60000, LOCK_RETRY_MS = 10 };

struct daemon {
    const struct bf_daemon_options *options;
    uv_loop_t loop;
    uv_signal_t signals[2];
    char *blobs;
    char *socket;
    struct bf_service *service;
    struct bf_http_api *api;
    struct bf_run_service *runs;
    struct bf_web_service *pages;
    struct bf_local *local;
};

static bool is_local(const struct daemon *daemon)
{
    return daemon->options->listen == NULL;
}

static bool someone_listens(const struct daemon *daemon)
{
    struct bf_err ignored;
    BF_CLOSE int fd = bf_connect_unix(daemon->socket, &ignored);
    return fd >= 0;
}

/* Fails with BF_ECONFLICT if another scheduler serves this folder. One that is starting or
 * stopping is waited for, and an idle local one makes way for a fleet's. */
static int take_lock(const struct daemon *daemon, int lock, struct bf_err *err)
{
    const char *home = daemon->options->home;
    int64_t deadline = bf_monotonic_ms() + LOCK_WAIT_MS;
    while (flock(lock, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return bf_fail(
                err, BF_EINPUT,
                "files in %s cannot be locked; name a folder on a local disk with --home", home);
        if (someone_listens(daemon) && (is_local(daemon) || (bf_daemon_ask_to_stop(home, err) < 0 &&
                                                             err->code != BF_EUNREACHABLE)))
            return bf_fail(err, BF_ECONFLICT,
                           "another scheduler is using %s; stop it, or name another --home", home);
        if (bf_monotonic_ms() > deadline)
            return bf_fail(err, BF_EUNREACHABLE,
                           "a scheduler holds %s/" BF_HOME_SCHEDULER_LOCK " and does not answer",
                           home);
        (void)usleep(LOCK_RETRY_MS * 1000);
    }
    return 0;
}

static void on_group_changed(void *context, const char *group)
{
    struct daemon *daemon = context;
    if (daemon->runs == NULL)
        return;
    bf_run_service_changed(daemon->runs, group);
    bf_api_group_changed(daemon->api, group);
}

static void on_worker_joined(void *context)
{
    struct daemon *daemon = context;
    if (daemon->local != NULL)
        bf_local_worker_joined(daemon->local);
}

static void leave(void *context)
{
    uv_stop(&((struct daemon *)context)->loop);
}

static void on_signal(uv_signal_t *handle, BF_UNUSED int number)
{
    uv_stop(handle->loop);
}

static int listen_for_fleet(struct daemon *daemon, struct bf_err *err)
{
    const struct bf_daemon_options *options = daemon->options;
    BF_FREE char *url =
        bf_api_listen_tcp(daemon->api, options->listen, options->cert_file, options->key_file, err);
    if (url == NULL)
        return -1;
    bf_log(BF_INFO, "listening on %s; client.token and worker.token are in %s", url, options->home);
    return 0;
}

static cJSON *hosts_of(void *service)
{
    return bf_service_hosts(service);
}

static int start(struct daemon *daemon, struct bf_err *err)
{
    const char *home = daemon->options->home;
    struct bf_service_options for_service = {.home = home,
                                             .blobs = daemon->blobs,
                                             .lease_seconds = daemon->options->lease_seconds,
                                             .local = is_local(daemon),
                                             .group_changed = on_group_changed,
                                             .context = daemon};
    struct bf_api_options for_api = {.home = home,
                                     .blobs = daemon->blobs,
                                     .local = is_local(daemon),
                                     .plan_box = bf_live_plan,
                                     .plan_verifier = bf_live_plan_verifier,
                                     .judge_box = bf_live_judge,
                                     .describe_task = bf_live_current_task,
                                     .note_progress = bf_live_note_progress,
                                     .worker_joined = is_local(daemon) ? on_worker_joined : NULL,
                                     .context = daemon};
    if ((daemon->service = bf_service_open(&daemon->loop, &for_service, err)) == NULL ||
        (daemon->api = bf_api_new(&daemon->loop, daemon->service, &for_api, err)) == NULL)
        return -1;
    daemon->runs =
        bf_run_service_new(&daemon->loop, bf_service_verbs(daemon->service),
                           bf_service_database(daemon->service), daemon->blobs, daemon->socket);
    bf_run_service_serve(daemon->runs, bf_api_server(daemon->api));
    struct bf_web_setup for_pages = {bf_run_service_store(daemon->runs),
                                     bf_service_verbs(daemon->service), hosts_of, daemon->service};
    daemon->pages = bf_web_service_new(&daemon->loop, bf_api_server(daemon->api), &for_pages);
    if (bf_api_listen_unix(daemon->api, daemon->socket, err) < 0)
        return -1;
    if (!is_local(daemon))
        return listen_for_fleet(daemon, err);
    daemon->local = bf_local_new(home, daemon->service, daemon->api, leave, daemon, err);
    return daemon->local != NULL ? 0 : -1;
}

static void stop(struct daemon *daemon)
{
    struct bf_run_service *runs = BF_TAKE(daemon->runs);
    if (daemon->api != NULL)
        bf_api_close(daemon->api);
    (void)unlink(daemon->socket);
    bf_local_free(BF_TAKE(daemon->local));
    if (runs != NULL)
        bf_run_service_stop(runs);
    if (daemon->pages != NULL)
        bf_web_service_stop(daemon->pages);
    if (daemon->service != NULL)
        bf_service_close(daemon->service);
    for (size_t i = 0; i < BF_COUNT(daemon->signals); i++)
        uv_unref((uv_handle_t *)&daemon->signals[i]);
    (void)uv_run(&daemon->loop, UV_RUN_DEFAULT);
    if (daemon->pages != NULL)
        bf_web_service_free(daemon->pages);
    if (runs != NULL)
        bf_run_service_free(runs);
    bf_api_free(daemon->api);
}

static void watch_signals(struct daemon *daemon)
{
    static const int numbers[] = {SIGTERM, SIGINT};
    for (size_t i = 0; i < BF_COUNT(numbers); i++) {
        (void)uv_signal_init(&daemon->loop, &daemon->signals[i]);
        (void)uv_signal_start(&daemon->signals[i], on_signal, numbers[i]);
    }
}

static void close_loop(struct daemon *daemon)
{
    for (size_t i = 0; i < BF_COUNT(daemon->signals); i++)
        uv_close((uv_handle_t *)&daemon->signals[i], NULL);
    (void)uv_run(&daemon->loop, UV_RUN_DEFAULT);
    (void)uv_loop_close(&daemon->loop);
}

static int serve(struct daemon *daemon, struct bf_err *err)
{
    /* Reports and the checking of uploads are long, and must not hold up short reads. */
    (void)setenv("UV_THREADPOOL_SIZE", is_local(daemon) ? "8" : "32", 0);
    bf_raise_fd_limit();
    int failure = uv_loop_init(&daemon->loop);
    if (failure < 0)
        return bf_fail(err, -failure, "start the scheduler");
    watch_signals(daemon);
    int result = start(daemon, err);
    if (result == 0) {
        bf_log(BF_INFO, "boxfleet " BF_VERSION " has started");
        if (is_local(daemon))
            (void)close(BF_DAEMON_READY_FD);
        (void)uv_run(&daemon->loop, UV_RUN_DEFAULT);
        bf_log(BF_INFO, "stopping");
    }
    stop(daemon);
    close_loop(daemon);
    return result;
}

static int lock_and_serve(struct daemon *daemon, struct bf_err *err)
{
    const char *home = daemon->options->home;
    if (bf_home_prepare(home, err) < 0)
        return -1;
    BF_CLOSE int lock = bf_home_open_lock(home, BF_HOME_SCHEDULER_LOCK, err);
    if (lock < 0)
        return -1;
    if (take_lock(daemon, lock, err) == 0)
        return serve(daemon, err);
    /* Of several commands that each started a scheduler, all use the one that won. */
    return is_local(daemon) && err->code == BF_ECONFLICT ? 0 : -1;
}

int bf_daemon_run(const struct bf_daemon_options *options, struct bf_err *err)
{
    BF_FREE char *blobs = bf_path_join(options->home, BF_HOME_BLOBS);
    BF_FREE char *socket = bf_path_join(options->home, BF_HOME_SOCKET);
    struct daemon daemon = {.options = options, .blobs = blobs, .socket = socket};
    if (is_local(&daemon) && fcntl(BF_DAEMON_READY_FD, F_SETFD, FD_CLOEXEC) < 0)
        return bf_fail(err, BF_EINPUT, "commands start the local scheduler themselves");
    bf_log_as_daemon("scheduler");
    int result = lock_and_serve(&daemon, err);
    if (result < 0 && is_local(&daemon))
        (void)bf_write_all(BF_DAEMON_READY_FD, err, sizeof *err);
    return result;
}
