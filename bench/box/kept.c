#include "bench/box/kept.h"

#include "base/blob_reader.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "project/staging.h"
#include "proto/job.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define KEPT_FOLDER "kept"
#define RECORD_FILE "kept.json"

enum { FORMAT = 1, MAX_RECORD_BYTES = 16 << 20 };

static const struct bf_field fields[] = {
    BF_FIELD(bf_kept_record, format, BF_INTEGER),
    BF_FIELD(bf_kept_record, project, BF_TEXT),
    BF_FIELD(bf_kept_record, options, BF_TEXTS),
    BF_FIELD(bf_kept_record, command, BF_TEXTS),
    BF_FIELD_OF(bf_kept_record, image, BF_RECORD, &bf_image_shape),
    BF_FIELD(bf_kept_record, origin, BF_TEXT),
    BF_FIELD(bf_kept_record, base, BF_TEXT),
    BF_FIELD(bf_kept_record, files, BF_TEXT),
    BF_FIELD(bf_kept_record, home, BF_TEXT),
    BF_FIELD(bf_kept_record, patch, BF_TEXT),
    BF_FIELD(bf_kept_record, session, BF_TEXT),
    BF_FIELD(bf_kept_record, scheduler, BF_TEXT),
    BF_FIELD(bf_kept_record, used_at, BF_TIME),
};
static const struct bf_shape shape = BF_SHAPE(bf_kept_record, fields);

bool bf_is_box_id(const char *text)
{
    const char *digits = bf_starts_with(text, "box-") ? text + strlen("box-") : "";
    return *digits != '\0' && digits[strspn(digits, "0123456789abcdef")] == '\0';
}

static char *record_path(const char *home, const char *name)
{
    return bf_format("%s/" KEPT_FOLDER "/%s/" RECORD_FILE, home, name);
}

static int read_record(const char *home, const char *name, struct bf_kept_record *record,
                       struct bf_err *err)
{
    BF_FREE char *path = record_path(home, name);
    BF_BUFFER text = {0};
    if (bf_file_read(path, MAX_RECORD_BYTES, &text, err) < 0 ||
        bf_record_parse(&shape, bf_buffer_text(&text), record, err) < 0)
        return bf_wrap(err, "%s", path);
    if (record->format > FORMAT)
        return bf_fail(err, BF_EINPUT, "%s was written by a newer boxfleet: use that one", path);
    return 0;
}

bool bf_kept_exists(const char *home, const char *name)
{
    BF_FREE char *path = record_path(home, name);
    return bf_is_id(name) && bf_is_file(path);
}

static int lock(const char *home, const char *name, struct bf_kept *kept, struct bf_err *err)
{
    BF_FREE char *folder = bf_format("%s/" KEPT_FOLDER "/%s", home, name);
    BF_FREE char *blobs = bf_path_join(folder, "blobs");
    if (bf_make_folders(home, 0700, err) < 0 || bf_make_folders(blobs, 0700, err) < 0)
        return -1;
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0) {
        bf_drop_fd(&fd);
        return bf_fail(err, BF_EINPUT,
                       "the kept box %s is in use; end that session, or join it with `boxfleet ps` "
                       "and `boxfleet exec`",
                       name);
    }
    *kept = (struct bf_kept){bf_strdup(name), BF_TAKE(folder), BF_TAKE(blobs), .lock = fd};
    return 0;
}

int bf_kept_make(const char *home, const char *name, struct bf_kept *kept, struct bf_err *err)
{
    if (!bf_is_id(name) || bf_is_box_id(name))
        return bf_fail(err, BF_EINPUT,
                       "--keep: a name has up to 100 letters, digits and \". _ -\", starts with a "
                       "letter or digit, and is not like a box's id");
    if (lock(home, name, kept, err) < 0)
        return -1;
    if (!bf_kept_exists(home, name))
        return 0;
    return bf_fail(err, BF_EINPUT,
                   "a box is kept as %s already; continue it with --resume %s, or `boxfleet rm %s`",
                   name, name, name);
}

int bf_kept_open(const char *home, const char *name, struct bf_kept *kept, struct bf_err *err)
{
    if (!bf_kept_exists(home, name))
        return bf_fail(err, BF_EINPUT, "no box is kept as %s; `boxfleet ls` lists the kept boxes",
                       name);
    return lock(home, name, kept, err) < 0 ? -1 : read_record(home, name, &kept->record, err);
}

