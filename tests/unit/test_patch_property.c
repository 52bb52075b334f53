/* Random trees and random edits: git apply, patch -p1 and our own apply all give the edited tree.
 */
#include "raw_changes.h"

#include "base/process.h"
#include "base/text.h"
#include "project/apply.h"

#include <stdio.h>

enum { DEFAULT_SEEDS = 60 };

static struct bf_err err;
static uint64_t seed;
static bool with_binaries;

#define PICK(list) ((list)[bf_seeded_below(&seed, BF_COUNT(list))])

static const char *const names[] = {
    "a",     "b",       "a b",    "end ",       " lead",         "caf\xc3\xa9", "caf\xe9 x",
    "-dash", "q\"uote", "back\\", "tab\there",  "new\nline",     "*",           "a.c",
    "dev",   "x b",     "~",      ".gitignore", ".gitattributes"};

static const char *const lines[] = {"plain\n",      "other\n",
                                    "crlf\r\n",     "\n",
                                    "latin \xe9\n", "-- a/x y\n",
                                    "++ b/x\n",     "\\ No\n",
                                    "$Id$ \t\n",    "* text eol=crlf ident filter=x\n",
                                    "*\n",          "diff --git a/a b/a\n",
                                    "@@ -1 +1 @@\n"};

static char *random_path(const char *root)
{
    struct bf_buffer path = {0};
    bf_buffer_add_text(&path, root);
    /* Folders come from the first few names, so that files and folders often take turns. */
    for (uint64_t depth = bf_seeded_below(&seed, 3); depth > 0; depth--)
        bf_buffer_printf(&path, "/%s", names[bf_seeded_below(&seed, 3)]);
    bf_buffer_printf(&path, "/%s", names[bf_seeded_below(&seed, seed % 2 ? 4 : BF_COUNT(names))]);
    return bf_buffer_take(&path);
}

static void add_random_text(struct bf_buffer *text)
{
    for (uint64_t count = bf_seeded_below(&seed, 12); count > 0; count--)
        bf_buffer_add_text(text, PICK(lines));
    if (bf_seeded_below(&seed, 4) == 0)
        bf_buffer_add_text(text, "no newline");
    if (with_binaries && bf_seeded_below(&seed, 4) == 0)
        bf_buffer_add(text, "\0\x01\xff", 3);
}

/* Clears away whatever keeps a path from being made. */
static void make_way(char *path)
{
    struct stat status;
    for (char *slash = path; (slash = strchr(slash, '/')) != NULL; *slash++ = '/') {
        *slash = '\0';
        if (lstat(path, &status) == 0 && !S_ISDIR(status.st_mode))
            unlink(path);
        mkdir(path, 0755);
    }
}

static void edit(const char *root)
{
    /* git apply cannot put a folder in the place of a symlink that leads back to itself. */
    static const char *const targets[] = {"a.c", "nowhere", "../b", "with space", "/absent/x"};
    BF_FREE char *path = random_path(root);
    make_way(path);
    struct stat status;
    bool is_file = lstat(path, &status) == 0 && S_ISREG(status.st_mode);
    uint64_t action = bf_seeded_below(&seed, 10);
    BF_BUFFER text = {0};
    if (is_file && action < 2) {
        assert_int_equal(chmod(path, status.st_mode ^ 0111), 0);
    } else if (is_file && action < 6) {
        add_random_text(&text);
        assert_done(bf_file_read(path, 1 << 20, &text, &err), err);
        add_random_text(&text);
        put_bytes(path, text.data, text.length);
    } else {
        assert_done(bf_remove_tree(path, &err), err);
        add_random_text(&text);
        if (action == 9)
            assert_int_equal(symlink(PICK(targets), path), 0);
        else if (action < 7)
            put_bytes(path, text.data, text.length);
    }
}

