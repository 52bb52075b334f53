#include "worker/engine/call.h"

#include "base/files.h"
#include "base/socket.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Minor versions of API 1. */
enum { OLDEST_API = 40, PREFERRED_API = 41 };

static const char usual_socket[] = "/var/run/docker.sock";

static const struct bf_field facts_fields[] = {
    BF_FIELD(bf_engine_facts, socket, BF_TEXT),
    BF_FIELD(bf_engine_facts, product, BF_TEXT),
    BF_FIELD(bf_engine_facts, version, BF_TEXT),
    BF_FIELD(bf_engine_facts, api, BF_TEXT),
    BF_FIELD(bf_engine_facts, arch, BF_TEXT),
    BF_FIELD(bf_engine_facts, root, BF_TEXT),
    BF_FIELD(bf_engine_facts, storage_driver, BF_TEXT),
    BF_FIELD(bf_engine_facts, cgroup_driver, BF_TEXT),
    BF_FIELD(bf_engine_facts, cgroup_version, BF_INTEGER),
    BF_FIELD(bf_engine_facts, cpus, BF_INTEGER),
    BF_FIELD(bf_engine_facts, memory_bytes, BF_INTEGER),
    BF_FIELD(bf_engine_facts, live_restore, BF_FLAG),
    BF_FIELD(bf_engine_facts, rootless, BF_FLAG),
    BF_FIELD(bf_engine_facts, remaps_users, BF_FLAG),
    BF_FIELD(bf_engine_facts, selinux, BF_FLAG),
    BF_FIELD(bf_engine_facts, runtimes, BF_TEXTS),
    BF_FIELD(bf_engine_facts, unenforced, BF_TEXTS),
};
const struct bf_shape bf_engine_facts_shape = BF_FULL_SHAPE(bf_engine_facts, facts_fields);

void bf_engine_drop(struct bf_engine **engine)
{
    if (*engine == NULL)
        return;
    bf_record_free(&bf_engine_facts_shape, &(*engine)->facts);
    bf_http_free((*engine)->http);
    free((*engine)->url);
    free(BF_TAKE(*engine));
}

const struct bf_engine_facts *bf_engine_facts(const struct bf_engine *engine)
{
    return &engine->facts;
}

struct bf_engine *bf_engine_copy(const struct bf_engine *engine)
{
    struct bf_engine *copy = BF_NEW(struct bf_engine);
    bf_record_copy(&bf_engine_facts_shape, &engine->facts, &copy->facts);
    copy->url = bf_strdup(engine->url);
    copy->http = bf_http_new(NULL);
    return copy;
}

void bf_engine_interrupt(struct bf_engine *copy)
{
    bf_http_interrupt(copy->http);
}

int bf_engine_sleep(struct bf_engine *copy, double seconds, struct bf_err *err)
{
    return bf_http_sleep(copy->http, (uint64_t)(seconds * 1000), err);
}

/* The system's engine, or else a rootless one of this user. */
static char *default_socket(void)
{
    static const char *const rootless[] = {"docker.sock", "podman/podman.sock"};
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    if (runtime == NULL || access(usual_socket, W_OK) == 0)
        return bf_strdup(usual_socket);
    for (size_t i = 0; i < BF_COUNT(rootless); i++) {
        BF_FREE char *path = bf_path_join(runtime, rootless[i]);
        if (access(path, W_OK) == 0)
            return BF_TAKE(path);
    }
    return bf_strdup(usual_socket);
}

