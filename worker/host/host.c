#include "worker/host/host.h"

#include "base/blob.h"
#include "base/embedded.h"
#include "base/files.h"
#include "base/units.h"
#include "worker/sandbox/allocation.h"
#include "worker/sandbox/engines.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STATE_VERSION = 1, TAKEOVER_MS = 30000, LOCK_RETRY_MS = 20, BOX_PATIENCE_SECONDS = 600 };
enum { YEAR_SECONDS = 365 * 86400 };

extern const struct bf_embedded bf_init_program[];

char *bf_worker_host_folder(const struct bf_worker_config *config)
{
    return config->local ? bf_path_join(config->home, "worker")
                         : bf_format("%s/workers/%s", config->home, config->name);
}

char *bf_worker_host_path(const struct bf_worker_host *host, const char *part, const char *name)
{
    return bf_format("%s/%s/%s", host->folder, part, name);
}

/* A POSIX lock, since the kernel then says who holds it. */
static pid_t lock_holder(int fd)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

pid_t bf_worker_host_holder(const char *folder)
{
    BF_FREE char *path = bf_path_join(folder, "lock");
    BF_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    return fd < 0 ? 0 : lock_holder(fd);
}

static int take_lock(struct bf_worker_host *host, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(host->folder, "lock");
    host->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (host->lock < 0)
        return bf_fail(err, errno, "open %s", path);
    /* A killed worker keeps its lock for a moment, so even a named one waits a little. */
    int patience_ms = host->config->local ? TAKEOVER_MS : TAKEOVER_MS / 10;
    for (int waited = 0; fcntl(host->lock, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0;
         waited += LOCK_RETRY_MS) {
        if (errno != EAGAIN && errno != EACCES)
            return bf_fail(err, errno, "lock %s", path);
        pid_t holder = lock_holder(host->lock);
        if (waited >= patience_ms)
            return bf_fail(err, BF_ECONFLICT,
                           "another worker (process %d) is using %s: stop it, or give this one "
                           "another --name",
                           (int)holder, host->folder);
        if (host->config->local && holder > 0)
            kill(holder, SIGUSR1);
        usleep(LOCK_RETRY_MS * 1000);
    }
    return 0;
}

static int load_identity(struct bf_worker_host *host, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(host->folder, "state.json");
    BF_BUFFER text = {0};
    if (bf_file_read(path, BF_MIB, &text, err) < 0) {
        if (bf_is_file(path))
            return -1;
        bf_buffer_printf(&text, "{\"version\": %d, \"identity\": \"%s\"}\n", STATE_VERSION,
                         bf_random_hex(32).hex);
        if (bf_file_replace(path, text.data, text.length, 0600, err) < 0)
            return -1;
    }
    BF_JSON *state = bf_json_parse(bf_buffer_text(&text), text.length, err);
    if (bf_json_integer(state, "version", 0) > STATE_VERSION)
        return bf_fail(
            err, BF_EINPUT,
            "%s was written by a newer boxfleet: upgrade this one, or use another --home", path);
    host->identity = bf_strdup(bf_json_text(state, "identity"));
    if (host->identity == NULL)
        return bf_fail(err, BF_EINPUT,
                       "%s is damaged: remove it, and the worker joins as a new host", path);
    host->label = bf_sha256(host->identity, strlen(host->identity));
    host->label.hex[12] = '\0';
    host->session = bf_random_hex(16);
    return 0;
}

static void set_up_queues(struct bf_worker_host *host)
{
    enum { NARROW = 4, WIDEST = 32, OUTSIDE_QUEUES = 4 };
    size_t wide = 2 * (size_t)host->engine->facts.cpus + 2;
    size_t threads = OUTSIDE_QUEUES;
    for (size_t i = 0; i < BF_QUEUE_COUNT; i++) {
        size_t width = i != BF_QUEUE_MAKE && i != BF_QUEUE_REMOVE ? NARROW
                       : wide > WIDEST                            ? WIDEST
                                                                  : wide;
        host->queues[i] = (struct bf_queue){.loop = host->loop, .width = width};
        threads += width;
    }
    BF_FREE char *size = bf_format("%zu", threads);
    setenv("UV_THREADPOOL_SIZE", size, 1);
}

/* Once for each version, since boxes of an earlier one may still have theirs mounted. */
static int install_init(struct bf_worker_host *host, struct bf_err *err)
{
    const struct bf_embedded *init = bf_init_program;
    host->init = bf_format("%s/init-%.16s", host->folder, bf_sha256(init->data, init->size).hex);
    if (!bf_is_file(host->init) &&
        bf_file_replace(host->init, init->data, init->size, 0755, err) < 0)
        return -1;
    chmod(host->init, 0755); /* whatever the umask */
    return 0;
}

static int make_parts(struct bf_worker_host *host, struct bf_err *err)
{
    static const char *const parts[] = {"attempts", "trees", BF_INDEX_FOLDER, "trash"};
    for (size_t i = 0; i < BF_COUNT(parts); i++) {
        BF_FREE char *path = bf_path_join(host->folder, parts[i]);
        if (bf_make_folders(path, 0700, err) < 0)
            return -1;
    }
    const char *shared = host->config->scheduler_blobs;
    host->blobs = shared != NULL ? bf_strdup(shared) : bf_path_join(host->folder, "blobs");
    return install_init(host, err) < 0 ? -1 : bf_make_folders(host->blobs, 0700, err);
}

static int read_box_patience(struct bf_worker_host *host, struct bf_err *err)
{
    static const char variable[] = "BOXFLEET_WORKER_BOX_PATIENCE";
    const char *stated = getenv(variable);
    double seconds = BOX_PATIENCE_SECONDS;
    if (stated != NULL && *stated != '\0' && bf_parse_duration(stated, &seconds, err) < 0)
        return bf_wrap(err, "%s", variable);
    host->box_patience_ms = (int64_t)(seconds * 1000);
    return seconds < 1 ? bf_fail(err, BF_EINPUT, "%s must be at least 1s", variable) : 0;
}

int bf_worker_host_open(struct bf_worker_host *host, uv_loop_t *loop,
                        const struct bf_worker_config *config, const char *folder,
                        struct bf_err *err)
{
    *host = (struct bf_worker_host){.loop = loop, .config = config, .lock = -1};
    if (read_box_patience(host, err) < 0)
        return -1;
    if (config->scheduler != NULL &&
        bf_address_open(config->scheduler, config->token_file, &host->scheduler, err) < 0)
        return -1;
    host->engine = bf_engine_open(config->engine, config->home, err);
    if (host->engine == NULL || bf_make_folders(folder, 0700, err) < 0)
        return -1;
    host->folder = realpath(folder, NULL);
    if (host->folder == NULL)
        return bf_fail(err, errno, "resolve %s", folder);
    set_up_queues(host);
    if (take_lock(host, err) < 0 || load_identity(host, err) < 0 || make_parts(host, err) < 0)
        return -1;
    host->engine_folder = bf_path_join(host->folder, "engine");
    struct bf_engine_settings settings = {.worker = host->label.hex,
                                          .session = host->session.hex,
                                          .init = host->init,
                                          .blobs = host->blobs,
                                          .folder = host->engine_folder,
                                          .runtime = config->runtime,
                                          .cgroup_parent = config->cgroup_parent,
                                          .bridge = config->bridge,
                                          .no_firewall = config->no_firewall,
                                          .no_loopback = config->no_loopback};
    if (host->engine->configure(host->engine, &settings, err) < 0)
        return -1;
    bf_allocation_narrow(&host->engine->facts);
    host->shares_signals =
        getenv("SLURM_JOB_ID") != NULL && bf_boxes_share_allocation(&host->engine->facts);
    return 0;
}

void bf_worker_host_close(struct bf_worker_host *host)
{
    bf_engine_drop(&host->engine);
    bf_address_free(&host->scheduler);
    free(host->folder);
    free(host->blobs);
    free(host->init);
    free(host->engine_folder);
    free(host->identity);
    bf_drop_fd(&host->lock);
}

struct bf_transfer bf_worker_host_transfer(const struct bf_worker_host *host, struct bf_http *http,
                                           const char *blobs)
{
    return (struct bf_transfer){.http = http,
                                .address = &host->scheduler,
                                .blobs = blobs,
                                .patience_seconds = YEAR_SECONDS};
}

int bf_worker_host_fetch_blob(struct bf_worker_host *host, struct bf_http *http, const char *blobs,
                              const char *blob, struct bf_err *err)
{
    if (bf_blob_exists(blobs, blob))
        return 0;
    if (host->config->scheduler_blobs != NULL)
        return bf_fail(err, BF_EMISSING, "blob %s is missing or was damaged: run again", blob);
    struct bf_transfer transfer = bf_worker_host_transfer(host, http, blobs);
    int status = bf_transfer_fetch(&transfer, blob, err);
    host->bytes_fetched += transfer.bytes;
    return status < 0 ? bf_wrap(err, "fetch blob %.12s", blob) : 0;
}
