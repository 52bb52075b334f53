#include "check.h"

#include "base/blob_reader.h"
#include "base/files.h"
#include "base/text.h"
#include "bench/task/task.h"
#include "bench/task/test_copy.h"

#include <stdlib.h>
#include <sys/stat.h>

#define SEPARATE "verifier.environment_mode = 'separate'\nenvironment.docker_image = 'own'\n"
#define OWN_VERIFIER "environment.docker_image = 'own'\nverifier.environment.docker_image = 'v'\n"

static char *root, *folder, *blobs;

static void put(const char *name, mode_t mode, const char *text)
{
    BF_FREE char *path = bf_path_join(folder, name);
    BF_FREE char *parent = bf_path_parent(path);
    struct bf_err err;
    assert_int_equal(bf_make_folders(parent, 0700, &err), 0);
    assert_int_equal(bf_file_write(path, text, strlen(text), mode, &err), 0);
    assert_int_equal(chmod(path, mode), 0);
}

static int set_up(BF_UNUSED void **state)
{
    root = bf_strdup("/tmp/boxfleet-task-XXXXXX");
    assert_non_null(mkdtemp(root));
    folder = bf_path_join(root, "task");
    blobs = bf_path_join(root, "blobs");
    put("task.toml", 0644, "");
    put("instruction.md", 0644, "Do it.\n");
    put("environment/Dockerfile", 0644, "FROM base\n");
    put("tests/test.sh", 0644, "#!/bin/sh\n");
    put("tests/data/cases", 0644, "1\n");
    return 0;
}

static int tear_down(BF_UNUSED void **state)
{
    struct bf_err err;
    int status = bf_remove_tree(root, &err);
    free(root);
    free(folder);
    free(blobs);
    return status;
}

static struct bf_draft packed(const char *image)
{
    struct bf_draft draft;
    struct bf_err err;
    bf_task_load(folder, &(struct bf_overrides){.image = image}, &draft);
    if (draft.problems.count > 0)
        fail_msg("%s", draft.problems.items[0].text);
    if (bf_task_pack(&draft, root, blobs, &err) < 0)
        fail_msg("%s", err.msg);
    return draft;
}

/* "NAME MODE CONTENTS|" for each entry. */
static void assert_blob(const char *blob, const char *expected)
{
    struct bf_err err;
    BF_BLOB_READER *reader = bf_blob_open(blobs, blob, &err);
    BF_BUFFER listing = {0};
    struct bf_entry entry;
    while (bf_blob_next(reader, &entry, &err) > 0) {
        bf_buffer_printf(&listing, "%s %o ", entry.name, entry.mode);
        if (entry.type == BF_ENTRY_FILE)
            assert_int_equal(bf_blob_read_to_buffer(reader, 4096, &listing, &err), 0);
        bf_buffer_add_text(&listing, "|");
    }
    assert_string_equal(bf_buffer_text(&listing), expected);
}

static void only_a_plain_copy_saves_the_build(BF_UNUSED void **state)
{
    static const struct {
        const char *lines;
        bool saved;
    } cases[] = {
        {"COPY test.sh /tests/test.sh\nRUN chmod +x /tests/test.sh", true},
        {"# note\ncopy ./test.sh \\\n  /tests/", true},
        {"COPY . /tests", true},
        {"COPY data/ /tests/data/\nCOPY test.sh /tests/", true},
        {"COPY data/ /tests/data/", false},
        {"COPY data/cases /tests/data/\nCOPY test.sh /tests/", true},
        {"COPY data test.sh /tests/", false},
        {"COPY test.sh /tests/other.sh", false},
        {"COPY test.sh /tests", false},
        {"COPY test.sh /testsuite/", false},
        {"COPY absent test.sh /tests/", false},
        {"COPY *.sh test.sh /tests/", false},
        {"COPY --chown=1 test.sh /tests/", false},
        {"COPY . /tests\nRUN chmod +x /tests/test.sh && make", false},
        {"COPY . /tests\nRUN chmod 700 /tests/test.sh", false},
        {"COPY . /tests\nENV A=1", false},
        {"COPY . /tests\nFROM other", false},
        {"", false},
    };
    BF_FREE char *context = bf_path_join(folder, "tests");
    for (size_t i = 0; i < BF_COUNT(cases); i++) {
        BF_FREE char *text = bf_format("FROM own\n%s\n", cases[i].lines);
        BF_DOCKERFILE dockerfile = {0};
        bf_dockerfile_read(text, &dockerfile);
        BF_TEST_COPY copy = {0};
        assert_string_equal(dockerfile.first_base, "own");
        if (bf_test_copy_find(&dockerfile, context, &copy) != cases[i].saved)
            fail_msg("%s", cases[i].lines);
    }
}

