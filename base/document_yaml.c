/* YAML from libyaml's events, since its own loader has no limits and keeps duplicate keys. */
#include "base/document_formats.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>
#include <yaml.h>

/* Aliases can repeat one long scalar without end, so text has a budget as well as nodes. */
enum { MAX_EXPANDED_BYTES = 8 * BF_DOCUMENT_MAX_BYTES };

struct anchor {
    char *name;
    struct bf_node node;
    UT_hash_handle hh;
};

struct reader {
    yaml_parser_t parser;
    yaml_event_t event; /* the current one */
    const char *text;
    size_t length;
    struct anchor *anchors;
    size_t nodes;
    size_t bytes;
    int line;
    struct bf_err *err;
};

static int line_at(const char *text, size_t offset)
{
    int line = 1;
    for (size_t i = 0; i < offset; i++)
        line += text[i] == '\n';
    return line;
}

static const char *cure_for(const char *problem, const char *text, size_t length)
{
    if (memmem(text, length, "\xc2\xa0", 2) != NULL)
        return "the file has a no-break space, as text from a web page may; make it a plain one";
    if (length >= 3 && memcmp(text, "```", 3) == 0)
        return "remove the lines of ``` around it";
    if (strstr(problem, "cannot start any token") != NULL || strstr(problem, "tab ") != NULL)
        return "indent with spaces, not tabs, and quote a value that starts with @, % or `";
    if (strstr(problem, "mapping values") != NULL)
        return "check the indentation, and quote a value that holds \": \"";
    if (strstr(problem, "UTF-8") != NULL)
        return "save the file as UTF-8";
    return "check the indentation and the quotes";
}

static int advance(struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(&reader->parser, &reader->event)) {
        const yaml_event_t *event = &reader->event;
        reader->line = (int)event->start_mark.line + 1;
        bool has_nul = event->type == YAML_SCALAR_EVENT &&
                       memchr(event->data.scalar.value, '\0', event->data.scalar.length) != NULL;
        return has_nul ? bf_fail(reader->err, BF_EINPUT, BF_NUL_IN_TEXT) : 0;
    }
    reader->line = parser->error == YAML_READER_ERROR
                       ? line_at(reader->text, parser->problem_offset)
                       : (int)parser->problem_mark.line + 1;
    const char *problem = parser->problem != NULL ? parser->problem : "out of memory";
    bf_err_set(reader->err, BF_EINPUT, "%s; %s", problem,
               cure_for(problem, reader->text, reader->length));
    if (parser->context != NULL)
        bf_err_wrap(reader->err, "%s from line %zu", parser->context,
                    parser->context_mark.line + 1);
    return bf_wrap(reader->err, "not valid YAML");
}

static int charge(struct reader *reader, size_t bytes, int depth)
{
    if (depth > BF_DOCUMENT_MAX_DEPTH)
        return bf_fail(reader->err, BF_ELIMIT, "past the limit of %d levels of nesting",
                       BF_DOCUMENT_MAX_DEPTH);
    reader->bytes += bytes;
    if (++reader->nodes > BF_DOCUMENT_MAX_NODES || reader->bytes > MAX_EXPANDED_BYTES)
        return bf_fail(reader->err, BF_ELIMIT,
                       "past the limit of %d values or %d MiB, counting what aliases repeat",
                       BF_DOCUMENT_MAX_NODES, MAX_EXPANDED_BYTES >> 20);
    return 0;
}

static size_t length_of(const char *text)
{
    return text != NULL ? strlen(text) : 0;
}

static int copy_node(struct reader *reader, const struct bf_node *from, struct bf_node *to,
                     int depth)
{
    size_t bytes = length_of(from->text) + length_of(from->key) + length_of(from->tag);
    if (charge(reader, bytes, depth) < 0)
        return -1;
    *to = (struct bf_node){.kind = from->kind,
                           .line = from->line,
                           .key = bf_strdup(from->key),
                           .text = bf_strdup(from->text),
                           .tag = bf_strdup(from->tag),
                           .number = from->number};
    for (size_t i = 0; i < from->count; i++) {
        if (copy_node(reader, &from->items[i], BF_APPEND(to->items, to->count), depth + 1) < 0)
            return -1;
    }
    return 0;
}

