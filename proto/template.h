/* A template: what one box is to do. Many jobs share one, and it is stored once, by its hash.
 * Member names are the JSON keys. A "blob" is the hex SHA-256 that names one. */
#pragma once

#include "proto/route.h"

/* The first that works: the engine's image of this name, a pull of it, a build of the context.
 * It is built only if it has no name, or `build` is set, or the registry says that it lacks it. */
struct bf_image {
    char *name;
    char *context;    /* blob: a build context */
    char *dockerfile; /* its text, in place of the context's own Dockerfile */
    bool build;
    double timeout_seconds; /* for a pull or build; waiting out a 429 does not count */
    /* An image that travels as blobs. With these, the name is only shown. */
    char *config;             /* its configuration, byte for byte */
    struct bf_strings layers; /* blobs, lowest first */
};

/* As for setrlimit, with -1 for no limit. */
struct bf_ulimit {
    char *name;
    int64_t soft;
    int64_t hard;
};

struct bf_limits {
    double cpus;
    int64_t memory_bytes;
    int64_t disk_bytes;          /* watched, not reserved; 0 for no limit */
    int64_t processes;           /* 0 for the worker's default */
    int64_t gpus;                /* whole devices, which no other box has meanwhile */
    struct bf_strings gpu_types; /* any of these will do (proto/gpus.h); none for any at all */
    /* proto/confinement.h has the names that these three take. */
    struct bf_ulimit *ulimits;
    size_t ulimit_count;
    struct bf_strings cap_add;
    struct bf_strings cap_drop; /* from all commands, but not from the init */
};

enum bf_mount_mode {
    BF_MOUNT_READ_ONLY,
    BF_MOUNT_COPY,    /* writable, copy-on-write, owned by the box's user */
    BF_MOUNT_THROUGH, /* writes reach host_path */
};

struct bf_mount {
    char *blob;
    char *host_path; /* in place of a blob; only the local scheduler takes it */
    char *path;
    enum bf_mount_mode mode;
};

/* A folder that starts with what the first image to mount it has there, and goes with the box. */
struct bf_volume {
    char *name; /* services that mount the same name share it; NULL for a tmpfs */
    char *path;
    bool read_only;
    int64_t bytes; /* of a tmpfs, which may be /dev/shm; 0 for as much as memory allows */
};

enum bf_readiness { BF_SERVICE_STARTED, BF_SERVICE_HEALTHY, BF_SERVICE_COMPLETED };

struct bf_awaited {
    char *service; /* a sidecar. For one that needs the main container, see `awaits` */
    enum bf_readiness condition;
};

/* A key of secret_env that starts so is no variable. It stands for its secret wherever it occurs in
 * the values of the `env` beside it. */
#define BF_SECRET_MARK "{{secret:"

enum bf_step_kind {
    BF_STEP_RUN,
    BF_STEP_PUT,
    BF_STEP_COLLECT,
    BF_STEP_START, /* starts sidecars */
    BF_STEP_STOP,  /* kills every process of the main container; its files can still be collected */
};

/* Tries a run step until it exits 0. Failures in the start period are free. */
struct bf_retry {
    int64_t tries; /* failures in a row that end it; 0 to run the step once */
    double interval_seconds;
    double start_period_seconds;
    double start_interval_seconds;
};

/* What must be so before a step begins. Each part that is given must hold. */
struct bf_prerequisite {
    char *step;     /* this earlier step ended by itself */
    bool succeeded; /* and it exited 0 */
    char *input;    /* there is such an input, as for a put */
    /* One of these texts of the result is not blank. With a key, the first that is a number, or a
     * JSON object with a number there, decides: that must be `least` or more. A text named
     * *.json counts only as an object. */
    struct bf_strings texts;
    char *key;
    double least;
};

/* Steps run in order. Each has a unique name, which also names its output. An output that would be
 * empty is left out. A relative path starts at the box's working directory. */
struct bf_step {
    char *name;
    enum bf_step_kind kind;
    bool required;                 /* unless it exits 0, the job ends here, not complete */
    struct bf_prerequisite *needs; /* unless all hold, the job ends before this step, complete */
    size_t need_count;
    /* A live box waits before this step. Its clients then have the user, variables, routes and
     * network of the step before. A request plays the steps up to the next such step. If there is
     * only one, and no step has a guard, each further request plays them again. */
    bool on_request;
    /* A plain run, put or collect may work in this sidecar, with its user, folder and variables.
     * "main" means the same as NULL. */
    char *service;

