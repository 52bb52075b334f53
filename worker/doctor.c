#include "worker/doctor.h"

#include "base/files.h"
#include "base/process.h"
#include "base/socket.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/link.h"
#include "worker/host/space.h"
#include "worker/sandbox/allocation.h"
#include "worker/sandbox/helper.h"
#include "worker/worker.h"

#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#define ENOUGH_DISK_BYTES (10 * BF_GIB)

enum { DIAL_PATIENCE_MS = 15000 };

/* What the engine really gave one empty box. */
struct probe {
    bool counted;            /* its cgroup could be read */
    struct bf_strings unset; /* the limits that were not set there */
};

static int observe(const struct bf_worker_host *host, const char *id, int listener,
                   struct probe *out, struct bf_err *err)
{
    if (poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, DIAL_PATIENCE_MS) <= 0)
        return bf_fail(err, BF_EFAILED,
                       "a box's init cannot reach its socket: the engine must see %s as the worker "
                       "does, and gVisor needs --host-uds=open",
                       host->config->home);
    struct bf_cgroup cgroup = {0};
    out->counted = host->engine->find_cgroup(host->engine, id, &cgroup) &&
                   bf_cgroup_unset_limits(&cgroup, bf_machine_has_swap(), &out->unset);
    bf_cgroup_free(&cgroup);
    return 0;
}

/* Starts it as a worker would. Fails, with the cure, unless its init reaches a socket of ours. */
static int run_probe(const struct bf_worker_host *host, struct probe *out, struct bf_err *err)
{
    BF_FREE char *folder = bf_path_join(host->folder, "link");
    BF_FREE char *socket = bf_path_join(folder, BF_LINK_SOCKET);
    BF_CLOSE int listener =
        bf_make_folders(folder, 0700, err) < 0 ? -1 : bf_listen_unix(socket, err);
    char *image = listener < 0 ? NULL : bf_helper_image(host->engine, "probe", err);
    if (image == NULL)
        return -1;
    chmod(folder, 0755);
    chmod(socket, 0666);
    BF_FREE char *token = bf_format(BF_LINK_VARIABLE "=%0*d", BF_LINK_TOKEN_LENGTH, 0);
    struct bf_container_spec container = {
        .image = image,
        .env = (const char *[]){token, NULL},
        .capabilities = "DAC_OVERRIDE",
        .mounts = &(struct bf_sandbox_mount){.source = folder, .target = BF_LINK_PATH},
        .mount_count = 1,
        .limits = &(struct bf_limits){.cpus = 1, .memory_bytes = 256 * BF_MIB}};
    char *id = NULL;
    int status =
        host->engine->start(host->engine, &(struct bf_sandbox_spec){.main = container}, &id, err);
    if (status == 0)
        status = observe(host, id, listener, out, err);
    else if (id != NULL && strcasestr(err->msg, "permission denied") != NULL)
        bf_err_wrap(err, "the state folder must be on a disk that allows programs to run; name "
                         "another with --home");
    bf_helper_end(host->engine, id, image);
    return status;
}

/* What the probe's cgroup showed outranks what the engine says. probe is NULL if it failed. */
static void check_limits(struct bf_checkup *checkup, const struct bf_engine_facts *engine,
                         const struct probe *probe)
{
    bool seen = probe != NULL && probe->counted;
    const struct bf_strings *unenforced = seen ? &probe->unset : &engine->unenforced;
    BF_FREE char *names = bf_strings_join(unenforced, ", ");
    if (unenforced->count > 0)
        bf_checkup_add(checkup, "limits", BF_HEALTH_WARN, engine->limits_cure,
                       "the engine cannot enforce limits on: %s", names);
    else
        bf_checkup_add(checkup, "limits", BF_HEALTH_OK, NULL,
                       "CPU, memory, swap and processes are enforced%s; disk use is watched",
                       seen ? "" : ", says the engine");

    if (seen)
        bf_checkup_add(checkup, "counters", BF_HEALTH_OK, NULL, "cgroup v%lld, driver %s",
                       (long long)engine->cgroup_version, engine->cgroup_driver);
    else if (bf_strings_has(unenforced, "memory"))
        bf_checkup_add(checkup, "counters", BF_HEALTH_NOTE, NULL,
                       "a box has no cgroup, so its init measures its use and watches its limits");
    else if (probe != NULL)
        bf_checkup_add(checkup, "counters", BF_HEALTH_WARN,
                       "give the worker the host's " BF_CGROUP_ROOT " and process ids",
                       "a box's cgroup is not visible, so its usage is not measured, and an "
                       "out-of-memory kill looks like any other kill");
}

