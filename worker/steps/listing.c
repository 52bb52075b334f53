/* What changed in a box's working directory. The init lists it twice, in one order; the first
 * listing waits in a file on the host, and the two are merged without holding either. */
#include "base/text.h"
#include "project/changes.h"
#include "worker/steps/errand.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LISTED = 2000000 };
#define MAX_NAMES_BYTES (32 * BF_MIB) /* of each list of names, which the worker does hold */

struct comparison {
    FILE *before;
    bool has_old;
    struct bf_link_item old;
    char *unwalked; /* the last folder whose present contents are not known */
    struct bf_buffer deleted;
    struct bf_buffer skipped;
    struct bf_buffer changed;
    bool overflowed;
    char room[BF_FRAME_CHUNK];
};

static void close_file(FILE **file)
{
    if (*file != NULL)
        fclose(*file);
}

static void comparison_free(struct comparison *comparison)
{
    close_file(&comparison->before);
    free(comparison->unwalked);
    bf_buffer_free(&comparison->deleted);
    bf_buffer_free(&comparison->skipped);
    bf_buffer_free(&comparison->changed);
}

static int start_listing(struct bf_errand *errand, struct bf_err *err)
{
    /* If it was removed or swapped for a symlink, it is made anew: all in it then counts as gone.
     */
    if (bf_box_open(errand->files, errand->box_path, BF_OPEN_CREATE, err) < 0)
        return -1;
    struct bf_walk walk = {.name = ".",
                           .flags = BF_WALK_DEEP | BF_WALK_PROJECT,
                           .skip = &errand->skip,
                           .entries = MAX_LISTED};
    bf_box_walk(errand->files, &walk);
    return 0;
}

