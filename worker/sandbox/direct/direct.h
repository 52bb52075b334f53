/* The driver with no daemon. For each box the worker makes the cgroup and the overlays, and crun or
 * runc makes the namespaces, starts the init and exits. Nothing stays beside the init but, for the
 * open network, the process of usernet.h. The init then becomes the worker's child, so its exit
 * code is known; a later worker knows only that it ended.
 *
 * The apptainer engine is this driver with Apptainer as the runtime (apptainer.c).
 *
 * The engine's folder holds, besides the images of images/rootfs.h:
 *   boxes/ID/     box.json, the runtime's config.json and pid, and the overlay's upper and work
 *   runtime/      what the runtime keeps
 *   mount/        where each box's root is mounted, in a namespace of that box's own */
#pragma once

#ifndef BF_DIRECT_DRIVER
#error "only the direct driver may include this; use worker/sandbox/sandbox.h"
#endif

#include "base/hash.h"
#include "worker/sandbox/sandbox.h"
#include "worker/sandbox/spawn.h"

#define BF_JSON_LITERAL(...) cJSON_Parse(#__VA_ARGS__)

/* An engine's `state`. */
struct bf_direct {
    char *runtime;   /* its path; with Apptainer it is only for builds, and may be NULL */
    char *apptainer; /* its path, for that engine; otherwise NULL */
    char *buildah;   /* NULL if it is not installed */
    char *ids;       /* which users a box can have, in words */
    const struct bf_ids *users;
    struct bf_cgroup cgroups; /* around all boxes; zeroed where there is none */
    struct bf_digest process; /* ends the id of each box that this process has started */
    _Atomic unsigned starts;
    bool recovered; /* its folder, which only a worker has */
};

static inline struct bf_direct *bf_direct(const struct bf_engine *engine)
{
    return engine->state;
}

/* launch.c */
struct bf_direct_launch {
    struct bf_engine *engine;
    const struct bf_sandbox_spec *spec;
    const char *id;
    const char *folder; /* the box's */
    const struct bf_cgroup *cgroup;
};
struct bf_rootfs;
/* Returns once the init runs, and its process id is in the folder's file `pid`. */
int bf_direct_launch(const struct bf_direct_launch *launch, struct bf_rootfs *rootfs,
                     struct bf_err *err);
/* For bf_spawn's `prepare`: keeps the runtime at this path from making cgroups of its own. */
const char *bf_direct_hide_cgroups(const char *runtime);
bool bf_direct_is_crun(const char *runtime);

/* stage.c. It borrows from the config. */
struct bf_stage {
    const char *root;
    char *folder;
    const char *host_name;
    bool has_cgroup;
    struct bf_strings sysctls; /* a file, and then its value */
    struct bf_staged_mount {
        const char *type; /* NULL for a bind */
        char *place;      /* from which Apptainer binds it */
        const char *target;
        unsigned long flags;
        struct bf_buffer options;
        bool read_only;
        bool is_file;
    } * mounts;
    size_t count;
};
void bf_stage_plan(const struct bf_direct_launch *launch, const cJSON *config,
                   struct bf_stage *stage);
/* For bf_spawn's `prepare`, once the root is mounted. */
const char *bf_stage_set(const struct bf_stage *stage);
void bf_stage_free(struct bf_stage *stage);

/* apptainer.c: as bf_direct_launch, with a child that lacks only its program. */
int bf_apptainer_run(const struct bf_direct_launch *launch, const cJSON *config,
                     const struct bf_stage *stage, struct bf_spawn child, struct bf_err *err);

/* spec.c: the runtime's config.json. It makes the folders that this names. */
cJSON *bf_direct_spec(const struct bf_direct_launch *launch, const char *root, struct bf_err *err);
/* Fails, by its name, for a user that this worker's boxes cannot have. */
int bf_direct_check_user(const struct bf_engine *engine, const char *user, struct bf_err *err);

/* seccomp.c: the filter, as config.json and buildah take it. With one id, changes of owner succeed
 * and do nothing; and so does becoming the worker's own user, if the box is to do that. */
cJSON *bf_direct_seccomp(bool single_id, bool becomes_own_user);
/* Apptainer answers every call that it refuses with EPERM. This takes the rules with other answers
 * out of the filter, and compiles them for the init to load. */
void bf_direct_split_seccomp(cJSON *filter, struct bf_buffer *program);

/* boxes.c */
void bf_direct_box_operations(struct bf_engine *engine);
/* The process id of a box's init, or -1 with BF_EGONE if that has ended. */
pid_t bf_direct_init(const struct bf_engine *engine, const char *id, struct bf_err *err);

/* build.c */
int bf_direct_build_image(struct bf_engine *, const struct bf_image_source *, const char *tag,
                          struct bf_err *);