    /* start: starts these and all that they depend on, in order, and waits for their conditions.
     * With none, it starts the main container's entrypoint, then all sidecars, and waits until each
     * is healthy if it has a check, and complete if anything depends on that. Only steps that have
     * `awaits` or `service` come before that entrypoint. It has timeout_seconds, network and routes
     * as a run step does. If a sidecar fails, it ends as BF_END_CANNOT_START; its detail says why.
     */
    struct bf_awaited *awaits;
    size_t await_count;

    /* run: its stdout and stderr, together, are the file "output" in its output. */
    struct bf_strings argv;
    char *shell;       /* in place of argv: for bash -c, or sh -c where the image has no bash */
    char *user;        /* name or uid[:gid]; NULL for the box's user */
    char *dir;         /* NULL for the box's working directory */
    cJSON *env;        /* over the image's, the template's and the job's parameters */
    cJSON *secret_env; /* variable -> the name of one of the group's secrets */
    double timeout_seconds;   /* 0 for none */
    bool network;             /* the open network, for this step only */
    struct bf_strings routes; /* the routes that are open while it runs */
    bool keep_processes;      /* if it exits by itself, what it left running stays up */
    bool probe;        /* run nothing: exit 0 if the user, the folder and the program are there */
    bool attach;       /* wait for a client's stream and use it as stdio; nothing is stored */
    bool terminal;     /* with attach: on a pseudo-terminal */
    bool watch;        /* before it starts, note the working directory's state for `changes` */
    bool unprivileged; /* even as root it has no capabilities */
    /* Other processes must not write its results, the files `only` in the folder `path`, which is
     * emptied first; nor change the scripts of an earlier put with this flag. If they do, it ends
     * as BF_END_TAMPERED. All of them are killed when it ends. */
    bool guard;
    /* When it ends, all processes are stopped until the next run step; a guard then kills none. */
    bool pause;
    /* With guard, after a pause: a folder that other processes must not read. Its mode keeps out
     * all but root's. Of those, the ones that `distrusted` steps left stay stopped, unless they
     * serve. */
    char *conceal;
    bool distrusted;
    struct bf_retry retry;

    /* put and collect work as root, on the folder `path`; put creates it. */
    char *path;
    struct bf_strings exclude; /* globs; for changes, paths that do not count */
    /* collect: the changes since the `watch` step, as a changes blob (project/changes.h), and as
     * the file "patch" in the output "NAME.patch". put: apply such a blob. */
    bool changes;
    bool keep_ignored; /* collect changes: keep new files that .gitignore ignores */
    char *against; /* collect changes: compare the touched files with this copy mount's instead */
    struct bf_strings include; /* and `watch`: globs that let in folders of dependencies */
    struct bf_strings also;    /* collect changes: paths to compare even if they were not touched */
    /* collect: the commits that the repository in the working directory has gained, or has over
     * the one in `against`, as the file "commits" (project/commits.h). */
    bool commits;

    /* put: unpack `blob`; or `input`, an output of the `after` job or else of an earlier step, and
     * do nothing if it is absent; or write `files`. With none of them it only makes the folder.
     * An input other than changes is given to `user`, unless root; `blob` can stand in for it.
     * With `watch`, `blob` lists paths that count as changed already (BF_STREAM_PROGRESS), and
     * `against` is the default for all patches. */
    char *blob;
    char *input;
    /* The secrets to put back into a `blob` that stands in (blanked.h). */
    struct bf_strings blanked;
    bool contained; /* leave out symlinks that lead out of path, or of the one name in `replace` */
    cJSON *files;   /* name -> text; readable by all */
    struct bf_strings replace; /* first remove these names in path; "." empties path itself */
    struct bf_strings folders; /* then make these folders in path, writable by all */

    /* collect: entries are named relative to path. Symlinks are kept, never followed. */
    struct bf_strings only;  /* just these names in path; none for all */
    struct bf_strings texts; /* small regular files in path to copy into the result's texts */
    bool tally;              /* add the traffic so far to the result's tallies */
};

/* What a container runs, where that is not as its image says. */
struct bf_command_line {
    bool own_entrypoint; /* `entrypoint`, even if empty, replaces the image's ENTRYPOINT and CMD */
    struct bf_strings entrypoint;
    struct bf_strings command;
};

enum bf_restart { BF_RESTART_NO, BF_RESTART_ON_FAILURE, BF_RESTART_ALWAYS };

#define BF_MAIN_SERVICE "main" /* the name by which sidecars reach the main container */

enum { BF_MAX_SERVICES = 32, BF_MAX_VOLUMES = 64 };

