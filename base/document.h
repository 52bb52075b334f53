/* YAML and TOML as one tree with line numbers. Parsing does no I/O. */
#pragma once

#include "base/json.h"
#include "base/problems.h"

/* Past any of these a document is refused. */
enum {
    BF_DOCUMENT_MAX_BYTES = 4 << 20,
    BF_DOCUMENT_MAX_DEPTH = 64,
    BF_DOCUMENT_MAX_NODES = 500000, /* counting what YAML aliases repeat */
    BF_DOCUMENT_MAX_DOTS = 16000,   /* in TOML, whose parser recurses once for each in a key */
};

enum bf_format { BF_YAML, BF_TOML };

enum bf_node_kind {
    BF_NODE_NULL,
    BF_NODE_TEXT, /* also a TOML date or time, and a YAML scalar with a tag, such as !!js */
    BF_NODE_NUMBER,
    BF_NODE_FLAG, /* true or false; YAML's old yes, no, on and off are text */
    BF_NODE_LIST,
    BF_NODE_MAP, /* no key occurs twice; YAML's aliases and << are already expanded */
};

struct bf_node {
    enum bf_node_kind kind;
    int line;      /* from 1; of its key, if it has one */
    char *key;     /* in its parent, if that is a map */
    char *text;    /* any scalar but null: YAML's as written, so 1.10 keeps its last digit */
    char *tag;     /* YAML's explicit tag, or NULL */
    double number; /* a number's value; 1 or 0 for a flag */
    struct bf_node *items; /* of a list or map, in the file's order */
    size_t count;
};

#define BF_NODE BF_AUTO(bf_node_free) struct bf_node
void bf_node_free(struct bf_node *node);

/* An empty document is an empty map. A fault is BF_EINPUT or BF_ELIMIT, and leaves root empty but
 * for root->line, the fault's line, which the message does not repeat. */
int bf_document_parse(enum bf_format format, const char *text, size_t length, struct bf_node *root,
                      struct bf_err *err);
/* Reads a file as bf_file_read_text does, and parses it. Returns 0, or -1 after adding a fault. */
int bf_document_load(enum bf_format format, const char *path, struct bf_node *root,
                     struct bf_problems *problems);

/* NULL if map is NULL or no map, or if the key is absent or null. */
const struct bf_node *bf_node_get(const struct bf_node *map, const char *key);
/* The text of the key's scalar, or NULL. */
const char *bf_node_text(const struct bf_node *map, const char *key);
cJSON *bf_node_json(const struct bf_node *node);
