/* Decides which of a box's changes come back. */
#include "project/changes_private.h"

#include "base/files.h"
#include "base/globs.h"
#include "base/text.h"
#include "project/git.h"
#include "project/unwalked.h"

#include <string.h>
#include <strings.h>

/* Old and new contents together; git apply takes no patch of 1 GiB. */
#define MAX_TOTAL_BYTES ((int64_t)512 << 20)

/* The index after the last change that lies inside the one at `index`. */
static size_t end_of_contents(const struct bf_change_set *set, size_t index)
{
    size_t end = index + 1;
    while (end < set->count && bf_path_is_inside(set->items[end].path, set->items[index].path))
        end++;
    return end;
}

static enum bf_fate fate_by_name(const struct bf_change *change, struct bf_globs *include,
                                 struct bf_globs *exclude)
{
    if (change->skipped || bf_is_in_git_folder(change->path) ||
        bf_is_unwalked(include, change->path, bf_change_is_folder(change)))
        return BF_LEFT_UNWALKED;
    /* A pattern such as tests/ also guards the folder against being replaced by a file. */
    bool was_folder = change->before.exists && !bf_is_leaf(&change->before);
    if (bf_globs_cover(exclude, change->path, was_folder || bf_change_is_folder(change)))
        return BF_LEFT_EXCLUDED;
    /* git apply refuses a whole patch for this. */
    if (change->after.target != NULL && strcasecmp(bf_path_name(change->path), ".gitmodules") == 0)
        return BF_LEFT_UNFIT;
    return BF_KEPT;
}

/* Leaves the largest behind, of the ignored files or of the others, until the rest of them fit.
 * Returns the room that is left. */
static int64_t leave_too_large(struct bf_change_set *set, bool ignored, int64_t room)
{
    for (int64_t limit = BF_CHANGE_MAX_FILE_BYTES;; limit /= 2) {
        int64_t total = 0;
        for (size_t i = 0; i < set->count; i++) {
            struct bf_change *change = &set->items[i];
            if (change->fate != BF_KEPT || change->ignored != ignored)
                continue;
            if (change->before.size > limit || change->after.size > limit)
                change->fate = ignored ? BF_LEFT_IGNORED : BF_LEFT_TOO_LARGE;
            else
                total += change->before.size + change->after.size;
        }
        if (total <= room)
            return room - total;
    }
}

/* What would have to lie inside a file, a symlink or a skipped folder cannot be applied. */
static void leave_contents_without_folder(struct bf_change_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        const struct bf_change *outer = &set->items[i];
        bool is_kept = outer->fate == BF_KEPT;
        if (!outer->skipped && !bf_is_leaf(is_kept ? &outer->after : &outer->before))
            continue;
        enum bf_fate fate = outer->fate > BF_UNCHANGED ? outer->fate : BF_LEFT_UNFIT;
        for (size_t inner = i + 1, end = end_of_contents(set, i); inner < end; inner++) {
            struct bf_change *change = &set->items[inner];
            if (change->fate == BF_KEPT && (change->after.exists || outer->skipped))
                change->fate = fate;
        }
    }
}

/* An original that stays keeps the folders above it, whatever the box put in their place. */
static void keep_folders_of_originals(struct bf_change_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        const struct bf_change *change = &set->items[i];
        if (change->fate <= BF_UNCHANGED || !change->before.exists)
            continue;
        for (const char *at = change->path; (at = strchr(at, '/')) != NULL; at++) {
            struct bf_change *above =
                bf_change_set_find(set, change->path, (size_t)(at - change->path));
            if (above != NULL && above->fate == BF_KEPT)
                above->fate = change->fate;
        }
    }
}

/* A new folder comes back for the sake of what is kept in it. An empty one is in no patch, so for a
 * project it is not in the changes either, which are what the patch is verified by. */
static void leave_empty_folders(struct bf_change_set *set)
{
    const char *next_kept = "";
    for (size_t i = set->count; i-- > 0;) {
        struct bf_change *change = &set->items[i];
        if (change->fate == BF_KEPT && !change->before.exists && bf_change_is_folder(change) &&
            !bf_path_is_inside(next_kept, change->path)) {
            if (i + 1 < set->count && bf_path_is_inside(set->items[i + 1].path, change->path))
                change->fate = BF_UNCHANGED;
            else if (!set->request->from_image)
                change->fate = BF_LEFT_UNFIT;
        }
        if (change->fate == BF_KEPT)
            next_kept = change->path;
    }
}

static void summarise(const struct bf_change_set *set, struct bf_changes *out)
{
    static const char *const reasons[BF_FATE_COUNT] = {
        [BF_LEFT_UNWALKED] = "in .git, dependencies or caches",
        [BF_LEFT_EXCLUDED] = "excluded or protected",
        [BF_LEFT_IGNORED] = "ignored by .gitignore",
        [BF_LEFT_TOO_LARGE] = "too large for a patch",
        [BF_LEFT_UNFIT] = "empty or otherwise unfit for a patch",
    };
    struct bf_tally tallies[BF_FATE_COUNT] = {0};
    for (size_t i = 0; i < set->count; i++) {
        const struct bf_change *change = &set->items[i];
        bool has_contents =
            i + 1 < set->count && bf_path_is_inside(set->items[i + 1].path, change->path);
        bool is_known_history = bf_same(change->path, ".git") ||
                                (change->before.exists && bf_ends_with(change->path, "/.git"));
        if (change->skipped && set->request->commits_follow && is_known_history)
            continue;
        if (change->fate > BF_UNCHANGED && !(bf_change_is_folder(change) && has_contents))
            bf_tally_add(&tallies[change->fate], change->path, bf_change_is_folder(change));
    }
    BF_BUFFER line = {0};
    bf_tally_describe(&tallies[BF_LEFT_TOO_LARGE], reasons[BF_LEFT_TOO_LARGE], &line);
    out->past_limit = bf_strdup(line.data);
    bf_buffer_consume(&line, line.length);
    for (size_t fate = 0; fate < BF_FATE_COUNT; fate++) {
        bf_tally_describe(&tallies[fate], reasons[fate], &line);
        bf_tally_free(&tallies[fate]);
    }
    out->left_behind = line.length > 0 ? bf_format("left behind: %s", line.data) : NULL;
}

void bf_change_set_filter(struct bf_change_set *set, struct bf_changes *out)
{
    BF_GLOBS include = {0};
    BF_GLOBS exclude = {0};
    bf_globs_add(&include, set->request->include);
    bf_globs_add(&exclude, set->request->exclude);
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i].fate == BF_KEPT)
            set->items[i].fate = fate_by_name(&set->items[i], &include, &exclude);
    bf_change_set_mark_ignored(set);
    leave_too_large(set, true, leave_too_large(set, false, MAX_TOTAL_BYTES));
    leave_contents_without_folder(set);
    keep_folders_of_originals(set);
    leave_empty_folders(set);
    summarise(set, out);
}
