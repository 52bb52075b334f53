#include "cli/review/apply.h"

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "cli/command.h"
#include "cli/review/show.h"
#include "cli/review/verdicts.h"
#include "project/added_packages.h"
#include "project/apply.h"
#include "project/branch.h"
#include "scheduler/local/home.h"

#include <stdio.h>

static void list_kept_deletions(const struct bf_patch *patch)
{
    for (size_t i = 0; i < patch->count; i++) {
        const struct bf_patch_file *file = &patch->files[i];
        /* A file that changes its type is deleted, and then added by the next entry. */
        if (file->new_path != NULL ||
            (i + 1 < patch->count && bf_same(patch->files[i + 1].new_path, file->old_path)))
            continue;
        BF_FREE char *path = bf_text_line(file->old_path);
        bf_log(BF_INFO, "deleted in the box, but kept here: %s", path);
    }
}

/* What was learned of a patch before the user is asked. */
struct review {
    struct bf_dependencies added;
    struct bf_vetting vetting; /* has no verdicts if the packages could not be vetted */
    struct bf_branching branching;
};

static void free_review(struct review *review)
{
    bf_vetting_free(&review->vetting);
    bf_dependencies_free(&review->added);
    bf_branching_free(&review->branching);
}

/* Fails if the patch is in conflict. */
static int try_out(const struct bf_patch *patch, const char *folder, struct review *review,
                   struct bf_err *err)
{
    BF_STAGING staging;
    if (bf_staging_make(patch, folder, NULL, &staging, err) < 0)
        return -1;
    BF_PROBLEMS problems = {0};
    for (; patch != NULL; patch = patch->next)
        bf_patch_added_packages(patch, folder, &staging, &review->added, &problems);
    for (size_t i = 0; i < problems.count; i++)
        bf_log(BF_WARNING, "%s%s", problems.items[i].warning ? "" : "could not vet all packages: ",
               problems.items[i].text);
    return 0;
}

static void vet_added(const char *folder, struct review *review)
{
    if (review->added.count == 0)
        return;
    struct bf_err err;
    struct bf_vet_options options = {.folder = folder};
    if (bf_vet(&review->added, &options, &review->vetting, &err) == 0) {
        bf_log(BF_INFO, "packages that it adds:");
        bf_cli_print_verdicts(&review->vetting, stderr);
        return;
    }
    bf_vetting_free(&review->vetting);
    BF_BUFFER names = {0};
    for (size_t i = 0; i < review->added.count; i++)
        bf_buffer_printf(&names, "%s%s", i > 0 ? ", " : "", review->added.items[i].name);
    bf_log(BF_WARNING, "could not vet the packages that it adds (%s): %s", names.data, err.msg);
}

/* This and the next return 1 if it was applied, 0 if not, or -1. */
static int apply_to_files(const struct bf_patch *patches, const char *folder,
                          const struct bf_apply_options *options, struct review *review,
                          struct bf_err *err)
{
    size_t files = 0, tips = 0;
    for (const struct bf_patch *patch = patches; patch != NULL; patch = patch->next) {
        if (patches->next != NULL)
            bf_log(BF_INFO, "%s:", patch->name);
        bf_cli_show_files(patch);
        bf_cli_show_tips(patch, folder);
        files += patch->count;
        tips += bf_patch_has_commits(patch);
    }
    if (files == 0) {
        bf_log(BF_INFO, tips > 0 ? "the patch changes no file, and holds only commits"
                                 : "the patch is empty, so there is nothing to apply");
        return tips == 0;
    }
    if (try_out(patches, folder, review, err) < 0)
        return -1;
    vet_added(folder, review);
    int agreed = bf_cli_confirm("Apply to", folder, options->yes, err);
    if (agreed <= 0)
        return agreed;
    if (bf_patch_apply(patches, folder, options->keep_deleted, err) < 0)
        return -1;
    for (const struct bf_patch *patch = patches; patch != NULL; patch = patch->next)
        if (options->keep_deleted)
            list_kept_deletions(patch);
    bf_log(BF_INFO, "applied to %s", folder);
    return 1;
}

/* With its repository's folder, if that is not the project's top. */
static char *full_name(const struct bf_branching *branching, const struct bf_branch *branch)
{
    return branching->folder != NULL ? bf_format("%s:%s", branching->folder, branch->name)
                                     : bf_strdup(branch->name);
}

static void show_branch(const struct bf_branching *branching, const struct bf_branch *branch)
{
    enum { MAX_COMMITS_SHOWN = 20 };
    const struct bf_strings *commits = &branch->commits;
    BF_FREE char *name = full_name(branching, branch);
    BF_FREE char *shown = bf_text_line(name);
    bf_log(BF_INFO, "branch %s, %zu new commit%s:", shown, commits->count,
           bf_plural(commits->count));
    for (size_t i = 0; i < commits->count && i < MAX_COMMITS_SHOWN; i++) {
        BF_FREE char *line = bf_text_line(commits->items[i]);
        bf_log(BF_INFO, "  %s", line);
    }
    bf_cli_show_files(&branch->changes);
}

