/* The new files are made ready on the project's own file system. After that come only renames and
 * the making and removing of empty folders, each of which is noted so that it can be undone. */
#include "project/apply.h"

#include "base/beneath.h"
#include "base/files.h"
#include "project/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum step_kind { SET_ASIDE, REMOVED_FOLDER, MADE_FOLDER, PLACED };

struct step {
    enum step_kind kind;
    char *path;
    struct stat folder; /* that was removed */
};

struct transaction {
    int project;
    int tree;  /* the staged files */
    int aside; /* the originals, each named by the number of its step */
    struct step *steps;
    size_t count;
};

static void note(struct transaction *work, enum step_kind kind, const char *path)
{
    *BF_APPEND(work->steps, work->count) = (struct step){.kind = kind, .path = bf_strdup(path)};
}

static bool look(int root, const char *path, struct stat *status)
{
    BF_CLOSE int parent = bf_open_parent_beneath(root, path, NULL, NULL);
    return parent >= 0 && fstatat(parent, bf_path_name(path), status, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_leaf(int root, const char *path, struct stat *status)
{
    return look(root, path, status) && !S_ISDIR(status->st_mode);
}

/* Only root can, and for anyone else the owner is right already. */
static void copy_owner(int parent, const char *name, const struct stat *model)
{
    (void)!fchownat(parent, name, model->st_uid, model->st_gid, AT_SYMLINK_NOFOLLOW);
}

/* Git knows only 644 and 755, but a file of mode 600 should stay private. */
static void inherit_from(const struct stat *original, int tree, const char *path,
                         const struct stat *staged)
{
    BF_CLOSE int parent = bf_open_parent_beneath(tree, path, NULL, NULL);
    copy_owner(parent, bf_path_name(path), original);
    if (!S_ISREG(original->st_mode) || !S_ISREG(staged->st_mode))
        return;
    mode_t mode = original->st_mode & 0777;
    if (((mode ^ staged->st_mode) & S_IXUSR) != 0)
        mode = staged->st_mode & S_IXUSR ? mode | S_IXUSR | (mode & 0444) >> 2 : mode & ~0111U;
    fchmodat(parent, bf_path_name(path), mode, 0);
}

static bool remove_empty_folder(struct transaction *work, const char *path)
{
    struct stat status;
    BF_CLOSE int parent = bf_open_parent_beneath(work->project, path, NULL, NULL);
    if (!look(work->project, path, &status) ||
        unlinkat(parent, bf_path_name(path), AT_REMOVEDIR) < 0)
        return false;
    note(work, REMOVED_FOLDER, path);
    work->steps[work->count - 1].folder = status;
    return true;
}

/* Those that the patch fills again stay. */
static void remove_emptied_folders(struct transaction *work, const char *path)
{
    BF_FREE char *above = bf_strdup(path);
    for (char *slash; (slash = strrchr(above, '/')) != NULL;) {
        *slash = '\0';
        struct stat staged;
        if ((look(work->tree, above, &staged) && S_ISDIR(staged.st_mode)) ||
            !remove_empty_folder(work, above))
            return;
    }
}

static int set_aside(struct transaction *work, const char *path, bool keep_deleted,
                     struct bf_err *err)
{
    struct stat original, staged;
    bool is_replaced = is_leaf(work->tree, path, &staged);
    if (!is_leaf(work->project, path, &original) || (keep_deleted && !is_replaced))
        return 0;
    if (is_replaced)
        inherit_from(&original, work->tree, path, &staged);
    BF_CLOSE int parent = bf_open_parent_beneath(work->project, path, NULL, NULL);
    BF_FREE char *number = bf_format("%zu", work->count);
    if (renameat(parent, bf_path_name(path), work->aside, number) < 0)
        return bf_fail(err, errno, "cannot replace %s", path);
    note(work, SET_ASIDE, path);
    if (!is_replaced)
        remove_emptied_folders(work, path);
    return 0;
}

static int make_folders_above(struct transaction *work, const char *path, struct bf_err *err)
{
    for (const char *slash = path; (slash = strchr(slash, '/')) != NULL; slash++) {
        BF_FREE char *folder = bf_strndup(path, (size_t)(slash - path));
        BF_CLOSE int parent = bf_open_parent_beneath(work->project, folder, NULL, NULL);
        struct stat model;
        if (parent >= 0 && mkdirat(parent, bf_path_name(folder), 0777) == 0) {
            note(work, MADE_FOLDER, folder);
            if (geteuid() == 0 && fstat(parent, &model) == 0)
                copy_owner(parent, bf_path_name(folder), &model);
        } else if (errno != EEXIST) {
            return bf_fail(err, errno, "cannot make the folder %s", folder);
        }
    }
    return 0;
}

static int place(struct transaction *work, const char *path, struct bf_err *err)
{
    struct stat staged, other;
    if (!is_leaf(work->tree, path, &staged))
        return 0;
    if (make_folders_above(work, path, err) < 0)
        return -1;
    BF_CLOSE int from = bf_open_parent_beneath(work->tree, path, NULL, NULL);
    BF_CLOSE int to = bf_open_parent_beneath(work->project, path, NULL, NULL);
    if (to < 0 || (look(work->project, path, &other) && !remove_empty_folder(work, path)))
        return bf_fail(err, BF_ECONFLICT,
                       "something that the patch does not remove is in the way of %s", path);
    const char *name = bf_path_name(path);
    if (geteuid() == 0 && staged.st_uid == 0 && fstat(to, &other) == 0)
        copy_owner(from, name, &other);
    if (renameat(from, name, to, name) < 0)
        return bf_fail(err, errno, "cannot write %s", path);
    note(work, PLACED, path);
    return 0;
}

static int undo(const struct transaction *work, size_t index)
{
    const struct step *step = &work->steps[index];
    const char *name = bf_path_name(step->path);
    BF_CLOSE int parent = bf_open_parent_beneath(work->project, step->path, NULL, NULL);
    if (step->kind == SET_ASIDE) {
        BF_FREE char *number = bf_format("%zu", index);
        return renameat(work->aside, number, parent, name);
    }
    if (step->kind != REMOVED_FOLDER)
        return unlinkat(parent, name, step->kind == MADE_FOLDER ? AT_REMOVEDIR : 0);
    if (mkdirat(parent, name, 0700) < 0)
        return -1;
    copy_owner(parent, name, &step->folder);
    return fchmodat(parent, name, step->folder.st_mode & 07777, 0);
}

static void roll_back(const struct transaction *work, struct bf_staging *staging,
                      struct bf_err *err)
{
    bool is_whole = true;
    for (size_t i = work->count; i-- > 0;)
        is_whole &= undo(work, i) == 0;
    if (is_whole)
        return;
    BF_FREE char *root = BF_TAKE(staging->root);
    bf_err_wrap(err, "the project could not be restored, and its missing files are in %s", root);
    err->code = BF_EFAILED;
}

static int commit(struct bf_staging *staging, const char *project, bool keep_deleted,
                  struct bf_err *err)
{
    BF_CLOSE int project_fd = open(project, O_PATH | O_DIRECTORY | O_CLOEXEC);
    BF_CLOSE int tree = open(staging->tree, O_PATH | O_DIRECTORY | O_CLOEXEC);
    BF_CLOSE int aside = open(staging->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (project_fd < 0 || tree < 0 || aside < 0)
        return bf_fail(err, errno, "cannot open %s", project);

    struct transaction work = {.project = project_fd, .tree = tree, .aside = aside};
    int status = 0;
    for (size_t i = 0; i < staging->paths.count && status == 0; i++)
        status = set_aside(&work, staging->paths.items[i], keep_deleted, err);
    for (size_t i = 0; i < staging->paths.count && status == 0; i++)
        status = place(&work, staging->paths.items[i], err);
    if (status < 0)
        roll_back(&work, staging, err);
    for (size_t i = 0; i < work.count; i++)
        free(work.steps[i].path);
    free(work.steps);
    return status;
}

int bf_patch_apply(const struct bf_patch *patch, const char *project, bool keep_deleted,
                   struct bf_err *err)
{
    sigset_t stopping, before;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGINT);
    sigaddset(&stopping, SIGTERM);
    sigaddset(&stopping, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &stopping, &before);

    struct bf_staging staging;
    int status = bf_staging_make(patch, project, project, &staging, err);
    if (status == 0)
        status = commit(&staging, project, keep_deleted, err);
    bf_staging_free(&staging);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}
