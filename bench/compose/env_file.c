#include "bench/compose/env_file.h"

#include "base/buffer.h"
#include "base/text.h"

#include <string.h>

#define BLANKS " \t"

struct env_cursor {
    const char *at;
    int line;
};

/* These two give a text to interpolate, so a dollar sign that is to stay becomes two. */
static char *read_plain(struct env_cursor *cursor)
{
    BF_FREE char *value = bf_strndup(cursor->at, strcspn(cursor->at, "\n"));
    cursor->at += strlen(value);
    char *comment = strstr(value, " #");
    if (comment != NULL)
        *comment = '\0';
    return bf_strdup(bf_trim(value));
}

/* NULL if the quote is not closed. */
static char *read_quoted(struct env_cursor *cursor)
{
    static const char escapes[] = "nrt\\\"$", meanings[] = "\n\r\t\\\"$";
    BF_BUFFER value = {0};
    char quote = *cursor->at++;
    for (; *cursor->at != quote; cursor->at++) {
        char letter = *cursor->at;
        if (letter == '\0')
            return NULL;
        cursor->line += letter == '\n';
        bool literal = quote == '\'';
        const char *next = letter == '\\' && cursor->at[1] != '\0' ? cursor->at + 1 : NULL;
        const char *escape = next != NULL && !literal ? strchr(escapes, *next) : NULL;
        if (escape != NULL || (next != NULL && *next == quote)) {
            letter = escape != NULL ? meanings[escape - escapes] : quote;
            literal = true;
            cursor->at++;
        }
        if (literal && letter == '$')
            bf_buffer_add_text(&value, "$");
        bf_buffer_add(&value, &letter, 1);
    }
    cursor->at++;
    return bf_buffer_take(&value);
}

static int read_line(struct bf_interpolator *interpolator, struct env_cursor *cursor,
                     struct bf_variables *out)
{
    int line = cursor->line;
    if (bf_starts_with(cursor->at, "export "))
        cursor->at += strlen("export") + strspn(cursor->at + strlen("export"), BLANKS);
    BF_FREE char *name = bf_strndup(cursor->at, strcspn(cursor->at, "=:\n" BLANKS));
    cursor->at += strlen(name);
    cursor->at += strspn(cursor->at, BLANKS);
    if (*name == '\0' || strchr("=:\n", *cursor->at) == NULL)
        return bf_problems_fault(interpolator->problems, interpolator->file, line,
                                 "the line sets no variable; write NAME=value, or start it with #");
    if (strstr(name, "\u00a0") != NULL)
        return bf_problems_fault(interpolator->problems, interpolator->file, line,
                                 "the variable's name has a no-break space; remove it");
    if (!bf_variables_have_room(out, interpolator, line))
        return -1;
    if (*cursor->at == '\n' || *cursor->at == '\0') {
        bf_pass_variable(interpolator, name, line, out);
        return 0;
    }
    cursor->at += 1 + strspn(cursor->at + 1, BLANKS);
    bool quoted = *cursor->at == '"' || *cursor->at == '\'';
    BF_FREE char *value = quoted ? read_quoted(cursor) : read_plain(cursor);
    if (value == NULL)
        return bf_problems_fault(interpolator->problems, interpolator->file, line,
                                 "the value of %s has no closing quote; add it", name);
    if (bf_line_not_utf8(value, strlen(value)) > 0)
        return bf_problems_fault(interpolator->problems, interpolator->file, line,
                                 "the value of %s is not UTF-8; save the file as UTF-8", name);
    bf_interpolate_variable(interpolator, value, line, out, name, out);
    return 0;
}

void bf_env_file_parse(struct bf_interpolator *interpolator, const char *file, const char *text,
                       struct bf_variables *out)
{
    const char *outer_file = interpolator->file;
    interpolator->file = file;
    struct env_cursor cursor = {.at = text, .line = 1};
    while (*cursor.at != '\0') {
        if (strchr("\n" BLANKS, *cursor.at) != NULL)
            cursor.line += *cursor.at++ == '\n';
        else if (*cursor.at == '#')
            cursor.at += strcspn(cursor.at, "\n");
        else if (read_line(interpolator, &cursor, out) < 0)
            break;
    }
    interpolator->file = outer_file;
}
