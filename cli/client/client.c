#include "cli/client/client.h"

#include "base/blob_reader.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "base/version.h"
#include "cli/command.h"
#include "cli/daemon/daemon.h"
#include "proto/owner.h"
#include "proto/transfer.h"
#include "scheduler/local/home.h"
#include "scheduler/local/local.h"
#include "worker/sandbox/engines.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define MAX_CACHE_BYTES (4 * BF_GIB)

enum {
    LOCAL_STARTS = 5,       /* for one call, before we give up */
    GREETING_SECONDS = 3,   /* of retries, for a fleet's scheduler that has never answered */
    PATIENCE_SECONDS = 120, /* for one that has, and so is probably restarting */
    SILENCE_SECONDS = 300,
    RETRY_MS = 250,
};

struct bf_client {
    struct bf_http *http;
    struct bf_address address;
    char *user;
    char *home;
    char *blobs;
    bool needs_worker;
    bool lends_keys;
    bool local; /* false also for a fleet's scheduler that is reached through its state folder */
    int lock;   /* keeps the local scheduler from leaving; -1 over TCP */
    double patience_seconds;
};

/* The course of one call's failures. */
struct trouble {
    int count;
    int64_t since;
};

static bool is_on_this_folder(const struct bf_client *client)
{
    return client->lock >= 0;
}

static int call_once(struct bf_client *client, const char *path, struct bf_http_request request,
                     struct bf_http_reply *reply, struct bf_err *err)
{
    BF_FREE char *url = bf_format("%s%s", client->address.url, path);
    request.url = url;
    request.peer = client->address.peer;
    request.max_reply = SIZE_MAX;
    if (request.silence_seconds == 0 && !is_on_this_folder(client))
        request.silence_seconds = SILENCE_SECONDS;
    if (request.reply_fd > 0 &&
        (ftruncate(request.reply_fd, 0) < 0 || lseek(request.reply_fd, 0, SEEK_SET) < 0))
        return bf_fail(err, errno, "empty the file for %s", path);
    bf_http_reply_free(reply);
    if (bf_http_perform(client->http, &request, reply, err) < 0)
        return -1;
    return bf_http_check(reply, err);
}

static cJSON *parse_reply(const struct bf_client *client, const struct bf_http_reply *reply,
                          struct bf_err *err)
{
    cJSON *json = bf_json_parse(bf_buffer_text(&reply->body), reply->body.length, err);
    if (json == NULL)
        bf_err_set(err, BF_EUNREACHABLE, "%s does not answer as a boxfleet scheduler does",
                   client->address.url);
    return json;
}

static int hold_scheduler(const struct bf_client *client, struct bf_err *err)
{
    if (flock(client->lock, LOCK_SH) == 0)
        return 0;
    if (errno == EINTR)
        return bf_fail(err, EINTR, "wait for the local scheduler");
    return bf_fail(err, BF_EINPUT,
                   "files in %s cannot be locked; name a folder on a local disk with --home",
                   client->home);
}

/* Fails either way: with BF_EUNREACHABLE if it has left, so that ours is started. */
static int replace_other_version(struct bf_client *client, const char *version, struct bf_err *err)
{
    (void)flock(client->lock, LOCK_UN);
    bool busy = bf_daemon_ask_to_stop(client->home, err) < 0 && err->code != BF_EUNREACHABLE;
    if (hold_scheduler(client, err) < 0)
        return -1;
    return bf_fail(err, busy ? BF_ECONFLICT : BF_EUNREACHABLE,
                   "the local scheduler is boxfleet %s and is busy, while this is " BF_VERSION
                   "; wait until it is done, or use another --home",
                   version);
}

static int check_version(struct bf_client *client, const struct bf_http_reply *reply,
                         struct bf_err *err)
{
    BF_JSON *info = parse_reply(client, reply, err);
    if (info == NULL)
        return -1;
    const char *version = bf_json_text(info, "version");
    if (version == NULL)
        version = "of an unknown version";
    bf_replace(&client->user, bf_json_text(info, "user"));
    client->local = is_on_this_folder(client) && bf_json_flag(info, "local");
    if (client->local && !bf_same(version, BF_VERSION))
        return replace_other_version(client, version, err);
    if (bf_json_integer(info, "api", 0) != BF_API_LEVEL)
        return bf_fail(err, BF_ECONFLICT,
                       "the scheduler is boxfleet %s, which this " BF_VERSION
                       " cannot work with; install the same version on both",
                       version);
    return 0;
}

