/* Paragraphs and tables for a terminal or in Markdown. Any text stays text in both. */
#pragma once

#include "base/table.h"

struct bf_sheet {
    FILE *out;
    bool markdown;
    bool started;
};

/* Each starts a block, after a blank line. */
void bf_sheet_paragraph(struct bf_sheet *sheet, const char *text, bool strong);
/* Nothing for an empty list. A terminal gets the prefix before each item; Markdown gets bullets. */
void bf_sheet_list(struct bf_sheet *sheet, const char *prefix, const struct bf_strings *items);
void bf_sheet_table(struct bf_sheet *sheet, const struct bf_table *table);
