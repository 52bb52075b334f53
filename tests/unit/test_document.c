#include "check.h"

#include "base/document.h"
#include "base/files.h"
#include "base/section.h"
#include "base/text.h"

#include <glob.h>

#define TOML_CASES "/usr/share/gocode/src/github.com/BurntSushi/toml/internal/toml-test/tests"

static struct bf_node parse(enum bf_format format, const char *text)
{
    struct bf_node root;
    struct bf_err err;
    if (bf_document_parse(format, text, strlen(text), &root, &err) < 0)
        fail_msg("line %d: %s", root.line, err.msg);
    return root;
}

static void assert_tree(enum bf_format format, const char *text, const char *json)
{
    BF_NODE root = parse(format, text);
    BF_JSON *tree = bf_node_json(&root);
    BF_FREE char *printed = bf_json_print(tree);
    assert_string_equal(printed, json);
}

static void assert_refused(enum bf_format format, const char *text, int line, const char *part)
{
    struct bf_node root;
    struct bf_err err;
    assert_int_equal(bf_document_parse(format, text, strlen(text), &root, &err), -1);
    assert_contains(err.msg, part);
    assert_int_equal(root.line, line);
}

static char *repeated(const char *before, const char *piece, size_t times, const char *after)
{
    BF_BUFFER text = {0};
    bf_buffer_add_text(&text, before);
    for (size_t i = 0; i < times; i++)
        bf_buffer_add_text(&text, piece);
    bf_buffer_add_text(&text, after);
    return bf_buffer_take(&text);
}

static void both_formats_give_one_tree_in_file_order(BF_UNUSED void **state)
{
    const char *json = "{\"z\":1,\"a\":[true,\"x\",0.5],\"t\":{\"k\":\"7\"}}";
    assert_tree(BF_YAML, "z: 1\na: [true, x, 0.5]\nt:\n  k: '7'\n", json);
    assert_tree(BF_TOML, "z = 1\na = [true, 'x', 0.5]\n[t]\nk = '7'\n", json);
    assert_tree(BF_YAML, "# nothing\n", "{}");
    assert_tree(BF_TOML, "", "{}");
    assert_tree(BF_YAML, "---\na: no\nb: ~\nc: 0x10\n---\n",
                "{\"a\":\"no\",\"b\":null,\"c\":\"0x10\"}");
}

static void nodes_keep_their_line_and_spelling(BF_UNUSED void **state)
{
    BF_NODE yaml = parse(BF_YAML, "\nversion: 1.10\nlist:\n  - a\n  - !!js 12\n");
    assert_string_equal(bf_node_text(&yaml, "version"), "1.10");
    const struct bf_node *list = bf_node_get(&yaml, "list");
    assert_int_equal(list->line, 3);
    assert_int_equal(list->items[1].line, 5);
    assert_int_equal(list->items[1].kind, BF_NODE_TEXT);
    assert_contains(list->items[1].tag, "js");

    BF_NODE toml = parse(BF_TOML, "\n[a.b]\n\nbig = 9007199254740993\nday = 2026-01-02\n");
    const struct bf_node *table = bf_node_get(bf_node_get(&toml, "a"), "b");
    assert_int_equal(table->line, 2);
    assert_int_equal(bf_node_get(table, "big")->line, 4);
    assert_string_equal(bf_node_text(table, "big"), "9007199254740993");
    assert_string_equal(bf_node_text(table, "day"), "2026-01-02");
}

static void aliases_and_merges_are_expanded(BF_UNUSED void **state)
{
    assert_tree(BF_YAML, "a: &a {x: 1, y: 2}\nb: &b {y: 3, z: 4}\nc: {<<: [*a, *b], x: 0}\n",
                "{\"a\":{\"x\":1,\"y\":2},\"b\":{\"y\":3,\"z\":4},"
                "\"c\":{\"x\":0,\"y\":2,\"z\":4}}");
}

static void faults_name_their_line_and_cure(BF_UNUSED void **state)
{
    assert_refused(BF_YAML, "a: 1\nb: 2\na: 3\n", 3, "also on line 1");
    assert_refused(BF_YAML, "a:\n\tb: 1\n", 2, "not tabs");
    assert_refused(BF_YAML, "a: 1\nb: echo x: y\n", 2, "quote a value");
    assert_refused(BF_YAML, "a: 1\nb: caf\xe9 x\n", 2, "UTF-8");
    assert_refused(BF_YAML, "a:\u00a0x\nb: 1\n", 2, "no-break space");
    assert_refused(BF_YAML, "```yaml\na: 1\n```\n", 1, "remove the lines");
    assert_refused(BF_YAML, "a: &x [*x]\n", 1, "a complete anchor");
    assert_refused(BF_YAML, "a: 1\n---\nb: 2\n", 2, "second YAML document");
    assert_refused(BF_YAML, "a: 1\n<<: 2\n", 2, "<< takes a map");
    assert_refused(BF_TOML, "a = 1\nb = \n", 2, "not valid TOML");
    assert_refused(BF_TOML, "a = 1\na = 2\n", 2, "redefine");
}