static int set_anchor(struct reader *reader, const char *name, const struct bf_node *node)
{
    struct anchor *anchor = NULL;
    HASH_FIND_STR(reader->anchors, name, anchor);
    if (anchor == NULL) {
        anchor = BF_NEW(struct anchor);
        anchor->name = bf_strdup(name);
        HASH_ADD_KEYPTR(hh, reader->anchors, anchor->name, strlen(name), anchor);
    }
    bf_node_free(&anchor->node);
    return copy_node(reader, node, &anchor->node, 0);
}

static int read_alias(struct reader *reader, struct bf_node *node, int depth)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    struct anchor *anchor = NULL;
    HASH_FIND_STR(reader->anchors, name, anchor);
    if (anchor == NULL)
        return bf_fail(reader->err, BF_EINPUT,
                       "*%s does not name a complete anchor; quote a value that starts with *",
                       name);
    return copy_node(reader, &anchor->node, node, depth);
}

static bool is_one_of(const char *text, const char *a, const char *b, const char *c)
{
    return bf_same(text, a) || bf_same(text, b) || bf_same(text, c);
}

/* Gives a scalar with no quotes and no tag its type, by YAML 1.2's rules for decimal numbers. */
static void infer_kind(struct bf_node *node)
{
    const char *text = node->text;
    char *end = NULL;
    double number = strtod(text, &end);
    if (*text == '\0' || bf_same(text, "~") || is_one_of(text, "null", "Null", "NULL")) {
        node->kind = BF_NODE_NULL;
        bf_replace(&node->text, NULL);
    } else if (is_one_of(text, "true", "True", "TRUE")) {
        node->kind = BF_NODE_FLAG;
        node->number = 1;
    } else if (is_one_of(text, "false", "False", "FALSE")) {
        node->kind = BF_NODE_FLAG;
    } else if (*end == '\0' && text[strspn(text, "+-.0123456789eE")] == '\0') {
        node->kind = BF_NODE_NUMBER;
        node->number = number;
    }
}

static int read_node(struct reader *reader, struct bf_node *node, int depth);

static int read_list(struct reader *reader, struct bf_node *list, int depth)
{
    list->kind = BF_NODE_LIST;
    while (advance(reader) == 0) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return 0;
        if (read_node(reader, BF_APPEND(list->items, list->count), depth + 1) < 0)
            return -1;
    }
    return -1;
}

static int read_entry(struct reader *reader, struct bf_node *entry, int depth)
{
    if (reader->event.type != YAML_SCALAR_EVENT)
        return bf_fail(reader->err, BF_EINPUT,
                       "a key must be plain text; quote a value that starts with { or [");
    BF_FREE char *key = bf_strdup((const char *)reader->event.data.scalar.value);
    int line = reader->line;
    if (advance(reader) < 0 || read_node(reader, entry, depth + 1) < 0)
        return -1;
    entry->key = BF_TAKE(key);
    entry->line = line;
    return 0;
}

static int by_key_then_place(const void *a, const void *b)
{
    const struct bf_node *first = *(const struct bf_node *const *)a;
    const struct bf_node *second = *(const struct bf_node *const *)b;
    int order = strcmp(first->key, second->key);
    return order != 0 ? order : (first > second) - (first < second);
}

/* The first `own` entries were written in the map, and must differ. The rest came through <<, and
 * give way to an earlier one of their name. */
