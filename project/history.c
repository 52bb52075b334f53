/* Git's history in a snapshot. A linked worktree, a submodule and a clone that borrows objects each
 * become an ordinary repository. Only what is listed here comes along: hooks, reflogs, stashes and
 * FETCH_HEAD can all hold secrets. */
#include "project/repository.h"

#include "base/files.h"
#include "base/text.h"
#include "project/git.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_POINTER_BYTES = 64 * 1024 };

#define MAX_GIT_OUTPUT ((size_t)1 << 30)

/* The files that are copied as they are, as patterns: those of the one worktree, then the rest. */
static const char *const own_files[] = {"index", "sharedindex.*", "MERGE_HEAD", "MERGE_MSG",
                                        "CHERRY_PICK_HEAD"};
static const char *const shared_files[] = {"info/attributes", "info/exclude", "shallow"};
/* With those, all from which the copy is made. */
static const char *const other_sources[] = {"config",      "lfs/objects", "objects",
                                            "packed-refs", "reftable",    "refs"};

static bool is_listed(const char *const *patterns, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

static char *resolve(const char *base, const char *path)
{
    return path[0] == '/' ? bf_strdup(path) : bf_path_join(base, path);
}

/* The path that follows the prefix in a one-line file, or NULL. */
static char *read_pointer(const char *file, const char *prefix)
{
    BF_BUFFER text = {0};
    struct bf_err ignored;
    if (bf_file_read_text(file, MAX_POINTER_BYTES, &text, &ignored) < 0 ||
        !bf_starts_with(text.data, prefix))
        return NULL;
    BF_FREE char *folder = bf_path_parent(file);
    return resolve(folder, bf_trim(text.data + strlen(prefix)));
}

int bf_repository_git(const struct bf_repository *repository, const char *arguments,
                      const struct bf_buffer *input, struct bf_process *git, struct bf_err *err)
{
    BF_STRINGS words = {0};
    bf_strings_split(&words, arguments, " ");
    git->dir = repository->copy;
    git->max_output = MAX_GIT_OUTPUT;
    if (input != NULL) {
        git->input = input->data;
        git->input_length = input->length;
    }
    return bf_git(".", (const char *const *)words.items, git, err);
}

int bf_repository_write(const struct bf_repository *repository, const char *file, const void *bytes,
                        size_t length, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(repository->copy, file);
    BF_FREE char *folder = bf_path_parent(path);
    if (bf_make_folders(folder, 0755, err) < 0)
        return -1;
    return bf_file_write(path, bytes, length, 0644, err);
}

static int write_text(const struct bf_repository *repository, const char *file, const char *text,
                      struct bf_err *err)
{
    return bf_repository_write(repository, file, text, strlen(text), err);
}

static int add_file(const struct bf_repository *repository, const char *folder, const char *file,
                    struct bf_err *err)
{
    BF_FREE char *name = bf_path_join(repository->name, file);
    BF_FREE char *path = bf_path_join(folder, file);
    return bf_walk_add_git_files(repository->walk, name, path, err);
}

/* Counts the sources towards the limits and the fingerprint. */
static int survey(const struct bf_repository *repository, struct bf_err *err)
{
    static const char *const own_sources[] = {"HEAD",       "index",     "info/sparse-checkout",
                                              "MERGE_HEAD", "MERGE_MSG", "CHERRY_PICK_HEAD",
                                              "reftable"};
    int status = 0;
    for (size_t i = 0; i < BF_COUNT(own_sources) && status == 0; i++)
        status = add_file(repository, repository->own, own_sources[i], err);
    for (size_t i = 0; i < BF_COUNT(shared_files) && status == 0; i++)
        status = add_file(repository, repository->shared, shared_files[i], err);
    for (size_t i = 0; i < BF_COUNT(other_sources) && status == 0; i++)
        status = add_file(repository, repository->shared, other_sources[i], err);
    return status;
}

/* A missing file is passed over. `also` may be NULL, or else gets the contents too. */
static int copy_file(const struct bf_repository *repository, const char *folder, const char *file,
                     struct bf_buffer *also, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(folder, file);
    BF_BUFFER bytes = {0};
    if (!bf_is_file(path))
        return 0;
    if (bf_file_read(path, MAX_GIT_OUTPUT, &bytes, err) < 0)
        return -1;
    if (also != NULL)
        bf_buffer_add_text(also, bf_buffer_text(&bytes));
    return bf_repository_write(repository, file, bytes.data, bytes.length, err);
}

static int copy_files(const struct bf_repository *repository, struct bf_buffer *tips,
                      struct bf_err *err)
{
    BF_STRINGS names = {0};
    if (bf_list_folder(repository->own, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        if (is_listed(own_files, BF_COUNT(own_files), names.items[i]) &&
            copy_file(repository, repository->own, names.items[i],
                      bf_ends_with(names.items[i], "_HEAD") ? tips : NULL, err) < 0)
            return -1;
    for (size_t i = 0; i < BF_COUNT(shared_files); i++)
        if (copy_file(repository, repository->shared, shared_files[i], NULL, err) < 0)
            return -1;
    return copy_file(repository, repository->own, "info/sparse-checkout", NULL, err);
}

static int copy_head(const struct bf_repository *repository, struct bf_err *err)
{
    BF_PROCESS branch = {0};
    BF_PROCESS commit = {0};
    if (bf_git(repository->own, (const char *[]){"symbolic-ref", "HEAD", NULL}, &branch, err) ==
        0) {
        BF_FREE char *head = bf_format("ref: %s", bf_buffer_text(&branch.out));
        return write_text(repository, "HEAD", head, err);
    }
    if (bf_git(repository->own, (const char *[]){"rev-parse", "HEAD", NULL}, &commit, err) < 0)
        return -1;
    return write_text(repository, "HEAD", bf_buffer_text(&commit.out), err);
}

/* Other refs hold what was never meant to be shared: stashes, the checkpoints of editors and
 * agents, and the old history that filter-branch keeps after it has purged a secret. */
static int copy_refs(const struct bf_repository *repository, struct bf_err *err)
{
    const char *const arguments[] = {"for-each-ref", "--format=%(objectname) %(refname) %(symref)",
                                     "refs/heads",   "refs/remotes",
                                     "refs/tags",    NULL};
    BF_PROCESS git = {0};
    if (bf_git(repository->own, arguments, &git, err) < 0)
        return -1;
    BF_BUFFER packed = {0};
    for (char *rest = git.out.data, *line; (line = strsep(&rest, "\n")) != NULL && *line != '\0';) {
        const char *id = strsep(&line, " ");
        const char *ref = strsep(&line, " ");
        BF_FREE char *link = *line != '\0' ? bf_format("ref: %s\n", line) : NULL;
        if (link == NULL)
            bf_buffer_printf(&packed, "%s %s\n", id, ref);
        else if (write_text(repository, ref, link, err) < 0)
            return -1;
    }
    return write_text(repository, "packed-refs", bf_buffer_text(&packed), err);
}

static int start_copy(const struct bf_repository *repository, struct bf_err *err)
{
    static const char *const folders[] = {"objects/pack", "refs/heads", "refs/tags"};
    for (size_t i = 0; i < BF_COUNT(folders); i++) {
        BF_FREE char *path = bf_path_join(repository->copy, folders[i]);
        if (bf_make_folders(path, 0755, err) < 0)
            return -1;
    }
    const char *format = repository->is_sha256 ? "[core]\nrepositoryformatversion = 1\n"
                                                 "[extensions]\nobjectformat = sha256\n"
                                               : "";
    BF_FREE char *objects = bf_path_join(repository->shared, "objects");
    BF_BUFFER lender = {0};
    bf_git_quote(&lender, objects);
    if (write_text(repository, "config", format, err) < 0)
        return -1;
    return write_text(repository, "objects/info/alternates", lender.data, err);
}

static int make_copy(struct bf_repository *repository, struct bf_err *err)
{
    BF_BUFFER tips = {0};
    if (bf_repository_read_config(repository, err) < 0 || start_copy(repository, err) < 0 ||
        copy_head(repository, err) < 0 || copy_refs(repository, err) < 0 ||
        copy_files(repository, &tips, err) < 0 || bf_repository_filter(repository, &tips, err) < 0)
        return -1;
    return write_text(repository, "config", repository->config.data, err);
}

/* Of all that the copy depends on. */
static int take_fingerprint(const struct bf_repository *repository, struct bf_digest *out,
                            struct bf_err *err)
{
    const struct bf_project_walk *walk = repository->walk;
    BF_AUTO(bf_walk_free)
    struct bf_project_walk alone = {.folder = walk->folder, .rules = walk->rules};
    bf_walk_start_survey(&alone);
    for (size_t i = 0; i < walk->holding_secrets.count; i++)
        bf_walk_omit(&alone, walk->holding_secrets.items[i], false, BF_OMIT_CONTENT, NULL);
    struct bf_repository sources = *repository;
    sources.walk = &alone;
    if (survey(&sources, err) < 0)
        return -1;
    *out = bf_hasher_finish(BF_TAKE(alone.fingerprint));
    return 0;
}

static int recall_or_make_copy(struct bf_repository *repository, struct bf_err *err)
{
    bool is_packed = repository->walk->writer != NULL;
    struct bf_digest fingerprint;
    if (bf_remove_tree(repository->copy, err) < 0 ||
        take_fingerprint(repository, &fingerprint, err) < 0)
        return -1;
    if (is_packed && bf_repository_recall(repository, fingerprint.hex))
        return 0;
    if (make_copy(repository, err) < 0)
        return -1;
    if (is_packed && !repository->has_secret_message)
        bf_repository_remember(repository, fingerprint.hex);
    return 0;
}

static void tell_omissions(const struct bf_repository *repository)
{
    for (size_t i = 0; i < repository->left_out.count; i++) {
        BF_FREE char *name = bf_strdup(repository->left_out.items[i]);
        char *kind = strstr(name, "//");
        bool is_folder = bf_ends_with(name, "/");
        name[kind != NULL ? (size_t)(kind - name) : strlen(name) - is_folder] = '\0';
        bf_walk_omit(repository->walk, name, is_folder, BF_OMIT_VERSIONS,
                     kind != NULL ? kind + strlen("//") : NULL);
    }
}

static int add_copy(struct bf_repository *repository, struct bf_err *err)
{
    if (recall_or_make_copy(repository, err) < 0) {
        bf_err_wrap(err, "cannot read the history in %s (--exclude .git leaves the history out)",
                    repository->own);
        err->code = BF_EINPUT;
        return -1;
    }
    if (repository->has_secret_message)
        return 0;
    tell_omissions(repository);
    int status = bf_walk_add_git_files(repository->walk, repository->name, repository->copy, err);
    for (size_t i = 0; i < repository->lfs_objects.count && status == 0; i++)
        status = add_file(repository, repository->shared, repository->lfs_objects.items[i], err);
    return status;
}

static void free_repository(struct bf_repository *repository)
{
    struct bf_err ignored;
    if (repository->copy != NULL)
        bf_remove_tree(repository->copy, &ignored);
    free(repository->copy);
    bf_buffer_free(&repository->config);
    bf_strings_free(&repository->left_out);
    bf_strings_free(&repository->lfs_objects);
}

int bf_walk_history(struct bf_project_walk *walk, const char *name, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(walk->folder, name);
    BF_FREE char *own = bf_is_folder(path) ? bf_strdup(path) : read_pointer(path, "gitdir:");
    BF_FREE char *head = own != NULL ? bf_path_join(own, "HEAD") : NULL;
    if (head == NULL || !bf_is_file(head)) {
        bf_walk_omit(walk, name, false, BF_OMIT_BROKEN_HISTORY, NULL);
        return 0;
    }
    BF_FREE char *pointer = bf_path_join(own, "commondir");
    BF_FREE char *shared = read_pointer(pointer, "");
    BF_AUTO(free_repository)
    struct bf_repository repository = {
        .walk = walk, .name = name, .own = own, .shared = shared != NULL ? shared : own};
    if (walk->fingerprint != NULL)
        return survey(&repository, err);
    struct bf_selection *selection = &walk->rules->selection;
    repository.is_wanted = bf_globs_match(&selection->include, name, true) == BF_GLOB_MATCH ||
                           bf_globs_match(&selection->ignore_file, name, true) == BF_GLOB_NEGATED;
    repository.copy = bf_strdup(walk->rules->scratch);
    return add_copy(&repository, err);
}