static int describe_leaf(void *listing, BF_UNUSED struct bf_blob_writer *writer,
                         const struct bf_entry *entry, const char *path, struct bf_err *error)
{
    BF_BUFFER contents = {0};
    if (entry->type == BF_ENTRY_FOLDER)
        return 1;
    if (entry->type == BF_ENTRY_FILE && bf_file_read(path, 1 << 20, &contents, error) < 0)
        return -1;
    bf_buffer_printf(listing, "%s %d %.8s\n", entry->name, (entry->mode & S_IXUSR) != 0,
                     entry->target ? entry->target : bf_sha256(contents.data, contents.length).hex);
    return 0;
}

static char *leaves_of(const char *folder)
{
    struct bf_buffer listing = {0};
    BF_BLOB_WRITER *unused = bf_blob_writer_new("blobs", NULL);
    assert_done(bf_blob_add_folder(unused, NULL, folder, describe_leaf, &listing, &err), err);
    return bf_buffer_take(&listing);
}

static void assert_copy_is_new(const char *tool, int round)
{
    BF_FREE char *wanted = leaves_of("new");
    BF_FREE char *got = leaves_of("copy");
    if (!bf_same(got, wanted))
        fail_msg("seed %d: %s gave\n%s\nand not\n%s", round, tool, got, wanted);
}

static void check_program(const char *const *argv, int round)
{
    copy_tree("old", "copy");
    BF_PROCESS process = {.argv = argv, .dir = "copy"};
    if (bf_process_check(&process, &err) < 0)
        fail_msg("seed %d: %s\n%s", round, err.msg, bf_buffer_text(&process.out));
    assert_copy_is_new(argv[0], round);
}

static bool is_folder_in(const char *root, const char *name)
{
    struct stat status;
    BF_FREE char *path = bf_path_join(root, name);
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* No patch makes patch(1) put a file in the place of a folder, or the other way round. */
static bool swaps_file_and_folder(const struct bf_patch *patch)
{
    for (size_t i = 0; i < patch->count; i++) {
        const char *name = bf_patch_file_path(&patch->files[i]);
        if (is_folder_in("old", name) || is_folder_in("new", name))
            return true;
    }
    return false;
}

static void remove_empty_folders(const char *folder)
{
    BF_STRINGS inside = {0};
    assert_done(bf_list_folder(folder, &inside, &err), err);
    for (size_t i = 0; i < inside.count; i++) {
        BF_FREE char *path = bf_path_join(folder, inside.items[i]);
        if (is_folder_in(folder, inside.items[i]))
            remove_empty_folders(path);
        rmdir(path);
    }
}

static void every_tool_gives_the_edited_tree(BF_UNUSED void **state)
{
    const char *wanted = getenv("BOXFLEET_TEST_SEEDS");
    int rounds = wanted != NULL ? (int)strtol(wanted, NULL, 10) : DEFAULT_SEEDS;
    int by_patch_program = 0;
    for (int round = 0; round < rounds; round++) {
        seed = (uint64_t)round;
        with_binaries = round % 3 == 0;
        assert_done(bf_remove_tree("old", &err), err);
        for (int i = 0; i < 30; i++)
            edit("old");
        remove_empty_folders("old");
        copy_tree("old", "new");
        for (int i = 0; i < (round % 2 ? 5 : 20); i++)
            edit("new");
        free(make_changes((struct bf_changes_request){.keep_ignored = true}).left_behind);

        BF_PATCH patch;
        assert_done(bf_patch_load("patch", &patch, &err), err);
        copy_tree("old", "copy");
        if (bf_patch_apply(&patch, "copy", false, &err) < 0)
            fail_msg("seed %d: %s", round, err.msg);
        assert_copy_is_new("apply", round);
        if (patch.count == 0)
            continue;
        check_program((const char *[]){"git", "apply", "../patch", NULL}, round);
        if (!with_binaries && !swaps_file_and_folder(&patch)) {
            check_program((const char *[]){"patch", "-p1", "-i", "../patch", NULL}, round);
            by_patch_program++;
        }
    }
    assert_true(by_patch_program >= rounds / 10);
}

int main(void)
{
    umask(022);
    const struct CMUnitTest tests[] = {scratch_test(every_tool_gives_the_edited_tree)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
