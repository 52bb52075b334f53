#include "bench/harness/harness.h"

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "bench/task/scripts.h"
#include "bench/task/variables.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { SHELL_SCRIPT = 2 }; /* in the argv sh -c SCRIPT NAME */

/* Returns whether it is a script for the shell. */
static bool read_command(const struct bf_section *root, const char *key, const char *before,
                         const char *name, struct bf_strings *argv)
{
    const char *script = bf_node_text(root->map, key);
    if (script == NULL) {
        bf_section_texts(root, key, argv);
        if (before != NULL && argv->count > 0)
            bf_section_fault(root, key, "is a list, which `before` cannot precede; write a string");
        return false;
    }
    if (script[strspn(script, " \t\n")] == '\0')
        return false;
    BF_FREE char *whole = before != NULL ? bf_format("%s\n%s", before, script) : bf_strdup(script);
    const char *words[] = {"/bin/sh", "-c", whole, name != NULL ? name : "harness"};
    for (size_t i = 0; i < BF_COUNT(words); i++)
        bf_strings_add(argv, words[i]);
    return true;
}

static void read_apis(const struct bf_section *root, struct bf_strings *apis)
{
    BF_STRINGS known = {0};
    for (enum bf_api api = 0; api < BF_API_COUNT; api++)
        bf_strings_add(&known, bf_api_names[api]);
    BF_FREE char *all = bf_strings_join(&known, ", ");
    bf_section_texts(root, "api", apis);
    for (size_t i = 0; i < apis->count; i++) {
        if (!bf_strings_has(&known, apis->items[i]))
            bf_section_fault(root, "api", "cannot be \"%s\"; choose from %s", apis->items[i], all);
    }
}

static void read_kit(const struct bf_section *root, struct bf_harness *out)
{
    const char *kit = bf_section_text(root, "kit");
    if (kit != NULL) {
        out->kit = bf_path_beside(out->file, kit);
        if (!bf_is_folder(out->kit))
            bf_section_fault(root, "kit",
                             "is %s, which is not a folder; the path starts at this file's folder",
                             out->kit);
    }
    struct bf_section install = bf_section_child(root, "install");
    if (install.map != NULL)
        bf_kit_recipe_read(&install, &out->install);

    const char *version = bf_section_text(root, "version");
    if (out->version == NULL)
        out->version = bf_strdup(version);
    else if (!bf_kit_has_versions(&out->install) && !bf_same(version, out->version))
        bf_problems_fault(root->problems, root->file, 0,
                          "installs no package, so there is no version to choose; leave out @%s",
                          out->version);
}

/* A shell that cannot open its script may exit as an agent that gave up does, so each trial would
 * count as a fail. Only the plain form is read: an interpreter, then a file of the kit. */
static void check_kit_script(const struct bf_section *root, const struct bf_harness *harness)
{
    static const char form[] = "^(sh|bash|python3?|node) +"
                               "(\"\\$BOXFLEET_KIT/([[:alnum:] ._/-]+)\"|"
                               "\\$BOXFLEET_KIT/([[:alnum:]._/-]+))([[:space:]]|$)";
    regex_t pattern;
    if (!harness->runs_in_shell || bf_harness_installs(harness) ||
        regcomp(&pattern, form, REG_EXTENDED) != 0)
        return;
    const char *command = harness->command.items[SHELL_SCRIPT];
    regmatch_t parts[5];
    bool is_plain = regexec(&pattern, command, BF_COUNT(parts), parts, 0) == 0;
    regfree(&pattern);
    if (!is_plain)
        return;
    regmatch_t found = parts[parts[3].rm_so >= 0 ? 3 : 4];
    BF_FREE char *name = bf_strndup(command + found.rm_so, (size_t)(found.rm_eo - found.rm_so));
    BF_FREE char *path = harness->kit != NULL ? bf_path_join(harness->kit, name) : NULL;
    struct stat status;
    if (path == NULL)
        bf_section_fault(root, "command", "runs %s from the kit; add \"kit: FOLDER\"", name);
    else if (lstat(path, &status) < 0)
        bf_section_fault(root, "command", "runs %s, which is not there; check its name", path);
}

