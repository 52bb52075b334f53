/* Putting files into a box, and collecting its work.
 *
 * All of it is blocking talk with the init (box_files.h), so each piece is a task on a thread of
 * its own (task.h). A patch takes three: the changed files are gathered (differences.h), the cache
 * finds their originals, and project/changes.h compares the two. Call what is here on the loop. */
#pragma once

#include "worker/cache/cache.h"
#include "worker/files/task.h"

struct bf_patching;

/* A box's working directory. Its owner fills in all but the last. */
struct bf_workdir {
    const struct bf_box *box;
    struct bf_cache_lease *lease;
    /* Optional: the host's folders behind it, if it may be an overlay. They make finding its
     * changes cheap, and are used only if the box does show them. */
    const char *lower;
    char *upper;
    struct bf_patching *patchings; /* only the first is under way */
};

/* Notes its state, which later patches start from. */
struct bf_file_task *bf_workdir_watch(const struct bf_workdir *workdir, const struct bf_step *step,
                                      bf_file_task_done *done, void *owner);

/* Lists the paths that have changed since, as a blob among the box's. The `watch` step of a copy of
 * the box takes that blob, so that the copy's patches start where this box's do. */
struct bf_file_task *bf_workdir_list_touched(const struct bf_workdir *workdir,
                                             bf_file_task_done *done, void *owner);

/* Collects changes or commits. `done` gets the last task. The owner frees the patching there, or
 * earlier to cancel it. */
struct bf_patching *bf_patching_start(struct bf_workdir *workdir, const struct bf_step *step,
                                      const char *blobs, bf_file_task_done *done, void *owner);
/* Takes NULL. */
void bf_patching_free(struct bf_patching *patching);
/* Once all its patchings have been freed. */
void bf_workdir_close(struct bf_workdir *workdir);
