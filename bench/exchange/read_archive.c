/* An archive may come from anyone, so every entry is checked before any of it is kept. */
#include "bench/exchange/archive.h"

#include "base/blob_reader.h"
#include "base/files.h"
#include "base/text.h"
#include "bench/exchange/results.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { MAX_INDEX_BYTES = 65536, MAX_BLOBS = 20000000, BLOCK_BYTES = 65536 };

static const struct bf_field index_fields[] = {
    BF_FIELD(bf_archive_index, format, BF_INTEGER),
    BF_FIELD(bf_archive_index, boxfleet_version, BF_TEXT),
    BF_FIELD(bf_archive_index, trials, BF_INTEGER),
    BF_FIELD(bf_archive_index, blobs, BF_INTEGER),
    BF_FIELD(bf_archive_index, bytes, BF_INTEGER),
    BF_FIELD(bf_archive_index, with_inputs, BF_FLAG),
    BF_FIELD(bf_archive_index, manifest_sha256, BF_TEXT),
    BF_FIELD(bf_archive_index, trials_sha256, BF_TEXT),
};
const struct bf_shape bf_archive_index_shape = BF_FULL_SHAPE(bf_archive_index, index_fields);

bool bf_is_run_archive(const char *path)
{
    char start[4] = {0};
    BF_CLOSE int fd = bf_is_file(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    return fd >= 0 && read(fd, start, sizeof start) > 0 &&
           memcmp(start, "\x28\xb5\x2f\xfd", 4) == 0;
}

void bf_archived_run_free(struct bf_archived_run *run)
{
    struct bf_err cleared_by_gc;
    if (run->folder != NULL)
        (void)bf_remove_tree(run->folder, &cleared_by_gc);
    free(run->folder);
    bf_strings_free(&run->blobs);
    bf_manifest_free(&run->manifest);
    bf_record_free(&bf_archive_index_shape, &run->index);
}

struct archive_reading {
    struct archive *tar;
    struct bf_archived_run *run;
    int64_t bytes_left; /* that the index allows */
};

static void unpacking_free(struct archive_reading *unpacking)
{
    archive_read_free(unpacking->tar);
}

static int damaged(const char *how, struct bf_err *err)
{
    return bf_fail(err, BF_EINPUT, "it is cut short or damaged (%s); copy or export it again",
                   how != NULL ? how : "it ends too soon");
}

/* Returns the name of the next entry, which must start with `expected`; or NULL. */
static const char *next_entry(struct archive_reading *unpacking, const char *expected,
                              int64_t max_bytes, struct bf_err *err)
{
    struct archive_entry *entry;
    if (archive_read_next_header(unpacking->tar, &entry) != ARCHIVE_OK) {
        damaged(archive_error_string(unpacking->tar), err);
        return NULL;
    }
    const char *name = archive_entry_pathname(entry);
    int64_t size = archive_entry_size(entry);
    if (name == NULL || !bf_starts_with(name, expected) ||
        archive_entry_filetype(entry) != AE_IFREG)
        bf_err_set(
            err, BF_EINPUT,
            "it has no %s where one should be; make it with `boxfleet export --format archive`",
            expected);
    else if (size > max_bytes)
        bf_err_set(err, BF_ELIMIT, "its %s is too large: the limit is %s", expected,
                   bf_show_size(max_bytes).text);
    else if (size < 0 || (unpacking->bytes_left -= size) < 0)
        damaged("it holds more than its index says", err);
    else
        return name;
    return NULL;
}

/* Into `text` if that is given, and otherwise into the file. */
static int copy_entry(struct archive_reading *unpacking, struct bf_buffer *text, const char *path,
                      const char *sha256, struct bf_err *err)
{
    BF_CLOSE int fd =
        text == NULL ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;
    struct bf_hasher *hasher = bf_hasher_new();
    char chunk[BLOCK_BYTES];
    la_ssize_t got = 0;
    int status = 0;
    while (status == 0 && (got = archive_read_data(unpacking->tar, chunk, sizeof chunk)) > 0) {
        bf_hasher_add(hasher, chunk, sha256 != NULL ? (size_t)got : 0);
        if (text != NULL)
            bf_buffer_add(text, chunk, (size_t)got);
        else if (fd < 0 || bf_write_all(fd, chunk, (size_t)got) < 0)
            status = bf_fail(err, errno, "write %s", path);
    }
    struct bf_digest found = bf_hasher_finish(hasher);
    if (status == 0 && got < 0)
        return damaged(archive_error_string(unpacking->tar), err);
    if (status == 0 && sha256 != NULL && !bf_same(found.hex, sha256))
        return damaged("a checksum is wrong", err);
    return status;
}

static int check_index(const struct bf_archive_index *index, const char *folder, struct bf_err *err)
{
    if (index->format > BF_ARCHIVE_FORMAT)
        return bf_fail(err, BF_EINPUT, "it was made by a newer boxfleet, %.40s; upgrade this one",
                       index->boxfleet_version != NULL ? index->boxfleet_version : "unnamed");
    if (index->format < 1 || index->trials < 1 || index->blobs < 0 || index->bytes < 0 ||
        !bf_is_digest(index->manifest_sha256) || !bf_is_digest(index->trials_sha256))
        return damaged("its index is invalid", err);
    if (index->trials > BF_MAX_RUN_TRIALS || index->blobs > MAX_BLOBS ||
        index->bytes > BF_MAX_ARCHIVE_BYTES)
        return bf_fail(err, BF_ELIMIT,
                       "it is too large: it has %" PRId64 " trials and %s, and the limits are %d "
                       "trials, %d blobs and %s",
                       index->trials, bf_show_size(index->bytes).text, BF_MAX_RUN_TRIALS, MAX_BLOBS,
                       bf_show_size(BF_MAX_ARCHIVE_BYTES).text);
    struct statvfs disk;
    int64_t free_bytes =
        statvfs(folder, &disk) == 0 ? (int64_t)(disk.f_bavail * disk.f_frsize) : INT64_MAX;
    if (index->bytes > free_bytes)
        return bf_fail(err, BF_ELIMIT,
                       "it is too large: it takes %s, and the state folder's disk has %s free; "
                       "free some space, or choose another --home",
                       bf_show_size(index->bytes).text, bf_show_size(free_bytes).text);
    return 0;
}

static int read_index(struct archive_reading *unpacking, struct bf_err *err)
{
    struct bf_archived_run *run = unpacking->run;
    BF_BUFFER text = {0};
    unpacking->bytes_left = MAX_INDEX_BYTES;
    if (next_entry(unpacking, BF_ARCHIVE_INDEX, MAX_INDEX_BYTES, err) == NULL ||
        copy_entry(unpacking, &text, NULL, NULL, err) < 0)
        return -1;
    if (bf_record_parse(&bf_archive_index_shape, bf_buffer_text(&text), &run->index, err) < 0)
        return bf_wrap(err, BF_ARCHIVE_INDEX);
    unpacking->bytes_left = run->index.bytes;
    return check_index(&run->index, run->folder, err);
}

static int read_manifest(struct archive_reading *unpacking, struct bf_err *err)
{
    struct bf_archived_run *run = unpacking->run;
    struct bf_manifest *manifest = &run->manifest;
    BF_BUFFER text = {0};
    if (next_entry(unpacking, BF_ARCHIVE_MANIFEST, BF_MAX_MANIFEST_TEXT, err) == NULL ||
        copy_entry(unpacking, &text, NULL, run->index.manifest_sha256, err) < 0)
        return -1;
    if (bf_record_parse(&bf_manifest_shape, bf_buffer_text(&text), manifest, err) < 0)
        return bf_wrap(err, BF_ARCHIVE_MANIFEST);
    if (manifest->format > BF_MANIFEST_FORMAT)
        return bf_fail(err, BF_EINPUT, "it was made by a newer boxfleet; upgrade this one");
    bf_manifest_note_origin(manifest);
    bf_replace(&manifest->imported, NULL);
    bf_strings_free(&manifest->imported_files);
    manifest->imported_whole = true;
    manifest->imported_inputs = run->index.with_inputs;
    return 0;
}

static int read_blob(struct archive_reading *unpacking, struct bf_err *err)
{
    struct bf_archived_run *run = unpacking->run;
    const char *name = next_entry(unpacking, BF_ARCHIVE_BLOBS, BF_MAX_ARCHIVE_BYTES, err);
    if (name == NULL)
        return -1;
    BF_FREE char *blob = bf_strdup(name + strlen(BF_ARCHIVE_BLOBS));
    BF_FREE char *path = bf_path_join(run->folder, "incoming");
    if (!bf_is_digest(blob))
        return damaged("a blob has an invalid name", err);
    if (copy_entry(unpacking, NULL, path, NULL, err) < 0)
        return -1;
    if (bf_blob_adopt(run->folder, path, blob, false, err) < 0)
        return err->code == BF_BLOB_CORRUPT || err->code == ENOENT
                   ? damaged("a blob's checksum is wrong", err)
                   : -1;
    bf_strings_add(&run->blobs, blob);
    return 0;
}

typedef int archived_trial_visit(void *context, struct bf_trial *trial, struct bf_err *err);

static int walk_trials(const struct bf_archived_run *run, archived_trial_visit *visit,
                       void *context, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(run->folder, BF_ARCHIVE_TRIALS);
    BF_FILE *file = fopen(path, "re");
    if (file == NULL)
        return bf_fail(err, errno, "read %s", path);
    BF_BUFFER line = {0};
    for (int64_t count = 0;; count++) {
        int more =
            bf_file_read_line(file, BF_ARCHIVE_TRIALS, BF_MAX_IMPORTED_TRIAL_TEXT, &line, err);
        if (more < 0)
            return -1;
        if ((more == 0) != (count == run->index.trials))
            return damaged("its number of trials is wrong", err);
        if (more == 0)
            return 0;
        BF_TRIAL trial = {0};
        if (bf_record_parse(&bf_trial_shape, line.data, &trial, err) < 0 ||
            (trial.position != count && damaged("the trials are out of order", err) < 0) ||
            visit(context, &trial, err) < 0)
            return bf_wrap(err, BF_ARCHIVE_TRIALS ":%" PRId64, count + 1);
    }
}

static int check_present(const struct bf_archived_run *run, const struct bf_strings *blobs,
                         struct bf_err *err)
{
    for (size_t i = 0; i < blobs->count; i++)
        if (!bf_is_digest(blobs->items[i]) || !bf_blob_exists(run->folder, blobs->items[i]))
            return damaged("a file that it names is missing", err);
    return 0;
}

static int check_trial(void *run, struct bf_trial *trial, struct bf_err *err)
{
    const struct bf_manifest *manifest = &((struct bf_archived_run *)run)->manifest;
    bool named = trial->task != NULL && bf_manifest_arm(manifest, trial->arm) != NULL;
    for (size_t i = 0; i < trial->step_count; i++)
        named &= trial->steps[i].name != NULL;
    if (!named || trial->arm == NULL || trial->outcome < BF_PASS)
        return damaged("a trial lacks its task, arm, outcome or steps' names", err);
    BF_STRINGS blobs = {0};
    bf_trial_blobs(trial, &blobs);
    return check_present(run, &blobs, err);
}

static int unpack(const char *path, struct bf_archived_run *run, struct bf_err *err)
{
    BF_AUTO(unpacking_free)
    struct archive_reading unpacking = {.tar = archive_read_new(), .run = run};
    archive_read_support_filter_zstd(unpacking.tar);
    archive_read_support_format_tar(unpacking.tar);
    if (archive_read_open_filename(unpacking.tar, path, BLOCK_BYTES) != ARCHIVE_OK)
        return damaged(archive_error_string(unpacking.tar), err);
    BF_FREE char *trials = bf_path_join(run->folder, BF_ARCHIVE_TRIALS);
    if (read_index(&unpacking, err) < 0 || read_manifest(&unpacking, err) < 0 ||
        next_entry(&unpacking, BF_ARCHIVE_TRIALS, BF_MAX_ARCHIVE_BYTES, err) == NULL ||
        copy_entry(&unpacking, NULL, trials, run->index.trials_sha256, err) < 0)
        return -1;
    for (int64_t i = 0; i < run->index.blobs; i++)
        if (read_blob(&unpacking, err) < 0)
            return -1;
    struct archive_entry *entry;
    if (archive_read_next_header(unpacking.tar, &entry) != ARCHIVE_EOF)
        return damaged("it does not end where its index says", err);
    BF_STRINGS inputs = {0};
    if (run->index.with_inputs)
        bf_manifest_blobs(&run->manifest, &inputs);
    return check_present(run, &inputs, err) < 0 ? -1 : walk_trials(run, check_trial, run, err);
}

int bf_archive_read(const char *path, const char *blobs, struct bf_archived_run *out,
                    struct bf_err *err)
{
    *out = (struct bf_archived_run){.folder = bf_blob_temporary_path(blobs)};
    if (bf_make_folders(out->folder, 0700, err) < 0)
        return -1;
    return unpack(path, out, err) < 0 ? bf_wrap(err, "%s", path) : 0;
}

struct renaming {
    const char *uid;
    struct bf_trial_packer packer;
};

static int pack_trial(void *context, struct bf_trial *trial, BF_UNUSED struct bf_err *err)
{
    struct renaming *renaming = context;
    free(trial->id);
    trial->id = bf_format("%s-%" PRId64, renaming->uid, trial->position);
    bf_trial_packer_add(&renaming->packer, trial);
    return 0;
}

int bf_archived_run_pack(struct bf_archived_run *run, const char *blobs, struct bf_err *err)
{
    for (size_t i = 0; i < run->blobs.count; i++)
        if (bf_blob_link(run->folder, blobs, run->blobs.items[i], err) < 0)
            return -1;
    struct renaming renaming = {.uid = run->manifest.uid};
    if (bf_trial_packer_begin(&renaming.packer, blobs, err) < 0)
        return -1;
    renaming.packer.failed =
        walk_trials(run, pack_trial, &renaming, &renaming.packer.err) < 0 || renaming.packer.failed;
    return bf_trial_packer_finish(&renaming.packer, &run->manifest, err);
}
