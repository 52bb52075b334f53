#include "project/staging.h"

#include "base/beneath.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "project/git.h"
#include "project/merge.h"
#include "project/tally.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

enum { SHORT_ID = 7 };

static void list_paths(const struct bf_patch *patch, struct bf_strings *paths)
{
    for (; patch != NULL; patch = patch->next)
        bf_patch_paths(patch, paths);
    bf_strings_sort_unique(paths);
}

static int compare_names(const void *name, const void *item)
{
    return strcmp(name, *(char *const *)item);
}

static bool is_among(const struct bf_strings *sorted, const char *path)
{
    return sorted->count > 0 &&
           bsearch(path, sorted->items, sorted->count, sizeof(char *), compare_names) != NULL;
}

/* The patch may turn a file or symlink into a folder. Git then checks that it is deleted first. */
static bool has_listed_ancestor(const struct bf_staging *staging, const char *path)
{
    BF_FREE char *above = bf_strdup(path);
    for (char *slash; (slash = strrchr(above, '/')) != NULL;) {
        *slash = '\0';
        if (is_among(&staging->paths, above))
            return true;
    }
    return false;
}

static int make_folder(BF_UNUSED void *context, int parent, const char *name)
{
    return mkdirat(parent, name, 0700);
}

/* These two return 0, or -1 with errno. */
static int copy_symlink(int from, int to, const char *name)
{
    char target[PATH_MAX] = "";
    return readlinkat(from, name, target, sizeof target - 1) < 0 ? -1 : symlinkat(target, to, name);
}

static int copy_file(int from, int to, const char *name, mode_t mode)
{
    BF_CLOSE int in = bf_open_file_beneath(from, name);
    if (in < 0)
        return -1;
    BF_CLOSE int out =
        openat(to, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, (mode & 0777) | 0600);
    ssize_t sent = out < 0 ? -1 : 1;
    while (sent > 0)
        sent = sendfile(out, in, NULL, BF_GIB);
    return (int)sent;
}

static int copy_original(const struct bf_staging *staging, int project, int tree, const char *path,
                         struct bf_err *err)
{
    const char *name = bf_path_name(path);
    BF_CLOSE int from = bf_open_parent_beneath(project, path, NULL, NULL);
    struct stat status;
    if (from < 0 || fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno == ENOENT || (errno == ENOTDIR && has_listed_ancestor(staging, path)))
            return 0;
        if (errno == ENOTDIR)
            return bf_fail(err, BF_ECONFLICT, "%s lies behind a symlink or a file", path);
        return bf_fail(err, errno, "cannot read %s", path);
    }
    if (S_ISDIR(status.st_mode))
        return 0;
    BF_CLOSE int to = bf_open_parent_beneath(tree, path, make_folder, NULL);
    if (to < 0 || (S_ISLNK(status.st_mode) ? copy_symlink(from, to, name)
                                           : copy_file(from, to, name, status.st_mode)) < 0)
        return bf_fail(err, errno, "cannot copy %s", path);
    return 0;
}

