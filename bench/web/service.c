#include "bench/web/service.h"

#include "base/text.h"
#include "base/units.h"
#include "bench/exchange/trial_files.h"
#include "bench/service/notices.h"
#include "bench/web/comparison.h"
#include "bench/web/history.h"
#include "bench/web/html.h"
#include "bench/web/run_cache.h"
#include "bench/web/view.h"

#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

#define TEXT_BYTES (512 * BF_KIB)
#define POLICY                                                                                     \
    "default-src 'none'; script-src 'nonce-%s'; style-src 'nonce-%s'; connect-src 'self'; "        \
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

/* The list shows the newest runs, and caches of more than twice as many are forgotten. */
enum { RUNS_LISTED = 40 };

struct watched {
    char *run;
    struct bf_run_cache cache;
    UT_hash_handle hh;
};

/* A request for the list of runs, or for one. They take turns, so that the caches need no lock and
 * any number of viewers hold only one thread of the pool. */
struct turn {
    struct bf_web_service *service;
    struct bf_request *request;
    cJSON *answer; /* NULL after a failure */
    struct bf_err err;
    struct turn *prev, *next;
};

struct bf_web_service {
    uv_loop_t *loop;
    struct bf_web_setup setup;
    struct bf_load_history *history;
    struct bf_timer *sampler; /* NULL once stopped */
    struct turn *turns;
    struct watched *watched; /* the first turn's */
};

static void forget(struct bf_web_service *service, struct watched *watched)
{
    HASH_DEL(service->watched, watched);
    bf_run_cache_free(&watched->cache);
    free(watched->run);
    free(watched);
}

static const struct bf_run_cache *cache_of(struct bf_web_service *service, const char *run,
                                           struct bf_err *err)
{
    struct watched *watched = NULL;
    HASH_FIND_STR(service->watched, run, watched);
    if (watched == NULL) {
        watched = BF_NEW(struct watched);
        watched->run = bf_strdup(run);
    } else {
        HASH_DEL(service->watched, watched);
    }
    /* So the table's order is that of last use. */
    HASH_ADD_STR(service->watched, run, watched);
    if (HASH_COUNT(service->watched) > 2 * RUNS_LISTED)
        forget(service, service->watched);
    if (bf_run_cache_refresh(&watched->cache, service->setup.store, run, err) == 0)
        return &watched->cache;
    forget(service, watched);
    return NULL;
}

static void note_name(void *names, const struct bf_stored_run *stored)
{
    bf_strings_add(names, stored->status.run);
}

/* {"runs": [SUMMARY], "older": [NAME]}, newest first. One that cannot be read is only named. */
static cJSON *read_runs(struct bf_web_service *service, const char *user, struct bf_err *err)
{
    BF_STRINGS names = {0};
    if (bf_stored_runs(service->setup.store, user, note_name, &names, err) < 0)
        return NULL;
    cJSON *answer = cJSON_CreateObject();
    cJSON *runs = cJSON_AddArrayToObject(answer, "runs");
    cJSON *older = cJSON_AddArrayToObject(answer, "older");
    for (size_t age = 0; age < names.count; age++) {
        const char *name = names.items[names.count - 1 - age];
        const struct bf_run_cache *cache = age < RUNS_LISTED ? cache_of(service, name, err) : NULL;
        BF_FREE char *shown = bf_shown_id(user, name);
        if (cache != NULL)
            cJSON_AddItemToArray(runs, cJSON_Duplicate(cache->summary, true));
        else
            cJSON_AddItemToArray(older, cJSON_CreateString(shown));
    }
    return answer;
}

/* {"runs": [SUMMARY], "version", "view"}. A page that sends its ?version= back is spared the view.
 */
