#include "base/json.h"

#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

void bf_json_drop(cJSON **json)
{
    cJSON_Delete(*json);
}

cJSON *bf_json_parse(const char *text, size_t length, struct bf_err *err)
{
    if (length == 0) {
        bf_err_set(err, BF_EINPUT, "line 1: empty, where JSON is needed");
        return NULL;
    }
    const char *end = text;
    BF_JSON *json = cJSON_ParseWithLengthOpts(text, length, &end, false);
    while (json != NULL && end < text + length && isspace((unsigned char)*end))
        end++;
    if (json != NULL && end == text + length)
        return BF_TAKE(json);
    size_t line = 1;
    for (const char *at = text; at < end; at++)
        line += *at == '\n';
    bf_err_set(err, BF_EINPUT, "line %zu: not valid JSON", line);
    return NULL;
}

char *bf_json_print(const cJSON *json)
{
    BF_FREE char *text = cJSON_PrintUnformatted(json);
    return text != NULL ? bf_text_utf8(text, strlen(text)) : bf_strdup("null");
}

cJSON *bf_json_get(const cJSON *object, const char *key)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

const char *bf_json_text(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(bf_json_get(object, key));
}

bool bf_json_flag(const cJSON *object, const char *key)
{
    return cJSON_IsTrue(bf_json_get(object, key));
}

double bf_json_number(const cJSON *object, const char *key, double fallback)
{
    const cJSON *value = bf_json_get(object, key);
    return cJSON_IsNumber(value) ? value->valuedouble : fallback;
}

int64_t bf_json_integer(const cJSON *object, const char *key, int64_t fallback)
{
    double number = bf_json_number(object, key, NAN);
    return fabs(number) <= 0x1p53 ? (int64_t)number : fallback;
}

cJSON *bf_json_set(cJSON *object, const char *key, cJSON *owned_value)
{
    cJSON *old = bf_json_get(object, key);
    cJSON_AddItemToObject(object, key, owned_value);
    cJSON_Delete(cJSON_DetachItemViaPointer(object, old));
    return owned_value;
}

void bf_json_set_text(cJSON *object, const char *key, const char *text)
{
    bf_json_set(object, key, text != NULL ? cJSON_CreateString(text) : cJSON_CreateNull());
}

void bf_json_set_flag(cJSON *object, const char *key, bool flag)
{
    bf_json_set(object, key, cJSON_CreateBool(flag));
}

void bf_json_set_number(cJSON *object, const char *key, double number)
{
    bf_json_set(object, key, isfinite(number) ? cJSON_CreateNumber(number) : cJSON_CreateNull());
}

void bf_json_merge(cJSON *object, const cJSON *source)
{
    const cJSON *member = NULL;
    cJSON_ArrayForEach(member, source)
        bf_json_set(object, member->string, cJSON_Duplicate(member, true));
}
