/* Which of a box's changes come back, and what is said of the rest. */
#include "raw_changes.h"

#include "project/patch.h"

static struct bf_err err;

/* Each name is a file that holds the folder's name. */
static void put_files(const char *folder, const char *names)
{
    BF_STRINGS list = {0};
    bf_strings_split(&list, names, " ");
    assert_done(bf_make_folders(folder, 0755, &err), err);
    for (size_t i = 0; i < list.count; i++) {
        BF_FREE char *path = bf_path_join(folder, list.items[i]);
        put_file(path, folder);
    }
}

/* The paths in the patch. Returns the summary. */
static char *assert_kept(struct bf_changes_request request, const char *wanted)
{
    struct bf_changes changes = make_changes(request);
    BF_PATCH patch;
    assert_done(bf_patch_load("patch", &patch, &err), err);
    BF_BUFFER paths = {0};
    for (size_t i = 0; i < patch.count; i++)
        bf_buffer_printf(&paths, "%s%s", i > 0 ? " " : "", bf_patch_file_path(&patch.files[i]));
    assert_string_equal(bf_buffer_text(&paths), wanted);
    assert_true((changes.past_limit != NULL) ==
                (changes.left_behind != NULL && strstr(changes.left_behind, "too large") != NULL));
    free(changes.past_limit);
    return changes.left_behind;
}

static void what_only_looks_changed_needs_no_git(BF_UNUSED void **state)
{
    put_files("old", "a b/c");
    copy_tree("old", "new");
    assert_int_equal(chmod("new/a", 0600), 0);
    BF_FREE char *path = bf_strdup(getenv("PATH"));
    setenv("PATH", "/nowhere", 1);
    struct bf_changes changes = make_changes((struct bf_changes_request){0});
    setenv("PATH", path, 1);
    assert_int_equal(changes.changes.entries + changes.patch.entries, 0);
    assert_null(changes.left_behind);
}

static void git_and_caches_are_counted_and_left(BF_UNUSED void **state)
{
    put_files("old", "");
    put_files("new", "main.c .env a/x.PEM .git/config b/.GIT/x git~1/x node_modules/a/b "
                     "c/__pycache__/d.pyc .env.example");
    BF_FREE char *summary =
        assert_kept((struct bf_changes_request){0}, ".env .env.example a/x.PEM main.c");
    assert_contains(summary, "5 in .git, dependencies or caches");
}

static void dependencies_come_back_as_far_as_they_were_let_in(BF_UNUSED void **state)
{
    put_files("old", "");
    put_files("new", "node_modules/fork/a node_modules/fork/node_modules/b node_modules/other/c "
                     ".venv/d .venv/__pycache__/e src/node_modules/f");
    BF_STRINGS include = {0};
    bf_strings_split(&include, "node_modules/fork .venv src", " ");
    BF_FREE char *summary =
        assert_kept((struct bf_changes_request){.include = &include},
                    ".venv/d node_modules/fork/a node_modules/fork/node_modules/b");
    assert_contains(summary, "3 in .git, dependencies or caches");
}

static void gitignore_hides_only_new_files(BF_UNUSED void **state)
{
    put_files("old", "tracked.log out/tracked");
    put_file("old/.gitignore", "*.log\nout/\n!out/never\n");
    put_files("new", "tracked.log new.log out/tracked out/never sub/keep.log sub/a.tmp z.tmp");
    put_file("new/.gitignore", "*.log\nout/\n!out/never\n");
    put_file("new/sub/.gitignore", "!keep.log\n/*.tmp\n");
    BF_FREE char *summary =
        assert_kept((struct bf_changes_request){0},
                    "out/tracked sub/.gitignore sub/keep.log tracked.log z.tmp");
    assert_contains(summary, "3 ignored by .gitignore (new.log, out/never, sub/a.tmp)");
    assert_null(assert_kept((struct bf_changes_request){.keep_ignored = true},
                            "new.log out/never out/tracked sub/.gitignore sub/a.tmp sub/keep.log "
                            "tracked.log z.tmp"));
}

