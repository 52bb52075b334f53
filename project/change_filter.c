/* Decides which of a box's changes come back. */
#include "project/change_set.h"

#include "base/beneath.h"
#include "base/files.h"
#include "base/globs.h"
#include "base/text.h"
#include "guard/secrets.h"
#include "project/git.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* Old and new contents together; git apply takes no patch of 1 GiB. */
#define MAX_TOTAL_BYTES ((int64_t)512 << 20)

enum { MAX_IGNORE_BYTES = 1 << 20, MAX_IGNORE_PATTERNS = 10000 };

static bool is_folder(const struct bf_change *change)
{
    return !bf_is_leaf(&change->before) && !bf_is_leaf(&change->after);
}

static bool is_inside(const char *path, const char *folder)
{
    return bf_starts_with(path, folder) && path[strlen(folder)] == '/';
}

/* The index after the last change that lies inside the one at `index`. */
static size_t end_of_contents(const struct bf_change_set *set, size_t index)
{
    size_t end = index + 1;
    while (end < set->count && is_inside(set->items[end].path, set->items[index].path))
        end++;
    return end;
}

static bool is_in_unwalked_folder(const char *path)
{
    static const char *const names[] = {BF_UNWALKED_FOLDERS};
    for (const char *part = path;; part++) {
        size_t length = strcspn(part, "/");
        for (size_t i = 0; i < BF_COUNT(names); i++)
            if (strlen(names[i]) == length && memcmp(part, names[i], length) == 0)
                return true;
        part += length;
        if (*part == '\0')
            return bf_is_in_git_folder(path);
    }
}

static enum bf_fate fate_by_name(const struct bf_change_set *set, const struct bf_change *change,
                                 struct bf_globs *exclude)
{
    if (change->skipped || is_in_unwalked_folder(change->path))
        return BF_LEFT_UNWALKED;
    /* A pattern such as tests/ also guards the folder against being replaced by a file. */
    bool was_folder = change->before.exists && !bf_is_leaf(&change->before);
    if (bf_globs_cover(exclude, change->path, was_folder || is_folder(change)))
        return BF_LEFT_EXCLUDED;
    bool is_source = set->request->from_image && change->before.exists;
    if (!is_folder(change) && !is_source && bf_is_secret_path(change->path))
        return BF_LEFT_SECRET;
    /* git apply refuses a whole patch for this. */
    if (change->after.target != NULL && strcasecmp(bf_path_name(change->path), ".gitmodules") == 0)
        return BF_LEFT_UNFIT;
    return BF_KEPT;
}

/* The .gitignore of one folder on the way to a path. */
struct level {
    char *prefix; /* "" or "a/b/" */
    struct bf_globs globs;
    bool ignored; /* the folder itself is */
};

struct levels {
    struct level items[4096 / 2 + 1];
    size_t count;
    size_t patterns;
};

static int add_to_buffer(void *buffer, const void *bytes, size_t length,
                         BF_UNUSED struct bf_err *err)
{
    bf_buffer_add(buffer, bytes, length);
    return 0;
}

/* The file as it will be once the kept changes are applied. One that cannot be read ignores
 * nothing, which errs on the side of keeping the agent's work. */
static void read_gitignore(const struct bf_change_set *set, char *path, struct bf_buffer *text)
{
    struct bf_change original = {.path = path};
    const struct bf_change *change = bf_change_set_find(set, path, strlen(path));
    bool is_changed = change != NULL && change->fate == BF_KEPT;
    if (!is_changed && set->originals >= 0) {
        BF_CLOSE int fd = bf_open_file_beneath(set->originals, path);
        struct stat status;
        if (fd >= 0 && fstat(fd, &status) == 0)
            original.before = (struct bf_version){.exists = true, .size = status.st_size};
    }
    const struct bf_version *version = is_changed ? &change->after : &original.before;
    struct bf_err ignored;
    if (version->exists && version->type == BF_ENTRY_FILE && version->size <= MAX_IGNORE_BYTES)
        bf_change_contents(set, is_changed ? change : &original, version, add_to_buffer, text,
                           &ignored);
}

/* Every folder above path is on the stack. The deepest file that has a say decides. */
static bool levels_ignore(struct levels *levels, const char *path, bool folder)
{
    if (levels->items[levels->count - 1].ignored)
        return true;
    for (size_t i = levels->count; i-- > 0;) {
        struct level *level = &levels->items[i];
        enum bf_glob_verdict verdict =
            bf_globs_match(&level->globs, path + strlen(level->prefix), folder);
        if (verdict != BF_GLOB_SILENT)
            return verdict == BF_GLOB_MATCH;
    }
    return false;
}

