#include "scratch.h"

#include "base/blob_reader.h"
#include "base/blob_writer.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <zstd.h>

static struct bf_err err;

static char *noise(size_t length)
{
    char *bytes = bf_calloc(length, 1);
    uint64_t seed = length;
    for (size_t i = 0; i < length; i++)
        bytes[i] = (char)bf_seeded_next(&seed);
    return bytes;
}

static struct stat status_of(const char *path)
{
    struct stat status;
    assert_int_equal(lstat(path, &status), 0);
    return status;
}

static void a_folder_survives_the_round_trip(BF_UNUSED void **state)
{
    BF_FREE char *large = noise(5 << 20);
    BF_FREE char *long_name = bf_format("tree/%0200d/%0200d", 1, 2);
    put_bytes("tree/large", large, 5 << 20);
    put_file(long_name, "long");
    put_file("tree/caf\xe9 \n.sh", "odd");
    assert_int_equal(chmod("tree/caf\xe9 \n.sh", 04750), 0);
    assert_int_equal(mkdir("tree/empty", 0755), 0);
    assert_int_equal(symlink("/nowhere", "tree/link"), 0);

    struct bf_blob first, second;
    struct bf_blob_options threads = {.threads = true};
    assert_done(bf_blob_pack("blobs", "tree", &threads, &first, &err), err);
    assert_done(bf_blob_unpack("blobs", first.name.hex, "copy", NULL, &err), err);
    assert_done(bf_blob_pack("others", "copy", NULL, &second, &err), err);

    assert_string_equal(first.name.hex, second.name.hex);
    assert_int_equal(first.entries, 6);
    assert_int_equal(first.bytes, (5 << 20) + 7);
    assert_int_equal(status_of("copy/caf\xe9 \n.sh").st_mode, S_IFREG | 0750);
    assert_true(S_ISLNK(status_of("copy/link").st_mode));
    BF_BUFFER read = {0};
    assert_done(bf_blob_file_to_buffer("blobs", first.name.hex, "large", 5 << 20, &read, &err),
                err);
    assert_memory_equal(read.data, large, 5 << 20);
    assert_int_equal(bf_blob_file_to_buffer("blobs", first.name.hex, "link", 9, &read, &err), -1);
    assert_int_equal(err.code, BF_EMISSING);
}

static void an_empty_folder_is_a_blob_too(BF_UNUSED void **state)
{
    struct bf_blob blob;
    assert_int_equal(mkdir("tree", 0755), 0);
    assert_done(bf_blob_pack("blobs", "tree", NULL, &blob, &err), err);
    assert_done(bf_blob_unpack("blobs", blob.name.hex, "copy", NULL, &err), err);
    assert_int_equal(count_names("copy"), 0);
}

static void a_known_small_blob_is_not_written_again(BF_UNUSED void **state)
{
    struct bf_blob blob;
    struct bf_blob_options durable = {.durable = true};
    assert_done(bf_blob_from_bytes("blobs", "output", "hi", 2, &durable, &blob, &err), err);
    BF_FREE char *path = bf_blob_path("blobs", blob.name.hex);
    assert_int_equal(link(path, "witness"), 0);
    assert_done(bf_blob_from_bytes("blobs", "output", "hi", 2, &durable, &blob, &err), err);
    assert_done(bf_blob_from_bytes("blobs", "output", "hi", 2, NULL, &blob, &err), err);
    assert_int_equal(status_of(path).st_nlink, 2);
    assert_int_equal(count_names("blobs"), 1);
}

static void damage_anywhere_is_found_and_the_blob_removed(BF_UNUSED void **state)
{
    BF_FREE char *bytes = noise(300000);
    for (int part = 0; part <= 10; part++) {
        struct bf_blob blob;
        assert_done(bf_blob_from_bytes("blobs", "f", bytes, 300000, NULL, &blob, &err), err);
        BF_FREE char *path = bf_blob_path("blobs", blob.name.hex);
        BF_CLOSE int fd = open(path, O_WRONLY);
        off_t size = status_of(path).st_size;
        if (part == 10)
            assert_int_equal(ftruncate(fd, size - 1), 0);
        else
            assert_int_equal(pwrite(fd, "damage", 6, size * part / 10), 6);

        assert_int_equal(bf_blob_unpack("blobs", blob.name.hex, "copy", NULL, &err), -1);
        assert_int_equal(err.code, BF_BLOB_CORRUPT);
        assert_false(bf_is_folder("copy"));
        assert_false(bf_blob_exists("blobs", blob.name.hex));
    }
}

