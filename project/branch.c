#include "project/branch.h"

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "project/git.h"
#include "project/merge.h"

#include <ctype.h>
#include <errno.h>
#include <gnutls/gnutls.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#define ASK(git_dir, input, err, ...)                                                              \
    bf_git_answer(git_dir, (const char *[]){__VA_ARGS__, NULL}, input, err)

void bf_branching_free(struct bf_branching *branching)
{
    struct bf_err ignored;
    if (branching->next != NULL)
        bf_branching_free(branching->next);
    free(branching->next);
    free(branching->folder);
    if (branching->repository != NULL)
        bf_remove_tree(branching->repository, &ignored);
    for (size_t i = 0; i < branching->count; i++) {
        free(branching->branches[i].name);
        free(branching->branches[i].id);
        bf_strings_free(&branching->branches[i].commits);
        bf_patch_free(&branching->branches[i].changes);
    }
    free(branching->branches);
    free(branching->history);
    free(branching->repository);
    bf_buffer_free(&branching->pack);
    bf_tally_free(&branching->ignored);
}

/* Returns the id of the empty tree, which is as long as the project's other ids. */
static char *open_repositories(const char *project, struct bf_branching *branching,
                               struct bf_err *err)
{
    branching->history = bf_path_join(project, ".git");
    if (!bf_is_folder(branching->history) && !bf_is_file(branching->history)) {
        bf_err_set(err, BF_EINPUT, "%s has no .git; --branch needs the top folder of a repository",
                   project);
        return NULL;
    }
    BF_FREE char *shared = ASK(branching->history, NULL, err, "rev-parse", "--path-format=absolute",
                               "--git-common-dir");
    BF_FREE char *empty_tree =
        shared != NULL ? ASK(branching->history, "", err, "hash-object", "-t", "tree", "--stdin")
                       : NULL;
    if (empty_tree == NULL)
        return NULL;
    char temporary[PATH_MAX] = "/tmp";
    uv_os_tmpdir(temporary, &(size_t){sizeof temporary});
    BF_FREE char *repository = bf_path_join(temporary, "boxfleet-branch-XXXXXX");
    if (mkdtemp(repository) == NULL) {
        bf_err_set(err, errno, "cannot write in %s", temporary);
        return NULL;
    }
    branching->repository = BF_TAKE(repository);
    return bf_git_init_borrowing(branching->repository, shared, empty_tree, err) < 0
               ? NULL
               : BF_TAKE(empty_tree);
}

static int add_branch(struct bf_branching *branching, const char *name, const char *id,
                      struct bf_err *err)
{
    BF_FREE char *reference = bf_format("refs/heads/%s", name);
    BF_FREE char *fit = ASK(branching->repository, NULL, err, "check-ref-format", reference);
    if (fit == NULL || name[0] == '-' || bf_same(name, "HEAD"))
        return bf_fail(err, BF_EINPUT, "git allows no branch named \"%s\"; choose another", name);
    BF_FREE char *taken = ASK(branching->history, NULL, err, "show-ref", "--verify", reference);
    if (taken != NULL)
        return bf_fail(err, BF_ECONFLICT, "the branch %s exists already; choose another name",
                       name);
    *BF_APPEND(branching->branches, branching->count) =
        (struct bf_branch){.name = bf_strdup(name), .id = bf_strdup(id)};
    return 0;
}

/* --strict refuses what would harm a checkout, such as a tree with a .git in it, and any object
 * that refers to one that is missing. */
static int take_pack(const struct bf_branching *branching, const char *git_dir, struct bf_err *err)
{
    BF_PROCESS git = {.input = branching->pack.data, .input_length = branching->pack.length};
    return bf_git(git_dir, (const char *[]){"index-pack", "--strict", "--stdin", NULL}, &git, err);
}

/* The box chose the tip's name. */
static char *other_name(const struct bf_branching *branching, const char *name, const char *tip)
{
    BF_FREE char *other = bf_format("%s-%.100s", name, tip);
    for (char *at = other + strlen(name); *at != '\0'; at++)
        if ((unsigned char)*at < 0x80 && !isalnum((unsigned char)*at) && *at != '_')
            *at = '-';
    for (size_t i = 0; i < branching->count; i++)
        if (bf_same(branching->branches[i].name, other))
            return bf_format("%s-%zu", other, branching->count);
    return BF_TAKE(other);
}

