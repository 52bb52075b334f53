/* Blocking work for a box, on a thread of its own: a box may be slow or hostile, and must not hold
 * up the pool. A task owns copies of all that its work reads, so it can be left behind. */
#pragma once

#include "base/blanker.h"
#include "proto/stream.h"
#include "proto/template.h"
#include "worker/files/box_files.h"
#include "worker/link/box.h"

struct bf_file_task;

/* Returns 0, or -1: with BF_EINPUT or BF_ELIMIT for what is the box's doing. */
typedef int bf_file_task_work(struct bf_file_task *task, struct bf_err *err);
/* On the loop, never from inside a call. The task is freed afterwards. */
typedef void bf_file_task_done(void *owner, struct bf_file_task *task, const struct bf_err *err);

/* The starter fills in what its work needs. */
struct bf_file_task {
    struct bf_step step;
    struct bf_stream_request request;
    char *blobs;
    char *box_path;         /* absolute, in the box */
    char *host_path;        /* a listing, or the folder of originals */
    char *blob;             /* to read */
    struct bf_strings skip; /* names under box_path that are not the project's */
    char *lower;            /* as in struct bf_workdir */
    char *upper;
    /* For a patch: a blob that was put into the working directory, and where to unpack it. */
    struct {
        char *blobs;
        char *blob;
        char *folder;
    } added;
    bool from_image;
    bool commits_follow;
    struct bf_blanker *blanker; /* for what goes to the client, or NULL */
    int client;                 /* a stream's socket, or -1; the task closes it */
    void *own;                  /* whatever else its work needs */
    void (*free_own)(void *own);

    /* For the work, if it was started with a link. */
    struct bf_box_files *files;

    /* What it came to. A blob with no entries is none. */
    struct bf_blob output;
    struct bf_blob patch;
    cJSON *texts;
    struct bf_strings paths;
    char *detail;
    char *past_limit; /* as in bf_step_result */
};

struct bf_file_task *bf_file_task_new(uv_loop_t *loop);
/* With a link, it first waits for a connection to the box. */
void bf_file_task_start(struct bf_file_task *task, struct bf_link *link, bf_file_task_work *work,
                        bf_file_task_done *done, void *owner);
/* Starts a put step, of that blob if it is not NULL, or a plain collect step. */
struct bf_file_task *bf_file_task_for_step(const struct bf_box *box, const struct bf_step *step,
                                           const char *blob, bf_file_task_done *done, void *owner);
/* Cuts its connections; `done` is not called. Takes NULL. */
void bf_file_task_cancel(struct bf_file_task *task);

/* The kinds of work. */
bf_file_task_work bf_put_step;     /* step, box_path, blobs, blob */
bf_file_task_work bf_collect_step; /* step, box_path, blobs -> output, texts */
/* box_path, skip, lower, upper; blobs and blob if it has one of touched paths -> a listing at
 * host_path */
bf_file_task_work bf_note_state;
bf_file_task_work bf_list_touched; /* box_path, skip, lower, upper, host_path, blobs -> output */
bf_file_task_work
    bf_gather_changes;           /* those, step, blobs -> output (raw), paths (originals wanted) */
bf_file_task_work bf_make_patch; /* step, blobs, blob (raw), host_path -> output, patch */
bf_file_task_work bf_gather_commits; /* box_path, blobs, host_path (originals) -> output */

/* Adds the walk's items to a blob under prefix, and lowers the walk's totals by what it added. */
int bf_collect_walk(struct bf_box_files *files, struct bf_walk_request *walk, const char *prefix,
                    struct bf_blob_writer *writer, struct bf_err *err);
