#include "bench/dataset/objects.h"

#include "base/files.h"
#include "base/text.h"
#include "base/user_text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void bf_objects_close(struct bf_object_file *objects)
{
    bf_drop_file(&objects->file);
    bf_buffer_free(&objects->text);
}

int bf_objects_open(const char *path, struct bf_object_file *out, struct bf_err *err)
{
    *out = (struct bf_object_file){.path = path, .file = fopen(path, "re"), .line = 1};
    if (out->file == NULL)
        return bf_fail(err, errno, "cannot read %s", path);
    if (bf_read_opening(path).binary)
        return bf_fail(err, BF_EINPUT, "%s " BF_NOT_UTF8, path);
    return 0;
}

static int refuse(const struct bf_object_file *objects, int line, const char *what,
                  struct bf_err *err)
{
    return bf_fail(err, BF_EINPUT, "%s:%d: %s", objects->path, line, what);
}

/* Returns 1 once it has read an object's opening brace. Files that were joined may have a
 * byte-order mark before any object. */
static int skip_to_object(struct bf_object_file *objects, struct bf_err *err)
{
    for (int byte; (byte = getc_unlocked(objects->file)) != EOF;) {
        objects->line += byte == '\n';
        if (byte == '{')
            return 1;
        if (byte == (objects->in_array ? ']' : '['))
            objects->in_array = !objects->in_array;
        else if (byte == '\0' || strchr(" \t\r\n,\uFEFF", byte) == NULL)
            return refuse(objects, objects->line,
                          "this is not a JSON object; write one object on each line, or one "
                          "array of objects, with nothing else between them",
                          err);
    }
    if (ferror(objects->file))
        return bf_fail(err, errno, "cannot read %s", objects->path);
    return objects->in_array
               ? refuse(objects, objects->line, "the array has no ]; is the file cut short?", err)
               : 0;
}

struct nesting {
    size_t depth;
    bool quoted;
    bool escaped;
};

static void follow(struct nesting *nesting, int byte)
{
    if (!nesting->quoted)
        nesting->depth += (size_t)((byte == '{') - (byte == '}'));
    nesting->quoted ^= byte == '"' && !nesting->escaped;
    nesting->escaped = byte == '\\' && !nesting->escaped;
}

static int read_to_closing_brace(struct bf_object_file *objects, struct bf_err *err)
{
    struct nesting nesting = {.depth = 1};
    bf_buffer_add_text(&objects->text, "{");
    for (int byte = 0; nesting.depth > 0;) {
        char chunk[4096];
        size_t length = 0;
        while (length < sizeof chunk && nesting.depth > 0 &&
               (byte = getc_unlocked(objects->file)) != EOF && !(nesting.quoted && byte == '\n')) {
            objects->line += byte == '\n';
            follow(&nesting, byte);
            chunk[length++] = (char)byte;
        }
        bf_buffer_add(&objects->text, chunk, length);
        if (objects->text.length > BF_MAX_OBJECT_BYTES)
            return refuse(objects, objects->place.line,
                          "this object is past the limit of 64 MiB, or lacks its }", err);
        if (byte == EOF)
            return refuse(objects, objects->place.line,
                          "this object has no }; is it cut short, or is a quote missing?", err);
        if (nesting.quoted && byte == '\n')
            return refuse(objects, objects->line,
                          "a string runs past the end of the line; is the line cut short, or is a "
                          "quote missing?",
                          err);
    }
    return 0;
}

/* cJSON would silently end a string at an escaped NUL. */
static void replace_nuls(struct bf_buffer *text)
{
    for (char *at = text->data; (at = strchr(at, '\\')) != NULL && at[1] != '\0'; at += 2)
        if (strncmp(at, "\\u0000", strlen("\\u0000")) == 0)
            memcpy(at + 2, (const char[]){'f', 'f', 'f', 'd'}, 4);
}

static cJSON *parse(struct bf_object_file *objects, struct bf_err *err)
{
    int bad_line = bf_line_not_utf8(objects->text.data, objects->text.length);
    if (bad_line > 0) {
        refuse(objects, objects->place.line + bad_line - 1,
               "this line is not UTF-8; save the file as UTF-8", err);
        return NULL;
    }
    replace_nuls(&objects->text);
    struct bf_err fault;
    cJSON *object = bf_json_parse(objects->text.data, objects->text.length, &fault);
    if (object != NULL)
        return object;
    /* Its message counts lines from the object's start. */
    char *what = fault.msg;
    int line = objects->place.line;
    if (fault.code == BF_EINPUT) {
        line += (int)strtol(fault.msg + strlen("line "), &what, 10) - 1;
        what += strlen(": ");
    }
    refuse(objects, line, what, err);
    return NULL;
}

int bf_objects_next(struct bf_object_file *objects, cJSON **object, struct bf_err *err)
{
    bf_buffer_consume(&objects->text, objects->text.length);
    int found = skip_to_object(objects, err);
    if (found <= 0)
        return found;
    objects->place =
        (struct bf_row_place){.line = objects->line, .offset = (size_t)ftello(objects->file) - 1};
    if (read_to_closing_brace(objects, err) < 0)
        return -1;
    *object = parse(objects, err);
    return *object != NULL ? 1 : -1;
}

cJSON *bf_object_at(const char *path, struct bf_row_place place, struct bf_err *err)
{
    BF_OBJECTS objects = {.path = path, .file = fopen(path, "re"), .line = place.line};
    cJSON *object = NULL;
    if (objects.file == NULL || fseeko(objects.file, (off_t)place.offset, SEEK_SET) < 0)
        bf_err_set(err, errno, "cannot read %s", path);
    else if (bf_objects_next(&objects, &object, err) == 0)
        refuse(&objects, place.line, "the file changed while it was read; try again", err);
    return object;
}
