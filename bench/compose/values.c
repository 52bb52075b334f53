/* The kinds of value that many of Compose's keys share. */
#include "bench/compose/reader.h"

#include "base/text.h"
#include "base/units.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const struct bf_node *bf_compose_entry(const struct bf_node *map, const char *key)
{
    for (size_t i = 0; map != NULL && map->kind == BF_NODE_MAP && i < map->count; i++)
        if (bf_same(map->items[i].key, key))
            return &map->items[i];
    return NULL;
}

void bf_compose_check_keys(const struct bf_section *section, const char *const *known)
{
    for (size_t i = 0; section->map != NULL && i < section->map->count; i++) {
        struct bf_node one_key = {
            .kind = BF_NODE_MAP, .items = &section->map->items[i], .count = 1};
        struct bf_section part = *section;
        part.map = &one_key;
        if (!bf_starts_with(one_key.items->key, "x-"))
            bf_section_refuse_unknown(&part, known);
    }
}

const struct bf_node *bf_compose_items(const struct bf_section *section, const char *key)
{
    const struct bf_node *node = bf_node_get(section->map, key);
    if (node == NULL || node->count <= BF_COMPOSE_MAX_ITEMS)
        return node;
    bf_section_fault(section, key, "is past the limit of %d entries", BF_COMPOSE_MAX_ITEMS);
    return NULL;
}

bool bf_compose_check_name(const struct bf_section *section, const char *name, int line)
{
    enum { MAX_NAME = 100 };
    size_t length = 0;
    while (name != NULL && name[length] != '\0' &&
           (isalnum((unsigned char)name[length]) || (length > 0 && strchr("_.-", name[length]))))
        length++;
    if (length > 0 && length <= MAX_NAME && name[length] == '\0')
        return true;
    bf_problems_fault(section->problems, section->file, line,
                      "\"%.200s\" is not a valid name; use a letter or digit, then up to %d of "
                      "those or \". _ -\"",
                      name != NULL ? name : "", MAX_NAME - 1);
    return false;
}

/* Go's durations, such as 1m30s. NaN if it is none. */
static double parse_seconds(const char *text)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
    double total = *text != '\0' ? 0 : NAN;
    for (const char *at = bf_same(text, "0") ? "" : text; *at != '\0';) {
        char *end = NULL;
        double amount = strtod(at, &end);
        size_t unit = 0;
        while (unit < BF_COUNT(units) && !bf_starts_with(end, units[unit].name))
            unit++;
        if (end == at || end != at + strspn(at, "0123456789.") || unit == BF_COUNT(units))
            return NAN;
        total += amount * units[unit].seconds;
        at = end + strlen(units[unit].name);
    }
    return total;
}

double bf_compose_seconds(const struct bf_section *section, const char *key)
{
    const char *text = bf_section_text(section, key);
    double seconds = text != NULL ? parse_seconds(text) : 0;
    if (seconds <= 1e8)
        return seconds;
    bf_section_fault(section, key, "must be a time such as 5s, 500ms or 1m30s, not \"%s\"", text);
    return 0;
}

int64_t bf_compose_bytes(const struct bf_section *section, const char *key)
{
    const char *text = bf_section_text(section, key);
    int64_t bytes = 0;
    struct bf_err err;
    if (text != NULL && bf_parse_size(text, &bytes, &err) < 0)
        bf_section_fault(section, key, "must be a size such as 512m or 2g, not \"%s\"", text);
    return bytes;
}

#define SPACES " \t\r\n"
#define SHELL_SIGNS ";&|<>"

/* Returns where the word ends, or NULL in an open quote. */
static const char *take_word(const char *at, struct bf_buffer *word)
{
    char quote = '\0';
    for (; *at != '\0' && (quote != '\0' || strchr(SPACES SHELL_SIGNS, *at) == NULL); at++) {
        if (*at == '\\' && quote != '\'' && at[1] != '\0') {
            at++;
            bf_buffer_add(word, *at == 'n' ? "\n" : *at == 't' ? "\t" : at, 1);
        } else if (*at == quote) {
            quote = '\0';
        } else if (quote == '\0' && (*at == '"' || *at == '\'')) {
            quote = *at;
        } else {
            bf_buffer_add(word, at, 1);
        }
    }
    return quote == '\0' ? at : NULL;
}

void bf_compose_words(const struct bf_section *section, const char *key, struct bf_strings *out)
{
    const char *at = bf_node_text(section->map, key);
    if (at == NULL) {
        bf_section_texts(section, key, out);
        return;
    }
    for (at += strspn(at, SPACES); *at != '\0'; at += strspn(at, SPACES)) {
        if (strchr(SHELL_SIGNS, *at) != NULL) {
            bf_problems_warn(section->problems, section->file, bf_section_line(section, key),
                             "%s%s ends at its \"%c\", as in Compose, since no shell reads it; "
                             "write sh -c \"...\"",
                             section->prefix, key, *at);
            return;
        }
        BF_BUFFER word = {0};
        at = take_word(at, &word);
        if (at == NULL) {
            bf_section_fault(section, key, "has a quote that is never closed; close it");
            return;
        }
        bf_strings_add(out, bf_buffer_text(&word));
    }
}

static void add_variable(struct bf_compose_reader *reader, const struct bf_section *section,
                         const char *name, const char *value, int line, struct bf_variables *out)
{
    if (*name == '\0' || strchr(name, '=') != NULL)
        bf_problems_fault(
            section->problems, section->file, line,
            "\"%s\" is not a valid variable name; write \"NAME: value\" or \"- NAME=value\"", name);
    else if (value == NULL)
        bf_pass_variable(&reader->variables, name, line, out);
    else
        bf_interpolate_variable(&reader->variables, value, line, NULL, name, out);
}

static void add_listed_variable(struct bf_compose_reader *reader, const struct bf_section *section,
                                const struct bf_node *item, struct bf_variables *out)
{
    BF_FREE char *written = bf_strndup(item->text, strcspn(item->text, "="));
    BF_FREE char *name = bf_interpolate(&reader->variables, written, item->line);
    const char *equals = item->text + strlen(written);
    if (name != NULL)
        add_variable(reader, section, name, *equals == '=' ? equals + 1 : NULL, item->line, out);
}

void bf_compose_variables(struct bf_compose_reader *reader, const struct bf_section *section,
                          const char *key, struct bf_variables *out)
{
    const struct bf_node *node = bf_node_get(section->map, key);
    if (node != NULL && node->text != NULL)
        bf_section_fault(section, key, "must be a list of NAME=value, or a table of NAME: value");
    for (size_t i = 0; node != NULL && i < node->count; i++) {
        const struct bf_node *item = &node->items[i];
        if (!bf_variables_have_room(out, &reader->variables, item->line))
            return;
        if (node->kind == BF_NODE_MAP && (item->text != NULL || item->kind == BF_NODE_NULL))
            add_variable(reader, section, item->key, item->text, item->line, out);
        else if (node->kind == BF_NODE_LIST && item->text != NULL)
            add_listed_variable(reader, section, item, out);
        else
            bf_problems_fault(section->problems, section->file, item->line,
                              "an entry of %s%s is not a single value; put quotes around it",
                              section->prefix, key);
    }
}
