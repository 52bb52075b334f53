#include "worker/files/workdir.h"

#include "base/files.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

struct bf_patching {
    struct bf_workdir *workdir;
    struct bf_file_task *task; /* the one under way */
    struct bf_step step;
    char *blobs;
    struct bf_blob raw;
    char *left_out;
    char *past_limit;
    bool awaits_originals;
    bf_file_task_done *done;
    void *owner;
    struct bf_patching *prev, *next;
};

/* What boxfleet and the engine keep in a box, and what a working directory of / would take in. */
static const char *const not_the_projects[] = {
    "/boxfleet", "/logs", "/tests",     "/solution",     "/proc",
    "/sys",      "/dev",  "/etc/hosts", "/etc/hostname", "/etc/resolv.conf",
};

static void skip_if_inside(struct bf_file_task *task, const char *path)
{
    BF_FREE char *prefix = bf_format("%s/", bf_same(task->box_path, "/") ? "" : task->box_path);
    if (bf_starts_with(path, prefix))
        bf_strings_add(&task->skip, path + strlen(prefix));
}

static struct bf_file_task *new_listing_task(const struct bf_workdir *workdir)
{
    const struct bf_box *box = workdir->box;
    struct bf_file_task *task = bf_file_task_new(box->loop);
    task->box_path = bf_box_path(box, NULL);
    task->host_path = bf_path_join(box->folder, "listing");
    task->lower = bf_strdup(workdir->lower);
    task->upper = bf_strdup(workdir->lower != NULL ? workdir->upper : NULL);
    for (size_t i = 0; i < BF_COUNT(not_the_projects); i++)
        skip_if_inside(task, not_the_projects[i]);
    for (size_t i = 0; i < box->template->mount_count; i++)
        skip_if_inside(task, box->template->mounts[i].path);
    return task;
}

struct bf_file_task *bf_workdir_watch(const struct bf_workdir *workdir, const struct bf_step *step,
                                      bf_file_task_done *done, void *owner)
{
    struct bf_file_task *task = new_listing_task(workdir);
    bf_strings_extend(&task->step.include, &step->include);
    task->blobs = bf_strdup(workdir->box->blobs);
    task->blob = bf_strdup(step->blob);
    bf_file_task_start(task, workdir->box->link, bf_note_state, done, owner);
    return task;
}

struct bf_file_task *bf_workdir_list_touched(const struct bf_workdir *workdir,
                                             bf_file_task_done *done, void *owner)
{
    struct bf_file_task *task = new_listing_task(workdir);
    task->blobs = bf_strdup(workdir->box->blobs);
    bf_file_task_start(task, workdir->box->link, bf_list_touched, done, owner);
    return task;
}

static bool starts_from_image(const struct bf_box *box)
{
    BF_FREE char *dir = bf_box_path(box, NULL);
    for (size_t i = 0; i < box->template->mount_count; i++)
        if (bf_same(box->template->mounts[i].path, dir))
            return false;
    return true;
}

/* What the template put into the working directory before its watch is in no image or mount. */
static void note_added(const struct bf_box *box, struct bf_file_task *task)
{
    const struct bf_template *template = box->template;
    for (size_t i = 0; i < template->step_count && !template->steps[i].watch; i++) {
        const struct bf_step *put = &template->steps[i];
        if (put->blob == NULL || put->changes || !bf_same(put->path, "."))
            continue;
        bf_replace(&task->added.blobs, box->blobs);
        bf_replace(&task->added.blob, put->blob);
        free(task->added.folder);
        task->added.folder = bf_path_join(box->folder, "added");
    }
}

static void on_made(void *owner, struct bf_file_task *task, const struct bf_err *err)
{
    struct bf_patching *patching = owner;
    patching->task = NULL;
    if (patching->left_out != NULL) {
        BF_FREE char *left_behind = task->detail;
        task->detail = left_behind != NULL ? bf_format("%s; %s", patching->left_out, left_behind)
                                           : bf_strdup(patching->left_out);
    }
    if (patching->past_limit != NULL)
        bf_replace(&task->past_limit, patching->past_limit);
    patching->done(patching->owner, task, err);
}

static int refuse(struct bf_file_task *task, struct bf_err *err)
{
    return bf_fail(err, BF_EMISSING, "get the files as they were: %s", task->detail);
}

