#include "base/document.h"

#include "base/document_formats.h"
#include "base/files.h"

#include <stdlib.h>
#include <string.h>

void bf_node_free(struct bf_node *node)
{
    for (size_t i = 0; i < node->count; i++)
        bf_node_free(&node->items[i]);
    free(node->items);
    free(node->key);
    free(node->text);
    free(node->tag);
    *node = (struct bf_node){0};
}

int bf_document_parse(enum bf_format format, const char *text, size_t length, struct bf_node *root,
                      struct bf_err *err)
{
    *root = (struct bf_node){0};
    if (length > BF_DOCUMENT_MAX_BYTES)
        return bf_fail(err, BF_ELIMIT, "larger than the limit of %d MiB",
                       BF_DOCUMENT_MAX_BYTES >> 20);
    int line = 0;
    if ((format == BF_YAML ? bf_yaml_parse : bf_toml_parse)(text, length, root, &line, err) < 0) {
        bf_node_free(root);
        root->line = line;
        return -1;
    }
    if (root->kind == BF_NODE_NULL)
        root->kind = BF_NODE_MAP;
    return 0;
}

int bf_document_load(enum bf_format format, const char *path, struct bf_node *root,
                     struct bf_problems *problems)
{
    *root = (struct bf_node){0};
    struct bf_err err;
    BF_BUFFER text = {0};
    if (bf_file_read_text(path, BF_DOCUMENT_MAX_BYTES, &text, &err) < 0)
        return bf_problems_fault(problems, NULL, 0, "%s", err.msg);
    if (bf_document_parse(format, bf_buffer_text(&text), text.length, root, &err) < 0)
        return bf_problems_fault(problems, path, root->line, "%s", err.msg);
    return 0;
}

const struct bf_node *bf_node_get(const struct bf_node *map, const char *key)
{
    if (map == NULL || map->kind != BF_NODE_MAP)
        return NULL;
    for (size_t i = 0; i < map->count; i++) {
        if (strcmp(map->items[i].key, key) == 0)
            return map->items[i].kind == BF_NODE_NULL ? NULL : &map->items[i];
    }
    return NULL;
}

const char *bf_node_text(const struct bf_node *map, const char *key)
{
    const struct bf_node *node = bf_node_get(map, key);
    return node != NULL ? node->text : NULL;
}

cJSON *bf_node_json(const struct bf_node *node)
{
    switch (node->kind) {
    case BF_NODE_TEXT:
        return cJSON_CreateString(node->text);
    case BF_NODE_NUMBER:
        return cJSON_CreateNumber(node->number);
    case BF_NODE_FLAG:
        return cJSON_CreateBool(node->number != 0);
    case BF_NODE_LIST: {
        cJSON *list = cJSON_CreateArray();
        for (size_t i = 0; i < node->count; i++)
            cJSON_AddItemToArray(list, bf_node_json(&node->items[i]));
        return list;
    }
    case BF_NODE_MAP: {
        cJSON *map = cJSON_CreateObject();
        for (size_t i = 0; i < node->count; i++)
            cJSON_AddItemToObject(map, node->items[i].key, bf_node_json(&node->items[i]));
        return map;
    }
    default:
        return cJSON_CreateNull();
    }
}