static int take_commits(const struct bf_patch *patch, const char *name,
                        struct bf_branching *branching, struct bf_err *err)
{
    for (size_t i = 0; i < patch->tips.count; i++) {
        const struct bf_tip *tip = &patch->tips.items[i];
        BF_FREE char *own = i == 0 ? bf_strdup(name) : other_name(branching, name, tip->name);
        if (add_branch(branching, own, tip->id, err) < 0)
            return -1;
    }
    gnutls_datum_t text = {(unsigned char *)patch->pack.data, (unsigned)patch->pack.length}, pack;
    if (text.size == 0 || gnutls_base64_decode2(&text, &pack) < 0)
        return bf_fail(err, BF_EINPUT, "the commits in %s are damaged; get the patch again",
                       patch->name);
    bf_buffer_add(&branching->pack, pack.data, pack.size);
    gnutls_free(pack.data);
    if (take_pack(branching, branching->repository, err) == 0)
        return 0;
    bool follows_unknown = strstr(err->msg, "did not receive expected object") != NULL;
    err->code = follows_unknown ? BF_ECONFLICT : BF_EINPUT;
    return bf_wrap(err,
                   follows_unknown ? "the commits in %s follow a history that this project lacks"
                                   : "git refuses the commits in %s",
                   patch->name);
}

/* Adds the files in our index that the project's .gitignore files match. */
static int list_ignored(const char *repository, const char *project, struct bf_strings *paths,
                        struct bf_err *err)
{
    static const char *const list[] = {"--work-tree=.", "ls-files",           "-z", "--cached",
                                       "--ignored",     "--exclude-standard", NULL};
    BF_PROCESS git = {.dir = project, .max_output = BF_GIB};
    if (bf_git(repository, list, &git, err) < 0)
        return -1;
    for (size_t at = 0; at < git.out.length; at += strlen(git.out.data + at) + 1)
        bf_strings_add(paths, git.out.data + at);
    return 0;
}

/* A box's patch has build output and files such as .env, which `git add` would not take. */
static int drop_ignored(const char *project, const struct bf_strings *tracked,
                        struct bf_branching *branching, struct bf_err *err)
{
    static const char *const drop[] = {"--work-tree=.",  "update-index", "-z",
                                       "--force-remove", "--stdin",      NULL};
    BF_STRINGS ignored = {0};
    if (list_ignored(branching->repository, project, &ignored, err) < 0)
        return -1;
    BF_BUFFER names = {0};
    for (size_t i = 0; i < ignored.count; i++) {
        if (bf_strings_has(tracked, ignored.items[i]))
            continue;
        bf_buffer_add(&names, ignored.items[i], strlen(ignored.items[i]) + 1);
        bf_tally_add(&branching->ignored, ignored.items[i], false);
    }
    BF_PROCESS git = {.dir = project, .input = names.data, .input_length = names.length};
    return bf_git(branching->repository, drop, &git, err);
}

/* Makes our index hold the commit `head` with the patch applied. */
static int stage_patch(const struct bf_patch *patch, const char *project, const char *head,
                       struct bf_branching *branching, struct bf_err *err)
{
    static const char *const apply[] = {"apply", "--cached", "--3way", "--whitespace=nowarn", NULL};
    const char *repository = branching->repository;
    BF_FREE char *read = ASK(repository, NULL, err, "read-tree", head);
    BF_STRINGS tracked = {0};
    if (read == NULL || list_ignored(repository, project, &tracked, err) < 0 ||
        bf_merge_find_bases(patch, project, repository, err) < 0)
        return -1;
    BF_PROCESS git = {.input = patch->text.data, .input_length = patch->text.length};
    if (bf_git(repository, apply, &git, err) == 0)
        return drop_ignored(project, &tracked, branching, err);
    if (git.exit_code == 0)
        return -1;
    return bf_merge_conflict(
        patch, &git, "the last commit",
        "If the patch builds on your uncommitted work, commit that work first, "
        "or apply without --branch.",
        err);
}

static int commit_patch(const struct bf_patch *patch, const char *project, const char *name,
                        struct bf_branching *branching, struct bf_err *err)
{
    const char *repository = branching->repository;
    BF_FREE char *head = ASK(branching->history, NULL, err, "rev-parse", "--verify", "HEAD");
    if (head == NULL)
        return bf_fail(err, BF_EINPUT, "%s has no commit for the branch to start from", project);
    if (stage_patch(patch, project, head, branching, err) < 0)
        return -1;
    BF_FREE char *tree = ASK(repository, NULL, err, "write-tree");
    BF_FREE char *message = bf_format("Apply %s\n", bf_path_name(patch->name));
    BF_FREE char *id =
        tree == NULL ? NULL
                     : ASK(repository, message, err, "-c", "user.name=boxfleet", "-c",
                           "user.email=boxfleet@box.invalid", "commit-tree", "-p", head, tree);
    if (id == NULL || add_branch(branching, name, id, err) < 0)
        return -1;
    BF_FREE char *revisions = bf_format("%s\n^%s\n", id, head);
    return bf_git_pack(repository, revisions, BF_GIB, &branching->pack, err);
}