int bf_kept_remove(const char *home, const char *name, struct bf_err *err)
{
    BF_KEPT kept = {0};
    return lock(home, name, &kept, err) < 0 ? -1 : bf_remove_tree(kept.folder, err);
}

void bf_kept_free(struct bf_kept *kept)
{
    if (kept->name == NULL)
        return;
    BF_FREE char *record = bf_path_join(kept->folder, RECORD_FILE);
    struct bf_err ignored;
    if (!bf_is_file(record))
        bf_remove_tree(kept->folder, &ignored);
    bf_drop_fd(&kept->lock);
    bf_record_free(&shape, &kept->record);
    free(kept->name);
    free(kept->folder);
    free(kept->blobs);
}

cJSON *bf_kept_list(const char *home)
{
    cJSON *boxes = cJSON_CreateArray();
    BF_FREE char *folder = bf_path_join(home, KEPT_FOLDER);
    BF_STRINGS names = {0};
    struct bf_err err;
    if (bf_is_folder(folder) && bf_list_folder(folder, &names, &err) < 0)
        bf_log(BF_WARNING, "%s", err.msg);
    for (size_t i = 0; i < names.count; i++) {
        if (!bf_kept_exists(home, names.items[i]))
            continue;
        struct bf_kept_record record = {0};
        if (read_record(home, names.items[i], &record, &err) < 0)
            bf_log(BF_WARNING, "%s", err.msg);
        cJSON *box = cJSON_CreateObject();
        bf_json_set_text(box, "box", names.items[i]);
        bf_json_set_text(box, "project", record.project);
        bf_json_set_text(box, "used_at", bf_show_time(record.used_at).text);
        bf_json_set_text(box, "state", "kept");
        cJSON_AddItemToArray(boxes, box);
        bf_record_free(&shape, &record);
    }
    return boxes;
}

void bf_kept_blobs(const struct bf_kept_record *record, struct bf_strings *blobs)
{
    const char *const named[] = {record->origin, record->base, record->files, record->home};
    for (size_t i = 0; i < BF_COUNT(named); i++)
        if (named[i] != NULL)
            bf_strings_add(blobs, named[i]);
    bf_image_blobs(&record->image, blobs);
}

static void remove_if_unused(void *context, const struct bf_stored_blob *blob)
{
    const struct bf_kept *kept = context;
    BF_STRINGS used = {0};
    bf_kept_blobs(&kept->record, &used);
    if (!bf_strings_has(&used, blob->name.hex) && !bf_same(kept->record.patch, blob->name.hex))
        bf_blob_remove(kept->blobs, blob->name.hex);
}

/* The blobs are safe before the record names them, and the old ones go only afterwards. */
int bf_kept_save(struct bf_kept *kept, struct bf_err *err)
{
    BF_STRINGS blobs = {0};
    bf_kept_blobs(&kept->record, &blobs);
    for (size_t i = 0; i < blobs.count; i++)
        if (bf_blob_sync(kept->blobs, blobs.items[i], err) < 0)
            return -1;
    kept->record.format = FORMAT;
    kept->record.used_at = bf_wall_ms();
    BF_FREE char *path = bf_path_join(kept->folder, RECORD_FILE);
    BF_FREE char *text = bf_record_print(&shape, &kept->record);
    if (bf_file_replace(path, text, strlen(text), 0600, err) < 0)
        return -1;
    return bf_blob_list(kept->blobs, remove_if_unused, kept, err);
}

int bf_kept_carry_over(struct bf_kept *kept, const char *project, struct bf_strings *paths,
                       struct bf_err *err)
{
    struct bf_kept_record *record = &kept->record;
    if (record->patch == NULL)
        return 0;
    BF_BUFFER text = {0};
    BF_PATCH patch = {0};
    if (bf_blob_file_to_buffer(kept->blobs, record->patch, "patch", BF_GIB, &text, err) < 0 ||
        bf_patch_read(&text, kept->name, &patch, err) < 0)
        return -1;
    if (bf_patch_is_applied(&patch, project)) {
        bf_replace(&record->base, record->files);
        bf_replace(&record->patch, NULL);
        return 0;
    }
    bf_log(
        BF_INFO,
        "%s does not have this box's last patch, so the next patch will include those changes too",
        project);
    bf_patch_paths(&patch, paths);
    bf_strings_sort_unique(paths);
    return 0;
}
