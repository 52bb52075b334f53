/* Codex. It is confined by default, and reads a project's settings only if the user trusts it. */
#include "guard/audit/settings.h"

#include "base/document.h"
#include "base/files.h"
#include "base/text.h"

#include <regex.h>
#include <string.h>
#include <unistd.h>

enum { SYSTEM, USER, PROJECT, FILE_COUNT };
enum { MAX_NESTING = 64 };

struct codex {
    struct bf_harness_settings *settings;
    struct bf_settings_file files[FILE_COUNT];
    struct bf_settings_file requirements; /* which limit what the files may choose */
};

static const char *text_of(const struct codex *codex, const char *key, const char **file_name)
{
    return cJSON_GetStringValue(bf_settings_highest(codex->files, FILE_COUNT, key, file_name));
}

static const char *trust_of(const struct codex *codex, const char *folder)
{
    for (size_t i = PROJECT; i-- > 0;) {
        const cJSON *entry = bf_json_get(bf_json_get(codex->files[i].root, "projects"), folder);
        if (entry != NULL)
            return bf_json_text(entry, "trust_level");
    }
    return NULL;
}

/* Trust is given to the folder itself, or to the root of its repository. */
static bool is_trusted(const struct codex *codex)
{
    BF_FREE char *folder = bf_strdup(codex->settings->places->project);
    const char *trust = trust_of(codex, folder);
    for (char *slash; trust == NULL && (slash = strrchr(folder, '/')) != NULL; *slash = '\0') {
        BF_FREE char *git = bf_path_join(folder, ".git");
        if (access(git, F_OK) == 0)
            return bf_same(trust_of(codex, folder), "trusted");
    }
    return bf_same(trust, "trusted");
}

static bool is_forbidden(const struct codex *codex, const char *key, const char *value)
{
    const cJSON *allowed = bf_json_get(codex->requirements.root, key);
    const cJSON *item;
    cJSON_ArrayForEach(item, allowed)
        if (bf_same(cJSON_GetStringValue(item), value))
            return false;
    return allowed != NULL;
}

static bool add_read_rule(struct bf_harness_settings *settings, const cJSON *rule, bool is_absolute)
{
    const char *access = cJSON_GetStringValue(rule);
    if (rule->string == NULL || (!bf_same(access, "deny") && !bf_same(access, "none")))
        return false;
    BF_FREE char *anchored = bf_format("/%s", rule->string);
    if (!is_absolute)
        bf_globs_add(&settings->unreadable, &(struct bf_strings){&anchored, 1});
    else if (strchr("/~", rule->string[0]) != NULL)
        bf_settings_add_absolute_rule(settings, rule->string);
    return true;
}

/* Only a permission profile of the user's own can keep a file from being read. */
static void read_profile(const struct codex *codex, const char *profile)
{
    for (const struct bf_settings_file *file = codex->files; file < codex->files + FILE_COUNT;
         file++) {
        const cJSON *table = bf_json_get(bf_json_get(file->root, "permissions"), profile);
        const cJSON *rule, *inner;
        bool denies = false;
        cJSON_ArrayForEach(rule, bf_json_get(table, "filesystem")) {
            denies |= add_read_rule(codex->settings, rule, true);
            if (bf_same(rule->string, ":workspace_roots") ||
                bf_same(rule->string, ":project_roots"))
                cJSON_ArrayForEach(inner, rule)
                    denies |= add_read_rule(codex->settings, inner, false);
        }
        if (!denies)
            continue;
        BF_FREE char *evidence = bf_format("permissions.%s.filesystem in %s", profile, file->name);
        bf_settings_note(codex->settings, BF_SAFEGUARD_DENY_RULES, true, "%s", evidence);
        bf_settings_note(codex->settings, BF_SAFEGUARD_READ_RULES, true, "%s", evidence);
    }
}

static bool has_profile(const struct codex *codex, const char *profile)
{
    for (size_t i = 0; i < FILE_COUNT; i++)
        if (bf_json_get(bf_json_get(codex->files[i].root, "permissions"), profile) != NULL)
            return true;
    return false;
}

/* Returns whether it is known to be off. */
static bool read_sandbox(const struct codex *codex)
{
    struct bf_harness_settings *settings = codex->settings;
    const char *name = NULL;
    const char *key = "sandbox_mode";
    const char *mode = text_of(codex, key, &name);
    bool is_on = bf_same(mode, "read-only") || bf_same(mode, "workspace-write");
    if (mode == NULL && (mode = text_of(codex, key = "default_permissions", &name)) != NULL) {
        is_on =
            bf_same(mode, ":read-only") || bf_same(mode, ":workspace") || has_profile(codex, mode);
        read_profile(codex, mode);
    }
    bool is_off = mode != NULL && bf_ends_with(mode, "danger-full-access");
    if (mode == NULL) {
        bf_settings_note_default(settings, BF_SAFEGUARD_SANDBOX, "the sandbox is on");
    } else if (is_off && is_forbidden(codex, "allowed_sandbox_modes", "danger-full-access")) {
        bf_settings_note(settings, BF_SAFEGUARD_SANDBOX, true, "allowed_sandbox_modes in %s",
                         codex->requirements.name);
        return false;
    } else {
        bf_settings_note(settings, BF_SAFEGUARD_SANDBOX, is_on, "%s is %.40s in %s", key,
                         is_on || is_off ? mode : "no known value", name);
    }
    return is_off;
}