static void show_ignored(const struct bf_branching *branching)
{
    BF_BUFFER line = {0};
    bf_tally_describe(&branching->ignored, "ignored by .gitignore", &line);
    if (line.length > 0)
        bf_log(BF_INFO, "left out of the commit: %s", line.data);
}

static int apply_as_branch(const struct bf_patch *patch, const char *folder,
                           const struct bf_apply_options *options, struct review *review,
                           struct bf_err *err)
{
    struct bf_branching *branching = &review->branching;
    if (patch->count == 0 && !bf_patch_has_commits(patch))
        return bf_fail(err, BF_ECONFLICT, "%s is empty, so there is no branch to make",
                       patch->name);
    if (bf_branching_plan(patch, folder, options->branch, branching, err) < 0)
        return -1;
    size_t count = 0;
    for (const struct bf_branching *each = branching; each != NULL; each = each->next)
        for (size_t i = 0; i < each->count; i++, count++)
            show_branch(each, &each->branches[i]);
    show_ignored(branching);
    int agreed = bf_cli_confirm("Add to the repository in", folder, options->yes, err);
    if (agreed <= 0)
        return agreed;
    if (bf_branching_make(branching, err) < 0)
        return -1;
    bf_log(BF_INFO, "made %zu branch%s in %s, without changing its files", count,
           count == 1 ? "" : "es", folder);
    if (patch->count > 0 && bf_patch_has_commits(patch))
        bf_log(BF_INFO, "--branch leaves out changes that the box did not commit");
    return 1;
}

/* The local scheduler keeps a snapshot with its blobs; one that went to a fleet is in the cache. */
static void find_snapshot(const char *home, struct bf_patch *patch)
{
    static const char *const folders[] = {BF_HOME_BLOBS, BF_CLIENT_CACHE};
    for (size_t i = 0; i < BF_COUNT(folders); i++) {
        BF_FREE char *blobs = bf_path_join(home, folders[i]);
        if (patch->snapshot != NULL && bf_is_digest(patch->snapshot) &&
            bf_blob_exists(blobs, patch->snapshot))
            bf_replace(&patch->blobs, blobs);
    }
}

static int load_patches(const struct bf_strings *paths, const struct bf_apply_options *options,
                        struct bf_patch *first, struct bf_err *err)
{
    struct bf_patch *patch = first;
    for (size_t i = 0; i < paths->count; i++) {
        if (i > 0)
            patch = patch->next = BF_NEW(struct bf_patch);
        if (bf_patch_load(paths->items[i], patch, err) < 0 ||
            bf_patch_restore_values(patch, err) < 0)
            return -1;
        find_snapshot(options->home, patch);
    }
    return bf_patch_exclude(first, options->exclude, err);
}

static void print_outcome(const struct bf_patch *patch, const struct review *review, bool applied,
                          const char *conflict)
{
    const struct bf_branching *branching = &review->branching;
    BF_JSON *outcome = cJSON_CreateObject();
    bf_json_set_flag(outcome, "applied", applied);
    bf_json_set_text(outcome, "conflict", conflict);
    cJSON *files = bf_json_set(outcome, "files", cJSON_CreateArray());
    cJSON *branches = bf_json_set(outcome, "branches", cJSON_CreateArray());
    for (; patch != NULL && branching->count == 0; patch = patch->next)
        bf_cli_add_files_json(patch, files);
    for (const struct bf_branching *each = branching; each != NULL; each = each->next) {
        for (size_t i = 0; i < each->count; i++) {
            BF_FREE char *name = full_name(each, &each->branches[i]);
            cJSON_AddItemToArray(branches, cJSON_CreateString(name));
            bf_cli_add_files_json(&each->branches[i].changes, files);
        }
    }
    bool adds_none = review->added.count == 0 && branching->count == 0;
    bf_json_set(outcome, "packages",
                review->vetting.verdicts != NULL ? bf_cli_verdicts_json(&review->vetting)
                : adds_none                      ? cJSON_CreateArray()
                                                 : cJSON_CreateNull());
    bf_cli_print_json(outcome);
}

int bf_cli_apply(const struct bf_strings *paths, const char *folder,
                 const struct bf_apply_options *options, struct bf_err *err)
{
    BF_PATCH patch = {0};
    if (load_patches(paths, options, &patch, err) < 0)
        return -1;
    BF_AUTO(free_review) struct review review = {0};
    int applied = (options->branch != NULL ? apply_as_branch
                                           : apply_to_files)(&patch, folder, options, &review, err);
    if (applied < 0 && err->code != BF_ECONFLICT)
        return -1;
    if (applied < 0)
        bf_log(BF_ERROR, "%s", err->msg);
    if (applied <= 0)
        bf_log(BF_INFO, "nothing was applied");
    if (options->json)
        print_outcome(&patch, &review, applied > 0, applied < 0 ? err->msg : NULL);
    bool is_refused =
        review.vetting.verdicts != NULL && bf_cli_worst_verdict(&review.vetting) == BF_VET_REFUSE;
    return applied > 0 && !is_refused ? BF_EXIT_DONE : BF_EXIT_LOOK;
}
