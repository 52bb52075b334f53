#include "base/section.h"

#include "base/text.h"
#include "base/units.h"

#include <stdio.h>
#include <strings.h>

static const char *kind_in_words(const struct bf_node *node)
{
    static const char *const words[] = {
        [BF_NODE_NULL] = "empty",         [BF_NODE_TEXT] = "text",   [BF_NODE_NUMBER] = "a number",
        [BF_NODE_FLAG] = "true or false", [BF_NODE_LIST] = "a list", [BF_NODE_MAP] = "a table",
    };
    return words[node->kind];
}

struct bf_section bf_section_root(const struct bf_node *root, const char *file,
                                  struct bf_problems *problems)
{
    struct bf_section section = {.file = file, .problems = problems};
    if (root->kind == BF_NODE_MAP)
        section.map = root;
    else
        bf_problems_fault(problems, file, root->line,
                          "the file is %s; write lines of the form \"key: value\"",
                          kind_in_words(root));
    return section;
}

static struct bf_section descend(const struct bf_section *section, const char *key,
                                 const struct bf_node *node)
{
    struct bf_section child = {.file = section->file, .problems = section->problems};
    BF_FREE char *prefix = bf_format("%s%s.", section->prefix, key);
    (void)snprintf(child.prefix, sizeof child.prefix, "%s", prefix);
    if (node != NULL && node->kind != BF_NODE_MAP)
        bf_problems_fault(section->problems, section->file, node->line,
                          "%s%s must be a table of keys and values, not %s", section->prefix, key,
                          kind_in_words(node));
    else
        child.map = node;
    return child;
}

struct bf_section bf_section_child(const struct bf_section *section, const char *key)
{
    return descend(section, key, bf_node_get(section->map, key));
}

struct bf_section bf_section_item(const struct bf_section *section, const struct bf_node *list,
                                  size_t index)
{
    return descend(section, list->key, &list->items[index]);
}

static bool is_listed(const char *key, const char *const *names)
{
    while (*names != NULL && !bf_same(*names, key))
        names++;
    return *names != NULL;
}

static char *joined(const char *const *names)
{
    BF_STRINGS list = {0};
    for (; *names != NULL; names++)
        bf_strings_add(&list, *names);
    return bf_strings_join(&list, ", ");
}

static void name_unknown(const struct bf_section *section, const char *const *known, bool refuse)
{
    for (size_t i = 0; section->map != NULL && i < section->map->count; i++) {
        const struct bf_node *node = &section->map->items[i];
        if (is_listed(node->key, known))
            continue;
        const char *near = bf_nearest(node->key, known);
        BF_FREE char *all = joined(known);
        BF_FREE char *cure = near != NULL ? bf_format("did you mean %s?", near)
                                          : bf_format("the keys here are %s", all);
        if (refuse)
            bf_problems_fault(section->problems, section->file, node->line, "unknown key %s%s; %s",
                              section->prefix, node->key, cure);
        else
            bf_problems_warn(section->problems, section->file, node->line,
                             "unknown key %s%s has no effect; %s", section->prefix, node->key,
                             cure);
    }
}

void bf_section_refuse_unknown(const struct bf_section *section, const char *const *known)
{
    name_unknown(section, known, true);
}

void bf_section_warn_unknown(const struct bf_section *section, const char *const *known)
{
    name_unknown(section, known, false);
}

bool bf_section_has(const struct bf_section *section, const char *key)
{
    return bf_node_get(section->map, key) != NULL;
}

int bf_section_line(const struct bf_section *section, const char *key)
{
    const struct bf_node *node = bf_node_get(section->map, key);
    if (node == NULL)
        node = section->map;
    return node != NULL ? node->line : 0;
}

void bf_section_fault(const struct bf_section *section, const char *key, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    BF_FREE char *what = bf_vformat(fmt, args);
    va_end(args);
    bf_problems_fault(section->problems, section->file, bf_section_line(section, key), "%s%s %s",
                      section->prefix, key, what);
}

const char *bf_section_text(const struct bf_section *section, const char *key)
{
    const struct bf_node *node = bf_node_get(section->map, key);
    if (node != NULL && node->text == NULL)
        bf_section_fault(section, key, "must be a single value, not %s", kind_in_words(node));
    return node != NULL ? node->text : NULL;
}

static int index_of(const char *text, const char *const *names)
{
    for (int i = 0; names[i] != NULL; i++) {
        if (strcasecmp(names[i], text) == 0)
            return i;
    }
    return -1;
}

bool bf_section_flag(const struct bf_section *section, const char *key, bool fallback)
{
    static const char *const false_then_true[] = {"false", "true", "no", "yes", "off", "on", NULL};
    const char *text = bf_section_text(section, key);
    if (text == NULL)
        return fallback;
    int index = index_of(text, false_then_true);
    if (index >= 0)
        return index % 2 == 1;
    bf_section_fault(section, key, "must be true or false, not \"%s\"", text);
    return fallback;
}

double bf_section_number(const struct bf_section *section, const char *key, double min, double max,
                         double fallback)
{
    const char *text = bf_section_text(section, key);
    struct bf_err err;
    double number;
    if (text == NULL)
        return fallback;
    if (bf_parse_number(text, min, max, &number, &err) == 0)
        return number;
    bf_section_fault(section, key, "must be a number from %.10g to %.10g, not \"%s\"", min, max,
                     text);
    return fallback;
}

int bf_section_choice(const struct bf_section *section, const char *key, const char *const *names,
                      int fallback)
{
    const char *text = bf_section_text(section, key);
    if (text == NULL)
        return fallback;
    int index = index_of(text, names);
    if (index >= 0)
        return index;
    BF_FREE char *all = joined(names);
    bf_section_fault(section, key, "cannot be \"%s\"; choose from %s", text, all);
    return fallback;
}

void bf_section_texts(const struct bf_section *section, const char *key, struct bf_strings *out)
{
    const struct bf_node *node = bf_node_get(section->map, key);
    if (node == NULL)
        return;
    bool listed = node->kind == BF_NODE_LIST;
    for (size_t i = 0; i < (listed ? node->count : 1); i++) {
        const struct bf_node *item = listed ? &node->items[i] : node;
        if (item->text != NULL)
            bf_strings_add(out, item->text);
        else
            bf_problems_fault(section->problems, section->file, item->line,
                              "%s%s must be text or a list of texts, but holds %s; put quotes "
                              "around a value that has \": \" or braces in it",
                              section->prefix, key,
                              item->kind == BF_NODE_NULL ? "an empty item" : kind_in_words(item));
    }
}

const struct bf_node *bf_section_list(const struct bf_section *section, const char *key)
{
    static const struct bf_node empty = {.kind = BF_NODE_LIST};
    const struct bf_node *node = bf_node_get(section->map, key);
    if (node != NULL && node->kind == BF_NODE_LIST)
        return node;
    if (node != NULL)
        bf_section_fault(section, key, "must be a list, not %s", kind_in_words(node));
    return &empty;
}