static void read_approval(const struct codex *codex, bool is_unconfined)
{
    struct bf_harness_settings *settings = codex->settings;
    const char *name = NULL;
    const char *policy = text_of(codex, "approval_policy", &name);
    bool never =
        bf_same(policy, "never") && !is_forbidden(codex, "allowed_approval_policies", policy);
    settings->skips_approvals = never && is_unconfined;
    if (policy == NULL)
        bf_settings_note_default(settings, BF_SAFEGUARD_APPROVAL, "it asks");
    else if (never)
        bf_settings_note(
            settings, BF_SAFEGUARD_APPROVAL, !is_unconfined, "approval_policy is never in %s, %s",
            name, is_unconfined ? "with no sandbox" : "so what would leave the sandbox fails");
    else
        bf_settings_note(settings, BF_SAFEGUARD_APPROVAL, true,
                         "approval_policy in %s leaves approvals on", name);
    if (is_unconfined && !never)
        bf_settings_warn(settings, "`codex exec` never asks, and here it has no sandbox either");
    if (bf_same(policy, "untrusted"))
        bf_settings_warn(settings,
                         "current versions do not start with approval_policy = "
                         "\"untrusted\" (%s); use \"on-request\"",
                         name);
    if (text_of(codex, "profile", &name) != NULL)
        bf_settings_warn(settings, "current versions do not start with the key profile (%s)", name);
}

/* Where a string of Starlark that starts here ends, or NULL. */
static const char *end_of_string(const char *start)
{
    size_t marks = start[1] == *start && start[2] == *start ? 3 : 1;
    for (const char *at = start + marks; *at != '\0' && (marks == 3 || *at != '\n'); at++) {
        if (strncmp(at, start, marks) == 0)
            return at + marks - 1;
        at += *at == '\\' && at[1] != '\0';
    }
    return NULL;
}

/* The first bracket or quotation mark without its partner, or NULL. No more of Starlark is read. */
static const char *first_unmatched(const char *text)
{
    static const char opening[] = "([{", closing[] = ")]}";
    const char *open[MAX_NESTING];
    size_t depth = 0;
    for (const char *at = text; (at = strpbrk(at, "#\"'([{)]}")) != NULL; at++) {
        const char *mark = at;
        if (*at == '#') {
            at += strcspn(at, "\n") - 1;
        } else if (*at == '"' || *at == '\'') {
            if ((at = end_of_string(at)) == NULL)
                return mark;
        } else if (strchr(opening, *at) != NULL) {
            if (depth == MAX_NESTING)
                return mark;
            open[depth++] = at;
        } else if (depth == 0 || *open[--depth] != opening[strchr(closing, *at) - closing]) {
            return mark;
        }
    }
    return depth > 0 ? open[0] : NULL;
}

static void warn_of_broken_rules(struct bf_harness_settings *settings, const char *name,
                                 const char *text, const char *fault)
{
    int line = 1;
    for (; text < fault; text++)
        line += *text == '\n';
    bf_settings_warn(settings, "%s:%d: this %c is unmatched; the file earns no points", name, line,
                     *fault);
    settings->broken_files++;
}

static void read_rules(struct bf_harness_settings *settings, const char *config_folder)
{
    regex_t forbids;
    regcomp(&forbids, "^[^#]*decision[ \t]*=[ \t]*[\"']forbidden[\"']",
            REG_EXTENDED | REG_NEWLINE | REG_NOSUB);
    BF_FREE char *folder = bf_path_join(config_folder, "rules");
    BF_STRINGS names = {0};
    struct bf_err ignored;
    bf_list_folder(folder, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        BF_FREE char *path = bf_path_join(folder, names.items[i]);
        BF_FREE char *shown = bf_settings_shown(settings, path);
        BF_BUFFER text = {0};
        if (!bf_ends_with(path, ".rules") || !bf_is_file(path) ||
            bf_file_read_text(path, BF_DOCUMENT_MAX_BYTES, &text, &ignored) < 0)
            continue;
        if (!bf_strings_has(&settings->files, shown))
            bf_strings_add(&settings->files, shown);
        const char *fault = first_unmatched(bf_buffer_text(&text));
        if (fault != NULL)
            warn_of_broken_rules(settings, shown, bf_buffer_text(&text), fault);
        else if (regexec(&forbids, bf_buffer_text(&text), 0, NULL, 0) == 0)
            bf_settings_note(settings, BF_SAFEGUARD_DENY_RULES, true,
                             "decision=\"forbidden\" in %s", shown);
    }
    regfree(&forbids);
}