static void count_blob(void *count, const struct bf_stored_blob *blob)
{
    assert_true(bf_blob_exists("blobs", blob->name.hex));
    ++*(int *)count;
}

static void only_the_named_blob_is_adopted(BF_UNUSED void **state)
{
    struct bf_blob one, two;
    assert_done(bf_blob_from_bytes("far", "f", "1", 1, NULL, &one, &err), err);
    assert_done(bf_blob_from_bytes("far", "f", "2", 1, NULL, &two, &err), err);
    BF_FREE char *one_path = bf_blob_path("far", one.name.hex);
    BF_FREE char *two_path = bf_blob_path("far", two.name.hex);

    assert_int_equal(bf_blob_adopt("blobs", two_path, one.name.hex, true, &err), -1);
    assert_int_equal(err.code, BF_BLOB_CORRUPT);
    assert_done(bf_blob_adopt("blobs", one_path, one.name.hex, true, &err), err);
    assert_int_equal(count_names("far"), 0);
    int count = 0;
    assert_done(bf_blob_list("blobs", count_blob, &count, &err), err);
    assert_int_equal(count, 1);
}

static void trimming_spares_what_was_used_last(BF_UNUSED void **state)
{
    BF_FREE char *bytes = noise(10000);
    struct bf_blob blobs[3];
    for (int i = 0; i < 3; i++) {
        assert_done(bf_blob_from_bytes("blobs", "f", bytes, 9000 + i, NULL, &blobs[i], &err), err);
        BF_FREE char *path = bf_blob_path("blobs", blobs[i].name.hex);
        struct timespec times[] = {{.tv_sec = 10 + i}, {.tv_sec = 10 + i}};
        assert_int_equal(utimensat(AT_FDCWD, path, times, 0), 0);
    }
    assert_true(bf_blob_touch("blobs", blobs[0].name.hex));
    bf_blob_trim("blobs", 20000, INT64_MAX);
    assert_false(bf_blob_exists("blobs", blobs[1].name.hex));
    assert_int_equal(count_names("blobs"), 2);
    bf_blob_trim("blobs", 0, 100000);
    assert_true(bf_blob_exists("blobs", blobs[0].name.hex));
    assert_int_equal(count_names("blobs"), 1);
}

struct raw_entry {
    const char *name;
    unsigned type;
    const char *link;
};

/* A blob that our own writer would refuse to make. */
static struct bf_digest foreign_blob(const struct raw_entry *entries)
{
    char tar[20480], packed[20480];
    size_t length;
    struct archive *archive = archive_write_new();
    archive_write_set_format_gnutar(archive);
    archive_write_open_memory(archive, tar, sizeof tar, &length);
    for (; entries->name != NULL; entries++) {
        struct archive_entry *header = archive_entry_new();
        archive_entry_set_pathname(header, entries->name);
        archive_entry_set_mode(header, entries->type | 0644);
        if (entries->type == AE_IFLNK)
            archive_entry_set_symlink(header, entries->link);
        else if (entries->link != NULL)
            archive_entry_set_hardlink(header, entries->link);
        assert_int_equal(archive_write_header(archive, header), ARCHIVE_OK);
        archive_entry_free(header);
    }
    archive_write_free(archive);
    struct bf_digest name = bf_sha256(tar, length);
    BF_FREE char *path = bf_blob_path("blobs", name.hex);
    put_bytes(path, packed, ZSTD_compress(packed, sizeof packed, tar, length, 1));
    return name;
}

static void unpacking_stays_inside_its_folder(void **state)
{
    BF_FREE char *absolute = bf_path_join(*state, "outside/new");
    const struct raw_entry refused[][3] = {
        {{"../outside/new", AE_IFREG, NULL}},
        {{absolute, AE_IFREG, NULL}},
        {{"door", AE_IFLNK, "../outside"}, {"door/new", AE_IFREG, NULL}},
        {{"door", AE_IFLNK, "../outside"}, {"door", AE_IFDIR, NULL}},
        {{"twin", AE_IFREG, "../outside/old"}},
        {{"pipe", AE_IFIFO, NULL}},
        {{"device", AE_IFCHR, NULL}},
    };
    put_file("outside/old", "kept");
    for (size_t i = 0; i < BF_COUNT(refused); i++) {
        struct bf_digest name = foreign_blob(refused[i]);
        assert_int_equal(bf_blob_unpack("blobs", name.hex, "copy", NULL, &err), -1);
        assert_false(bf_is_folder("copy"));
    }
    const struct raw_entry replaced[4] = {
        {"./", AE_IFDIR, NULL}, {"./door", AE_IFLNK, "../outside/old"}, {"door", AE_IFREG, NULL}};
    struct bf_digest name = foreign_blob(replaced);
    assert_done(bf_blob_unpack("blobs", name.hex, "copy", NULL, &err), err);
    assert_file("copy/door", "");
    assert_file("outside/old", "kept");
    assert_int_equal(count_names("outside"), 1);
}