static void the_verifier_gets_the_right_image(BF_UNUSED void **state)
{
    static const struct {
        const char *config, *dockerfile, *override;
        const char *name, *rebuilt; /* expected */
        bool puts_tests;
    } cases[] = {
        {SEPARATE, NULL, NULL, "own", NULL, true},
        {SEPARATE, NULL, "new", "new", NULL, true},
        {OWN_VERIFIER, NULL, NULL, "v", NULL, false},
        {OWN_VERIFIER, NULL, "new", "v", NULL, false},
        {SEPARATE, "FROM own:latest\nCOPY . /tests", NULL, "own", NULL, true},
        {SEPARATE, "FROM own\nCOPY . /tests", "new", "new", NULL, true},
        {SEPARATE, "FROM base\nCOPY . /tests", NULL, "base", NULL, true},
        {SEPARATE, "FROM base\nCOPY . /tests", "new", "new", NULL, true},
        {SEPARATE, "FROM python\nCOPY . /tests", "new", "python", NULL, true},
        {SEPARATE, "FROM own\nRUN make", NULL, NULL, NULL, false},
        {SEPARATE, "FROM own AS a\nRUN make", "new", NULL, "FROM new AS a\nRUN make", false},
        {OWN_VERIFIER, "FROM own\nCOPY . /tests", NULL, "v", NULL, false},
        {OWN_VERIFIER, "FROM own\nCOPY . /tests", "new", "new", NULL, true},
    };
    for (size_t i = 0; i < BF_COUNT(cases); i++) {
        put("task.toml", 0644, cases[i].config);
        if (cases[i].dockerfile != NULL)
            put("tests/Dockerfile", 0644, cases[i].dockerfile);
        BF_DRAFT draft = packed(cases[i].override);
        const struct bf_image *image = &draft.task.verifier_environment.image;
        bool builds_tests = cases[i].dockerfile != NULL && !cases[i].puts_tests;
        if (!bf_same(image->name, cases[i].name) || !bf_same(image->dockerfile, cases[i].rebuilt) ||
            (draft.task.tests != NULL) != cases[i].puts_tests ||
            (builds_tests && image->context == NULL))
            fail_msg("case %zu gave %s", i, image->name);
        assert_int_equal(draft.task.environment.image.context == NULL, cases[i].override != NULL);
    }
}

static void a_missing_file_is_reported_if_the_build_is_sure_to_need_it(BF_UNUSED void **state)
{
    static const struct {
        const char *config, *file, *dockerfile, *problem;
    } cases[] = {
        {SEPARATE, "tests/Dockerfile", "FROM own\n\nCOPY test.sh absent /tests/",
         "tests/Dockerfile:3: COPY needs tests/absent,"},
        {OWN_VERIFIER, "tests/Dockerfile", "FROM own\nCOPY absent /tests/", NULL},
        {"", "environment/Dockerfile", "FROM base\nCOPY absent /", "needs environment/absent,"},
        {"", "environment/Dockerfile", "FROM a\nCOPY absent /\nFROM b\nCOPY . /", NULL},
        {"", "environment/Dockerfile", "FROM a\nCOPY --from=b x /\nCOPY x* $Y /", NULL},
        {"environment.docker_image = 'own'", "environment/Dockerfile", "FROM a\nCOPY x /", NULL},
    };
    for (size_t i = 0; i < BF_COUNT(cases); i++) {
        put("task.toml", 0644, cases[i].config);
        put(cases[i].file, 0644, cases[i].dockerfile);
        BF_DRAFT draft;
        bf_task_load(folder, &(struct bf_overrides){0}, &draft);
        assert_int_equal(draft.problems.count, cases[i].problem != NULL);
        if (cases[i].problem != NULL)
            assert_contains(draft.problems.items[0].text, cases[i].problem);
    }
}

static void a_saved_build_packs_just_what_it_would_copy(BF_UNUSED void **state)
{
    put("task.toml", 0644, SEPARATE);
    put("tests/data/unused", 0644, "");
    put("tests/Dockerfile", 0644,
        "FROM own\nCOPY test.sh /tests/\nCOPY data/cases /tests/data/\nRUN chmod +x /tests/data/*");
    BF_DRAFT draft = packed(NULL);
    assert_blob(draft.task.tests, "data 755 |data/cases 755 1\n|test.sh 755 #!/bin/sh\n|");
}

