#include "project/tally.h"

#include "base/text.h"

enum { MAX_EXAMPLES = 8 };

void bf_tally_add(struct bf_tally *tally, const char *path, bool is_folder)
{
    if (tally->count++ >= MAX_EXAMPLES)
        return;
    BF_FREE char *shown = bf_text_line(path);
    bf_strings_addf(&tally->examples, "%s%s", shown, is_folder ? "/" : "");
}

void bf_tally_describe(const struct bf_tally *tally, const char *what, struct bf_buffer *line)
{
    if (tally->count == 0)
        return;
    BF_FREE char *examples = bf_strings_join(&tally->examples, ", ");
    bf_buffer_printf(line, "%s%zu %s (%s%s)", line->length > 0 ? "; " : "", tally->count, what,
                     examples, tally->count > tally->examples.count ? ", ..." : "");
}

void bf_tally_free(struct bf_tally *tally)
{
    bf_strings_free(&tally->examples);
}