int bf_note_state(struct bf_errand *errand, struct bf_err *err)
{
    BF_AUTO(close_file) FILE *listing = fopen(errand->host_path, "we");
    if (listing == NULL)
        return bf_fail(err, errno, "create %s", errand->host_path);
    if (start_listing(errand, err) < 0)
        return -1;
    struct bf_link_item item;
    int found;
    while ((found = bf_box_next(errand->files, &item, err)) > 0)
        bf_link_write_item(listing, &item);
    if (found == 0 && (fflush(listing) != 0 || ferror(listing)))
        return bf_fail(err, errno, "write %s", errand->host_path);
    return found;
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

static void add_name(struct comparison *comparison, struct bf_buffer *list, const char *name)
{
    if (list->length < MAX_NAMES_BYTES)
        bf_buffer_add(list, name, strlen(name) + 1);
    else
        comparison->overflowed = true;
}

static void next_old(struct comparison *comparison)
{
    struct bf_frame frame;
    comparison->has_old = bf_link_read(comparison->before, comparison->room, &frame) &&
                          bf_link_item(&frame, &comparison->old) &&
                          comparison->old.entry.type != BF_LINK_CUT;
}

static void drop_old(struct comparison *comparison)
{
    const struct bf_link_item *old = &comparison->old;
    bool unknown = comparison->unwalked != NULL && bf_starts_with(old->name, comparison->unwalked);
    if (!unknown && old->entry.type != BF_LINK_SPECIAL)
        add_name(comparison, &comparison->deleted, old->name);
    next_old(comparison);
}

static uint32_t kind_of(const struct bf_link_entry *entry)
{
    return entry->type == BF_LINK_UNWALKED ? BF_LINK_FOLDER : entry->type;
}

/* `old` is NULL for what is new. */
static void note_item(struct comparison *comparison, const struct bf_link_item *item,
                      const struct bf_link_entry *old, struct bf_box_files *files)
{
    const struct bf_link_entry *now = &item->entry;
    if (now->type == BF_LINK_UNWALKED) {
        free(comparison->unwalked);
        comparison->unwalked = bf_format("%s/", item->name);
        if (old == NULL || old->modified_ns != now->modified_ns)
            add_name(comparison, &comparison->skipped, item->name);
    } else if (now->type == BF_LINK_SPECIAL) {
        BF_FREE char *note = bf_format("%.200s (not a regular file)", item->name);
        if (old == NULL)
            bf_box_note(files, note, strlen(note));
    } else if (old == NULL || (now->type != BF_LINK_FOLDER && memcmp(old, now, sizeof *now) != 0)) {
        add_name(comparison, &comparison->changed, item->name);
    }
}

static int compare_listings(struct comparison *comparison, struct bf_box_files *files,
                            struct bf_err *err)
{
    struct bf_link_item item;
    int found;
    for (next_old(comparison); (found = bf_box_next(files, &item, err)) > 0;) {
        while (comparison->has_old && compare_paths(comparison->old.name, item.name) < 0)
            drop_old(comparison);
        if (item.entry.type == BF_LINK_CUT) {
            comparison->has_old = false; /* nothing is known of the rest */
            continue;
        }
        bool existed = comparison->has_old && strcmp(comparison->old.name, item.name) == 0;
        bool kept = existed && kind_of(&comparison->old.entry) == kind_of(&item.entry);
        note_item(comparison, &item, kept ? &comparison->old.entry : NULL, files);
        if (kept)
            next_old(comparison);
        else if (existed)
            drop_old(comparison);
    }
    while (found == 0 && comparison->has_old)
        drop_old(comparison);
    return found;
}

static int add_list(struct bf_blob_writer *writer, const char *name, const struct bf_buffer *list,
                    struct bf_err *err)
{
    return list->length == 0 ? 0
                             : bf_blob_add_bytes(writer, name, 0644, list->data, list->length, err);
}

static int write_raw(struct bf_errand *errand, struct comparison *comparison, struct bf_err *err)
{
    BF_BLOB_WRITER *writer = bf_blob_writer_new(errand->blobs, NULL);
    if (add_list(writer, BF_CHANGES_DELETED, &comparison->deleted, err) < 0 ||
        add_list(writer, BF_CHANGES_SKIPPED, &comparison->skipped, err) < 0)
        return -1;
    struct bf_walk walk = {.flags = BF_WALK_CONTENTS,
                           .file_bytes = BF_COLLECT_FILE_BYTES,
                           .total_bytes = BF_COLLECT_TOTAL_BYTES,
                           .entries = BF_COLLECT_ENTRIES};
    const struct bf_buffer *changed = &comparison->changed;
    size_t at = 0;
    for (; at < changed->length && walk.entries > 0; at += strlen(walk.name) + 1) {
        walk.name = changed->data + at;
        if (bf_collect_walk(errand->files, &walk, BF_CHANGES_FILES, writer, err) < 0)
            return -1;
    }
    static const char too_many[] = "some of too many changed files";
    if (at < changed->length || comparison->overflowed)
        bf_box_note(errand->files, too_many, strlen(too_many));
    return bf_blob_finish(writer, &errand->output, err);
}

int bf_gather_changes(struct bf_errand *errand, struct bf_err *err)
{
    BF_AUTO(comparison_free)
    struct comparison comparison = {.before = fopen(errand->host_path, "re")};
    if (comparison.before == NULL && errno == ENOENT)
        return bf_fail(err, BF_EINPUT, "no step has watched the working directory");
    if (comparison.before == NULL)
        return bf_fail(err, errno, "open %s", errand->host_path);
    if (start_listing(errand, err) < 0 || compare_listings(&comparison, errand->files, err) < 0)
        return -1;
    if (comparison.deleted.length + comparison.skipped.length + comparison.changed.length == 0)
        return 0;
    if (write_raw(errand, &comparison, err) < 0)
        return -1;
    return bf_changes_wanted(errand->blobs, errand->output.name.hex, &errand->paths, err);
}

int bf_make_patch(struct bf_errand *errand, struct bf_err *err)
{
    struct bf_changes_request request = {
        .blobs = errand->blobs,
        .raw = errand->blob,
        .originals = errand->host_path,
        .exclude = &errand->step.exclude,
        .keep_ignored = errand->step.keep_ignored,
        .from_image = errand->from_image,
    };
    struct bf_changes changes = {0};
    if (bf_changes_make(&request, &changes, err) < 0)
        return -1;
    errand->output = changes.changes;
    errand->patch = changes.patch;
    errand->detail = changes.left_behind;
    return 0;
}
