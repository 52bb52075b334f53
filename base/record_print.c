/* A record straight to text. Templates are named by the hash of this text, so it must stay, to the
 * byte, what bf_json_print makes of bf_record_json. All but the commonest values go that way. */
#include "base/record.h"

#include "base/buffer.h"
#include "base/units.h"

#include <math.h>
#include <string.h>

#define ADD_LITERAL(out, text) bf_buffer_add(out, text, sizeof(text) - 1)

enum { FIRST_BYTES = 512 };

static bool print_record(struct bf_buffer *out, const struct bf_shape *shape, const void *record);

static bool print_tree(struct bf_buffer *out, const cJSON *json)
{
    if (json == NULL)
        return false;
    BF_FREE char *text = bf_json_print(json);
    bf_buffer_add_text(out, text);
    return true;
}

static bool print_text(struct bf_buffer *out, const char *text)
{
    if (text == NULL)
        return false;
    const unsigned char *end = (const unsigned char *)text;
    while (*end >= ' ' && *end < 0x80 && *end != '"' && *end != '\\')
        end++;
    if (*end != '\0')
        return print_tree(out, &(cJSON){.type = cJSON_String, .valuestring = (char *)text});
    ADD_LITERAL(out, "\"");
    bf_buffer_add(out, text, (size_t)((const char *)end - text));
    ADD_LITERAL(out, "\"");
    return true;
}

static bool print_number(struct bf_buffer *out, double number, bool wanted)
{
    if (!wanted || !isfinite(number))
        return false;
    if (signbit(number) || number >= 1e15 || trunc(number) != number) {
        BF_JSON *json = cJSON_CreateNumber(number);
        return print_tree(out, json);
    }
    char digits[16];
    char *first = digits + sizeof digits;
    for (int64_t left = (int64_t)number; left > 0 || first == digits + sizeof digits; left /= 10)
        *--first = (char)('0' + left % 10);
    bf_buffer_add(out, first, (size_t)(digits + sizeof digits - first));
    return true;
}

/* Returns whether it has any items. */
static bool print_list(struct bf_buffer *out, const struct bf_field *field, const char *record)
{
    const struct bf_shape *shape = field->detail;
    const void *slot = record + field->offset;
    const struct bf_strings *texts = field->type == BF_TEXTS ? slot : NULL;
    size_t count = texts != NULL ? texts->count : *(const size_t *)(record + field->count_offset);
    ADD_LITERAL(out, "[");
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            ADD_LITERAL(out, ",");
        if (texts != NULL)
            print_text(out, texts->items[i]);
        else
            print_record(out, shape, *(char *const *)slot + i * shape->size);
    }
    ADD_LITERAL(out, "]");
    return count > 0;
}

/* False for a field that has no value, or is empty and need not be written. */
static bool print_field(struct bf_buffer *out, const struct bf_field *field, const char *record,
                        bool all)
{
    const void *slot = record + field->offset;
    const char *const *names = field->detail;
    switch (field->type) {
    case BF_TEXT:
        return print_text(out, *(char *const *)slot);
    case BF_FLAG:
        bf_buffer_add_text(out, *(const bool *)slot ? "true" : "false");
        return all || *(const bool *)slot;
    case BF_INTEGER:
        return print_number(out, (double)*(const int64_t *)slot,
                            all || *(const int64_t *)slot != 0);
    case BF_NUMBER:
        return print_number(out, *(const double *)slot, all || *(const double *)slot != 0);
    case BF_MAYBE:
        return print_number(out, *(const double *)slot, true);
    case BF_TIME:
        return *(const int64_t *)slot != 0 &&
               print_text(out, bf_show_time(*(const int64_t *)slot).text);
    case BF_MAP:
    case BF_ANY:
        return print_tree(out, *(cJSON *const *)slot);
    case BF_CHOICE:
        return names[*(const int *)slot][0] != '\0' && print_text(out, names[*(const int *)slot]);
    case BF_RECORD:
        return print_record(out, field->detail, slot) || all;
    case BF_TEXTS:
    case BF_RECORDS:
        return print_list(out, field, record) || all;
    }
    return false;
}

/* Returns whether it has any keys. */
static bool print_record(struct bf_buffer *out, const struct bf_shape *shape, const void *record)
{
    ADD_LITERAL(out, "{");
    size_t start = out->length;
    for (const struct bf_field *field = shape->fields;
         field < BF_PAST(shape->fields, shape->field_count); field++) {
        size_t before = out->length;
        if (before > start)
            ADD_LITERAL(out, ",");
        print_text(out, field->key);
        ADD_LITERAL(out, ":");
        if (print_field(out, field, record, shape->write_all))
            continue;
        if (shape->write_all)
            ADD_LITERAL(out, "null");
        else
            out->length = before;
    }
    ADD_LITERAL(out, "}");
    return out->length > start + 1;
}

char *bf_record_print(const struct bf_shape *shape, const void *record)
{
    struct bf_buffer out = {.data = bf_realloc(NULL, FIRST_BYTES, 1), .capacity = FIRST_BYTES};
    print_record(&out, shape, record);
    return out.data;
}