static int drop_repeated_keys(struct reader *reader, struct bf_node *map, size_t own)
{
    BF_FREE struct bf_node **sorted = bf_calloc(map->count + 1, sizeof *sorted);
    for (size_t i = 0; i < map->count; i++)
        sorted[i] = &map->items[i];
    qsort(sorted, map->count, sizeof *sorted, by_key_then_place);
    for (size_t i = 1, first = 0; i < map->count; i++) {
        if (!bf_same(sorted[i]->key, sorted[first]->key)) {
            first = i;
        } else if (sorted[i] >= map->items + own) {
            bf_node_free(sorted[i]);
        } else {
            reader->line = sorted[i]->line;
            return bf_fail(reader->err, BF_EINPUT, "the key %s is also on line %d; keep one",
                           sorted[i]->key, sorted[first]->line);
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < map->count; i++) {
        if (map->items[i].key != NULL)
            map->items[kept++] = map->items[i];
    }
    if (kept < map->count)
        memset(map->items + kept, 0, (map->count - kept) * sizeof *map->items);
    map->count = kept;
    return 0;
}

/* Moves the entries of a map, or of each map in a list, to the end of `into`. */
static int merge(struct reader *reader, struct bf_node *from, struct bf_node *into)
{
    if (from->kind != BF_NODE_MAP && from->kind != BF_NODE_LIST) {
        reader->line = from->line;
        return bf_fail(reader->err, BF_EINPUT, "<< takes a map or a list of maps");
    }
    for (size_t i = 0; i < from->count; i++) {
        if (from->kind == BF_NODE_MAP) {
            *BF_APPEND(into->items, into->count) = from->items[i];
            from->items[i] = (struct bf_node){0};
        } else if (merge(reader, &from->items[i], into) < 0) {
            return -1;
        }
    }
    return 0;
}

static int read_map(struct reader *reader, struct bf_node *map, int depth)
{
    map->kind = BF_NODE_MAP;
    BF_NODE merged = {.kind = BF_NODE_LIST};
    while (advance(reader) == 0) {
        if (reader->event.type == YAML_MAPPING_END_EVENT) {
            size_t own = map->count;
            return merge(reader, &merged, map) < 0 ? -1 : drop_repeated_keys(reader, map, own);
        }
        bool merges = reader->event.type == YAML_SCALAR_EVENT &&
                      reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                      bf_same((const char *)reader->event.data.scalar.value, "<<");
        struct bf_node *holder = merges ? &merged : map;
        if (read_entry(reader, BF_APPEND(holder->items, holder->count), depth) < 0)
            return -1;
    }
    return -1;
}

/* Reads the node that starts at the current event, and stops at its last event. */
static int read_node(struct reader *reader, struct bf_node *node, int depth)
{
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, node, depth);
    /* Scalars, lists and maps all begin with these two members. */
    BF_FREE char *anchor = bf_strdup((const char *)event->data.scalar.anchor);
    node->tag = bf_strdup((const char *)event->data.scalar.tag);
    node->line = reader->line;
    if (charge(reader, length_of(node->tag), depth) < 0)
        return -1;
    if (event->type == YAML_SCALAR_EVENT) {
        node->kind = BF_NODE_TEXT;
        node->text = bf_strdup((const char *)event->data.scalar.value);
        if (node->tag == NULL && event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE)
            infer_kind(node);
    } else if ((event->type == YAML_MAPPING_START_EVENT ? read_map : read_list)(reader, node,
                                                                                depth) < 0) {
        return -1;
    }
    return anchor != NULL ? set_anchor(reader, anchor, node) : 0;
}

/* Editors and templates leave a closing "---", so only a second document that says something is
 * refused. */
static int read_stream(struct reader *reader, struct bf_node *root)
{
    while (advance(reader) == 0) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return 0;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        int start = reader->line;
        BF_NODE document = {0};
        if (advance(reader) < 0 || read_node(reader, &document, 0) < 0)
            return -1;
        if (document.kind == BF_NODE_NULL)
            continue;
        if (root->kind != BF_NODE_NULL) {
            reader->line = start;
            return bf_fail(reader->err, BF_EINPUT,
                           "a second YAML document; keep one document per file");
        }
        *root = document;
        document = (struct bf_node){0};
    }
    return -1;
}

int bf_yaml_parse(const char *text, size_t length, struct bf_node *root, int *fault_line,
                  struct bf_err *err)
{
    struct reader reader = {.text = text, .length = length, .err = err};
    if (!yaml_parser_initialize(&reader.parser))
        return bf_fail(err, BF_EFAILED, "start the YAML parser");
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, length);
    int status = read_stream(&reader, root);
    *fault_line = reader.line;

    struct anchor *anchor, *next;
    HASH_ITER(hh, reader.anchors, anchor, next) {
        HASH_DEL(reader.anchors, anchor);
        bf_node_free(&anchor->node);
        free(anchor->name);
        free(anchor);
    }
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return status;
}
