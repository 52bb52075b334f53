#include "worker/gateway/foreign_json.h"

#include <string.h>

static bool is_troublesome(const char *digits)
{
    bool surrogate = (digits[0] == 'd' || digits[0] == 'D') && digits[1] >= '8';
    return surrogate || memcmp(digits, "0000", 4) == 0;
}

/* Returns where the string that starts at `at` ends. */
static size_t mask_string(char *text, size_t at, size_t length)
{
    for (at++; at < length && text[at] != '"'; at++) {
        if (text[at] == '\0')
            text[at] = '\1';
        if (text[at] != '\\')
            continue;
        at++;
        if (at + 4 < length && text[at] == 'u' && is_troublesome(text + at + 1))
            memcpy(text + at, "u0001", sizeof "u0001" - 1);
    }
    return at;
}

char *bf_foreign_json_mask(const char *text, size_t length, struct bf_err *err)
{
    BF_FREE char *copy = bf_realloc(NULL, length + 1, 1);
    memcpy(copy, text, length);
    copy[length] = '\0';
    size_t values = 0;
    for (size_t at = 0; at < length; at++) {
        if (copy[at] == '"')
            at = mask_string(copy, at, length);
        else
            values += copy[at] == ',' || copy[at] == '[' || copy[at] == '{';
    }
    if (values <= BF_MAX_JSON_VALUES)
        return BF_TAKE(copy);
    bf_err_set(err, BF_ELIMIT, "it holds more than %d JSON values", BF_MAX_JSON_VALUES);
    return NULL;
}

cJSON *bf_foreign_json_parse(const char *text, size_t length, struct bf_err *err)
{
    BF_FREE char *masked = bf_foreign_json_mask(text, length, err);
    return masked != NULL ? bf_json_parse(masked, length, err) : NULL;
}
