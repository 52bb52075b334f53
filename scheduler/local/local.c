#include "scheduler/local/local.h"

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "scheduler/local/child.h"
#include "scheduler/local/home.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

/* The last settings, so that boxes which outlive a scheduler are looked for on the same engine. */
#define SETTINGS_FILE "worker-settings.json"

enum { IDLE_SECONDS = 15, TICK_MS = 1000, FIRST_RESTART_MS = 100, LAST_RESTART_MS = 10000 };

struct bf_local {
    const char *home;
    uv_loop_t *loop;
    struct bf_service *service;
    struct bf_http_api *api;
    bf_callback *leave;
    void *context;

    int clients_lock;
    uint64_t idle_ms, busy_at;
    struct bf_timer *tick;

    cJSON *settings;
    struct bf_child *worker;
    bool joined;
    bool dismissed; /* it has the old settings, and is on its way out */
    struct bf_timer *restart;
    uint64_t restart_ms;
    struct bf_request **waiting; /* for it to join */
    size_t waiting_count;
    pid_t *users; /* the clients that asked for it */
    size_t user_count;
};

static void answer_waiting(struct bf_local *local, const struct bf_err *err)
{
    for (size_t i = 0; i < local->waiting_count; i++)
        bf_answer_done(local->waiting[i], err);
    free(BF_TAKE(local->waiting));
    local->waiting_count = 0;
}

/* Forgets the users that have ended, and the one given. */
static void prune_users(struct bf_local *local, pid_t except)
{
    BF_FREE pid_t *old = BF_TAKE(local->users);
    size_t count = local->user_count;
    local->user_count = 0;
    for (size_t i = 0; i < count; i++)
        if (old[i] != except && kill(old[i], 0) == 0)
            *BF_APPEND(local->users, local->user_count) = old[i];
}

static bool worker_is_needed(struct bf_local *local, pid_t except)
{
    prune_users(local, except);
    return local->user_count > 0 || !bf_service_idle(local->service);
}

static void start_worker(struct bf_local *local);

static void on_worker_exit(void *context, const struct bf_err *err)
{
    struct bf_local *local = context;
    bool expected = local->dismissed;
    local->worker = NULL;
    local->joined = local->dismissed = false;
    if (expected) {
        start_worker(local);
        return;
    }
    bf_log(BF_WARNING, "%s", err->msg);
    answer_waiting(local, err);
    bf_timer_start(local->restart, local->restart_ms);
    local->restart_ms =
        local->restart_ms * 2 < LAST_RESTART_MS ? local->restart_ms * 2 : LAST_RESTART_MS;
}

static void start_worker(struct bf_local *local)
{
    struct bf_err err;
    bf_timer_stop(local->restart);
    local->worker =
        bf_child_start(local->loop, local->home, local->settings, on_worker_exit, local, &err);
    if (local->worker == NULL)
        on_worker_exit(local, &err);
}

static void start_worker_if_needed(void *context)
{
    struct bf_local *local = context;
    if (local->worker == NULL && worker_is_needed(local, 0))
        start_worker(local);
}

void bf_local_worker_joined(struct bf_local *local)
{
    if (local->worker == NULL || local->dismissed)
        return;
    local->joined = true;
    local->restart_ms = FIRST_RESTART_MS;
    answer_waiting(local, NULL);
}

static const char *shown(const cJSON *settings, const char *name)
{
    return bf_json_text(settings, name) != NULL ? bf_json_text(settings, name) : "unset";
}

/* The name of a variable in which the two differ, or NULL. The engine comes first. */
static const char *difference(const cJSON *ours, const cJSON *theirs)
{
    if (!bf_same(shown(ours, "DOCKER_HOST"), shown(theirs, "DOCKER_HOST")))
        return "DOCKER_HOST";
    const cJSON *const sides[] = {ours, theirs};
    for (size_t i = 0; i < BF_COUNT(sides); i++)
        for (const cJSON *each = sides[i]->child; each != NULL; each = each->next)
            if (!bf_same(each->valuestring, bf_json_text(sides[1 - i], each->string)))
                return each->string;
    return NULL;
}

static bool are_settings(const cJSON *settings)
{
    if (!cJSON_IsObject(settings))
        return false;
    for (const cJSON *each = settings->child; each != NULL; each = each->next)
        if (!cJSON_IsString(each) || !bf_is_worker_setting(each->string))
            return false;
    return true;
}

/* Only while nothing runs, so this write holds nobody up. */
static void change_settings(struct bf_local *local, const cJSON *settings)
{
    cJSON_Delete(local->settings);
    local->settings = cJSON_Duplicate(settings, true);
    BF_FREE char *path = bf_path_join(local->home, SETTINGS_FILE);
    BF_FREE char *text = bf_json_print(settings);
    struct bf_err err;
    if (bf_file_write(path, text, strlen(text), 0600, &err) < 0)
        bf_log(BF_WARNING, "%s", err.msg);
    if (local->worker == NULL)
        return;
    local->joined = false;
    local->dismissed = true;
    bf_child_dismiss(local->worker);
}

/* Another budget is shared with a warning. Another engine or confinement is not what was asked for.
 */
