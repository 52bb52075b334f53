#include "base/text.h"

#include "base/buffer.h"

#include <ctype.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unicase.h>
#include <unictype.h>
#include <uninorm.h>
#include <unistr.h>
#include <wchar.h>

/* All text is UTF-8, whatever the user's locale; libarchive relies on this too. */
__attribute__((constructor)) static void use_utf8(void)
{
    (void)setlocale(LC_CTYPE, "C.UTF-8");
}

bool bf_same(const char *a, const char *b)
{
    return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

bool bf_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool bf_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

char *bf_trim(char *text)
{
    const char *start = text + strspn(text, " \t\r\n\f\v");
    size_t length = strlen(start);
    while (length > 0 && isspace((unsigned char)start[length - 1]))
        length--;
    memmove(text, start, length);
    text[length] = '\0';
    return text;
}

const char *bf_plural(size_t count)
{
    return count == 1 ? "" : "s";
}

/* The length of the character at bytes, or 0 for a NUL or a byte that starts none. */
static size_t decode(const char *bytes, size_t length, wchar_t *character)
{
    *character = (unsigned char)bytes[0];
    if (*character < 0x80)
        return *character != 0;
    mbstate_t state = {0};
    size_t size = mbrtowc(character, bytes, length, &state);
    return size <= 4 && *character <= 0x10FFFF ? size : 0;
}

enum escapes { ESCAPE_NOTHING, ESCAPE_BUT_LAYOUT, ESCAPE_ALL };

static bool must_escape(wchar_t character, enum escapes escapes)
{
    if (escapes == ESCAPE_NOTHING)
        return false;
    if (character == '\n' || character == '\t')
        return escapes == ESCAPE_ALL;
    return character < 0x20 || (character >= 0x7F && character < 0xA0);
}

static char *clean(const char *bytes, size_t length, enum escapes escapes)
{
    struct bf_buffer out = {0};
    size_t copied = 0;
    for (size_t at = 0; at < length;) {
        wchar_t character = 0;
        size_t size = decode(bytes + at, length - at, &character);
        if (size > 0 && !must_escape(character, escapes)) {
            at += size;
            continue;
        }
        bf_buffer_add(&out, bytes + copied, at - copied);
        if (size == 0)
            bf_buffer_add_text(&out, "\uFFFD");
        else
            bf_buffer_printf(&out, "\\x%02x", (unsigned)character);
        at += size > 0 ? size : 1;
        copied = at;
    }
    if (copied < length)
        bf_buffer_add(&out, bytes + copied, length - copied);
    return bf_buffer_take(&out);
}

int bf_line_not_utf8(const char *bytes, size_t length)
{
    const char *bad = (const char *)u8_check((const uint8_t *)bytes, length);
    int line = bad != NULL;
    for (; bad != NULL && bytes < bad; bytes++)
        line += *bytes == '\n';
    return line;
}

char *bf_text_utf8(const char *bytes, size_t length)
{
    return clean(bytes, length, ESCAPE_NOTHING);
}

char *bf_text_printable(const char *bytes, size_t length)
{
    return clean(bytes, length, ESCAPE_BUT_LAYOUT);
}

char *bf_text_line(const char *text)
{
    return clean(text, strlen(text), ESCAPE_ALL);
}

char *bf_text_name(const char *text)
{
    BF_BUFFER name = {0};
    bool space = false;
    for (size_t left = strlen(text), size = 0; left > 0; text += size, left -= size) {
        wchar_t character = 0;
        if ((size = decode(text, left, &character)) == 0)
            return NULL;
        if (uc_is_property_white_space(character)) {
            space = name.length > 0;
        } else if (!uc_is_property_zero_width(character) ||
                   uc_is_property_join_control(character)) {
            bf_buffer_add_text(&name, space ? " " : "");
            bf_buffer_add(&name, text, size);
            space = false;
        }
    }
    size_t length = 0;
    return (char *)u8_normalize(UNINORM_NFC, (const uint8_t *)bf_buffer_text(&name),
                                name.length + 1, NULL, &length);
}

char *bf_text_folded(const char *name)
{
    size_t length = 0;
    return (char *)u8_casefold((const uint8_t *)name, strlen(name) + 1, NULL, UNINORM_NFKC, NULL,
                               &length);
}

size_t bf_text_width(const char *text)
{
    size_t width = 0;
    for (size_t left = strlen(text); left > 0;) {
        wchar_t character = 0;
        size_t size = decode(text, left, &character);
        int columns = size > 0 ? wcwidth(character) : 1;
        width += columns >= 0 ? (size_t)columns : 1;
        size += size == 0;
        text += size;
        left -= size;
    }
    return width;
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool alike(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

size_t bf_edit_distance(const char *a, const char *b)
{
    size_t width = strlen(b) + 1;
    BF_FREE size_t *rows = bf_calloc(3 * width, sizeof *rows);
    size_t *row = rows;
    for (size_t j = 0; j < width; j++)
        row[j] = j;
    for (size_t i = 1; a[i - 1] != '\0'; i++) {
        const size_t *above = row;
        const size_t *two_above = rows + (i + 1) % 3 * width;
        row = rows + i % 3 * width;
        row[0] = i;
        for (size_t j = 1; j < width; j++) {
            row[j] =
                least(least(above[j], row[j - 1]) + 1, above[j - 1] + !alike(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                row[j] = least(row[j], two_above[j - 2] + 1);
        }
    }
    return row[width - 1];
}

const char *bf_nearest(const char *word, const char *const *candidates)
{
    const char *best = NULL;
    size_t length = strlen(word);
    size_t bound = least(length / 3, 3) + 2;
    for (; *candidates != NULL; candidates++) {
        if (length >= strlen(*candidates) + bound)
            continue;
        size_t distance = bf_edit_distance(word, *candidates);
        if (distance < bound && distance < strlen(*candidates)) {
            best = *candidates;
            bound = distance;
        }
    }
    return best;
}