static void a_protected_folder_cannot_be_replaced(BF_UNUSED void **state)
{
    put_files("old", "src/tests/a main.c");
    put_files("new", "main.c src/mine/a");
    assert_int_equal(symlink("mine", "new/src/tests"), 0);
    static const char *const spellings[] = {"tests", "tests/", "src/tests/*", "**/tests/**"};
    for (size_t i = 0; i < BF_COUNT(spellings); i++) {
        BF_STRINGS exclude = {0};
        bf_strings_add(&exclude, spellings[i]);
        BF_FREE char *summary =
            assert_kept((struct bf_changes_request){.exclude = &exclude}, "main.c src/mine/a");
        assert_contains(summary, "excluded or protected (src/tests, src/tests/a)");
    }
}

static void the_changes_blob_deletes_children_first(BF_UNUSED void **state)
{
    put_files("old", "a/b/c a.x");
    put_files("new", "a");
    struct bf_changes changes = make_changes((struct bf_changes_request){0});
    assert_done(bf_blob_unpack("blobs", changes.changes.name.hex, "out", NULL, &err), err);
    BF_BUFFER deleted = {0};
    assert_done(bf_file_read("out/deleted", 99, &deleted, &err), err);
    assert_memory_equal(deleted.data, "a.x\0a/b/c\0a/b\0a", sizeof "a.x\0a/b/c\0a/b\0a");
    assert_file("out/files/a", "new");
}

static void a_huge_file_is_named_and_left(BF_UNUSED void **state)
{
    put_files("old", "huge small");
    put_files("new", "small");
    assert_int_equal(truncate("old/huge", 300 << 20), 0);
    BF_FREE char *summary = assert_kept((struct bf_changes_request){0}, "small");
    assert_contains(summary, "1 too large for a patch (huge)");
}

static struct bf_blob raw_with_list(const char *list, size_t length, const char *file)
{
    struct bf_blob raw;
    BF_BLOB_WRITER *writer = bf_blob_writer_new("blobs", NULL);
    assert_done(bf_blob_add_bytes(writer, file, 0644, "x", 1, &err), err);
    assert_done(bf_blob_add_bytes(writer, "deleted", 0644, list, length, &err), err);
    assert_done(bf_blob_finish(writer, &raw, &err), err);
    return raw;
}

static void originals_are_never_read_outside_their_folder(BF_UNUSED void **state)
{
    put_files("outside", "private");
    put_files("old", "");
    assert_int_equal(symlink("../outside", "old/door"), 0);
    struct bf_changes changes;
    struct bf_blob raw = raw_with_list("door/private", sizeof "door/private", "files/door/new");
    struct bf_changes_request request = {.blobs = "blobs", .raw = raw.name.hex, .originals = "old"};
    BF_FREE char *summary = NULL;
    assert_done(bf_changes_make(&request, &changes, &err), err);
    summary = changes.left_behind;
    assert_int_equal(changes.patch.entries, 0);
    assert_contains(summary, "door/new");

    raw = raw_with_list("../outside/private", sizeof "../outside/private", "files/x");
    assert_int_equal(bf_changes_make(&request, &changes, &err), -1);
    assert_int_equal(err.code, BF_EINPUT);
}

static void the_wanted_originals_include_ignore_files(BF_UNUSED void **state)
{
    struct bf_blob raw = raw_with_list("gone/x", sizeof "gone/x", "files/a/b/new");
    BF_STRINGS paths = {0};
    assert_done(bf_changes_wanted("blobs", raw.name.hex, &paths, &err), err);
    BF_FREE char *joined = bf_strings_join(&paths, " ");
    assert_string_equal(joined, ".gitignore a/.gitignore a/b/.gitignore a/b/new gone/x");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(what_only_looks_changed_needs_no_git),
        scratch_test(git_and_caches_are_counted_and_left),
        scratch_test(dependencies_come_back_as_far_as_they_were_let_in),
        scratch_test(gitignore_hides_only_new_files),
        scratch_test(a_protected_folder_cannot_be_replaced),
        scratch_test(the_changes_blob_deletes_children_first),
        scratch_test(a_huge_file_is_named_and_left),
        scratch_test(originals_are_never_read_outside_their_folder),
        scratch_test(the_wanted_originals_include_ignore_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