static cJSON *read_run(struct bf_web_service *service, const struct bf_request *request,
                       struct bf_err *err)
{
    const struct bf_run_cache *cache = cache_of(service, bf_request_param(request, "run"), err);
    if (cache == NULL)
        return NULL;
    cJSON *answer = cJSON_CreateObject();
    cJSON_AddItemToArray(cJSON_AddArrayToObject(answer, "runs"),
                         cJSON_Duplicate(cache->summary, true));
    BF_FREE char *version = bf_format("%s-%.0f", bf_json_text(cache->summary, "uid"),
                                      bf_json_number(cache->summary, "seq", 0));
    bf_json_set_text(answer, "version", version);
    if (!bf_same(bf_request_query(request, "version"), version)) {
        BF_FREE char *view = bf_format("{%s}", cache->view.data);
        bf_json_set(answer, "view", cJSON_CreateRaw(view));
    }
    return answer;
}

static void take_turn(void *context)
{
    struct turn *turn = context;
    turn->answer = bf_request_param(turn->request, "run") != NULL
                       ? read_run(turn->service, turn->request, &turn->err)
                       : read_runs(turn->service, bf_request_user(turn->request), &turn->err);
}

static void say_why_waiting(const struct bf_verbs *verbs, cJSON *summaries)
{
    cJSON *summary;
    cJSON_ArrayForEach(summary, summaries) {
        if (!bf_same(bf_json_text(summary, "state"), "running"))
            continue;
        BF_FREE char *why = verbs->why_waiting(verbs->scheduler, bf_json_text(summary, "run"));
        bf_json_set_text(summary, "waiting", why);
        bf_json_set(summary, "notices", bf_run_notices(verbs, bf_json_text(summary, "run")));
    }
}

/* The caches are for all users, and so have stored ids. */
static void name_for_caller(const struct bf_caller *caller, cJSON *summaries)
{
    cJSON *summary;
    cJSON_ArrayForEach(summary, summaries) {
        const char *run = bf_json_text(summary, "run");
        bf_json_set_flag(summary, "may_change",
                         !caller->read_only && bf_may_change(caller->name, run));
        bf_json_set_id(summary, "run", caller->name, run);
    }
}

static void end_turn(void *context)
{
    struct turn *turn = context;
    struct bf_web_service *service = turn->service;
    BF_JSON *answer = turn->answer;
    if (service->sampler != NULL)
        say_why_waiting(&service->setup.verbs, bf_json_get(answer, "runs"));
    name_for_caller(bf_request_caller(turn->request), bf_json_get(answer, "runs"));
    if (answer != NULL)
        bf_answer_json(turn->request, 200, answer);
    else
        bf_answer_error(turn->request, &turn->err);
    DL_DELETE(service->turns, turn);
    free(turn);
    if (service->turns != NULL)
        bf_work(service->loop, take_turn, end_turn, service->turns);
}

static void get_runs(void *context, struct bf_request *request)
{
    struct bf_web_service *service = context;
    struct turn *turn = BF_NEW(struct turn);
    *turn = (struct turn){.service = service, .request = request};
    DL_APPEND(service->turns, turn);
    if (service->turns == turn)
        bf_work(service->loop, take_turn, end_turn, turn);
}

static cJSON *make_manifest(void *context, const struct bf_request *request, struct bf_err *err)
{
    const struct bf_web_service *service = context;
    BF_STORED_RUN stored = {0};
    BF_MANIFEST manifest = {0};
    if (bf_stored_run_open(service->setup.store, bf_request_param(request, "run"), &stored, err) <
            0 ||
        bf_stored_run_manifest(&stored, &manifest, err) < 0)
        return NULL;
    return bf_view_manifest(&manifest);
}

static void get_manifest(void *service, struct bf_request *request)
{
    bf_answer_json_from_pool(request, make_manifest, service);
}

static cJSON *make_comparison(void *context, const struct bf_request *request, struct bf_err *err)
{
    const struct bf_web_service *service = context;
    return bf_compare_runs(service->setup.store, bf_request_user(request),
                           bf_request_query(request, "runs"), err);
}

static void get_comparison(void *service, struct bf_request *request)
{
    bf_answer_json_from_pool(request, make_comparison, service);
}