/* A sidecar: a container that is made and removed with the main one, and whose program a start step
 * runs. It has the capabilities of a task's box, and the open network and the proxy routes whenever
 * the step under way has them. */
struct bf_sidecar {
    char *name;
    struct bf_strings aliases;  /* more host names */
    struct bf_strings networks; /* it reaches the services that share one; none means "default" */
    bool offline;               /* it never has the open network */
    cJSON *extra_hosts;         /* name -> address, for its /etc/hosts */
    struct bf_image image;
    struct bf_image base_image; /* as the template's */
    /* The template's limit covers the disk. With no CPUs, it has no quota and the weight of one.
     * With no memory, only its worker's budget limits it. */
    struct bf_limits limits;
    struct bf_volume *volumes;
    size_t volume_count;

    struct bf_command_line program; /* with no command, the image's CMD */
    char *user;
    char *dir;
    cJSON *env;
    cJSON *secret_env;
    bool terminal; /* its program has a pseudo-terminal, and input that stays open */

    struct bf_awaited *depends_on;
    size_t dependency_count;
    /* Only argv, env, timeout_seconds and retry count. Each that is empty or 0 is as in the
     * image's HEALTHCHECK, or else Docker's default. */
    struct bf_step health;
    bool no_health; /* not even the image's */
    enum bf_restart restart;
    int64_t max_restarts; /* 0 for no limit */
    /* It works only in steps of its own, so the box needs room for one such at a time. */
    bool standby;
};

struct bf_template {
    struct bf_image image;
    struct bf_image base_image; /* optional: had first, when building `image` starts from it */
    /* Optional: changes are compared with this image's files, and `base_image` is its base. */
    struct bf_image origin_image;
    struct bf_limits limits;
    char *
        user; /* NULL for the image's. A uid[:gid] gets a passwd entry and a HOME if it lacks one */
    char *dir; /* the working directory; NULL for the image's */
    cJSON *env;
    cJSON *secret_env;
    /* As under `docker run`: the image's ENTRYPOINT starts in the background, its HEALTHCHECK is
     * awaited, setuid programs work, and root has Docker's usual capabilities. */
    bool entrypoint;
    struct bf_strings allow; /* as in bf_route: private hosts that the open network takes in */
    struct bf_mount *mounts;
    size_t mount_count;
    struct bf_route *routes;
    size_t route_count;
    struct bf_step *steps;
    size_t step_count;

    struct bf_command_line program; /* for `entrypoint`; with no command, one that sleeps */
    bool no_health;                 /* the image's HEALTHCHECK is not awaited */
    struct bf_sidecar *services;
    size_t service_count;
    struct bf_strings aliases; /* these four are the main container's, as in bf_sidecar */
    struct bf_strings networks;
    cJSON *extra_hosts;
    struct bf_volume *volumes;
    size_t volume_count;

    /* An errand has no image and no steps. The gateway sends this body once, by the only API of the
     * only route, and the result's traffic says how it was answered. */
    cJSON *errand;
};

extern const struct bf_shape bf_image_shape, bf_limits_shape, bf_mount_shape, bf_retry_shape,
    bf_step_shape, bf_volume_shape, bf_awaited_shape, bf_sidecar_shape, bf_template_shape;

/* Refuses, with BF_EINPUT, what no worker could carry out. */
int bf_template_check(const struct bf_template *template, struct bf_err *err);
int bf_step_check(const struct bf_step *step, struct bf_err *err);
/* Whether only a worker that offers the open network may run it: a step asks for that, or an
 * allow-list has "*" or a range of addresses, which comes to the same. */
bool bf_template_needs_open_network(const struct bf_template *template);
/* Whether a step asks for it. */
bool bf_template_uses_network(const struct bf_template *template);
/* The index of the step of that name or, with NULL, of the first `attach` step; -1 if none. */
int64_t bf_template_find_step(const struct bf_template *template, const char *name);
/* The index of the `on_request` step that has so many before it, or else the number of steps. */
size_t bf_template_on_request(const struct bf_template *template, size_t earlier);
/* The index of the sidecar of that name; -1 if none, as for NULL. */
int64_t bf_template_find_service(const struct bf_template *template, const char *name);
/* What a host must have for it: the memory of all its containers, and the CPUs of the largest,
 * since they can take turns. */
struct bf_limits bf_template_total_limits(const struct bf_template *template);
/* These add each blob that is named. */
void bf_image_blobs(const struct bf_image *image, struct bf_strings *blobs);
void bf_template_blobs(const struct bf_template *template, struct bf_strings *blobs);