/* What is shown is read from the commits themselves, never from what the patch says of them. */
static int describe(const struct bf_branching *branching, const char *known, const char *empty_tree,
                    struct bf_branch *branch, struct bf_err *err)
{
    const char *repository = branching->repository;
    BF_FREE char *revisions = bf_format("%s^{commit}\n%s", branch->id, known);
    BF_FREE char *log = ASK(repository, revisions, err, "log", "--first-parent",
                            "--format=%h %<(200,trunc)%s", "--stdin");
    if (log == NULL)
        return -1;
    bf_strings_split(&branch->commits, log, "\n");
    for (size_t i = 0; i < branch->commits.count; i++)
        bf_trim(branch->commits.items[i]);
    BF_FREE char *start = bf_format("%s~%zu", branch->id, branch->commits.count);
    BF_FREE char *base = ASK(repository, NULL, err, "rev-parse", "--verify", start);
    BF_FREE char *folder =
        branching->folder != NULL ? bf_format("%s/", branching->folder) : bf_strdup("");
    BF_FREE char *old_prefix = bf_format("--src-prefix=a/%s", folder);
    BF_FREE char *new_prefix = bf_format("--dst-prefix=b/%s", folder);
    const char *diff[] = {"diff-tree", "--patch",  "--no-renames",
                          old_prefix,  new_prefix, base != NULL ? base : empty_tree,
                          branch->id,  "--",       NULL};
    BF_PROCESS git = {.max_output = BF_GIB};
    if (bf_git(repository, diff, &git, err) < 0)
        return -1;
    return bf_patch_read(&git.out, branch->name, &branch->changes, err);
}

static int plan_one(const struct bf_patch *patch, const char *project, const char *name,
                    struct bf_branching *branching, struct bf_err *err)
{
    BF_FREE char *empty_tree = open_repositories(project, branching, err);
    if (empty_tree == NULL ||
        (patch->tips.count > 0 ? take_commits(patch, name, branching, err)
                               : commit_patch(patch, project, name, branching, err)) < 0)
        return -1;
    BF_FREE char *known = ASK(branching->history, NULL, err, "rev-parse", "--not", "--all");
    for (size_t i = 0; known != NULL && i < branching->count; i++)
        if (describe(branching, known, empty_tree, &branching->branches[i], err) < 0)
            return -1;
    return known != NULL ? 0 : -1;
}

static int plan_inner(const struct bf_patch *patch, const struct bf_inner_commits *inner,
                      const char *project, const char *name, struct bf_branching *branching,
                      struct bf_err *err)
{
    BF_FREE char *top = realpath(project, NULL);
    BF_FREE char *folder = bf_path_join(top != NULL ? top : project, inner->folder);
    BF_FREE char *real = realpath(folder, NULL);
    if (!bf_same(real, folder) || inner->tips.count == 0)
        return bf_fail(err, BF_ECONFLICT,
                       "%s has commits for %s, which is not a folder of this project", patch->name,
                       inner->folder);
    branching->folder = bf_strdup(inner->folder);
    const struct bf_patch commits = {.name = patch->name, .tips = inner->tips, .pack = inner->pack};
    return plan_one(&commits, folder, name, branching, err) < 0
               ? bf_wrap(err, "in %s", inner->folder)
               : 0;
}

int bf_branching_plan(const struct bf_patch *patch, const char *project, const char *name,
                      struct bf_branching *branching, struct bf_err *err)
{
    if ((patch->tips.count > 0 || patch->inner_count == 0) &&
        plan_one(patch, project, name, branching, err) < 0)
        return -1;
    for (size_t i = 0; i < patch->inner_count; i++) {
        if (branching->count > 0)
            branching = branching->next = BF_NEW(struct bf_branching);
        if (plan_inner(patch, &patch->inner[i], project, name, branching, err) < 0)
            return -1;
    }
    return 0;
}

int bf_branching_make(const struct bf_branching *branching, struct bf_err *err)
{
    BF_BUFFER orders = {0};
    for (size_t i = 0; i < branching->count; i++)
        bf_buffer_printf(&orders, "create refs/heads/%s %s\n", branching->branches[i].name,
                         branching->branches[i].id);
    if (take_pack(branching, branching->history, err) < 0)
        return -1;
    BF_FREE char *made =
        ASK(branching->history, orders.data, err, "update-ref", "-m", "boxfleet apply", "--stdin");
    if (made == NULL)
        return -1;
    return branching->next != NULL ? bf_branching_make(branching->next, err) : 0;
}