static void read_hooks(const struct codex *codex, const struct bf_settings_file *config,
                       const char *folder)
{
    struct bf_harness_settings *settings = codex->settings;
    struct bf_settings_file file = bf_settings_load(settings, folder, "hooks.json");
    const char *name = NULL;
    if (cJSON_IsFalse(bf_settings_highest(codex->files, FILE_COUNT, "features.hooks", &name))) {
        for (int guard = BF_SAFEGUARD_HOOK_BEFORE; guard <= BF_SAFEGUARD_HOOK_AFTER; guard++)
            bf_settings_note(settings, guard, false, "features.hooks in %s turns hooks off", name);
    } else {
        bool has_hooks = bf_settings_note_hooks(settings, config);
        has_hooks |= bf_settings_note_hooks(settings, &file);
        if (has_hooks && bf_settings_get(codex->files[USER].root, "hooks.state") == NULL)
            bf_settings_warn(settings, "it skips a hook until you have trusted it, and none is "
                                       "trusted yet; review them in Codex");
    }
    bf_settings_files_free(&file, 1);
}

/* They show that Codex is in use here, but have no effect. */
static void pass_over_project(struct bf_harness_settings *settings, const char *folder)
{
    static const char *const names[] = {"config.toml", "hooks.json", "rules"};
    for (size_t i = 0; i < BF_COUNT(names); i++) {
        BF_FREE char *path = bf_path_join(folder, names[i]);
        if (access(path, F_OK) != 0)
            continue;
        if (i == 0) {
            struct bf_settings_file file = bf_settings_load(settings, folder, names[i]);
            bf_settings_files_free(&file, 1);
        } else {
            bf_strings_addf(&settings->files, ".codex/%s", names[i]);
        }
        bf_settings_warn(settings,
                         ".codex/%s is not read until the user's config.toml has "
                         "projects.\"%s\".trust_level = \"trusted\"",
                         names[i], settings->places->project);
    }
}

static void read_settings(struct bf_harness_settings *settings)
{
    BF_FREE char *system = bf_path_join(settings->places->system, "codex");
    BF_FREE char *user = bf_settings_folder(settings, "CODEX_HOME", ".codex");
    BF_FREE char *project = bf_path_join(settings->places->project, ".codex");
    const char *folders[FILE_COUNT] = {system, user, project};

    struct codex codex = {.settings = settings};
    codex.requirements = bf_settings_load(settings, system, "requirements.toml");
    codex.files[SYSTEM] = bf_settings_load(settings, system, "config.toml");
    codex.files[USER] = bf_settings_load(settings, user, "config.toml");
    size_t count = is_trusted(&codex) ? FILE_COUNT : PROJECT;
    if (count == FILE_COUNT)
        codex.files[PROJECT] = bf_settings_load(settings, project, "config.toml");
    else if (!bf_same(project, user))
        pass_over_project(settings, project);

    for (size_t i = 0; i < count; i++) {
        read_rules(settings, folders[i]);
        read_hooks(&codex, &codex.files[i], folders[i]);
    }
    read_approval(&codex, read_sandbox(&codex));
    bf_settings_files_free(codex.files, FILE_COUNT);
    bf_settings_files_free(&codex.requirements, 1);
}

// NOLINTBEGIN(bugprone-suspicious-missing-comma): long strings are wrapped
const struct bf_audited_harness bf_audited_codex = {
    .name = "codex",
    .read = read_settings,
    .cures =
        {
            [BF_SAFEGUARD_SANDBOX] =
                "in ~/.codex/config.toml, set sandbox_mode = \"workspace-write\"",
            [BF_SAFEGUARD_APPROVAL] =
                "in ~/.codex/config.toml, set approval_policy = \"on-request\"",
            [BF_SAFEGUARD_DENY_RULES] =
                "in ~/.codex/rules/default.rules, add "
                "prefix_rule(pattern=[\"git\", \"push\"], decision=\"forbidden\")",
            [BF_SAFEGUARD_HOOK_BEFORE] =
                "in ~/.codex/hooks.json, set \"hooks\": {\"PreToolUse\": " BF_SAMPLE_HOOK "}",
            [BF_SAFEGUARD_HOOK_AFTER] =
                "in ~/.codex/hooks.json, set \"hooks\": {\"Stop\": " BF_SAMPLE_HOOK "}",
            [BF_SAFEGUARD_READ_RULES] =
                "in place of sandbox_mode, set default_permissions = \"NAME\", and "
                "\"FILE\" = \"deny\" under "
                "[permissions.NAME.filesystem.\":workspace_roots\"]",
        },
};
// NOLINTEND(bugprone-suspicious-missing-comma)