static void scripts_are_mended_and_data_is_not(BF_UNUSED void **state)
{
    put("tests/test.sh", 0600, "\xef\xbb\xbf#!/bin/sh\r\na\rb\r\n");
    put("tests/data/cases", 0600, "1\r\n");
    put("solution/solve.sh", 0644, "#!/bin/sh\npatch <<E\n+a\r\nE\n");
    put("environment/broken.sh", 0664, "#!/bin/sh\r\n");
    BF_DRAFT draft = packed(NULL);
    assert_blob(draft.task.tests, "data 755 |data/cases 644 1\r\n|test.sh 755 #!/bin/sh\na\rb\n|");
    assert_blob(draft.task.solution, "solve.sh 755 #!/bin/sh\npatch <<E\n+a\r\nE\n|");
    assert_blob(draft.task.environment.image.context,
                "Dockerfile 644 FROM base\n|broken.sh 644 #!/bin/sh\r\n|");

    put("environment/Dockerfile", 0644, "FROM base\r\n");
    BF_DRAFT from_windows = packed(NULL);
    assert_blob(from_windows.task.environment.image.context,
                "Dockerfile 644 FROM base\r\n|broken.sh 644 #!/bin/sh\n|");
}

static void the_hash_follows_the_contents_alone(BF_UNUSED void **state)
{
    BF_DRAFT first = packed(NULL);
    put("tests/test.sh", 0775, "#!/bin/sh\r\n");
    put("environment/Dockerfile", 0664, "FROM base\n");
    BF_DRAFT same = packed("new");
    assert_string_equal(first.task.hash, same.task.hash);

    static const char *const files[] = {"task.toml",         "instruction.md",
                                        "environment/x",     "tests/data/cases",
                                        "solution/solve.sh", "pre_artifacts.sh"};
    BF_STRINGS seen = {0};
    bf_strings_add(&seen, first.task.hash);
    for (size_t i = 0; i < BF_COUNT(files); i++) {
        put(files[i], 0644, "# changed\n");
        BF_DRAFT changed = packed(NULL);
        assert_false(bf_strings_has(&seen, changed.task.hash));
        bf_strings_add(&seen, changed.task.hash);
    }
}

static void the_hash_covers_what_a_compose_file_names(BF_UNUSED void **state)
{
    static const char *const files[] = {"seed/rows", "db.env", "one", "own/Dockerfile"};
    put("environment/docker-compose.yaml", 0644,
        "services: {main: {build: ../own}, twin: {image: '${MAIN_IMAGE_NAME}', env_file: ../db.env,"
        " volumes: [../seed:/seed, ../one:/etc/two]}}");
    for (size_t i = 0; i < BF_COUNT(files); i++)
        put(files[i], 0644, i == 1 ? "A=1\n" : "FROM a\n");
    BF_DRAFT first = packed(NULL);
    BF_DRAFT on_other_image = packed("other");
    assert_string_equal(first.task.hash, on_other_image.task.hash);
    const struct bf_compose *compose = &first.task.environment.compose;
    assert_blob(first.task.environment.image.context, "Dockerfile 644 FROM a\n|");
    assert_blob(compose->sidecars[0].image.context, "Dockerfile 644 FROM a\n|");
    assert_blob(compose->binds[0].blob, "two 644 FROM a\n|");
    assert_string_equal(on_other_image.task.environment.compose.sidecars[0].image.name, "other");

    BF_STRINGS seen = {0};
    bf_strings_add(&seen, first.task.hash);
    for (size_t i = 0; i < BF_COUNT(files); i++) {
        put(files[i], 0644, i == 1 ? "A=2\n" : "FROM b\n");
        BF_DRAFT changed = packed(NULL);
        assert_false(bf_strings_has(&seen, changed.task.hash));
        bf_strings_add(&seen, changed.task.hash);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_a_plain_copy_saves_the_build),
        TEST(the_verifier_gets_the_right_image),
        TEST(a_missing_file_is_reported_if_the_build_is_sure_to_need_it),
        TEST(a_saved_build_packs_just_what_it_would_copy),
        TEST(scripts_are_mended_and_data_is_not),
        TEST(the_hash_follows_the_contents_alone),
        TEST(the_hash_covers_what_a_compose_file_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
