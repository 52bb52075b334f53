/* JSON from boxes and providers, which the gateway judges but passes on byte for byte. */
#pragma once

#include "base/json.h"

/* Bounds the memory of a parse; a real request has a few thousand. */
#define BF_MAX_JSON_VALUES 500000

/* A copy of the same length in which the escapes that cJSON would cut a string at (NUL) or refuse
 * (half a surrogate pair) are another character. NULL, with BF_ELIMIT, past the limit above. */
char *bf_foreign_json_mask(const char *text, size_t length, struct bf_err *err);
/* Parses such a copy. */
cJSON *bf_foreign_json_parse(const char *text, size_t length, struct bf_err *err);