static bool has_leaf(int tree, const char *path)
{
    BF_CLOSE int parent = bf_open_parent_beneath(tree, path, NULL, NULL);
    struct stat status;
    return parent >= 0 && fstatat(parent, bf_path_name(path), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           !S_ISDIR(status.st_mode);
}

/* A box never saw the files that its copy left out, so to it a file of that name is new. */
static int check_new_files(const struct bf_patch *patch, int tree, struct bf_err *err)
{
    BF_STRINGS old_paths = {0};
    for (size_t i = 0; i < patch->count; i++)
        if (patch->files[i].old_path != NULL)
            bf_strings_add(&old_paths, patch->files[i].old_path);
    bf_strings_sort(&old_paths);
    struct bf_tally taken = {0};
    for (size_t i = 0; i < patch->count; i++) {
        const struct bf_patch_file *file = &patch->files[i];
        if (file->old_path == NULL && !is_among(&old_paths, file->new_path) &&
            has_leaf(tree, file->new_path))
            bf_tally_add(&taken, file->new_path, false);
    }
    BF_BUFFER names = {0};
    bf_tally_describe(&taken, "already in the project", &names);
    bf_tally_free(&taken);
    if (names.length == 0)
        return 0;
    return bf_fail(err, BF_ECONFLICT,
                   "among the new files of %s: %.600s; either it was applied before, or the "
                   "box's copy left yours out. "
                   "Move yours away, or keep them with `boxfleet apply --exclude GLOB`",
                   patch->name, names.data);
}

/* Runs git on the staged files. */
static int run_git(const struct bf_staging *staging, const char *command,
                   const struct bf_buffer *input, struct bf_process *git, struct bf_err *err)
{
    BF_STRINGS arguments = {0};
    bf_strings_split(&arguments, "--work-tree=. -c core.fsync=none -c core.compression=0", " ");
    bf_strings_split(&arguments, command, " ");
    *git = (struct bf_process){
        .dir = staging->tree, .input = input->data, .input_length = input->length};
    return bf_git("../git", (const char *const *)arguments.items, git, err);
}

/* Makes git's index hold the staged files, and its objects their contents. */
static int index_files(const struct bf_staging *staging, int tree, struct bf_err *err)
{
    BF_BUFFER names = {0};
    for (size_t i = 0; i < staging->paths.count; i++)
        if (has_leaf(tree, staging->paths.items[i]))
            bf_buffer_add(&names, staging->paths.items[i], strlen(staging->paths.items[i]) + 1);
    BF_FREE char *index = bf_path_join(staging->root, "git/index");
    BF_PROCESS git = {0};
    unlink(index);
    return run_git(staging, "update-index --add -z --stdin", &names, &git, err);
}

/* Returns 1 if a file that the patch changes is no longer what the patch expects, 0 or -1. */
static int has_moved_on(const struct bf_patch *patch, const struct bf_staging *staging,
                        struct bf_err *err)
{
    BF_PROCESS git = {0};
    if (run_git(staging, "ls-files --stage -z", &(struct bf_buffer){0}, &git, err) < 0)
        return -1;
    BF_STRINGS present = {0}; /* "ID PATH", from "MODE ID STAGE\tPATH" */
    for (size_t at = 0; at < git.out.length; at += strlen(git.out.data + at) + 1) {
        const char *entry = git.out.data + at;
        bf_strings_addf(&present, "%.*s %s", SHORT_ID, strchr(entry, ' ') + 1,
                        strchr(entry, '\t') + 1);
    }
    bf_strings_sort(&present);
    for (size_t i = 0; i < patch->count; i++) {
        const struct bf_patch_file *file = &patch->files[i];
        if (!bf_patch_file_can_merge(file))
            continue;
        BF_FREE char *expected = bf_format("%.*s %s", SHORT_ID, file->old_id, file->old_path);
        if (!is_among(&present, expected))
            return 1;
    }
    return 0;
}

static int stage(const struct bf_patch *patch, const char *project,
                 const struct bf_staging *staging, int tree, struct bf_err *err)
{
    BF_FREE char *repository = bf_path_join(staging->root, "git");
    if (check_new_files(patch, tree, err) < 0 || index_files(staging, tree, err) < 0)
        return -1;
    int merges = has_moved_on(patch, staging, err);
    if (merges < 0 || (merges && bf_merge_find_bases(patch, project, repository, err) < 0))
        return -1;
    BF_PROCESS git = {0};
    if (run_git(staging, merges ? "apply --whitespace=nowarn --3way" : "apply --whitespace=nowarn",
                &patch->text, &git, err) == 0)
        return 0;
    if (git.exit_code == 0)
        return -1;
    return bf_merge_conflict(patch, &git, "the project",
                             "`boxfleet apply --exclude GLOB` applies the other files. To merge by "
                             "hand, use `git apply --reject`.",
                             err);
}

/* Should git read a patch otherwise than we did, the summary would be false. */
static int check_all_listed(const struct bf_staging *staging, const char *prefix,
                            struct bf_err *err)
{
    BF_FREE char *folder = bf_path_join(staging->tree, prefix);
    BF_STRINGS names = {0};
    if (bf_list_folder(folder, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        BF_FREE char *name = bf_path_join(prefix, names.items[i]);
        BF_FREE char *path = bf_path_join(folder, names.items[i]);
        struct stat status;
        if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
            if (check_all_listed(staging, name, err) < 0)
                return -1;
        } else if (!is_among(&staging->paths, name)) {
            return bf_fail(err, BF_EINPUT, "the patch writes %s without naming it plainly", name);
        }
    }
    return 0;
}

static int make_root(const char *where, struct bf_staging *staging, struct bf_err *err)
{
    char temporary[PATH_MAX] = "/tmp";
    if (where == NULL) {
        uv_os_tmpdir(temporary, &(size_t){sizeof temporary});
        where = temporary;
    }
    BF_FREE char *root = bf_path_join(where, ".boxfleet-apply-XXXXXX");
    if (mkdtemp(root) == NULL)
        return bf_fail(err, errno, "cannot write in %s", where);
    staging->tree = bf_path_join(root, "tree");
    staging->root = BF_TAKE(root);
    return bf_make_folders(staging->tree, 0700, err);
}

static int copy_originals(const struct bf_patch *patch, const char *project, const char *where,
                          struct bf_staging *staging, struct bf_err *err)
{
    *staging = (struct bf_staging){0};
    BF_CLOSE int originals = open(project, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (originals < 0)
        return bf_fail(err, BF_EINPUT, "cannot open the project folder %s: %s", project,
                       strerror(errno));
    if (make_root(where, staging, err) < 0)
        return -1;
    BF_CLOSE int tree = open(staging->tree, O_PATH | O_DIRECTORY | O_CLOEXEC);
    list_paths(patch, &staging->paths);
    for (size_t i = 0; i < staging->paths.count; i++)
        if (copy_original(staging, originals, tree, staging->paths.items[i], err) < 0)
            return -1;
    BF_FREE char *repository = bf_path_join(staging->root, "git");
    return bf_git_init(repository, err);
}

bool bf_patch_is_applied(const struct bf_patch *patch, const char *project)
{
    BF_STAGING staging;
    BF_PROCESS git = {0};
    struct bf_err why_not;
    return copy_originals(patch, project, NULL, &staging, &why_not) == 0 &&
           run_git(&staging, "apply --reverse --check", &patch->text, &git, &why_not) == 0;
}

int bf_staging_make(const struct bf_patch *patch, const char *project, const char *where,
                    struct bf_staging *staging, struct bf_err *err)
{
    if (copy_originals(patch, project, where, staging, err) < 0)
        return -1;
    BF_CLOSE int tree = open(staging->tree, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (; patch != NULL; patch = patch->next)
        if (patch->count > 0 && stage(patch, project, staging, tree, err) < 0)
            return -1;
    return check_all_listed(staging, "", err);
}

void bf_staging_free(struct bf_staging *staging)
{
    struct bf_err ignored;
    if (staging->root != NULL)
        bf_remove_tree(staging->root, &ignored);
    free(staging->root);
    free(staging->tree);
    bf_strings_free(&staging->paths);
    *staging = (struct bf_staging){0};
}
