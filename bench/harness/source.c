#include "bench/harness/source.h"

#include "base/embedded.h"
#include "base/files.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

extern const struct bf_embedded bf_builtin_harnesses[];

void bf_harness_builtins(struct bf_strings *names)
{
    for (const struct bf_embedded *file = bf_builtin_harnesses; file->name != NULL; file++)
        bf_strings_addf(names, "%.*s", (int)(strlen(file->name) - strlen(".yaml")), file->name);
    bf_strings_sort(names);
}

static const struct bf_embedded *find_builtin(const char *name)
{
    BF_FREE char *file = bf_format("%s.yaml", name);
    return bf_embedded_find(bf_builtin_harnesses, file);
}

static int refuse_name(const char *name, struct bf_problems *problems)
{
    if (bf_is_folder(name))
        return bf_problems_fault(problems, NULL, 0,
                                 "the harness %s is a folder; name its YAML file", name);
    if (strpbrk(name, "/.") != NULL)
        return bf_problems_fault(problems, NULL, 0,
                                 "unknown harness %s: there is no such file; check the path", name);
    BF_STRINGS names = {0};
    bf_harness_builtins(&names);
    const char *near = bf_nearest(name, (const char *const *)names.items);
    if (near != NULL)
        return bf_problems_fault(problems, NULL, 0, "unknown harness %s; did you mean %s?", name,
                                 near);
    BF_FREE char *all = bf_strings_join(&names, ", ");
    return bf_problems_fault(problems, NULL, 0,
                             "unknown harness %s; name a harness file, or one of %s", name, all);
}

static char *without_suffix(const char *path)
{
    const char *dot = strrchr(bf_path_name(path), '.');
    return bf_strndup(path, dot != NULL ? (size_t)(dot - path) : strlen(path));
}

/* Fills in all but the document. A relative path starts beside `from`, unless that is NULL. */
static int read_text(const char *spec, const char *from, struct bf_harness_source *out,
                     struct bf_problems *problems)
{
    BF_FREE char *whole = from != NULL ? bf_path_beside(from, spec) : bf_strdup(spec);
    const char *at = bf_is_file(whole) ? NULL : strchr(bf_path_name(spec), '@');
    BF_FREE char *name = bf_strndup(spec, at != NULL ? (size_t)(at - spec) : strlen(spec));
    out->version = at != NULL && at[1] != '\0' ? bf_strdup(at + 1) : NULL;

    const struct bf_embedded *builtin = find_builtin(name);
    if (builtin != NULL) {
        out->builtin = true;
        out->file = bf_format("built-in harness %s", name);
        out->text = bf_strdup(builtin->data);
        return 0;
    }
    out->file = from != NULL ? bf_path_beside(from, name) : bf_strdup(name);
    if (!bf_is_file(out->file))
        return refuse_name(strpbrk(name, "/.") != NULL ? out->file : name, problems);
    BF_BUFFER text = {0};
    struct bf_err err;
    if (bf_file_read_text(out->file, BF_DOCUMENT_MAX_BYTES, &text, &err) < 0)
        return bf_problems_fault(problems, NULL, 0, "%s", err.msg);
    out->text = bf_buffer_take(&text);
    BF_FREE char *stem = without_suffix(out->file);
    out->lock_file = bf_format("%s.lock", stem);
    return 0;
}

/* Unlike bf_node_get, it also finds a null. */
static struct bf_node *find_key(const struct bf_node *map, const char *key)
{
    for (size_t i = 0; map != NULL && map->kind == BF_NODE_MAP && i < map->count; i++) {
        if (bf_same(map->items[i].key, key))
            return &map->items[i];
    }
    return NULL;
}

static void remove_key(struct bf_node *map, const char *key)
{
    struct bf_node *node = find_key(map, key);
    if (node == NULL)
        return;
    bf_node_free(node);
    map->count--;
    memmove(node, node + 1, (size_t)(map->items + map->count - node) * sizeof *node);
}

static struct bf_node *slot_for(struct bf_node *map, const char *key)
{
    struct bf_node *node = find_key(map, key);
    if (node == NULL) {
        struct bf_node *items = bf_calloc(map->count + 1, sizeof *items);
        if (map->count > 0)
            memcpy(items, map->items, map->count * sizeof *items);
        free(map->items);
        map->items = items;
        return &items[map->count++];
    }
    bf_node_free(node);
    return node;
}