static cJSON *worker_settings(void)
{
    cJSON *settings = cJSON_CreateObject();
    for (char **variable = environ; *variable != NULL; variable++) {
        const char *equals = strchr(*variable, '=');
        /* Empty is unset, but for CUDA it is no device. */
        if (equals == NULL || !bf_is_worker_setting(*variable) ||
            (equals[1] == '\0' && !bf_starts_with(*variable, "CUDA_")))
            continue;
        BF_FREE char *name = bf_strndup(*variable, (size_t)(equals - *variable));
        bf_json_set_text(settings, name, equals + 1);
    }
    return settings;
}

static int ask_for_worker(struct bf_client *client, struct bf_http_reply *reply, struct bf_err *err)
{
    BF_JSON *body = cJSON_CreateObject();
    bf_json_set_number(body, "pid", getpid());
    bf_json_set(body, "settings", worker_settings());
    struct bf_http_request request = {.method = "POST", .json = body};
    if (call_once(client, "/v1/local/worker", request, reply, err) < 0)
        return -1;
    const char *warning = bf_http_header(reply, BF_WARNING_HEADER);
    if (warning != NULL)
        bf_log(BF_WARNING, "%s; this command uses the running scheduler's settings", warning);
    return 0;
}

static int check_engine(const struct bf_client *client, struct bf_err *err)
{
    BF_ENGINE *engine = bf_engine_open(NULL, client->home, err);
    if (engine == NULL)
        return -1;
    /* Few read the local worker's log. */
    bf_engine_warn_of_limits(engine, &engine->facts.unenforced);
    return 0;
}

/* Returns 0, -1, or 1 if no scheduler of ours is there. */
static int greet_local(struct bf_client *client, struct bf_err *err)
{
    BF_HTTP_REPLY reply = {0};
    if (call_once(client, "/v1/info", (struct bf_http_request){0}, &reply, err) < 0 ||
        check_version(client, &reply, err) < 0)
        return err->code == BF_EUNREACHABLE ? 1 : -1;
    if (!client->local || !client->needs_worker)
        return 0;
    if (check_engine(client, err) < 0)
        return -1;
    if (ask_for_worker(client, &reply, err) < 0)
        return err->code == BF_EUNREACHABLE && reply.status == 0 ? 1 : -1;
    return 0;
}

static int reach_local(struct bf_client *client, struct bf_err *err)
{
    int result = 0;
    for (int starts = 0; (result = greet_local(client, err)) == 1; starts++) {
        if (starts == LOCAL_STARTS)
            return bf_wrap(err, "the local scheduler keeps exiting (see %s/scheduler.log)",
                           client->home);
        if (bf_daemon_spawn(client->home, err) < 0)
            return -1;
    }
    return result;
}

/* After a failure: gets ready for another try, and says whether to make one. */
static bool recover(struct bf_client *client, struct trouble *trouble, struct bf_err *err)
{
    if (err->code != BF_EUNREACHABLE)
        return false;
    if (trouble->count++ == 0)
        trouble->since = bf_monotonic_ms();
    if (client->local)
        return trouble->count <= LOCAL_STARTS && bf_http_sleep(client->http, 20, err) == 0 &&
               reach_local(client, err) == 0;
    if ((double)(bf_monotonic_ms() - trouble->since) > client->patience_seconds * 1000) {
        bf_err_wrap(err, "the scheduler is unreachable");
        return false;
    }
    if (trouble->count == 1000 / RETRY_MS && client->patience_seconds == PATIENCE_SECONDS)
        bf_log(BF_WARNING, "waiting for the scheduler: %s", err->msg);
    return bf_http_sleep(client->http, RETRY_MS, err) == 0;
}