static bool matches(const char *form, const char *text)
{
    regex_t pattern;
    if (regcomp(&pattern, form, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool found = regexec(&pattern, text, 0, NULL, 0) == 0;
    regfree(&pattern);
    return found;
}

void bf_harness_read_env(const struct bf_section *section, const struct bf_strings *passed,
                         struct bf_variables *out)
{
    static const char whole[] = "^\\$\\{[A-Za-z_][A-Za-z0-9_]*(:-[^}]*)?\\}$";
    static const char partial[] = "\\$(\\{[A-Za-z_]|[A-Z_][A-Z0-9_]+($|[^A-Za-z0-9_]))";
    size_t faults = section->problems->faults;
    bf_variables_read(section, passed, out);
    if (section->problems->faults > faults)
        return;
    struct bf_section env = bf_section_child(section, "env");
    for (size_t i = 0; env.map != NULL && i < env.map->count; i++) {
        const struct bf_node *node = &env.map->items[i];
        if (node->text != NULL && matches(partial, node->text) && !matches(whole, node->text))
            bf_section_fault(
                &env, node->key,
                "would hold its $ as plain text, since only a whole ${NAME} is read; "
                "set it in the harness's command, as in export PATH=\"/opt/bin:$PATH\"");
    }
}

static bool reads_its_arguments(const char *script)
{
    for (const char *dollar = script; (dollar = strchr(dollar, '$')) != NULL; dollar++) {
        if (strspn(dollar + (dollar[1] == '{' ? 2 : 1), "@*123456789") > 0)
            return true;
    }
    return false;
}

static int add_args(const struct bf_harness *harness, const struct bf_strings *args,
                    struct bf_strings *command, struct bf_err *err)
{
    if (args->count == 0)
        return 0;
    if (command->count == 0)
        return bf_fail(err, BF_EINPUT, "%s has no command to give args to", harness->name);
    if (harness->runs_in_shell && !reads_its_arguments(command->items[SHELL_SCRIPT])) {
        BF_FREE char *copy = bf_strdup(command->items[SHELL_SCRIPT]);
        const char *script = bf_trim(copy);
        if (strpbrk(script, "\n;&|#") != NULL)
            return bf_fail(err, BF_EINPUT,
                           "the command of %s does not say where args go; put \"$@\" there",
                           harness->file);
        BF_FREE char *longer = bf_format("%s \"$@\"", script);
        bf_replace(&command->items[SHELL_SCRIPT], longer);
    }
    bf_strings_extend(command, args);
    return 0;
}

static void read_own_args(const struct bf_section *root, struct bf_harness *out)
{
    BF_STRINGS args = {0};
    struct bf_err err;
    bf_section_texts(root, "args", &args);
    if (bf_node_text(root->map, "args") != NULL)
        bf_section_fault(root, "args", "must be a list, with one argument per item");
    else if (out->command.count > 0 && add_args(out, &args, &out->command, &err) < 0)
        bf_section_fault(root, "args", "cannot be passed: %s", err.msg);
}

static void read_abilities(const struct bf_section *root, struct bf_harness *out)
{
    out->takes_skills = bf_section_flag(root, "skills", false);
    out->without_tools = !bf_section_flag(root, "tools", true);
    const struct bf_node *mcp = bf_node_get(root->map, "mcp");
    BF_STRINGS known = {0};
    for (const char *const *name = bf_mcp_transports; *name != NULL; name++)
        bf_strings_add(&known, *name);
    if (mcp != NULL && mcp->kind == BF_NODE_FLAG) {
        if (bf_section_flag(root, "mcp", false))
            bf_strings_extend(&out->mcp, &known);
        return;
    }
    bf_section_texts(root, "mcp", &out->mcp);
    BF_FREE char *all = bf_strings_join(&known, ", ");
    for (size_t i = 0; i < out->mcp.count; i++) {
        if (!bf_strings_has(&known, out->mcp.items[i]))
            bf_section_fault(root, "mcp", "cannot be \"%s\"; write true, or choose from %s",
                             out->mcp.items[i], all);
    }
}

static void read_keys(const struct bf_section *root, const struct bf_strings *passed,
                      struct bf_harness *out)
{
    static const char *const keys[] = {"name",        "command", "kit",     "env",   "api",
                                       "version",     "summary", "install", "probe", "untested",
                                       "interactive", "before",  "extends", "args",  "mcp",
                                       "skills",      "tools",   NULL};
    bf_section_refuse_unknown(root, keys);
    out->name = bf_strdup(bf_section_text(root, "name"));
    if (out->name == NULL || *out->name == '\0')
        bf_section_fault(root, "name", "is missing; add one, such as \"name: my-agent\"");
    out->summary = bf_strdup(bf_section_text(root, "summary"));
    out->untested = bf_strdup(bf_section_text(root, "untested"));
    out->oracle = out->builtin && bf_same(out->name, "oracle");

    size_t faults = root->problems->faults;
    const char *before = bf_section_text(root, "before");
    out->runs_in_shell = read_command(root, "command", before, out->name, &out->command);
    if (out->command.count == 0 && !out->builtin && root->problems->faults == faults)
        bf_section_fault(root, "command", "is missing; add the command that starts the agent");
    (void)read_command(root, "interactive", before, out->name, &out->interactive);
    (void)read_command(root, "probe", NULL, out->name, &out->probe);
    read_apis(root, &out->apis);
    read_kit(root, out);
    if (root->problems->faults == faults)
        check_kit_script(root, out);
    bf_harness_read_env(root, passed, &out->env);
    read_own_args(root, out);
    read_abilities(root, out);
}

int bf_harness_load(const char *spec, const struct bf_strings *passed, struct bf_harness *out,
                    struct bf_problems *problems)
{
    *out = (struct bf_harness){0};
    size_t faults = problems->faults;
    BF_HARNESS_SOURCE source = {0};
    if (bf_harness_source_read(spec, &source, problems) < 0)
        return -1;
    out->file = BF_TAKE(source.file);
    out->text = BF_TAKE(source.text);
    out->version = BF_TAKE(source.version);
    out->builtin = source.builtin;
    struct bf_section root = bf_section_root(&source.document, out->file, problems);
    read_keys(&root, passed, out);
    out->install.lock_file = BF_TAKE(source.lock_file);
    if (problems->faults == faults)
        return 0;
    bf_harness_free(out);
    return -1;
}

void bf_harness_arm(const struct bf_harness *harness, struct bf_arm *arm)
{
    bf_record_init(&bf_arm_shape, arm);
    arm->name = bf_strdup(harness->name);
    arm->harness = bf_strdup(harness->name);
    arm->version = bf_strdup(harness->version);
    arm->oracle = harness->oracle;
    arm->without_tools = harness->without_tools;
    bf_strings_extend(&arm->command, &harness->command);
    bf_strings_extend(&arm->probe, &harness->probe);
    arm->env.plain = cJSON_Duplicate(harness->env.plain, true);
    arm->env.secret = cJSON_Duplicate(harness->env.secret, true);
}

int bf_harness_add_args(const struct bf_harness *harness, const struct bf_strings *args,
                        struct bf_arm *arm, struct bf_err *err)
{
    return add_args(harness, args, &arm->command, err);
}

char *bf_harness_unsuited(const struct bf_harness *harness, const struct bf_task *task)
{
    const struct bf_environment *wants = &task->environment;
    BF_FREE char *lacked = NULL;
    const char *key = "skills";
    if (wants->skills_dir != NULL && !harness->takes_skills)
        lacked = bf_strdup("skills");
    for (size_t i = 0; lacked == NULL && i < wants->mcp_server_count; i++) {
        const struct bf_mcp_server *server = &wants->mcp_servers[i];
        key = "mcp";
        if (server->name != NULL && !bf_strings_has(&harness->mcp, server->transport))
            lacked = bf_format("the MCP server %s (%s)", server->name, server->transport);
    }
    if (lacked == NULL || harness->command.count == 0)
        return NULL;
    BF_FREE char *cure = harness->builtin
                             ? bf_strdup("choose another harness")
                             : bf_format("if it can, set `%s` in %s", key, harness->file);
    return bf_format("gives the agent %s, which the harness %s cannot take; %s", lacked,
                     harness->name, cure);
}

void bf_harness_check_task(const struct bf_harness *harness, const struct bf_task *task,
                           struct bf_problems *problems)
{
    BF_FREE char *why = bf_harness_unsuited(harness, task);
    if (why == NULL)
        return;
    BF_FREE char *file = bf_format("%s/task.toml", task->path);
    bf_problems_fault(problems, file, 0,
                      "%s, or leave the task out with --exclude-task or --skip-broken", why);
}

bool bf_harness_installs(const struct bf_harness *harness)
{
    return bf_kit_source(&harness->install) != NULL;
}

/* A folder that the arm has as its kit by now is added to the installed one. */
static int install_kit(const struct bf_harness *harness, const char *blobs, struct bf_arm *arm,
                       struct bf_err *err)
{
    BF_KIT kit = {0};
    if (bf_kit_install(&harness->install, harness->version, &kit, err) < 0 ||
        (harness->kit != NULL && bf_kit_add(&kit, blobs, arm->kit, err) < 0) ||
        bf_kit_share(&kit, blobs, err) < 0)
        return bf_wrap(err, "the kit of %s", harness->name);
    if (bf_kit_has_versions(&harness->install) || harness->version == NULL)
        bf_replace(&arm->version, kit.version);
    bf_replace(&arm->kit, kit.blob);
    return 0;
}

char *bf_harness_hash(const struct bf_harness *harness, const char *kit)
{
    const char *texts[] = {harness->text, kit};
    return bf_hash_texts(texts, BF_COUNT(texts));
}

int bf_harness_pack(const struct bf_harness *harness, const char *blobs, struct bf_arm *arm,
                    struct bf_err *err)
{
    static const struct bf_mending mending = {.line_ends = true, .modes = true};
    if (harness->kit != NULL && bf_pack_mended(blobs, harness->kit, &mending, &arm->kit, err) < 0)
        return -1;
    if (bf_harness_installs(harness) && install_kit(harness, blobs, arm, err) < 0)
        return -1;
    free(arm->hash);
    arm->hash = bf_harness_hash(harness, arm->kit);
    return 0;
}

void bf_harness_free(struct bf_harness *harness)
{
    free(harness->name);
    free(harness->version);
    free(harness->summary);
    free(harness->untested);
    free(harness->file);
    free(harness->text);
    free(harness->kit);
    bf_strings_free(&harness->command);
    bf_strings_free(&harness->interactive);
    bf_strings_free(&harness->probe);
    bf_strings_free(&harness->apis);
    bf_strings_free(&harness->mcp);
    bf_kit_recipe_free(&harness->install);
    bf_variables_free(&harness->env);
    *harness = (struct bf_harness){0};
}