static void limits_hold_when_packing_and_unpacking(BF_UNUSED void **state)
{
    struct bf_blob blob;
    put_file("tree/a", "12345");
    put_file("tree/b", "67890");
    const struct bf_blob_options packing[] = {{.max_bytes = 9}, {.max_entries = 1}};
    const struct bf_unpack_options unpacking[] = {{.max_bytes = 9}, {.max_entries = 1}};
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(bf_blob_pack("blobs", "tree", &packing[i], &blob, &err), -1);
        assert_int_equal(err.code, BF_ELIMIT);
        assert_done(bf_blob_pack("blobs", "tree", NULL, &blob, &err), err);
        assert_int_equal(bf_blob_unpack("blobs", blob.name.hex, "copy", &unpacking[i], &err), -1);
        assert_int_equal(err.code, BF_ELIMIT);
    }
}

static void the_writer_refuses_bad_entries(BF_UNUSED void **state)
{
    static const char *const names[] = {"", "/a", "a/", "a//b", ".", "..", "a/../b", "a/./b"};
    for (size_t i = 0; i < BF_COUNT(names); i++) {
        BF_BLOB_WRITER *writer = bf_blob_writer_new("blobs", NULL);
        assert_int_equal(bf_blob_add_bytes(writer, names[i], 0644, "", 0, &err), -1);
    }
    assert_true(bf_is_entry_name(".../..a/.b"));

    struct bf_blob blob;
    BF_BLOB_WRITER *writer = bf_blob_writer_new("blobs", NULL);
    struct bf_entry huge = {.name = "huge", .size = 1LL << 35};
    assert_done(bf_blob_begin(writer, &huge, &err), err);
    assert_int_equal(bf_blob_finish(writer, &blob, &err), -1);
    assert_contains(err.msg, "huge is shorter");
}

static int grow_each_file(BF_UNUSED void *context, BF_UNUSED struct bf_blob_writer *writer,
                          BF_UNUSED const struct bf_entry *entry, const char *path,
                          BF_UNUSED struct bf_err *error)
{
    put_file(path, "longer than before");
    return 1;
}

static void a_file_that_changes_is_named(BF_UNUSED void **state)
{
    put_file("tree/log", "short");
    BF_BLOB_WRITER *writer = bf_blob_writer_new("blobs", NULL);
    assert_int_equal(bf_blob_add_folder(writer, NULL, "tree", grow_each_file, NULL, &err), -1);
    assert_contains(err.msg, "tree/log changed while");
}

static void a_failed_write_leaves_nothing(BF_UNUSED void **state)
{
    BF_FREE char *bytes = noise(1 << 20);
    struct rlimit usual, small;
    getrlimit(RLIMIT_FSIZE, &usual);
    small = (struct rlimit){100000, usual.rlim_max};
    signal(SIGXFSZ, SIG_IGN);
    struct bf_blob blob;
    setrlimit(RLIMIT_FSIZE, &small);
    int status = bf_blob_from_bytes("blobs", "f", bytes, 1 << 20, NULL, &blob, &err);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(status, -1);
    assert_int_equal(err.code, EFBIG);
    assert_int_equal(count_names("blobs"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_folder_survives_the_round_trip),
        scratch_test(an_empty_folder_is_a_blob_too),
        scratch_test(a_known_small_blob_is_not_written_again),
        scratch_test(damage_anywhere_is_found_and_the_blob_removed),
        scratch_test(only_the_named_blob_is_adopted),
        scratch_test(trimming_spares_what_was_used_last),
        scratch_test(unpacking_stays_inside_its_folder),
        scratch_test(limits_hold_when_packing_and_unpacking),
        scratch_test(the_writer_refuses_bad_entries),
        scratch_test(a_file_that_changes_is_named),
        scratch_test(a_failed_write_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
