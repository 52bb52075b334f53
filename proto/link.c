#include "proto/link.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

void bf_link_add(struct bf_buffer *fields, const char *key, const char *value)
{
    if (value == NULL)
        return;
    bf_buffer_add_text(fields, key);
    bf_buffer_add_text(fields, "=");
    bf_buffer_add(fields, value, strlen(value) + 1);
}

void bf_link_add_number(struct bf_buffer *fields, const char *key, int64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    bf_link_add(fields, key, text);
}

void bf_link_add_all(struct bf_buffer *fields, const char *key, const struct bf_strings *values)
{
    for (size_t i = 0; i < values->count; i++)
        bf_link_add(fields, key, values->items[i]);
}

static bool ends_in_nul(const struct bf_frame *frame)
{
    return frame->length > 0 && frame->data[frame->length - 1] == '\0';
}

/* The key's next value at or after *offset, which moves past it. */
static const char *next_value(const struct bf_frame *frame, const char *key, size_t *offset)
{
    size_t key_length = strlen(key);
    while (ends_in_nul(frame) && *offset < frame->length) {
        const char *field = frame->data + *offset;
        *offset += strlen(field) + 1;
        if (strncmp(field, key, key_length) == 0 && field[key_length] == '=')
            return field + key_length + 1;
    }
    return NULL;
}

const char *bf_link_text(const struct bf_frame *frame, const char *key)
{
    size_t offset = 0;
    return next_value(frame, key, &offset);
}

int64_t bf_link_number(const struct bf_frame *frame, const char *key)
{
    const char *text = bf_link_text(frame, key);
    return text != NULL ? strtoll(text, NULL, 10) : 0;
}

void bf_link_texts(const struct bf_frame *frame, const char *key, struct bf_strings *values)
{
    size_t offset = 0;
    for (const char *value; (value = next_value(frame, key, &offset)) != NULL;)
        bf_strings_add(values, value);
}

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

struct bf_link_entry bf_link_entry_of(const struct stat *status)
{
    return (struct bf_link_entry){
        .type = S_ISREG(status->st_mode)   ? BF_LINK_FILE
                : S_ISDIR(status->st_mode) ? BF_LINK_FOLDER
                : S_ISLNK(status->st_mode) ? BF_LINK_SYMLINK
                                           : BF_LINK_SPECIAL,
        .mode = (int32_t)(status->st_mode & 0777),
        .size = status->st_size,
        .inode = status->st_ino,
        .changed_ns = nanoseconds(status->st_ctim),
        .modified_ns = nanoseconds(status->st_mtim),
    };
}

bool bf_link_item(const struct bf_frame *frame, struct bf_link_item *item)
{
    if (frame->type != BF_LINK_ENTRY || frame->length <= sizeof item->entry || !ends_in_nul(frame))
        return false;
    memcpy(&item->entry, frame->data, sizeof item->entry);
    item->name = frame->data + sizeof item->entry;
    item->target = item->name + strlen(item->name) + 1;
    return item->target < frame->data + frame->length && item->entry.type <= BF_LINK_CUT &&
           item->entry.size >= 0;
}

static void write_header(FILE *out, int type, size_t length)
{
    char header[BF_FRAME_HEADER];
    bf_frame_header(header, type, length);
    fwrite(header, 1, sizeof header, out);
}

void bf_link_write(FILE *out, int type, const void *payload, size_t length)
{
    write_header(out, type, length);
    if (length > 0)
        fwrite(payload, 1, length, out);
}

void bf_link_write_item(FILE *out, const struct bf_link_item *item)
{
    const char *target = item->target != NULL ? item->target : "";
    size_t name_size = strlen(item->name) + 1;
    size_t target_size = strlen(target) + 1;
    write_header(out, BF_LINK_ENTRY, sizeof item->entry + name_size + target_size);
    fwrite(&item->entry, 1, sizeof item->entry, out);
    fwrite(item->name, 1, name_size, out);
    fwrite(target, 1, target_size, out);
}

bool bf_link_read(FILE *in, char room[BF_FRAME_CHUNK], struct bf_frame *frame)
{
    char header[BF_FRAME_HEADER];
    if (fread(header, 1, sizeof header, in) != sizeof header)
        return false;
    bf_frame_parse(header, sizeof header, frame);
    frame->data = room;
    return frame->length <= BF_FRAME_CHUNK && fread(room, 1, frame->length, in) == frame->length;
}