static cJSON *make_text(void *context, const struct bf_request *request, struct bf_err *err)
{
    const struct bf_web_service *service = context;
    const struct bf_blob_source source = {.blobs = service->setup.store->blobs};
    BF_JSON *file = cJSON_CreateObject();
    bf_json_set_text(file, "blob", bf_request_param(request, "blob"));
    bf_json_set_text(file, "file", bf_request_query(request, "file"));
    BF_BUFFER bytes = {0};
    if (bf_trial_file_excerpt(&source, file, TEXT_BYTES, &bytes, err) < 0)
        return NULL;
    BF_FREE char *text = bf_text_utf8(bf_buffer_text(&bytes), bytes.length);
    cJSON *answer = cJSON_CreateObject();
    bf_json_set_text(answer, "text", text);
    return answer;
}

static void get_text(void *service, struct bf_request *request)
{
    bf_answer_json_from_pool(request, make_text, service);
}

static void get_hosts(void *context, struct bf_request *request)
{
    const struct bf_web_service *service = context;
    if (service->sampler == NULL) {
        bf_answer_error(request, &(struct bf_err){BF_EUNREACHABLE, "the scheduler is stopping"});
        return;
    }
    BF_JSON *answer = service->setup.hosts(service->setup.context);
    bf_json_set_flag(answer, "may_drain", bf_is_admin(bf_request_user(request)));
    bf_json_set(answer, "history", bf_load_history_json(service->history));
    bf_answer_json(request, 200, answer);
}

static bool put_nonce(void *nonce, const char *name, FILE *out)
{
    return bf_same(name, "nonce") && fputs(nonce, out) >= 0;
}

/* One document, because Chromium drops the requests that wait for a connection whenever a network
 * device comes or goes, as containers' devices do. It never asks for a lost script again. */
static void get_page(BF_UNUSED void *service, struct bf_request *request)
{
    struct bf_digest nonce = bf_random_hex(32);
    BF_FREE char *html = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&html, &length);
    bf_html_write("live.html", put_nonce, nonce.hex, out);
    fclose(out);
    BF_FREE char *policy = bf_format(POLICY, nonce.hex, nonce.hex);
    bf_answer_header(request, "Content-Security-Policy", policy);
    bf_answer_header(request, "Referrer-Policy", "no-referrer");
    bf_answer_bytes(request, 200, "text/html; charset=utf-8", html, length);
}

#define GET(where, handler)                                                                        \
    {                                                                                              \
        .method = "GET", .path = (where), .handle = (handler), .right = BF_RIGHT_READER            \
    }

static const struct bf_endpoint endpoints[] = {
    GET("/ui/", get_page),
    GET("/v1/ui/runs", get_runs),
    GET("/v1/ui/runs/{run}", get_runs),
    GET("/v1/ui/runs/{run}/manifest", get_manifest),
    GET("/v1/ui/comparison", get_comparison),
    GET("/v1/ui/hosts", get_hosts),
    GET("/v1/ui/texts/{blob}", get_text),
    {0},
};

static void sample_hosts(void *context)
{
    struct bf_web_service *service = context;
    BF_JSON *hosts = service->setup.hosts(service->setup.context);
    bf_timer_start(service->sampler, bf_load_history_add(service->history, bf_wall_ms(),
                                                         bf_json_get(hosts, "hosts")));
}

struct bf_web_service *bf_web_service_new(uv_loop_t *loop, struct bf_server *server,
                                          const struct bf_web_setup *setup)
{
    struct bf_web_service *service = BF_NEW(struct bf_web_service);
    *service =
        (struct bf_web_service){.loop = loop, .setup = *setup, .history = bf_load_history_new()};
    service->sampler = bf_timer_new(loop, sample_hosts, service);
    bf_timer_start(service->sampler, 0);
    bf_server_add(server, endpoints, service);
    return service;
}

void bf_web_service_stop(struct bf_web_service *service)
{
    bf_timer_free(BF_TAKE(service->sampler));
}

void bf_web_service_free(struct bf_web_service *service)
{
    while (service->watched != NULL)
        forget(service, service->watched);
    bf_load_history_free(service->history);
    free(service);
}
