/* Counts paths and remembers the first few, to say in one line what was left out. */
#pragma once

#include "base/buffer.h"
#include "base/strings.h"

/* Zeroed is empty. */
struct bf_tally {
    size_t count;
    struct bf_strings examples;
};

void bf_tally_add(struct bf_tally *tally, const char *path, bool is_folder);
/* Unless it is empty, adds "3 WHAT (a, b, c)" to line, after "; " if that holds text. */
void bf_tally_describe(const struct bf_tally *tally, const char *what, struct bf_buffer *line);
void bf_tally_free(struct bf_tally *tally);
