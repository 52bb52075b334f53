/* The changes between the folders "old" and "new", made as a worker makes them. */
#pragma once

#include "scratch.h"

#include "base/blob_reader.h"
#include "project/changes.h"

#include <sys/stat.h>

static inline int note_if_gone(void *deleted, BF_UNUSED struct bf_blob_writer *writer,
                               const struct bf_entry *entry, const char *path,
                               BF_UNUSED struct bf_err *err)
{
    /* Looking for "new/a/b" must not pass through a symlink "new/a". */
    BF_FREE char *now = bf_format("new/%s", entry->name);
    BF_FREE char *parent = bf_path_parent(now);
    BF_FREE char *real_parent = realpath(parent, NULL);
    BF_FREE char *here = getcwd(NULL, 0);
    BF_FREE char *expected = bf_path_join(here, parent);
    struct stat before, after;
    if (real_parent == NULL || strcmp(real_parent, expected) != 0 || lstat(now, &after) < 0 ||
        lstat(path, &before) < 0 || (before.st_mode & S_IFMT) != (after.st_mode & S_IFMT))
        bf_buffer_add(deleted, entry->name, strlen(entry->name) + 1);
    return 1;
}

/* Sends every file of "new", since one that only looks changed must do no harm. */
static inline struct bf_digest raw_changes(void)
{
    struct bf_err err;
    BF_BUFFER deleted = {0};
    BF_BLOB_WRITER *unused = bf_blob_writer_new("blobs", NULL);
    assert_done(bf_blob_add_folder(unused, NULL, "old", note_if_gone, &deleted, &err), err);

    struct bf_blob raw;
    BF_BLOB_WRITER *writer = bf_blob_writer_new("blobs", NULL);
    assert_done(bf_blob_add_folder(writer, "files", "new", NULL, NULL, &err), err);
    assert_done(bf_blob_add_bytes(writer, "deleted", 0644, deleted.data, deleted.length, &err),
                err);
    assert_done(bf_blob_finish(writer, &raw, &err), err);
    return raw.name;
}

/* Writes the file "patch". The caller frees left_behind. */
static inline struct bf_changes make_changes(struct bf_changes_request request)
{
    struct bf_err err;
    struct bf_digest raw = raw_changes();
    request.blobs = "blobs";
    request.raw = raw.hex;
    request.originals = "old";
    struct bf_changes changes;
    assert_done(bf_changes_make(&request, &changes, &err), err);
    BF_BUFFER patch = {0};
    if (changes.patch.entries > 0)
        assert_done(
            bf_blob_file_to_buffer("blobs", changes.patch.name.hex, "patch", 1 << 24, &patch, &err),
            err);
    put_bytes("patch", patch.data, patch.length);
    return changes;
}

static inline void copy_tree(const char *from, const char *to)
{
    struct bf_err err;
    struct bf_blob blob;
    assert_done(bf_remove_tree(to, &err), err);
    assert_done(bf_blob_pack("blobs", from, NULL, &blob, &err), err);
    assert_done(bf_blob_unpack("blobs", blob.name.hex, to, NULL, &err), err);
}
