/* A temporary folder for a test, and short ways to fill and read it. */
#pragma once

#include "check.h"

#include "base/files.h"

#include <stdlib.h>
#include <unistd.h>

#define assert_done(call, err)                                                                     \
    do {                                                                                           \
        if ((call) < 0)                                                                            \
            fail_msg("%s", (err).msg);                                                             \
    } while (0)

/* A cmocka test that runs with a new, empty working directory. */
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

static inline int scratch_enter(void **state)
{
    char *path = bf_strdup("/tmp/boxfleet-test-XXXXXX");
    *state = path;
    return mkdtemp(path) != NULL ? chdir(path) : -1;
}

static inline int scratch_leave(void **state)
{
    BF_FREE char *path = *state;
    struct bf_err err;
    return chdir("/") < 0 ? -1 : bf_remove_tree(path, &err);
}

static inline void put_bytes(const char *path, const void *bytes, size_t length)
{
    struct bf_err err;
    BF_FREE char *parent = bf_path_parent(path);
    assert_done(bf_make_folders(parent, 0755, &err), err);
    assert_done(bf_file_write(path, bytes, length, 0644, &err), err);
}

static inline void put_file(const char *path, const char *text)
{
    put_bytes(path, text, strlen(text));
}

static inline void assert_file(const char *path, const char *text)
{
    struct bf_err err;
    BF_BUFFER contents = {0};
    assert_done(bf_file_read(path, 1 << 24, &contents, &err), err);
    assert_string_equal(bf_buffer_text(&contents), text);
}

static inline size_t count_names(const char *folder)
{
    struct bf_err err;
    BF_STRINGS names = {0};
    assert_done(bf_list_folder(folder, &names, &err), err);
    return names.count;
}
