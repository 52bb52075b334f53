#include "worker/doctor.h"

#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "worker/box/cgroup.h"
#include "worker/cache/helper.h"
#include "worker/worker.h"

#define ENOUGH_DISK_BYTES (10 * BF_GIB)

const char *const bf_health_names[] = {"ok", "note", "warn", "fail", NULL};

static const struct bf_field item_fields[] = {
    BF_FIELD(bf_checkup_item, name, BF_TEXT),
    BF_FIELD_OF(bf_checkup_item, status, BF_CHOICE, bf_health_names),
    BF_FIELD(bf_checkup_item, detail, BF_TEXT),
    BF_FIELD(bf_checkup_item, cure, BF_TEXT),
};
static const struct bf_shape item_shape = BF_FULL_SHAPE(bf_checkup_item, item_fields);

static const struct bf_field checkup_fields[] = {
    BF_FIELD_LIST(bf_checkup, checks, check_count, &item_shape),
};
const struct bf_shape bf_checkup_shape = BF_FULL_SHAPE(bf_checkup, checkup_fields);

void bf_checkup_add(struct bf_checkup *checkup, const char *name, enum bf_health status,
                    const char *cure, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    *BF_APPEND(checkup->checks, checkup->check_count) =
        (struct bf_checkup_item){bf_strdup(name), status, bf_vformat(fmt, args), bf_strdup(cure)};
    va_end(args);
}

static void check_limits(struct bf_checkup *checkup, const struct bf_engine_facts *engine)
{
    BF_FREE char *unenforced = bf_strings_join(&engine->unenforced, ", ");
    const char *cure = engine->rootless
                           ? "use cgroup v2, and give user@.service `Delegate=cpu memory pids`"
                           : "boot with `cgroup_enable=memory swapaccount=1`, or with cgroup v2";
    if (engine->unenforced.count == 0)
        bf_checkup_add(checkup, "limits", BF_HEALTH_OK, NULL,
                       "CPU, memory, swap and processes are enforced; disk use is watched");
    else
        bf_checkup_add(checkup, "limits", BF_HEALTH_WARN, cure,
                       "the engine cannot enforce limits on: %s", unenforced);

    if (bf_is_file(BF_CGROUP_ROOT "/cgroup.controllers") || bf_is_folder(BF_CGROUP_ROOT "/memory"))
        bf_checkup_add(checkup, "counters", BF_HEALTH_OK, NULL, "cgroup v%lld, driver %s",
                       (long long)engine->cgroup_version, engine->cgroup_driver);
    else
        bf_checkup_add(checkup, "counters", BF_HEALTH_WARN,
                       "mount the host's " BF_CGROUP_ROOT " where the worker runs",
                       "there are no cgroup files, so use is not measured, and a kill for memory "
                       "looks like any other");
}

static void check_settings(struct bf_checkup *checkup, const struct bf_worker_config *config,
                           const struct bf_engine_facts *engine)
{
    if (engine->live_restore)
        bf_checkup_add(checkup, "live-restore", BF_HEALTH_OK, NULL,
                       "on: boxes outlast a restart of the engine");
    else
        bf_checkup_add(checkup, "live-restore", BF_HEALTH_NOTE,
                       "set \"live-restore\": true in /etc/docker/daemon.json",
                       "off: a restart of the engine kills every box, and their trials run again");
    if (engine->selinux || engine->remaps_users)
        bf_checkup_add(checkup, "isolation", BF_HEALTH_NOTE, NULL,
                       "boxes run without the engine's %s, which would keep them from their worker",
                       engine->selinux ? "SELinux labels" : "remapping of users");
    struct bf_err err;
    if (bf_worker_check_runtime(config, engine, &err) < 0)
        bf_checkup_add(checkup, "runtime", BF_HEALTH_FAIL, NULL, "%s", err.msg);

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
        bf_checkup_add(
            checkup, name, low ? BF_HEALTH_WARN : BF_HEALTH_OK,
            low ? "free some, as with `boxfleet gc --images`; one task's image may take 4 GB"
                : NULL,
            "%s free in %s", bf_show_size(free).text, folder);
}

/* Has the init remove a file, which shows that it runs and that the engine sees our files. */
static int try_container(const struct bf_site *site, struct bf_err *err)
{
    BF_FREE char *trash = bf_path_join(site->folder, "trash");
    BF_FREE char *file = bf_path_join(trash, "proof");
    if (bf_file_write(file, "", 0, 0600, err) < 0 || bf_helper_empty(site, trash, err) < 0)
        return -1;
    if (bf_is_file(file))
        return bf_fail(err, BF_EFAILED, "the engine sees other files than ours in %s",
                       site->folder);
    return 0;
}

static void check_container(struct bf_checkup *checkup, const struct bf_worker_config *config)
{
    BF_FREE char *folder = bf_format("%s/doctor-%s", config->home, bf_random_hex(8).hex);
    struct bf_site site;
    struct bf_err err;
    if (bf_site_open(&site, NULL, config, folder, &err) == 0 && try_container(&site, &err) == 0)
        bf_checkup_add(checkup, "container", BF_HEALTH_OK, NULL,
                       "one started, ran the init, and saw the state folder");
    else
        bf_checkup_add(
            checkup, "container", BF_HEALTH_FAIL,
            "the engine must see the state folder at the same path, on a disk that allows "
            "programs to run; name another with --home",
            "%s", err.msg);
    bf_site_close(&site);
    bf_remove_tree(folder, &err);
}

void bf_checkup_engine(struct bf_checkup *checkup, const struct bf_worker_config *config,
                       const struct bf_engine_facts *engine)
{
    bf_checkup_add(checkup, "docker", BF_HEALTH_OK, NULL, "%s %s%s on %s, API %s, storage %s",
                   engine->product, engine->version, engine->rootless ? " (rootless)" : "",
                   engine->arch, engine->api, engine->storage_driver);
    check_container(checkup, config);
    check_limits(checkup, engine);
    check_settings(checkup, config, engine);
    check_disk(checkup, "state disk", config->home);
    check_disk(checkup, "image disk", engine->root);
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
