/* Reads one map of a document by its schema. A value of the wrong type or range adds a fault that
 * names the file, line and key, and counts as absent, so that reading goes on to the next. */
#pragma once

#include "base/document.h"
#include "base/strings.h"

/* Borrows all that it points to. */
struct bf_section {
    const struct bf_node *map; /* NULL for an absent section, which has no keys */
    const char *file;
    struct bf_problems *problems;
    char prefix[64]; /* the path to its keys, such as "verifier.environment." */
};

struct bf_section bf_section_root(const struct bf_node *root, const char *file,
                                  struct bf_problems *problems);
struct bf_section bf_section_child(const struct bf_section *section, const char *key);
/* For a node of a list that bf_section_list gave. */
struct bf_section bf_section_item(const struct bf_section *section, const struct bf_node *list,
                                  size_t index);

/* Names each key that is not in `known` (which ends in NULL), with the near one. */
void bf_section_refuse_unknown(const struct bf_section *section, const char *const *known);
void bf_section_warn_unknown(const struct bf_section *section, const char *const *known);

bool bf_section_has(const struct bf_section *section, const char *key);
/* The key's line, or else the section's, or else 0. */
int bf_section_line(const struct bf_section *section, const char *key);
/* Adds "FILE:LINE: KEY " and the message as a fault. */
void bf_section_fault(const struct bf_section *section, const char *key, const char *fmt, ...)
    BF_PRINTF(3);

/* Any scalar, or NULL. */
const char *bf_section_text(const struct bf_section *section, const char *key);
/* Also takes yes, no, on and off, and these and true and false in quotes. */
bool bf_section_flag(const struct bf_section *section, const char *key, bool fallback);
/* Also takes a number in quotes. */
double bf_section_number(const struct bf_section *section, const char *key, double min, double max,
                         double fallback);
/* The index in names (which ends in NULL), whatever the letter case, or the fallback. */
int bf_section_choice(const struct bf_section *section, const char *key, const char *const *names,
                      int fallback);
/* Adds one scalar, or each of a list of them. */
void bf_section_texts(const struct bf_section *section, const char *key, struct bf_strings *out);
/* The key's list; never NULL, and empty if the key is absent. */
const struct bf_node *bf_section_list(const struct bf_section *section, const char *key);
