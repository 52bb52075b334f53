/* `extends`: a service starts from the keys of another, merged by Compose's rules. */
#include "bench/compose/reader.h"

#include "base/files.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

struct extender {
    struct bf_compose_reader *reader;
    size_t copied; /* nodes */
};

static bool is_one_of(const char *key, const char *const *keys)
{
    while (*keys != NULL && !bf_same(*keys, key))
        keys++;
    return *keys != NULL;
}

/* With a line, the copy is said to be there, since it comes from another file. */
static struct bf_node copy_of(struct extender *extender, const struct bf_node *node, int line)
{
    struct bf_node copy = {.kind = node->kind,
                           .line = line > 0 ? line : node->line,
                           .key = bf_strdup(node->key),
                           .text = bf_strdup(node->text),
                           .tag = bf_strdup(node->tag),
                           .number = node->number};
    enum { BYTES_FOR_A_NODE = 64 };
    extender->copied += 1 + (node->text != NULL ? strlen(node->text) / BYTES_FOR_A_NODE : 0);
    for (size_t i = 0; i < node->count; i++)
        *BF_APPEND(copy.items, copy.count) = copy_of(extender, &node->items[i], line);
    return copy;
}

/* Makes one value the only item of a list or, with a key, of a map. */
static void wrap(struct bf_node *node, const char *key)
{
    struct bf_node inner = {.kind = BF_NODE_TEXT,
                            .line = node->line,
                            .key = bf_strdup(key),
                            .text = BF_TAKE(node->text)};
    node->kind = key != NULL ? BF_NODE_MAP : BF_NODE_LIST;
    *BF_APPEND(node->items, node->count) = inner;
}

static void pairs_to_list(struct bf_node *map)
{
    map->kind = BF_NODE_LIST;
    for (struct bf_node *item = map->items; item < BF_PAST(map->items, map->count); item++) {
        BF_FREE char *key = BF_TAKE(item->key);
        BF_FREE char *value = BF_TAKE(item->text);
        if (value == NULL && item->kind != BF_NODE_NULL)
            continue; /* a fault, which its reader tells */
        item->kind = BF_NODE_TEXT;
        item->text = value != NULL ? bf_format("%s=%s", key, value) : BF_TAKE(key);
    }
}

static void names_to_map(struct bf_node *list)
{
    list->kind = BF_NODE_MAP;
    for (struct bf_node *item = list->items; item < BF_PAST(list->items, list->count); item++) {
        item->kind = BF_NODE_NULL;
        item->key = item->text != NULL ? BF_TAKE(item->text) : bf_strdup("");
    }
}

/* Of a key's two forms, to the one that merges. */
static void normalize(struct bf_node *node)
{
    if (node->kind == BF_NODE_MAP &&
        is_one_of(node->key, KEYS("environment", "args", "labels", "extra_hosts")))
        pairs_to_list(node);
    else if (node->kind == BF_NODE_LIST && is_one_of(node->key, KEYS("depends_on", "networks")))
        names_to_map(node);
    else if (node->text != NULL && is_one_of(node->key, KEYS("env_file", "tmpfs")))
        wrap(node, NULL);
    else if (node->text != NULL && bf_same(node->key, "build"))
        wrap(node, "context");
}

/* Where a mount goes, or NULL. The caller frees it. */
static char *target_of(const struct bf_node *mount)
{
    if (mount->text == NULL)
        return bf_strdup(bf_node_text(mount, "target"));
    const char *colon = strchr(mount->text, ':');
    const char *target = colon != NULL ? colon + 1 : mount->text;
    return bf_strndup(target, strcspn(target, ":"));
}

/* What `item` replaces in `under`, or NULL. Other lists only grow, and their last entry wins. */
static struct bf_node *find_replaced(const struct bf_node *under, const struct bf_node *item)
{
    if (under->kind == BF_NODE_MAP)
        return (struct bf_node *)bf_compose_entry(under, item->key);
    if (!is_one_of(under->key, KEYS("volumes", "tmpfs")))
        return NULL;
    BF_FREE char *target = target_of(item);
    for (size_t i = 0; target != NULL && i < under->count; i++) {
        BF_FREE char *other = target_of(&under->items[i]);
        if (bf_same(other, target))
            return &under->items[i];
    }
    return NULL;
}