static void limits_hold(BF_UNUSED void **state)
{
    BF_FREE char *deep = repeated("a: ", "[", 100000, "");
    assert_refused(BF_YAML, deep, 1, "levels of nesting");
    BF_FREE char *dotted = repeated("", "a.", BF_DOCUMENT_MAX_DOTS, "a = 1");
    assert_refused(BF_TOML, dotted, 1, "levels of nesting");
    BF_FREE char *more_dotted = repeated("", "a.", BF_DOCUMENT_MAX_DOTS + 1, "a = 1");
    assert_refused(BF_TOML, more_dotted, 0, "dots");
    BF_FREE char *large = repeated("#", "x", BF_DOCUMENT_MAX_BYTES, "");
    assert_refused(BF_YAML, large, 0, "4 MiB");

    BF_BUFFER laughs = {0};
    bf_buffer_add_text(&laughs, "[&a0 [x, x]");
    for (int i = 1; i < 40; i++)
        bf_buffer_printf(&laughs, ", &a%d [*a%d, *a%d]", i, i - 1, i - 1);
    bf_buffer_add_text(&laughs, "]");
    assert_refused(BF_YAML, laughs.data, 1, "what aliases repeat");
    BF_FREE char *long_text = repeated("[&a ", "x", 1 << 20, "");
    BF_FREE char *echoes = repeated(long_text, ", *a", 1000, "]");
    assert_refused(BF_YAML, echoes, 1, "what aliases repeat");
}

/* Returns how many files there were. */
static size_t run_toml_cases(const char *folder, bool valid)
{
    BF_FREE char *top = bf_format(TOML_CASES "/%s/*.toml", folder);
    BF_FREE char *nested = bf_format(TOML_CASES "/%s/*/*.toml", folder);
    BF_AUTO(globfree) glob_t found = {0};
    (void)glob(top, 0, NULL, &found);
    (void)glob(nested, GLOB_APPEND, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        BF_BUFFER text = {0};
        BF_NODE root = {0};
        struct bf_err err;
        assert_int_equal(bf_file_read(path, BF_DOCUMENT_MAX_BYTES, &text, &err), 0);
        bool read =
            bf_document_parse(BF_TOML, bf_buffer_text(&text), text.length, &root, &err) == 0;
        bool after_toml_1_0 = bf_ends_with(path, "/escape-esc.toml");
        if (read != (valid && !after_toml_1_0))
            fail_msg("%s was %s", path, read ? "accepted" : err.msg);
    }
    return found.gl_pathc;
}

static void the_toml_test_suite_passes(BF_UNUSED void **state)
{
    if (!bf_is_folder(TOML_CASES))
        skip();
    assert_true(run_toml_cases("valid", true) >= 100);
    assert_true(run_toml_cases("invalid", false) >= 200);
}

static void a_section_names_every_fault_and_reads_on(BF_UNUSED void **state)
{
    static const char *const keys[] = {"count", "flag", "names", "table", NULL};
    BF_NODE root = parse(BF_YAML, "count: many\nflag: Yes\nnames: [a, {b: c}]\ntable: 1\nflg: 1\n");
    BF_PROBLEMS problems = {0};
    struct bf_section section = bf_section_root(&root, "f.yaml", &problems);
    BF_STRINGS names = {0};
    assert_near(bf_section_number(&section, "count", 0, 9, 7), 7, 0);
    assert_true(bf_section_flag(&section, "flag", false));
    bf_section_texts(&section, "names", &names);
    assert_int_equal(names.count, 1);
    assert_null(bf_section_child(&section, "table").map);
    bf_section_refuse_unknown(&section, keys);

    assert_int_equal(problems.faults, 4);
    assert_contains(problems.items[0].text, "f.yaml:1: count must be a number from 0 to 9");
    assert_contains(problems.items[1].text, "f.yaml:3: names must be text");
    assert_contains(problems.items[2].text, "f.yaml:4: table must be a table");
    assert_contains(problems.items[3].text, "f.yaml:5: unknown key flg; did you mean flag?");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_formats_give_one_tree_in_file_order),
        cmocka_unit_test(nodes_keep_their_line_and_spelling),
        cmocka_unit_test(aliases_and_merges_are_expanded),
        cmocka_unit_test(faults_name_their_line_and_cure),
        cmocka_unit_test(limits_hold),
        cmocka_unit_test(the_toml_test_suite_passes),
        cmocka_unit_test(a_section_names_every_fault_and_reads_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