static void on_originals(void *context, const char *folder, const struct bf_err *why_not)
{
    struct bf_workdir *workdir = context;
    const struct bf_box *box = workdir->box;
    struct bf_patching *patching = workdir->patchings;
    if (patching == NULL)
        return;
    patching->awaits_originals = false;
    if (patching->done == NULL) {
        bf_patching_free(patching);
        return;
    }
    struct bf_file_task *task = patching->task = bf_file_task_new(box->loop);
    bf_record_copy(&bf_step_shape, &patching->step, &task->step);
    task->blobs = bf_strdup(patching->blobs);
    task->blob = bf_strdup(patching->raw.name.hex);
    task->host_path = bf_strdup(folder);
    task->from_image = patching->step.against == NULL && starts_from_image(box);
    for (size_t i = 0; i < box->template->step_count; i++)
        task->commits_follow |= box->template->steps[i].commits;
    if (task->from_image)
        note_added(box, task);
    task->detail = why_not != NULL ? bf_strdup(why_not->msg) : NULL;
    task->box_path = bf_box_path(box, NULL);
    if (why_not == NULL && patching->step.commits)
        bf_file_task_start(task, box->link, bf_gather_commits, on_made, patching);
    else
        bf_file_task_start(task, NULL, why_not != NULL ? refuse : bf_make_patch, on_made, patching);
}

static void ask_for_originals(struct bf_patching *patching, const struct bf_strings *paths)
{
    struct bf_workdir *workdir = patching->workdir;
    BF_FREE char *dir = bf_box_path(workdir->box, patching->step.against);
    patching->awaits_originals = true;
    bf_cache_originals(workdir->lease, dir, paths, on_originals, workdir);
}

static void on_gathered(void *owner, struct bf_file_task *task, const struct bf_err *err)
{
    struct bf_patching *patching = owner;
    patching->task = NULL;
    if (err != NULL || task->output.entries == 0) {
        patching->done(patching->owner, task, err);
        return;
    }
    patching->raw = task->output;
    patching->left_out = BF_TAKE(task->detail);
    patching->past_limit = BF_TAKE(task->past_limit);
    ask_for_originals(patching, &task->paths);
}

static void gather(struct bf_patching *patching)
{
    if (patching->step.commits) {
        ask_for_originals(patching, &(struct bf_strings){0});
        return;
    }
    patching->task = new_listing_task(patching->workdir);
    bf_record_copy(&bf_step_shape, &patching->step, &patching->task->step);
    patching->task->blobs = bf_strdup(patching->blobs);
    bf_file_task_start(patching->task, patching->workdir->box->link, bf_gather_changes, on_gathered,
                       patching);
}

struct bf_patching *bf_patching_start(struct bf_workdir *workdir, const struct bf_step *step,
                                      const char *blobs, bf_file_task_done *done, void *owner)
{
    struct bf_patching *patching = BF_NEW(struct bf_patching);
    *patching = (struct bf_patching){
        .workdir = workdir, .blobs = bf_strdup(blobs), .done = done, .owner = owner};
    bf_record_copy(&bf_step_shape, step, &patching->step);
    const struct bf_template *template = workdir->box->template;
    for (size_t i = 0; i < template->step_count && patching->step.against == NULL; i++)
        if (template->steps[i].watch)
            patching->step.against = bf_strdup(template->steps[i].against);
    DL_APPEND(workdir->patchings, patching);
    if (workdir->patchings == patching)
        gather(patching);
    return patching;
}

void bf_patching_free(struct bf_patching *patching)
{
    if (patching == NULL)
        return;
    struct bf_workdir *workdir = patching->workdir;
    if (patching->awaits_originals) {
        patching->done = NULL; /* it stays first, so that no other gets its answer */
        return;
    }
    bool had_turn = workdir->patchings == patching;
    DL_DELETE(workdir->patchings, patching);
    bf_file_task_cancel(patching->task);
    bf_record_free(&bf_step_shape, &patching->step);
    free(patching->blobs);
    free(patching->left_out);
    free(patching->past_limit);
    free(patching);
    if (had_turn && workdir->patchings != NULL)
        gather(workdir->patchings);
}

void bf_workdir_close(struct bf_workdir *workdir)
{
    if (workdir->patchings != NULL)
        workdir->patchings->awaits_originals = false;
    bf_patching_free(workdir->patchings);
}