static void move_to(struct bf_node *place, struct bf_node *node)
{
    bf_node_free(place);
    *place = *node;
    *node = (struct bf_node){0};
}

/* Takes what it needs of `over`. A long collection is not searched: its reader refuses it. */
static void merge(struct bf_node *under, struct bf_node *over)
{
    if (over->kind == BF_NODE_NULL && !bf_same(over->tag, "!reset"))
        return;
    normalize(under);
    normalize(over);
    if (under->kind != over->kind || over->kind < BF_NODE_LIST || bf_same(over->tag, "!override") ||
        over->count > BF_COMPOSE_MAX_VARIABLES ||
        is_one_of(over->key, KEYS("command", "entrypoint", "test"))) {
        move_to(under, over);
        return;
    }
    for (struct bf_node *item = over->items; item < BF_PAST(over->items, over->count); item++) {
        struct bf_node *old = find_replaced(under, item);
        if (old != NULL && under->kind == BF_NODE_MAP)
            merge(old, item);
        else
            move_to(old != NULL ? old : BF_APPEND(under->items, under->count), item);
    }
}

#define FAULT(extender, line, ...)                                                                 \
    bf_problems_fault((extender)->reader->root.problems, (extender)->reader->root.file, (line),    \
                      __VA_ARGS__)

static int load_other(struct extender *extender, const char *file, int line, struct bf_node *out)
{
    const char *folder = extender->reader->request->folder;
    BF_FREE char *path = bf_compose_path(extender->reader, folder, file, line);
    if (path == NULL)
        return -1;
    BF_FREE char *parent = bf_path_parent(path);
    if (!bf_same(parent, folder))
        return FAULT(extender, line,
                     "extends can only name a file beside this one; move %s there, and correct "
                     "the paths in it",
                     file);
    return bf_compose_load(extender->reader, path, line, out);
}

/* Fills `out` with the service and all that it extends. `line` is as for copy_of. */
static int resolve(struct extender *extender, const struct bf_node *document,
                   const struct bf_node *service, int line, int depth, struct bf_node *out)
{
    const struct bf_node *extends = bf_node_get(service, "extends");
    BF_NODE own = copy_of(extender, service, line);
    if (extends == NULL) {
        move_to(out, &own);
        return 0;
    }
    int at = line > 0 ? line : extends->line;
    if (depth == BF_COMPOSE_MAX_NESTING || extender->copied > BF_DOCUMENT_MAX_NODES)
        return FAULT(extender, at,
                     "extends forms a cycle, or is past the limit of %d services in a row or %d "
                     "copied values; remove it",
                     BF_COMPOSE_MAX_NESTING, BF_DOCUMENT_MAX_NODES);
    const char *file = bf_node_text(extends, "file");
    const char *name = extends->text != NULL ? extends->text : bf_node_text(extends, "service");
    BF_NODE other = {0};
    extender->copied += file != NULL ? BF_DOCUMENT_MAX_NODES / (4 * BF_MAX_SERVICES) : 0;
    if (file != NULL && load_other(extender, file, at, &other) < 0)
        return -1;
    document = file != NULL ? &other : document;
    const struct bf_node *base =
        name != NULL ? bf_node_get(bf_node_get(document, "services"), name) : NULL;
    if (base == NULL || base->kind != BF_NODE_MAP)
        return FAULT(extender, at, "extends names no service of %s; write {service: NAME}",
                     file != NULL ? file : "its file");
    if (resolve(extender, document, base, file != NULL ? at : line, depth + 1, out) < 0)
        return -1;
    bf_replace(&out->key, NULL);
    BF_FREE char *key = BF_TAKE(own.key);
    merge(out, &own);
    out->key = BF_TAKE(key);
    out->line = line > 0 ? line : service->line;
    return 0;
}

void bf_compose_extend(struct bf_compose_reader *reader, struct bf_node *document)
{
    struct bf_node *services = (struct bf_node *)bf_node_get(document, "services");
    if (services == NULL || services->kind != BF_NODE_MAP)
        return;
    struct extender extender = {.reader = reader};
    BF_NODE resolved = {.kind = BF_NODE_MAP, .line = services->line, .key = bf_strdup("services")};
    for (size_t i = 0; i < services->count; i++)
        if (resolve(&extender, document, &services->items[i], 0, 0,
                    BF_APPEND(resolved.items, resolved.count)) < 0)
            return;
    move_to(services, &resolved);
}
