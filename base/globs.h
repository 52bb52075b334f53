/* Patterns for paths, as in .gitignore. One with no slash matches a name at any depth; any other is
 * anchored at the top. `*`, `?` and `[a-z]` stay within a name, `**` spans folders, a closing slash
 * matches only folders, and a leading `!` takes an earlier match back. No I/O. */
#pragma once

#include "base/strings.h"

struct bf_glob {
    char *text; /* as it was given */
    struct bf_strings parts;
    bool negated;
    bool anchored;
    bool folders_only;
    bool used; /* it has decided a match */
};

/* Zeroed is empty. */
struct bf_globs {
    struct bf_glob *items;
    size_t count;
};

enum bf_glob_verdict { BF_GLOB_SILENT, BF_GLOB_MATCH, BF_GLOB_NEGATED };

#define BF_GLOBS BF_AUTO(bf_globs_free) struct bf_globs

/* Patterns from a command line, where "./" means the top. patterns may be NULL. */
void bf_globs_add(struct bf_globs *globs, const struct bf_strings *patterns);
/* The lines of a file such as .gitignore, up to max_count patterns in all. */
void bf_globs_add_lines(struct bf_globs *globs, const char *text, size_t max_count);
void bf_globs_free(struct bf_globs *globs);

/* What the last pattern that fits the relative path itself says. */
enum bf_glob_verdict bf_globs_match(struct bf_globs *globs, const char *path, bool is_folder);
/* Whether the path, or a folder above it, matches. */
bool bf_globs_cover(struct bf_globs *globs, const char *path, bool is_folder);
/* Whether an anchored pattern, negated or not as asked, spells out a way into the folder. */
bool bf_globs_lead_into(const struct bf_globs *globs, bool negated, const char *folder);
