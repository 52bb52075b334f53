/* Opens the engine, and learns what this host and this user allow. */
#include "worker/sandbox/direct/direct.h"

#include "base/files.h"
#include "base/text.h"
#include "worker/sandbox/drivers.h"
#include "worker/sandbox/images/originals.h"
#include "worker/sandbox/images/rootfs.h"
#include "worker/sandbox/images/store.h"
#include "worker/sandbox/own_cgroup.h"
#include "worker/sandbox/usernet.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { PROCESS_DIGITS = 8 };

static const struct bf_field direct_fields[] = {
    BF_FIELD(bf_direct, runtime, BF_TEXT),
    BF_FIELD(bf_direct, apptainer, BF_TEXT),
    BF_FIELD(bf_direct, buildah, BF_TEXT),
    BF_FIELD(bf_direct, ids, BF_TEXT),
};
static const struct bf_shape direct_shape = BF_FULL_SHAPE(bf_direct, direct_fields);

static cJSON *describe(const struct bf_engine *engine)
{
    return bf_record_json(&direct_shape, engine->state);
}

static void close_engine(struct bf_engine *engine)
{
    struct bf_direct *direct = engine->state;
    struct bf_err boxes_go_on;
    if (direct->recovered)
        bf_rootfs_sync(engine);
    if (engine->facts.parent_cgroup == NULL)
        bf_own_cgroup_remove(&direct->cgroups, &boxes_go_on);
    bf_cgroup_free(&direct->cgroups);
    bf_record_free(&direct_shape, direct);
    free(direct);
}

static void check_tool(struct bf_checkup *checkup, const char *name, const char *tool,
                       const char *without)
{
    BF_FREE char *path = bf_find_program(tool);
    BF_FREE char *cure = bf_format("install %s", tool);
    if (path != NULL)
        bf_checkup_add(checkup, name, BF_HEALTH_OK, NULL, "%s", path);
    else
        bf_checkup_add(checkup, name, BF_HEALTH_WARN, cure, "%s", without);
}

static void check(const struct bf_engine *engine, struct bf_checkup *checkup)
{
    const struct bf_direct *direct = engine->state;
    if (direct->users->single)
        bf_checkup_add(checkup, "users", BF_HEALTH_NOTE,
                       "have root install newuidmap, and give your account a range in /etc/subuid "
                       "and /etc/subgid",
                       "a box can run only as root, so a task that needs another user is refused");
    else
        bf_checkup_add(checkup, "users", BF_HEALTH_OK, NULL, "a box can have any user");
    check_tool(checkup, "pulls", "skopeo",
               "this host cannot pull, so its images must come from `boxfleet pull` on another");
    check_tool(checkup, "builds", direct->runtime != NULL ? "buildah" : "crun",
               "this host cannot build a Dockerfile, so another host of a fleet must");
    struct bf_err err;
    BF_FREE char *network = bf_usernet_program(&err);
    bf_checkup_add(checkup, "open network", network != NULL ? BF_HEALTH_OK : BF_HEALTH_WARN, NULL,
                   "%s", network != NULL ? network : err.msg);
}

static int prepare_folder(struct bf_engine *engine, struct bf_err *err)
{
    static const char *const parts[] = {"boxes", "runtime", "mount"};
    const char *folder = engine->settings.folder;
    for (size_t i = 0; i < BF_COUNT(parts); i++) {
        BF_FREE char *path = bf_path_join(folder, parts[i]);
        if (bf_make_folders(path, 0700, err) < 0)
            return -1;
    }
    struct statfs disk;
    if (statfs(folder, &disk) == 0 && disk.f_type == OVERLAYFS_SUPER_MAGIC)
        return bf_fail(err, BF_EINPUT,
                       "%s is on an overlay, as a container's own files are, and a box's overlay "
                       "cannot be on another: give the container a volume, and name it with --home",
                       folder);
    BF_FREE char *builds = bf_path_join(folder, "builds");
    if (bf_rootfs_recover(engine, err) < 0)
        return -1;
    bf_direct(engine)->recovered = true;
    return bf_remove_as_root(builds, err);
}

static int choose_runtime(struct bf_direct *direct, const char *name, struct bf_err *err)
{
    if (!bf_direct_is_crun(name) && !bf_starts_with(bf_path_name(name), "runc"))
        return bf_fail(err, BF_EINPUT,
                       "--runtime %s: the direct engine runs crun or runc; for others, such as "
                       "gVisor, use --engine docker",
                       name);
    free(direct->runtime);
    direct->runtime = bf_find_program(name);
    return direct->runtime != NULL ? 0
                                   : bf_fail(err, BF_EINPUT, "--runtime %s is not installed", name);
}

