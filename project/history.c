/* Git's history in a snapshot. A linked worktree, a submodule and a clone that borrows objects each
 * become an ordinary repository. Only what is listed here comes along: hooks, reflogs, FETCH_HEAD
 * and most of the configuration can hold tokens. */
#include "project/walk.h"

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "guard/secrets.h"
#include "project/git.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_POINTER_BYTES = 64 * 1024 };

static const char *const shared_files[] = {"info",     "lfs/objects", "objects", "packed-refs",
                                           "reftable", "refs",        "shallow"};

/* Those of the one worktree, as patterns. */
static const char *const own_files[] = {"HEAD",       "index",     "sharedindex.*",
                                        "MERGE_HEAD", "MERGE_MSG", "CHERRY_PICK_HEAD"};

// clang-format off
static const char *const harmless_settings[] = {
    "core.repositoryformatversion", "core.filemode", "core.ignorecase", "core.symlinks",
    "core.autocrlf", "core.eol", "core.sparsecheckout*", "extensions.objectformat",
    "extensions.refstorage", "extensions.partialclone", "user.name", "user.email",
    "remote.*.url", "remote.*.fetch", "remote.*.promisor", "branch.*.remote", "branch.*.merge",
    "submodule.*.url", "submodule.*.active"};
// clang-format on

struct repository {
    struct bf_walk *walk;
    const char *name; /* of .git, in the snapshot */
    char *own;        /* this worktree's git folder */
    char *shared;     /* the same, unless the worktree is linked */
};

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

static int add_file(const struct repository *repository, const char *folder, const char *file,
                    struct bf_err *err)
{
    BF_FREE char *name = bf_path_join(repository->name, file);
    BF_FREE char *path = bf_path_join(folder, file);
    return bf_walk_add_git_files(repository->walk, name, path, err);
}

static int add_text(const struct repository *repository, const char *file,
                    const struct bf_buffer *text, struct bf_err *err)
{
    if (repository->walk->writer == NULL || text->length == 0)
        return 0;
    BF_FREE char *name = bf_path_join(repository->name, file);
    return bf_blob_add_bytes(repository->walk->writer, name, 0644, text->data, text->length, err);
}

static int add_borrowed_objects(const struct repository *repository, struct bf_err *err)
{
    BF_FREE char *objects = bf_path_join(repository->shared, "objects");
    BF_FREE char *file = bf_path_join(objects, "info/alternates");
    BF_BUFFER text = {0};
    if (bf_is_file(file) && bf_file_read_text(file, MAX_POINTER_BYTES, &text, err) < 0)
        return -1;
    BF_STRINGS lenders = {0};
    bf_strings_split(&lenders, bf_buffer_text(&text), "\n");
    BF_BUFFER alternates = {0};
    for (size_t i = 0; i < lenders.count; i++) {
        BF_FREE char *path = resolve(objects, lenders.items[i]);
        BF_FREE char *packs = bf_path_join(path, "pack");
        if (!bf_is_folder(packs) || !bf_same(bf_path_name(path), "objects"))
            continue;
        BF_FREE char *name = bf_format("%s/borrowed-%zu", repository->name, i);
        if (bf_walk_add_git_files(repository->walk, name, path, err) < 0)
            return -1;
        bf_buffer_printf(&alternates, "../borrowed-%zu\n", i);
    }
    return add_text(repository, "objects/info/alternates", &alternates, err);
}

/* Cuts the user, the password and the query out of a URL. */
static void strip_credentials(char *value)
{
    char *scheme_end = strstr(value, "://");
    if (scheme_end == NULL)
        return;
    char *host = scheme_end + strlen("://");
    char *at = strrchr(host, '@');
    if (at != NULL)
        memmove(host, at + 1, strlen(at));
    host[strcspn(host, "?#")] = '\0';
}

static void add_quoted(struct bf_buffer *config, const char *text, size_t length)
{
    bf_buffer_add_text(config, "\"");
    for (size_t i = 0; i < length; i++)
        bf_buffer_printf(config, "%s%c", text[i] == '"' || text[i] == '\\' ? "\\" : "", text[i]);
    bf_buffer_add_text(config, "\"");
}

