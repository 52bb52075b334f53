/* Differences by two whole listings, which the init makes in one order. The first waits in a file
 * on the host, and the two are merged without holding either. */
#include "base/blob_reader.h"
#include "base/files.h"
#include "base/text.h"
#include "project/unwalked.h"
#include "worker/files/differences.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MAX_TOUCHED_BYTES (64 * BF_MIB)

struct merge {
    struct bf_differences *found;
    FILE *before;
    bool has_old;
    struct bf_link_item old;
    char *unwalked; /* the last folder whose present contents are not known, with its slash */
    char room[BF_FRAME_CHUNK];
};

static void merge_free(struct merge *merge)
{
    bf_drop_file(&merge->before);
    free(merge->unwalked);
}

static void start_listing(struct bf_file_task *task)
{
    struct bf_walk_request walk = {.name = ".",
                                   .flags = BF_WALK_DEEP | BF_WALK_PROJECT,
                                   .skip = &task->skip,
                                   .entries = BF_LISTED_ENTRIES};
    if (task->step.include.count > 0)
        walk.flags |= BF_WALK_DEPENDENCIES;
    bf_box_walk(task->files, &walk);
}

/* The init knows no patterns, so it lists all dependencies or none. This drops those not let in. */
static int next_item(struct bf_file_task *task, struct bf_globs *include, struct bf_link_item *item,
                     struct bf_err *err)
{
    int more;
    while ((more = bf_box_next(task->files, item, err)) > 0 && include->count > 0) {
        BF_FREE char *parent = bf_path_parent(item->name);
        if (item->entry.type == BF_LINK_FOLDER && bf_is_unwalked(include, item->name, true))
            item->entry.type = BF_LINK_UNWALKED;
        if (item->entry.type == BF_LINK_CUT || !bf_is_unwalked(include, parent, true))
            break;
    }
    return more;
}

/* The order of a walk: all under a folder comes before the folder's next neighbour. */
static int compare_paths(const char *a, const char *b)
{
    while (*a != '\0' && *a == *b) {
        a++;
        b++;
    }
    int rank_a = *a == '\0' ? 0 : *a == '/' ? 1 : (unsigned char)*a + 1;
    int rank_b = *b == '\0' ? 0 : *b == '/' ? 1 : (unsigned char)*b + 1;
    return rank_a - rank_b;
}

static int in_walk_order(const void *a, const void *b)
{
    return compare_paths(*(char *const *)a, *(char *const *)b);
}

static int read_touched(const struct bf_file_task *task, const char *file, struct bf_strings *paths,
                        struct bf_err *err)
{
    BF_BUFFER list = {0};
    if (task->blob != NULL &&
        bf_blob_file_to_buffer(task->blobs, task->blob, file, MAX_TOUCHED_BYTES, &list, err) < 0)
        return -1;
    for (size_t at = 0; at < list.length; at += strlen(list.data + at) + 1)
        if (bf_is_entry_name(list.data + at))
            bf_strings_add(paths, list.data + at);
    bf_strings_sort_unique(paths);
    return 0;
}

/* Writes the paths from *next up to `name`, or with NULL all, as files that match no real one.
 * Returns whether `name` was among them. */
static bool write_touched(FILE *listing, const struct bf_strings *old, size_t *next,
                          const char *name)
{
    bool met = false;
    while (*next < old->count && (name == NULL || compare_paths(old->items[*next], name) <= 0)) {
        const char *path = old->items[(*next)++];
        bf_link_write_item(listing, &(struct bf_link_item){{.type = BF_LINK_FILE}, path, NULL});
        met = bf_same(path, name);
    }
    return met;
}

/* In a copy of another box, it is the listing from before that box's changes. */
int bf_listing_save(struct bf_file_task *task, struct bf_err *err)
{
    BF_STRINGS new = {0};
    BF_STRINGS old = {0};
    if (read_touched(task, BF_TOUCHED_NEW, &new, err) < 0 ||
        read_touched(task, BF_TOUCHED_OLD, &old, err) < 0)
        return -1;
    if (old.count > 1)
        qsort(old.items, old.count, sizeof *old.items, in_walk_order);
    BF_FILE *listing = fopen(task->host_path, "we");
    if (listing == NULL)
        return bf_fail(err, errno, "create %s", task->host_path);
    start_listing(task);
    struct bf_link_item item;
    int more;
    size_t next = 0;
    BF_GLOBS include = {0};
    bf_globs_add(&include, &task->step.include);
    while ((more = next_item(task, &include, &item, err)) > 0)
        if (!write_touched(listing, &old, &next, item.name) &&
            !bf_strings_sorted_has(&new, item.name))
            bf_link_write_item(listing, &item);
    (void)write_touched(listing, &old, &next, NULL);
    if (more == 0 && (fflush(listing) != 0 || ferror(listing)))
        return bf_fail(err, errno, "write %s", task->host_path);
    return more;
}

static void next_old(struct merge *merge)
{
    struct bf_frame frame;
    merge->has_old = bf_link_read(merge->before, merge->room, &frame) &&
                     bf_link_item(&frame, &merge->old) && merge->old.entry.type != BF_LINK_CUT;
}

static void drop_old(struct merge *merge)
{
    bool unknown = merge->unwalked != NULL && bf_starts_with(merge->old.name, merge->unwalked);
    if (!unknown && merge->old.entry.type != BF_LINK_SPECIAL)
        bf_differences_add(merge->found, &merge->found->deleted, merge->old.name);
    next_old(merge);
}

static void take_item(struct merge *merge, const struct bf_link_item *item,
                      struct bf_box_files *files)
{
    while (merge->has_old && compare_paths(merge->old.name, item->name) < 0)
        drop_old(merge);
    if (item->entry.type == BF_LINK_CUT) {
        merge->has_old = false; /* nothing is known of the rest */
        return;
    }
    if (item->entry.type == BF_LINK_UNWALKED) {
        free(merge->unwalked);
        merge->unwalked = bf_format("%s/", item->name);
    }
    bool existed = merge->has_old && strcmp(merge->old.name, item->name) == 0;
    bool kept = existed && bf_same_kind(&merge->old.entry, &item->entry);
    bf_differences_note(merge->found, item, kept ? &merge->old.entry : NULL, files);
    if (kept)
        next_old(merge);
    else if (existed)
        drop_old(merge);
}

int bf_listing_compare(struct bf_file_task *task, struct bf_differences *found, struct bf_err *err)
{
    BF_AUTO(merge_free)
    struct merge merge = {.found = found, .before = fopen(task->host_path, "re")};
    if (merge.before == NULL && errno == ENOENT)
        return bf_fail(err, BF_EINPUT, "no step has watched the working directory");
    if (merge.before == NULL)
        return bf_fail(err, errno, "open %s", task->host_path);
    start_listing(task);
    struct bf_link_item item;
    int more;
    for (next_old(&merge); (more = next_item(task, &found->include, &item, err)) > 0;)
        take_item(&merge, &item, task->files);
    while (more == 0 && merge.has_old)
        drop_old(&merge);
    return more;
}
