#include "base/json.h"

#include "base/buffer.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

void bf_json_drop(cJSON **json)
{
    cJSON_Delete(*json);
}

/* cJSON takes 80 bytes for a value that takes two. Commas in strings count too, which is quicker.
 */
static bool has_too_many_values(const char *text, size_t length)
{
    size_t commas = 0;
    for (size_t i = 0; length > BF_JSON_MAX_VALUES && i < length; i++)
        commas += text[i] == ',' || text[i] == '[' || text[i] == '{';
    return commas > BF_JSON_MAX_VALUES;
}

/* cJSON stops on, or just after, what it cannot read. */
static const char *cure_at(const char *text, const char *end)
{
    if (*end == '\0')
        return "it holds a NUL byte (is it UTF-16?); save it as UTF-8";
    if (*end == '`')
        return "remove the lines of ``` around it";
    if (*end == '/' || *end == '#' || (end > text && (end[-1] == '/' || end[-1] == '#')))
        return "JSON has no comments";
    if (*end == 'N' || *end == 'I')
        return "JSON has no NaN, Infinity or None; write null";
    if (*end == '[' || *end == '{')
        return "look for a missing comma, or nesting past the limit of 1000 levels";
    return "look for an extra or missing comma, and use double quotes";
}

cJSON *bf_json_parse(const char *text, size_t length, struct bf_err *err)
{
    if (length == 0) {
        bf_err_set(err, BF_EINPUT, "line 1: empty, where JSON is needed");
        return NULL;
    }
    if (has_too_many_values(text, length)) {
        bf_err_set(err, BF_ELIMIT, "past the limit of %d JSON values", BF_JSON_MAX_VALUES);
        return NULL;
    }
    /* cJSON takes a NUL for a space, where all that reads the text as a string sees its end. */
    const char *end = memchr(text, '\0', length);
    BF_JSON *json = end == NULL ? cJSON_ParseWithLengthOpts(text, length, &end, false) : NULL;
    while (json != NULL && end < text + length && isspace((unsigned char)*end))
        end++;
    if (json != NULL && end == text + length)
        return BF_TAKE(json);
    size_t line = 1;
    for (const char *at = text; at < end; at++)
        line += *at == '\n';
    bf_err_set(err, BF_EINPUT, "line %zu: not valid JSON; %s", line, cure_at(text, end));
    return NULL;
}

/* JSON allows U+0080 to U+009F as they are, but a terminal may obey them. */
static char *with_controls_escaped(const char *utf8)
{
    BF_BUFFER out = {0};
    for (const char *lead; (lead = strchr(utf8, '\xc2')) != NULL; utf8 = lead + 2) {
        bool is_control = (unsigned char)lead[1] < 0xa0;
        bf_buffer_add(&out, utf8, lead - utf8 + (is_control ? 0 : 2));
        if (is_control)
            bf_buffer_printf(&out, "\\u%04x", (unsigned char)lead[1]);
    }
    bf_buffer_add_text(&out, utf8);
    return bf_buffer_take(&out);
}

char *bf_json_print(const cJSON *json)
{
    BF_FREE char *text = cJSON_PrintUnformatted(json);
    BF_FREE char *utf8 = text != NULL ? bf_text_utf8(text, strlen(text)) : bf_strdup("null");
    return strchr(utf8, '\xc2') != NULL ? with_controls_escaped(utf8) : BF_TAKE(utf8);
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