static void check_settings(struct bf_checkup *checkup, const struct bf_worker_config *config,
                           const struct bf_engine_facts *engine)
{
    if (config->runtime != NULL && strstr(config->runtime, "runsc") != NULL)
        bf_checkup_add(checkup, "gVisor", BF_HEALTH_NOTE, NULL,
                       "limits apply to the whole sandbox: a box that exceeds its memory or "
                       "process limit is destroyed, and its verifier does not run");

    struct bf_budget budget = bf_worker_budget(config, engine);
    bool too_large = budget.memory_bytes > engine->memory_bytes;
    bf_checkup_add(checkup, "budget", too_large ? BF_HEALTH_WARN : BF_HEALTH_OK,
                   too_large ? "lower --memory or BOXFLEET_WORKER_MEMORY" : NULL,
                   "%g of %lld CPUs and %s of %s, admitted by %s", budget.cpus,
                   (long long)engine->cpus, bf_show_size(budget.memory_bytes).text,
                   bf_show_size(engine->memory_bytes).text,
                   budget.measured ? "measured use" : "declared size");
}

static void check_disk(struct bf_checkup *checkup, const char *name, const char *folder)
{
    int64_t free = bf_free_bytes(folder);
    bool low = free < ENOUGH_DISK_BYTES;
    if (free != INT64_MAX)
        bf_checkup_add(checkup, name, low ? BF_HEALTH_WARN : BF_HEALTH_OK,
                       low ? "free some space, for example with `boxfleet gc --images`; one task's "
                             "image may take 4 GB"
                           : NULL,
                       "%s free in %s", bf_show_size(free).text, folder);
}

static void check_container(struct bf_checkup *checkup, const struct bf_worker_config *config,
                            struct bf_engine *engine)
{
    struct bf_err err;
    struct bf_engine_settings settings = {.runtime = config->runtime,
                                          .cgroup_parent = config->cgroup_parent};
    if (engine->configure(engine, &settings, &err) < 0) {
        bf_checkup_add(checkup, "runtime", BF_HEALTH_FAIL, NULL, "%s", err.msg);
        check_limits(checkup, &engine->facts, NULL);
        return;
    }
    BF_FREE char *folder = bf_format("%s/doctor-%s", config->home, bf_random_hex(8).hex);
    struct bf_worker_host host;
    struct probe probe = {0};
    bool ran = bf_worker_host_open(&host, NULL, config, folder, &err) == 0 &&
               run_probe(&host, &probe, &err) == 0;
    if (ran)
        bf_checkup_add(checkup, "container", BF_HEALTH_OK, NULL,
                       "one started, and its init reached a socket in the state folder");
    else
        bf_checkup_add(checkup, "container", BF_HEALTH_FAIL, NULL, "%s", err.msg);
    check_limits(checkup, &engine->facts, ran ? &probe : NULL);
    bf_strings_free(&probe.unset);
    bf_worker_host_close(&host);
    bf_remove_tree(folder, &err);
}

void bf_checkup_engine(struct bf_checkup *checkup, const struct bf_worker_config *config,
                       struct bf_engine *engine)
{
    bf_checkup_add(checkup, engine->facts.driver, BF_HEALTH_OK, NULL, "%s", engine->facts.summary);
    check_container(checkup, config, engine);
    engine->check(engine, checkup);
    bf_allocation_narrow(&engine->facts);
    check_settings(checkup, config, &engine->facts);
    check_disk(checkup, "state disk", config->home);
    check_disk(checkup, "image disk", engine->facts.root);
    if (engine->facts.image_root != NULL && bf_is_folder(engine->facts.image_root))
        check_disk(checkup, "containerd disk", engine->facts.image_root);
}

void bf_checkup_git(struct bf_checkup *checkup)
{
    BF_PROCESS git = {.argv = (const char *[]){"git", "--version", NULL}, .timeout_seconds = 30};
    struct bf_err err;
    if (bf_process_check(&git, &err) == 0 && git.out.length > 0)
        bf_checkup_add(checkup, "git", BF_HEALTH_OK, NULL, "%s", bf_trim(git.out.data));
    else
        bf_checkup_add(checkup, "git", BF_HEALTH_FAIL, "run `sudo apt-get install git`",
                       "git does not run, and patches are made with it");
}
