#include "bench/harness/harness.h"
#include "base/table.h"
#include "base/text.h"
#include "bench/kit/lock.h"
#include "cli/command.h"
#include "cli/run/harness_test.h"

#include <string.h>

static cJSON *describe(const struct bf_harness *harness)
{
    BF_KIT kit = {0};
    struct bf_err absent;
    if (bf_harness_installs(harness))
        (void)bf_kit_find(&harness->install, harness->version, &kit, &absent);
    cJSON *json = cJSON_CreateObject();
    bf_json_set_text(json, "name", harness->name);
    bf_json_set_text(json, "version", kit.version != NULL ? kit.version : harness->version);
    bf_json_set_flag(json, "installed", !bf_harness_installs(harness) || kit.blob != NULL);
    bf_json_set_text(json, "kit", kit.blob);
    BF_JSON *locks = bf_kit_locks_read(&harness->install, &absent);
    bf_json_set_flag(json, "locked", bf_kit_locks_find(locks, harness->version) != NULL);
    cJSON *apis = bf_json_set(json, "api", cJSON_CreateArray());
    for (size_t i = 0; i < harness->apis.count; i++)
        cJSON_AddItemToArray(apis, cJSON_CreateString(harness->apis.items[i]));
    cJSON *mcp = bf_json_set(json, "mcp", cJSON_CreateArray());
    for (size_t i = 0; i < harness->mcp.count; i++)
        cJSON_AddItemToArray(mcp, cJSON_CreateString(harness->mcp.items[i]));
    bf_json_set_flag(json, "skills", harness->takes_skills);
    bf_json_set_text(json, "summary", harness->summary);
    bf_json_set_text(json, "untested", harness->untested);
    return json;
}

static const char *text_or(const cJSON *json, const char *key, const char *fallback)
{
    return bf_json_text(json, key) != NULL ? bf_json_text(json, key) : fallback;
}

static void add_row(struct bf_table *table, const struct bf_harness *harness, const cJSON *json)
{
    BF_FREE char *apis = bf_strings_join(&harness->apis, ", ");
    const char *kit = !bf_harness_installs(harness)     ? "-"
                      : bf_json_flag(json, "installed") ? "installed"
                                                        : "installs on first use";
    bf_table_cell(table, "%s", harness->name);
    bf_table_cell(table, "%s", text_or(json, "version", "-"));
    bf_table_cell(table, "%s", kit);
    bf_table_cell(table, "%s", *apis != '\0' ? apis : "-");
    bf_table_cell(table, "%s%s%s", text_or(json, "summary", ""),
                  harness->untested != NULL ? "; never run: " : "", text_or(json, "untested", ""));
}

static int install(struct bf_harness *harness, struct bf_err *err)
{
    if (!bf_harness_installs(harness))
        return 0;
    BF_KIT kit = {0};
    if (bf_kit_install(&harness->install, harness->version, &kit, err) < 0)
        return bf_wrap(err, "the kit of %s", harness->name);
    bf_replace(&harness->version, kit.version);
    return 0;
}

static int list(const struct bf_strings *specs, bool installs, bool json, struct bf_err *err)
{
    BF_JSON *document = cJSON_CreateObject();
    cJSON *rows = bf_json_set(document, "harnesses", cJSON_CreateArray());
    BF_TABLE table = {.align = "lllll"};
    bf_table_heading(&table, "name|version|kit|API|about");
    for (size_t i = 0; i < specs->count; i++) {
        BF_HARNESS harness = {0};
        BF_PROBLEMS problems = {0};
        (void)bf_harness_load(specs->items[i], NULL, &harness, &problems);
        if (bf_problems_show(&problems, err) < 0 || (installs && install(&harness, err) < 0))
            return -1;
        cJSON *described = describe(&harness);
        cJSON_AddItemToArray(rows, described);
        add_row(&table, &harness, described);
    }
    if (json)
        bf_cli_print_json(document);
    else
        bf_table_print(&table, stdout);
    return BF_EXIT_DONE;
}

static int show(const char *spec, bool json, struct bf_err *err)
{
    BF_HARNESS checked = {0};
    BF_HARNESS_SOURCE source = {0};
    BF_PROBLEMS problems = {0};
    if (bf_harness_load(spec, NULL, &checked, &problems) == 0)
        (void)bf_harness_source_read(spec, &source, &problems);
    if (bf_problems_show(&problems, err) < 0)
        return -1;
    if (json) {
        BF_JSON *keys = bf_node_json(&source.document);
        if (checked.version != NULL)
            bf_json_set_text(keys, "version", checked.version);
        bf_cli_print_json(keys);
        return BF_EXIT_DONE;
    }
    BF_FREE char *text = bf_harness_source_print(&source);
    BF_FREE char *printable = bf_text_printable(text, strlen(text));
    (void)fputs(printable, stdout);
    return BF_EXIT_DONE;
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const struct bf_strings *words = &arguments->words;
    const char *verb = words->count > 0 ? words->items[0] : "ls";
    bool installs = bf_same(verb, "install");
    if ((bf_same(verb, "show") || bf_same(verb, "test")) && words->count != 2)
        return bf_fail(err, BF_EINPUT, "name one harness, as in `boxfleet harness %s codex`", verb);
    if (bf_same(verb, "test"))
        return bf_harness_test(arguments, words->items[1], err);
    for (const struct bf_option *option = bf_harness_test_options; option->name != NULL; option++)
        if (bf_arguments_has(arguments, option->name))
            return bf_fail(err, BF_EINPUT, "--%s is only for `harness test`", option->name);
    if (bf_same(verb, "show"))
        return show(words->items[1], bf_cli_wants_json(arguments), err);
    if (!installs && !bf_same(verb, "ls"))
        return bf_fail(err, BF_EINPUT,
                       "unknown subcommand \"%s\"; use `harness ls`, `show`, `test` or `install`",
                       verb);
    BF_STRINGS specs = {0};
    for (size_t i = 1; i < words->count; i++)
        bf_strings_add(&specs, words->items[i]);
    if (specs.count == 0 && installs)
        return bf_fail(err, BF_EINPUT, "name the harness, as in `boxfleet harness install codex`");
    if (specs.count == 0)
        bf_harness_builtins(&specs);
    return list(&specs, installs, bf_cli_wants_json(arguments), err);
}

const struct bf_command bf_command_harness = {
    .name = "harness",
    .topic = BF_TOPIC_SETUP,
    .usage = "ls [H...]\nshow H\ntest H [options]\ninstall H[@VERSION]...",
    .summary = "list the built-in harnesses, show or test one, or install a kit",
    .details =
        "H is a built-in name or a harness file. `ls` checks the files that you name. `show`\n"
        "prints the file with everything that it inherits through `extends`. `install` installs\n"
        "a kit ahead of its first use; the version `latest` is the newest in the package index.\n"
        "`test` runs the harness on this machine against a scripted model, with no key or\n"
        "registry, and says whether it started, called a tool, saw the result and stopped.",
    .examples = "boxfleet harness ls\n"
                "boxfleet harness ls ./my-agent.yaml\n"
                "boxfleet harness show codex\n"
                "boxfleet harness test ./my-agent.yaml\n"
                "boxfleet harness install codex@latest",
    .options = {bf_harness_test_options},
    .max_words = BF_ANY_WORDS,
    .run = run,
};