static void push_level(const struct bf_change_set *set, struct levels *levels, const char *path,
                       size_t prefix_length)
{
    struct level level = {.prefix = bf_strndup(path, prefix_length)};
    if (prefix_length > 0) {
        BF_FREE char *folder = bf_strndup(path, prefix_length - 1);
        level.ignored = levels_ignore(levels, folder, true);
    }
    if (!level.ignored) {
        BF_FREE char *file = bf_format("%s.gitignore", level.prefix);
        BF_BUFFER text = {0};
        read_gitignore(set, file, &text);
        bf_globs_add_lines(&level.globs, bf_buffer_text(&text),
                           MAX_IGNORE_PATTERNS - levels->patterns);
    }
    levels->patterns += level.globs.count;
    levels->items[levels->count++] = level;
}

static void pop_level(struct levels *levels)
{
    struct level *level = &levels->items[--levels->count];
    levels->patterns -= level->globs.count;
    bf_globs_free(&level->globs);
    free(level->prefix);
}

static bool is_ignored(const struct bf_change_set *set, struct levels *levels,
                       const struct bf_change *change)
{
    const char *path = change->path;
    if (levels->count == 0)
        push_level(set, levels, path, 0);
    while (!bf_starts_with(path, levels->items[levels->count - 1].prefix))
        pop_level(levels);
    const char *rest = path + strlen(levels->items[levels->count - 1].prefix);
    for (const char *slash; (slash = strchr(rest, '/')) != NULL; rest = slash + 1)
        push_level(set, levels, path, (size_t)(slash + 1 - path));
    return levels_ignore(levels, path, is_folder(change));
}

static void leave_ignored(struct bf_change_set *set)
{
    BF_FREE struct levels *levels = BF_NEW(struct levels);
    for (size_t i = 0; i < set->count; i++) {
        struct bf_change *change = &set->items[i];
        if (change->fate == BF_KEPT && !change->before.exists && is_ignored(set, levels, change))
            change->fate = BF_LEFT_IGNORED;
    }
    while (levels->count > 0)
        pop_level(levels);
}

/* Leaves the largest files behind until the rest fit. */
static void leave_too_large(struct bf_change_set *set)
{
    for (int64_t limit = BF_CHANGE_MAX_FILE_BYTES;; limit /= 2) {
        int64_t total = 0;
        for (size_t i = 0; i < set->count; i++) {
            struct bf_change *change = &set->items[i];
            if (change->fate != BF_KEPT)
                continue;
            if (change->before.size > limit || change->after.size > limit)
                change->fate = BF_LEFT_TOO_LARGE;
            else
                total += change->before.size + change->after.size;
        }
        if (total <= MAX_TOTAL_BYTES)
            return;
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
        if (change->fate == BF_KEPT && !change->before.exists && is_folder(change) &&
            !is_inside(next_kept, change->path)) {
            if (i + 1 < set->count && is_inside(set->items[i + 1].path, change->path))
                change->fate = BF_UNCHANGED;
            else if (!set->request->from_image)
                change->fate = BF_LEFT_UNFIT;
        }
        if (change->fate == BF_KEPT)
            next_kept = change->path;
    }
}

static char *summarise(const struct bf_change_set *set)
{
    static const char *const reasons[BF_FATE_COUNT] = {
        [BF_LEFT_SECRET] = "named like a secret",
        [BF_LEFT_UNWALKED] = "of git, dependencies or caches",
        [BF_LEFT_EXCLUDED] = "excluded or protected",
        [BF_LEFT_IGNORED] = "ignored by .gitignore",
        [BF_LEFT_TOO_LARGE] = "too large for a patch",
        [BF_LEFT_UNFIT] = "that a patch cannot hold",
    };
    struct bf_tally tallies[BF_FATE_COUNT] = {0};
    for (size_t i = 0; i < set->count; i++) {
        const struct bf_change *change = &set->items[i];
        bool has_contents = i + 1 < set->count && is_inside(set->items[i + 1].path, change->path);
        if (change->fate > BF_UNCHANGED && !(is_folder(change) && has_contents))
            bf_tally_add(&tallies[change->fate], change->path, is_folder(change));
    }
    BF_BUFFER line = {0};
    for (size_t fate = 0; fate < BF_FATE_COUNT; fate++) {
        bf_tally_describe(&tallies[fate], reasons[fate], &line);
        bf_tally_free(&tallies[fate]);
    }
    return line.length > 0 ? bf_format("left behind: %s", line.data) : NULL;
}

char *bf_change_set_filter(struct bf_change_set *set)
{
    BF_GLOBS exclude = {0};
    bf_globs_add(&exclude, set->request->exclude);
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i].fate == BF_KEPT)
            set->items[i].fate = fate_by_name(set, &set->items[i], &exclude);
    if (!set->request->keep_ignored)
        leave_ignored(set);
    leave_too_large(set);
    leave_contents_without_folder(set);
    keep_folders_of_originals(set);
    leave_empty_folders(set);
    return summarise(set);
}