static void set_text(struct bf_node *map, const char *key, const char *text, int line)
{
    *slot_for(map, key) = (struct bf_node){
        .kind = BF_NODE_TEXT, .line = line, .key = bf_strdup(key), .text = bf_strdup(text)};
}

static void set_lines(struct bf_node *node, int line)
{
    node->line = line;
    for (size_t i = 0; i < node->count; i++)
        set_lines(&node->items[i], line);
}

/* Moves the keys of `changes` into `base`. Tables merge key by key, and a null removes its key. */
static void merge(struct bf_node *base, struct bf_node *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        struct bf_node *change = &changes->items[i], *old = find_key(base, change->key);
        if (change->kind == BF_NODE_NULL && old != NULL) {
            remove_key(base, change->key);
        } else if (change->kind == BF_NODE_MAP && old != NULL && old->kind == BF_NODE_MAP) {
            merge(old, change);
        } else {
            *slot_for(base, change->key) = *change;
            *change = (struct bf_node){0};
        }
    }
}

/* Makes the base's keys mean in the extending file what they meant in their own. */
static void adapt_base(struct bf_harness_source *base, const char *file, int line)
{
    struct bf_node *keys = &base->document;
    set_lines(keys, line);
    const char *kit = bf_node_text(keys, "kit");
    if (kit != NULL) {
        BF_FREE char *path = bf_path_beside(base->file, kit);
        BF_FREE char *absolute = realpath(path, NULL);
        set_text(keys, "kit", absolute != NULL ? absolute : path, line);
    }
    if (base->version != NULL)
        set_text(keys, "version", base->version, line);
    /* A changed harness must not pass for the original in a report. */
    BF_FREE char *name = without_suffix(bf_path_name(file));
    set_text(keys, "name", name, line);
}

static int read_chain(const char *spec, const char *from, int depth, struct bf_harness_source *out,
                      struct bf_problems *problems);

static int extend(const struct bf_section *root, const char *spec, int depth,
                  struct bf_harness_source *out)
{
    int line = bf_section_line(root, "extends");
    if (depth == BF_HARNESS_MAX_EXTENDS)
        return bf_problems_fault(root->problems, out->file, line,
                                 "extends forms a cycle, or is past the limit of %d files; end it "
                                 "at a file that extends no other",
                                 BF_HARNESS_MAX_EXTENDS);
    BF_HARNESS_SOURCE base = {0};
    BF_PROBLEMS problems = {0};
    if (read_chain(spec, out->file, depth + 1, &base, &problems) < 0) {
        if (base.text == NULL)
            bf_section_fault(root, "extends", "cannot be read: %s", problems.items[0].text);
        else
            bf_problems_extend(root->problems, &problems);
        return -1;
    }
    adapt_base(&base, out->file, line);
    if (base.lock_file != NULL && !bf_section_has(root, "install"))
        bf_replace(&out->lock_file, base.lock_file);
    remove_key(&out->document, "extends");
    merge(&base.document, &out->document);
    bf_node_free(&out->document);
    out->document = base.document;
    base.document = (struct bf_node){0};
    BF_FREE char *both = bf_format("%s\n---\n%s", base.text, out->text);
    bf_replace(&out->text, both);
    out->extends = true;
    return 0;
}

static int read_chain(const char *spec, const char *from, int depth, struct bf_harness_source *out,
                      struct bf_problems *problems)
{
    size_t faults = problems->faults;
    struct bf_err err;
    if (read_text(spec, from, out, problems) < 0)
        return -1;
    if (bf_document_parse(BF_YAML, out->text, strlen(out->text), &out->document, &err) < 0)
        return bf_problems_fault(problems, out->file, out->document.line, "%s", err.msg);
    struct bf_section root = bf_section_root(&out->document, out->file, problems);
    const char *base = bf_section_text(&root, "extends");
    if (problems->faults > faults)
        return -1;
    return base != NULL ? extend(&root, base, depth, out) : 0;
}

int bf_harness_source_read(const char *spec, struct bf_harness_source *out,
                           struct bf_problems *problems)
{
    *out = (struct bf_harness_source){0};
    return read_chain(spec, NULL, 0, out, problems);
}

void bf_harness_source_free(struct bf_harness_source *source)
{
    free(source->file);
    free(source->text);
    free(source->version);
    free(source->lock_file);
    bf_node_free(&source->document);
    *source = (struct bf_harness_source){0};
}