static int configure(struct bf_engine *engine, const struct bf_engine_settings *settings,
                     struct bf_err *err)
{
    struct bf_direct *direct = engine->state;
    if (settings->runtime != NULL && choose_runtime(direct, settings->runtime, err) < 0)
        return -1;
    if (settings->bridge != NULL && !bf_same(settings->bridge, "bridge"))
        return bf_fail(err, BF_EINPUT, "--bridge %s: the direct engine has no bridges",
                       settings->bridge);
    engine->settings = *settings;
    bf_own_cgroups_survey(settings->cgroup_parent, &engine->facts);
    if (settings->folder == NULL) /* only the settings were to be checked */
        return 0;
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return bf_fail(err, errno, "become the parent of the boxes");
    return prepare_folder(engine, err) < 0 ? -1
                                           : bf_own_cgroups_open(engine, &direct->cgroups, err);
}

static int check_host(struct bf_direct *direct, const char *name, struct bf_err *err)
{
    if (bf_same(name, "apptainer") && (direct->apptainer = bf_find_program(name)) == NULL)
        return bf_fail(err, BF_EUNREACHABLE,
                       "apptainer is not on the PATH: load your site's module for it, or run "
                       "`conda install -c conda-forge apptainer`");
    direct->runtime = bf_find_program("crun");
    if (direct->runtime == NULL)
        direct->runtime = bf_find_program("runc");
    if (direct->runtime == NULL && direct->apptainer == NULL)
        return bf_fail(err, BF_EUNREACHABLE,
                       "the direct engine needs crun or runc: run `sudo apt-get install crun`, or "
                       "with no root `conda install -c conda-forge crun`");
    direct->users = bf_ids(err);
    if (direct->users == NULL)
        return -1;
    if (bf_spawn_run(&(struct bf_spawn){.as_root = true}, err) == 0)
        return 0;
    err->code = BF_EUNREACHABLE;
    return bf_wrap(err,
                   "the %s engine needs Linux 5.11 and the right to mount in a user "
                   "namespace, which AppArmor or a container's seccomp filter may withhold",
                   name);
}

static void learn_facts(struct bf_engine *engine, const char *home)
{
    struct bf_direct *direct = engine->state;
    struct bf_engine_facts *facts = &engine->facts;
    struct bf_err no_network;
    BF_FREE char *network = bf_usernet_program(&no_network);
    direct->process = bf_random_hex(PROCESS_DIGITS);
    direct->buildah = bf_find_program("buildah");
    facts->rootless = direct->users->user_namespace >= 0;
    direct->ids = bf_strdup(direct->users->single ? "one id"
                            : facts->rootless     ? "subordinate ids"
                                                  : "root");
    facts->product = bf_format("The %s engine", facts->driver);
    facts->arch = bf_strdup(bf_images_arch());
    facts->root = bf_images_folder(home);
    facts->cpus = uv_available_parallelism();
    facts->memory_bytes = (int64_t)uv_get_total_memory();
    facts->cannot_build = direct->buildah == NULL || direct->runtime == NULL;
    facts->networkless = network == NULL ? bf_strdup(no_network.msg) : NULL;
    facts->summary = bf_format("%s on %s, with %s, and images in %s",
                               direct->apptainer != NULL ? direct->apptainer : direct->runtime,
                               facts->arch, direct->ids, facts->root);
    /* A command warns of the limits of the local worker, which has this setting. */
    const char *parent = getenv("BOXFLEET_WORKER_CGROUP_PARENT");
    bf_own_cgroups_survey(parent != NULL && *parent != '\0' ? parent : NULL, facts);
}

static struct bf_engine *open_as(const char *name, const char *home, struct bf_err *err)
{
    BF_ENGINE *engine = BF_NEW(struct bf_engine);
    *engine = (struct bf_engine){.facts.driver = name,
                                 .state = BF_NEW(struct bf_direct),
                                 .configure = configure,
                                 .check = check,
                                 .describe = describe,
                                 .close = close_engine,
                                 .build_image = bf_direct_build_image,
                                 .read_image = bf_originals_read};
    bf_direct_box_operations(engine);
    bf_rootfs_image_operations(engine);
    if (check_host(engine->state, name, err) < 0)
        return NULL;
    learn_facts(engine, home);
    return BF_TAKE(engine);
}

struct bf_engine *bf_direct_open(const char *home, struct bf_err *err)
{
    return open_as("direct", home, err);
}

struct bf_engine *bf_apptainer_open(const char *home, struct bf_err *err)
{
    return open_as("apptainer", home, err);
}
