/* The names in a box's working directory that may have changed, found in one of two ways: by two
 * whole listings (listing.c), or through an overlay's folders (overlay.c). For errands. */
#pragma once

#include "worker/steps/errand.h"

/* Each list holds NUL-terminated names, as project/changes_format.h has them. */
struct bf_differences {
    struct bf_buffer deleted;
    struct bf_buffer skipped;
    struct bf_buffer changed;
    bool overflowed;
};

void bf_differences_add(struct bf_differences *found, struct bf_buffer *list, const char *name);
/* Notes an item against what was there before, which is NULL if it is new or of another kind. */
void bf_differences_note(struct bf_differences *found, const struct bf_link_item *item,
                         const struct bf_link_entry *old, struct bf_box_files *files);
bool bf_same_kind(const struct bf_link_entry *a, const struct bf_link_entry *b);

int bf_listing_save(struct bf_errand *errand, struct bf_err *err);
int bf_listing_compare(struct bf_errand *errand, struct bf_differences *found, struct bf_err *err);

/* 1 if the box shows an untouched overlay whose files can be told by their inodes, 0, or -1. */
int bf_overlay_is_fresh(struct bf_errand *errand, struct bf_err *err);
int bf_overlay_compare(struct bf_errand *errand, struct bf_differences *found, struct bf_err *err);