/* setting is "section[.subsection].key", then a newline and the value unless it is a bare flag. */
static void add_setting(struct bf_buffer *config, char *setting)
{
    char *value = setting;
    const char *key = strsep(&value, "\n");
    if (!is_listed(harmless_settings, BF_COUNT(harmless_settings), key) ||
        strstr(key, "://") != NULL || (value != NULL && strchr(value, '\n') != NULL))
        return;
    const char *first_dot = strchr(key, '.');
    const char *last_dot = strrchr(key, '.');
    bf_buffer_printf(config, "[%.*s", (int)(first_dot - key), key);
    if (last_dot != first_dot) {
        bf_buffer_add_text(config, " ");
        add_quoted(config, first_dot + 1, (size_t)(last_dot - first_dot - 1));
    }
    bf_buffer_printf(config, "]\n\t%s", last_dot + 1);
    if (value != NULL) {
        strip_credentials(value);
        bf_buffer_add_text(config, " = ");
        add_quoted(config, value, strlen(value));
    }
    bf_buffer_add_text(config, "\n");
}

static int add_configuration(const struct repository *repository, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(repository->shared, "config");
    bf_walk_depend_on(repository->walk, path);
    if (repository->walk->writer == NULL || !bf_is_file(path))
        return 0;
    const char *const arguments[] = {"config", "--file", path, "--no-includes",
                                     "--list", "-z",     NULL};
    BF_PROCESS git = {0};
    if (bf_git("/dev/null", arguments, &git, err) < 0) {
        bf_err_wrap(err, "cannot read %s (--exclude .git does without history)", path);
        err->code = BF_EINPUT;
        return -1;
    }
    BF_BUFFER config = {0};
    /* Most people's name is in ~/.gitconfig, which no box has, and git commits nothing without one.
     * The repository's own comes later, and so wins. */
    bf_buffer_add_text(&config, "[user]\n\tname = boxfleet\n\temail = boxfleet@box.invalid\n");
    for (size_t at = 0, length; at < git.out.length; at += length + 1) {
        length = strlen(git.out.data + at);
        add_setting(&config, git.out.data + at);
    }
    return add_text(repository, "config", &config, err);
}

static void find_tracked_secrets(const struct repository *repository)
{
    BF_PROCESS git = {0};
    struct bf_err err;
    const char *const arguments[] = {"--work-tree=/", "ls-files", "--full-name", "-z", ":/", NULL};
    if (bf_git(repository->own, arguments, &git, &err) < 0)
        bf_log(BF_WARNING, "cannot tell whether git tracks secret files: %s", err.msg);
    int prefix_length = (int)(strlen(repository->name) - strlen(".git"));
    for (size_t at = 0; at < git.out.length; at += strlen(git.out.data + at) + 1) {
        if (!bf_is_secret_path(git.out.data + at))
            continue;
        BF_FREE char *name =
            bf_format("%.*s%s", prefix_length, repository->name, git.out.data + at);
        bf_tally_add(&repository->walk->tracked_secrets, name, false);
    }
}

static int add_repository(const struct repository *repository, struct bf_err *err)
{
    BF_STRINGS names = {0};
    if (bf_list_folder(repository->own, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        if (is_listed(own_files, BF_COUNT(own_files), names.items[i]) &&
            add_file(repository, repository->own, names.items[i], err) < 0)
            return -1;
    for (size_t i = 0; i < BF_COUNT(shared_files); i++)
        if (add_file(repository, repository->shared, shared_files[i], err) < 0)
            return -1;
    if (add_borrowed_objects(repository, err) < 0 || add_configuration(repository, err) < 0)
        return -1;
    if (repository->walk->writer != NULL)
        find_tracked_secrets(repository);
    return 0;
}

int bf_walk_history(struct bf_walk *walk, const char *name, const char *path, struct bf_err *err)
{
    BF_FREE char *own = bf_is_folder(path) ? bf_strdup(path) : read_pointer(path, "gitdir:");
    BF_FREE char *head = own != NULL ? bf_path_join(own, "HEAD") : NULL;
    if (head == NULL || !bf_is_file(head)) {
        bf_tally_add(&walk->omitted[BF_OMIT_BROKEN_HISTORY], name, false);
        return 0;
    }
    BF_FREE char *pointer = bf_path_join(own, "commondir");
    BF_FREE char *shared = read_pointer(pointer, "");
    struct repository repository = {walk, name, own, shared != NULL ? shared : own};
    return add_repository(&repository, err);
}