static int reconcile(struct bf_local *local, struct bf_request *request, const cJSON *settings,
                     pid_t pid, struct bf_err *err)
{
    bool needed = worker_is_needed(local, pid);
    const char *name = difference(local->settings, settings);
    if (name == NULL)
        return 0;
    if (!needed) {
        change_settings(local, settings);
        return 0;
    }
    static const char *const strict[] = {"DOCKER_HOST", "BOXFLEET_WORKER_ENGINE",
                                         "BOXFLEET_WORKER_RUNTIME", "BOXFLEET_WORKER_BRIDGE",
                                         "BOXFLEET_WORKER_NO_LOOPBACK"};
    bool refused = false;
    for (size_t i = 0; i < BF_COUNT(strict) && !refused; i++) {
        refused = !bf_same(shown(local->settings, strict[i]), shown(settings, strict[i]));
        name = refused ? strict[i] : name;
    }
    BF_FREE char *text = bf_format("the local scheduler is busy, and its %s is %s, but yours is %s",
                                   name, shown(local->settings, name), shown(settings, name));
    if (refused)
        return bf_fail(err, BF_ECONFLICT, "%s; wait until it is done, or use another --home", text);
    bf_answer_header(request, BF_WARNING_HEADER, text);
    return 0;
}

static void provide_worker(void *context, struct bf_request *request)
{
    struct bf_local *local = context;
    struct bf_err err;
    BF_JSON *json = bf_request_json(request, &err);
    const cJSON *settings = bf_json_get(json, "settings");
    pid_t pid = (pid_t)bf_json_integer(json, "pid", 0);
    if (pid <= 0 || !are_settings(settings)) {
        bf_answer_refusal(request, 400, "bad_request", "this needs a pid and a worker's settings");
        return;
    }
    if (reconcile(local, request, settings, pid, &err) < 0) {
        bf_answer_error(request, &err);
        return;
    }
    *BF_APPEND(local->users, local->user_count) = pid;
    *BF_APPEND(local->waiting, local->waiting_count) = request;
    if (local->joined)
        answer_waiting(local, NULL);
    start_worker_if_needed(local);
}

/* On success the lock is kept. */
static bool is_alone(const struct bf_local *local)
{
    return bf_service_idle(local->service) && flock(local->clients_lock, LOCK_EX | LOCK_NB) == 0;
}

static void stop_if_idle(void *context, struct bf_request *request)
{
    struct bf_local *local = context;
    if (!is_alone(local)) {
        bf_answer_refusal(request, 409, "conflict",
                          "the scheduler has work to do, or another client is using it");
        return;
    }
    bf_answer_done(request, NULL);
    local->leave(local->context);
}

static void on_tick(void *context)
{
    struct bf_local *local = context;
    uint64_t now = uv_now(local->loop);
    if (!bf_timer_running(local->restart) && !bf_service_idle(local->service))
        start_worker_if_needed(local);
    if (!is_alone(local)) {
        local->busy_at = now;
        return;
    }
    if (now - local->busy_at >= local->idle_ms &&
        now - bf_api_last_used(local->api) >= local->idle_ms)
        local->leave(local->context);
    else
        (void)flock(local->clients_lock, LOCK_UN);
}

static cJSON *stored_settings(const char *home)
{
    BF_FREE char *path = bf_path_join(home, SETTINGS_FILE);
    BF_BUFFER text = {0};
    struct bf_err ignored;
    (void)bf_file_read(path, BF_MIB, &text, &ignored);
    BF_JSON *settings = bf_json_parse(bf_buffer_text(&text), text.length, &ignored);
    return are_settings(settings) ? BF_TAKE(settings) : cJSON_CreateObject();
}

struct bf_local *bf_local_new(const char *home, struct bf_service *service, struct bf_http_api *api,
                              bf_callback *leave, void *context, struct bf_err *err)
{
    static const struct bf_endpoint endpoints[] = {
        {.method = "POST", .path = "/v1/local/worker", .handle = provide_worker},
        {.method = "POST", .path = "/v1/local/stop", .handle = stop_if_idle},
        {0}};
    const char *stated = getenv("BOXFLEET_IDLE_EXIT");
    double idle_seconds = IDLE_SECONDS;
    if (stated != NULL && stated[0] != '\0' && bf_parse_duration(stated, &idle_seconds, err) < 0) {
        bf_err_wrap(err, "BOXFLEET_IDLE_EXIT");
        return NULL;
    }
    int clients_lock = bf_home_open_lock(home, BF_HOME_CLIENTS_LOCK, err);
    if (clients_lock < 0)
        return NULL;
    uv_loop_t *loop = bf_server_loop(bf_api_server(api));
    struct bf_local *local = BF_NEW(struct bf_local);
    *local = (struct bf_local){.home = home,
                               .loop = loop,
                               .service = service,
                               .api = api,
                               .leave = leave,
                               .context = context,
                               .clients_lock = clients_lock,
                               .idle_ms = (uint64_t)(idle_seconds * 1000),
                               .busy_at = uv_now(loop),
                               .tick = bf_timer_new(loop, on_tick, local),
                               .settings = stored_settings(home),
                               .restart = bf_timer_new(loop, start_worker_if_needed, local),
                               .restart_ms = FIRST_RESTART_MS};
    bf_timer_repeat(local->tick, local->idle_ms < TICK_MS ? local->idle_ms / 2 + 10 : TICK_MS);
    bf_server_add(bf_api_server(api), endpoints, local);
    if (bf_service_running(service) > 0)
        start_worker(local);
    return local;
}

void bf_local_free(struct bf_local *local)
{
    if (local == NULL)
        return;
    struct bf_err err;
    bf_err_set(&err, BF_EUNREACHABLE, "the scheduler is stopping");
    answer_waiting(local, &err);
    bf_child_abandon(local->worker);
    bf_timer_free(local->tick);
    bf_timer_free(local->restart);
    cJSON_Delete(local->settings);
    free(local->users);
    free(local);
}