/* Every route is safe to repeat. */
static int call(struct bf_client *client, const char *path, struct bf_http_request request,
                struct bf_http_reply *reply, struct bf_err *err)
{
    struct trouble trouble = {0};
    while (call_once(client, path, request, reply, err) < 0)
        if (!recover(client, &trouble, err))
            return -1;
    return 0;
}

static int open_local(struct bf_client *client, struct bf_err *err)
{
    client->blobs = bf_path_join(client->home, BF_HOME_BLOBS);
    BF_FREE char *url = bf_format("unix:%s/" BF_HOME_SOCKET, client->home);
    if (bf_address_open(url, NULL, &client->address, err) < 0 ||
        bf_home_prepare(client->home, err) < 0 ||
        (client->lock = bf_home_open_lock(client->home, BF_HOME_CLIENTS_LOCK, err)) < 0 ||
        hold_scheduler(client, err) < 0)
        return -1;
    return reach_local(client, err);
}

static int open_remote(struct bf_client *client, const char *url, const char *token_file,
                       struct bf_err *err)
{
    client->blobs = bf_path_join(client->home, BF_CLIENT_CACHE);
    bf_blob_trim(client->blobs, MAX_CACHE_BYTES, bf_wall_ms() - BF_CLIENT_CACHE_GRACE_MS);
    client->patience_seconds = GREETING_SECONDS;
    BF_HTTP_REPLY reply = {0};
    if (bf_address_open(url, token_file, &client->address, err) < 0)
        return -1;
    if (call(client, "/v1/info", (struct bf_http_request){.silence_seconds = 30}, &reply, err) == 0)
        return check_version(client, &reply, err);
    if (reply.status != 0 && err->code != BF_EDENIED && err->code != BF_EUNREACHABLE)
        return bf_fail(err, BF_EUNREACHABLE, "%s is not a boxfleet scheduler: it answers HTTP %d",
                       client->address.url, reply.status);
    if (reply.status == 0 && err->code == BF_EINPUT)
        err->code = BF_EUNREACHABLE; /* its certificate */
    return -1;
}

struct bf_client *bf_client_open(const struct bf_arguments *arguments, enum bf_client_need need,
                                 struct bf_err *err)
{
    BF_CLIENT *client = BF_NEW(struct bf_client);
    *client = (struct bf_client){.http = bf_http_new(NULL),
                                 .home = bf_cli_home(arguments),
                                 .needs_worker = need >= BF_CLIENT_RUNS,
                                 .lends_keys = bf_arguments_has(arguments, "lend-keys"),
                                 .lock = -1};
    bool here = need == BF_CLIENT_RUNS_HERE || need == BF_CLIENT_READS_HERE;
    const char *url = bf_cli_scheduler(arguments);
    bool is_local = url == NULL || (here && !bf_arguments_has(arguments, "scheduler"));
    const char *token_file = bf_arguments_value(arguments, "token-file");
    int result = !is_local ? open_remote(client, url, token_file, err)
                 : token_file == NULL
                     ? open_local(client, err)
                     : bf_fail(err, BF_EINPUT, "--token-file is for a fleet; add --scheduler URL");
    client->patience_seconds = PATIENCE_SECONDS;
    return result == 0 ? BF_TAKE(client) : NULL;
}

void bf_client_drop(struct bf_client **client)
{
    BF_FREE struct bf_client *dropped = BF_TAKE(*client);
    if (dropped == NULL)
        return;
    bf_http_free(dropped->http);
    bf_address_free(&dropped->address);
    bf_drop_fd(&dropped->lock);
    free(dropped->user);
    free(dropped->home);
    free(dropped->blobs);
}

bool bf_client_is_local(const struct bf_client *client)
{
    return client->local;
}

const char *bf_client_user(const struct bf_client *client)
{
    return client->user != NULL ? client->user : BF_ADMIN;
}

bool bf_client_lends_keys(const struct bf_client *client)
{
    return client->lends_keys;
}

const struct bf_address *bf_client_address(const struct bf_client *client)
{
    return &client->address;
}

const char *bf_client_home(const struct bf_client *client)
{
    return client->home;
}

const char *bf_client_blobs(const struct bf_client *client)
{
    return client->blobs;
}

