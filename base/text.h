/* Text from users, tasks and boxes, made safe to show. Returned strings are the caller's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* NULL equals only NULL. */
bool bf_same(const char *a, const char *b);
bool bf_starts_with(const char *text, const char *prefix);
bool bf_ends_with(const char *text, const char *suffix);
/* Cuts white space off both ends, in place. */
char *bf_trim(char *text);
/* "" for one, otherwise "s". */
const char *bf_plural(size_t count);

/* Valid UTF-8, with U+FFFD for each NUL and each byte that is not UTF-8. */
char *bf_text_utf8(const char *bytes, size_t length);
/* The first line, from 1, that is not valid UTF-8; or 0. */
int bf_line_not_utf8(const char *bytes, size_t length);
/* As bf_text_utf8, with all control characters but newline and tab written as \xNN. */
char *bf_text_printable(const char *bytes, size_t length);
/* As bf_text_printable, with newline and tab escaped too: for a name or a table's cell. */
char *bf_text_line(const char *text);
/* One spelling for names that look the same: Unicode's composed form, with single plain spaces
 * between words and no invisible ones. NULL if text is not UTF-8. */
char *bf_text_name(const char *text);
/* The same for all names that differ only in letter case or in a letter's variant, such as its wide
 * one. Takes what bf_text_name gave. */
char *bf_text_folded(const char *name);
/* The terminal columns that printable text takes. */
size_t bf_text_width(const char *text);

/* Insertions, deletions, changes and swaps of neighbours between two words, ignoring case. */
size_t bf_edit_distance(const char *a, const char *b);
/* The candidate (the list ends in NULL) that word is probably a slip for, or NULL. */
const char *bf_nearest(const char *word, const char *const *candidates);
