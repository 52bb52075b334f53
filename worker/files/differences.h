/* The names in a box's working directory that may have changed, found in one of two ways: by two
 * whole listings (listing.c), or through an overlay's folders (overlay.c). For tasks. */
#pragma once

#include "base/globs.h"
#include "worker/files/task.h"

/* What is new, or may have changed. */
struct bf_changed {
    char *name;
    struct bf_link_entry entry;
    bool is_new;
    int priority; /* changed_files.c sets it */
};

/* The two lists hold NUL-terminated names, as project/changes_format.h has them. */
struct bf_differences {
    struct bf_globs include; /* the step's */
    struct bf_buffer deleted;
    struct bf_buffer skipped;
    struct bf_changed *changed; /* in the order of a walk */
    size_t changed_count;
    size_t changed_bytes;
    char *overflow; /* the first name for which there was no room */
};

void bf_differences_add(struct bf_differences *found, struct bf_buffer *list, const char *name);
void bf_differences_overflow(struct bf_differences *found, const char *name);
/* Notes an item against what was there before, which is NULL if it is new or of another kind. */
void bf_differences_note(struct bf_differences *found, const struct bf_link_item *item,
                         const struct bf_link_entry *old, struct bf_box_files *files);
bool bf_same_kind(const struct bf_link_entry *a, const struct bf_link_entry *b);

/* Adds the changed files to raw changes, from the folder that is open in the box. */
int bf_changed_files_fetch(struct bf_file_task *task, struct bf_differences *found,
                           struct bf_blob_writer *writer, struct bf_err *err);

/* The two files of a blob of touched paths, each a list like those above: what is new, and what was
 * there and has been changed or deleted. */
#define BF_TOUCHED_NEW "new"
#define BF_TOUCHED_OLD "old"

int bf_listing_save(struct bf_file_task *task, struct bf_err *err);
int bf_listing_compare(struct bf_file_task *task, struct bf_differences *found, struct bf_err *err);

/* 1 if the box shows an untouched overlay whose files can be told by their inodes, 0, or -1. */
int bf_overlay_is_fresh(struct bf_file_task *task, struct bf_err *err);
int bf_overlay_compare(struct bf_file_task *task, struct bf_differences *found, struct bf_err *err);