void bf_client_interrupt(struct bf_client *client)
{
    bf_http_interrupt(client->http);
}

int bf_client_call(struct bf_client *client, const char *method, const char *path,
                   const cJSON *body, cJSON **reply, struct bf_err *err)
{
    BF_HTTP_REPLY answer = {0};
    if (call(client, path, (struct bf_http_request){.method = method, .json = body}, &answer, err) <
        0)
        return -1;
    return reply == NULL || (*reply = parse_reply(client, &answer, err)) != NULL ? 0 : -1;
}

cJSON *bf_client_get(struct bf_client *client, struct bf_err *err, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    BF_FREE char *path = bf_vformat(fmt, args);
    va_end(args);
    cJSON *reply = NULL;
    return bf_client_call(client, "GET", path, NULL, &reply, err) == 0 ? reply : NULL;
}

int bf_client_download(struct bf_client *client, const char *path, int fd, struct bf_err *err)
{
    BF_HTTP_REPLY reply = {0};
    return call(client, path, (struct bf_http_request){.reply_fd = fd}, &reply, err);
}

static int visit_lines(FILE *file, bf_line_visit *visit, void *context, struct bf_err *err)
{
    BF_FREE char *line = NULL;
    size_t capacity = 0;
    ssize_t length = 0;
    rewind(file);
    while ((length = getline(&line, &capacity, file)) > 0) {
        BF_JSON *json = bf_json_parse(line, (size_t)length, err);
        if (json == NULL)
            return bf_wrap(err, "the scheduler's answer");
        visit(context, json);
    }
    return 0;
}

/* Through a file, so that no line is visited twice when the call has to be repeated. */
int bf_client_get_lines(struct bf_client *client, const char *path, bf_line_visit *visit,
                        void *context, struct bf_err *err)
{
    FILE *file = tmpfile();
    if (file == NULL)
        return bf_fail(err, errno, "make a temporary file");
    int result = bf_client_download(client, path, fileno(file), err);
    if (result == 0)
        result = visit_lines(file, visit, context, err);
    (void)fclose(file);
    return result;
}

static struct bf_transfer transfer_for(const struct bf_client *client)
{
    return (struct bf_transfer){.http = client->http,
                                .address = &client->address,
                                .blobs = client->blobs,
                                .patience_seconds = client->local ? 0 : PATIENCE_SECONDS};
}

/* With a shared folder nothing travels, but asking makes the blobs durable. */
int bf_client_push(struct bf_client *client, const struct bf_strings *blobs, struct bf_err *err)
{
    struct bf_transfer transfer = transfer_for(client);
    struct trouble trouble = {0};
    while (bf_transfer_send(&transfer, blobs, err) < 0)
        if (!client->local || !recover(client, &trouble, err))
            return -1;
    return 0;
}

int64_t bf_client_pull_into(struct bf_client *client, const char *blob, const char *blobs,
                            struct bf_err *err)
{
    struct bf_transfer transfer = transfer_for(client);
    transfer.blobs = blobs;
    return bf_transfer_fetch(&transfer, blob, err) < 0 ? -1 : transfer.bytes;
}

int bf_client_pull(struct bf_client *client, const char *blob, struct bf_err *err)
{
    return bf_client_pull_into(client, blob, client->blobs, err) < 0 ? -1 : 0;
}

int bf_client_pull_file(struct bf_client *client, const char *blob, const char *file, int fd,
                        struct bf_err *err)
{
    return bf_client_pull(client, blob, err) < 0
               ? -1
               : bf_blob_file_to_fd(client->blobs, blob, file, fd, err);
}

int bf_client_stream(struct bf_client *client, const char *job, const cJSON *request,
                     struct bf_err *err)
{
    BF_FREE char *name = bf_url_escape(job);
    BF_FREE char *url = bf_format("%s/v1/jobs/%s/stream", client->address.url, name);
    struct bf_http_request upgrade = {
        .method = "POST", .url = url, .peer = client->address.peer, .json = request};
    struct trouble trouble = {0};
    int fd = -1;
    while ((fd = bf_http_upgrade(client->http, &upgrade, err)) < 0)
        if (!recover(client, &trouble, err))
            break;
    return fd;
}
