/* The parsers behind bf_document_parse. On failure each may leave a part of the tree in root. */
#pragma once

#include "base/document.h"

int bf_yaml_parse(const char *text, size_t length, struct bf_node *root, int *fault_line,
                  struct bf_err *err);
int bf_toml_parse(const char *text, size_t length, struct bf_node *root, int *fault_line,
                  struct bf_err *err);