static bool engine_is_installed(void)
{
    const char *search_path = getenv("PATH");
    BF_STRINGS folders = {0};
    bf_strings_split(&folders, search_path != NULL ? search_path : "", ":");
    bf_strings_split(&folders, "/usr/sbin:/usr/bin", ":");
    for (size_t i = 0; i < folders.count; i++) {
        BF_FREE char *path = bf_path_join(folders.items[i], "dockerd");
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

static int check_socket(const char *path, bool named, struct bf_err *err)
{
    BF_CLOSE int fd = bf_connect_unix(path, err);
    if (fd >= 0)
        return 0;
    if (err->code == EACCES || err->code == EPERM)
        return bf_fail(err, BF_EUNREACHABLE,
                       "this user may not use Docker (permission denied on %s): run `sudo usermod "
                       "-aG docker $USER` and log in again",
                       path);
    if (err->code == ENOENT && named)
        return bf_fail(err, BF_EUNREACHABLE,
                       "Docker is missing at %s, which DOCKER_HOST names: install and start an "
                       "engine there, or unset DOCKER_HOST",
                       path);
    if (err->code == ENOENT && !engine_is_installed())
        return bf_fail(err, BF_EUNREACHABLE,
                       "Docker is not installed: run `sudo apt-get install docker.io`, or set "
                       "DOCKER_HOST to the socket of another engine");
    return bf_fail(err, BF_EUNREACHABLE,
                   "Docker is not running (nothing listens on %s): start it with `sudo systemctl "
                   "start docker`",
                   path);
}

static int locate(struct bf_engine *engine, struct bf_err *err)
{
    const char *host = getenv("DOCKER_HOST");
    bool named = host != NULL && *host != '\0';
    if (named &&
        (bf_starts_with(host, "tcp://127.0.0.1:") || bf_starts_with(host, "tcp://localhost:"))) {
        engine->url = bf_format("http://%s", host + strlen("tcp://"));
        return 0;
    }
    if (named && !bf_starts_with(host, "unix://"))
        return bf_fail(
            err, BF_EUNREACHABLE,
            "DOCKER_HOST=%s is not an engine on this machine, and boxes mount files from "
            "their worker: use a unix:// socket, or run `boxfleet worker` on that machine",
            host);
    engine->url = bf_strdup("http://localhost");
    engine->facts.socket = named ? bf_strdup(host + strlen("unix://")) : default_socket();
    return check_socket(engine->facts.socket, named, err);
}

static int ask(struct bf_engine *engine, const char *path, cJSON **reply, struct bf_err *err)
{
    struct bf_http_request request = {.timeout_seconds = 60};
    if (bf_engine_send(engine, path, request, reply, err) == 0)
        return 0;
    err->code = BF_EUNREACHABLE;
    return bf_wrap(err, "Docker does not answer at %s (see `systemctl status docker`)",
                   engine->facts.socket != NULL ? engine->facts.socket : engine->url);
}

static long minor_version(const char *api)
{
    return api != NULL && bf_starts_with(api, "1.") ? strtol(api + 2, NULL, 10) : 0;
}

/* Old engines lack the version that we prefer, and new ones refuse it. */
static int agree_on_version(struct bf_engine *engine, struct bf_err *err)
{
    BF_JSON *version = NULL;
    if (ask(engine, "/version", &version, err) < 0)
        return -1;
    long newest = minor_version(bf_json_text(version, "ApiVersion"));
    long oldest = minor_version(bf_json_text(version, "MinAPIVersion"));
    if (newest < OLDEST_API)
        return bf_fail(err, BF_EUNREACHABLE,
                       "the container engine speaks API 1.%ld, and boxfleet needs 1.%d: install "
                       "Docker 19.03 or later",
                       newest, OLDEST_API);
    long agreed = newest < PREFERRED_API ? newest : PREFERRED_API;
    engine->facts.api = bf_format("1.%ld", agreed < oldest ? oldest : agreed);
    engine->facts.version = bf_strdup(bf_json_text(version, "Version"));
    engine->facts.arch = bf_strdup(bf_json_text(version, "Arch"));
    const cJSON *component = cJSON_GetArrayItem(bf_json_get(version, "Components"), 0);
    bool podman = bf_same(bf_json_text(component, "Name"), "Podman Engine");
    engine->facts.product = bf_strdup(podman ? "Podman" : "Docker");
    BF_FREE char *unversioned = engine->url;
    engine->url = bf_format("%s/v%s", unversioned, engine->facts.api);
    return 0;
}

static void note_abilities(struct bf_engine_facts *facts, const cJSON *info)
{
    static const char *const limits[][2] = {{"MemoryLimit", "memory"},
                                            {"SwapLimit", "swap"},
                                            {"CpuCfsQuota", "cpu"},
                                            {"PidsLimit", "processes"}};
    for (size_t i = 0; i < BF_COUNT(limits); i++) {
        if (!bf_json_flag(info, limits[i][0]))
            bf_strings_add(&facts->unenforced, limits[i][1]);
    }
    BF_STRINGS security = {0};
    bf_strings_from_json(&security, bf_json_get(info, "SecurityOptions"));
    facts->rootless = bf_strings_has(&security, "name=rootless");
    facts->remaps_users = bf_strings_has(&security, "name=userns");
    facts->selinux = bf_strings_has(&security, "name=selinux");
    facts->live_restore = bf_json_flag(info, "LiveRestoreEnabled");
    const cJSON *runtime = NULL;
    cJSON_ArrayForEach(runtime, bf_json_get(info, "Runtimes"))
        bf_strings_add(&facts->runtimes, runtime->string);
}

static int learn_facts(struct bf_engine *engine, struct bf_err *err)
{
    BF_JSON *info = NULL;
    if (ask(engine, "/info", &info, err) < 0)
        return -1;
    if (bf_same(bf_json_text(info, "OperatingSystem"), "Docker Desktop"))
        return bf_fail(err, BF_EUNREACHABLE,
                       "Docker Desktop runs containers in a machine of its own, from which boxes "
                       "cannot reach their worker: install Docker Engine (`sudo apt-get install "
                       "docker.io`) and point DOCKER_HOST at it");
    struct bf_engine_facts *facts = &engine->facts;
    facts->root = bf_strdup(bf_json_text(info, "DockerRootDir"));
    facts->storage_driver = bf_strdup(bf_json_text(info, "Driver"));
    facts->cgroup_driver = bf_strdup(bf_json_text(info, "CgroupDriver"));
    facts->cgroup_version = bf_same(bf_json_text(info, "CgroupVersion"), "2") ? 2 : 1;
    facts->cpus = bf_json_integer(info, "NCPU", 1);
    facts->memory_bytes = bf_json_integer(info, "MemTotal", 0);
    note_abilities(facts, info);
    return 0;
}

struct bf_engine *bf_engine_open(struct bf_err *err)
{
    BF_ENGINE *engine = BF_NEW(struct bf_engine);
    if (locate(engine, err) < 0 || agree_on_version(engine, err) < 0 ||
        learn_facts(engine, err) < 0)
        return NULL;
    return BF_TAKE(engine);
}
