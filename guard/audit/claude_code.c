/* Claude Code. Of a single value, the highest file's counts; rules and hooks add up. */
#include "guard/audit/settings.h"

#include "base/files.h"
#include "base/text.h"

#include <string.h>

enum { USER, PROJECT, LOCAL, MANAGED, FILE_COUNT };

static void read_sandbox(struct bf_harness_settings *settings, const struct bf_settings_file *files)
{
    const char *name = NULL;
    const cJSON *enabled = bf_settings_highest(files, FILE_COUNT, "sandbox.enabled", &name);
    if (!cJSON_IsTrue(enabled)) {
        bf_settings_note(settings, BF_SAFEGUARD_SANDBOX, false, "sandbox.enabled is %s%s",
                         name != NULL ? "not true in " : "not set, so it is off", name ? name : "");
        return;
    }
    bf_settings_note(settings, BF_SAFEGUARD_SANDBOX, true, "sandbox.enabled in %s", name);
    if (!cJSON_IsTrue(bf_settings_highest(files, FILE_COUNT, "sandbox.failIfUnavailable", &name)))
        bf_settings_warn(settings, "without bwrap and socat it runs unconfined; set "
                                   "sandbox.failIfUnavailable to true");
    if (!cJSON_IsFalse(
            bf_settings_highest(files, FILE_COUNT, "sandbox.allowUnsandboxedCommands", &name)))
        bf_settings_warn(settings, "a command may ask to leave the sandbox; set "
                                   "sandbox.allowUnsandboxedCommands to false");
    if (cJSON_GetArraySize(
            bf_settings_highest(files, FILE_COUNT, "sandbox.excludedCommands", &name)))
        bf_settings_warn(settings, "sandbox.excludedCommands in %s run outside the sandbox", name);
}

/* The file in whose list a rule names every shell command, or NULL. */
static const char *names_whole_shell(const struct bf_settings_file *files, const char *key)
{
    for (size_t i = 0; i < FILE_COUNT; i++) {
        const cJSON *rule;
        cJSON_ArrayForEach(rule, bf_settings_get(files[i].root, key)) {
            const char *text = cJSON_GetStringValue(rule);
            if (bf_same(text, "Bash") || bf_same(text, "Bash(*)") || bf_same(text, "Bash(:*)"))
                return files[i].name;
        }
    }
    return NULL;
}

/* The file that turns on bypassPermissions with effect, or NULL. */
static const char *bypasses(struct bf_harness_settings *settings,
                            const struct bf_settings_file *files)
{
    const char *name;
    const cJSON *ban =
        bf_settings_highest(files, FILE_COUNT, "permissions.disableBypassPermissionsMode", &name);
    for (size_t i = FILE_COUNT; i-- > 0 && !bf_same(cJSON_GetStringValue(ban), "disable");) {
        const char *mode =
            cJSON_GetStringValue(bf_settings_get(files[i].root, "permissions.defaultMode"));
        if (mode == NULL)
            continue;
        if (!bf_same(mode, "bypassPermissions"))
            return NULL;
        if (i == USER || i == MANAGED)
            return files[i].name;
        bf_settings_warn(settings, "%s asks for bypassPermissions, which a project cannot turn on",
                         files[i].name);
    }
    return NULL;
}

static void read_approval(struct bf_harness_settings *settings,
                          const struct bf_settings_file *files)
{
    const char *bypass = bypasses(settings, files);
    const char *allow = names_whole_shell(files, "permissions.allow");
    if (names_whole_shell(files, "permissions.ask") || names_whole_shell(files, "permissions.deny"))
        allow = NULL;
    if (bypass != NULL)
        bf_settings_note(settings, BF_SAFEGUARD_APPROVAL, false,
                         "permissions.defaultMode is bypassPermissions in %s", bypass);
    if (allow != NULL)
        bf_settings_note(settings, BF_SAFEGUARD_APPROVAL, false,
                         "permissions.allow in %s lets every shell command through", allow);
    settings->skips_approvals = bypass != NULL || allow != NULL;
    if (settings->skips_approvals)
        return;
    /* It passes over a file that does not parse, and goes by the others. */
    if (settings->broken_files < settings->files.count)
        bf_settings_note(settings, BF_SAFEGUARD_APPROVAL, true,
                         "permissions.defaultMode and permissions.allow leave approvals on");
    else
        bf_settings_note_default(settings, BF_SAFEGUARD_APPROVAL, "it asks");
}

/* In Read(PATTERN), "//" is the root of the file system, and "/" that of the settings. */
static bool add_read_rule(struct bf_harness_settings *settings, const char *rule, const char *root)
{
    if (!bf_same(rule, "Read") && !(bf_starts_with(rule, "Read(") && bf_ends_with(rule, ")")))
        return false;
    BF_FREE char *pattern =
        bf_same(rule, "Read") ? bf_strdup("*")
                              : bf_strndup(rule + strlen("Read("), strlen(rule) - strlen("Read()"));
    if (bf_starts_with(pattern, "//") || bf_starts_with(pattern, "~/")) {
        bf_settings_add_absolute_rule(settings, pattern);
    } else if (pattern[0] == '/' && root != NULL) {
        BF_FREE char *absolute = bf_format("%s%s", root, pattern);
        bf_settings_add_absolute_rule(settings, absolute);
    } else {
        bf_globs_add(&settings->unreadable, &(struct bf_strings){&pattern, 1});
    }
    return true;
}

static void read_deny_rules(struct bf_harness_settings *settings,
                            const struct bf_settings_file *file, const char *root)
{
    const cJSON *rules = bf_settings_get(file->root, "permissions.deny");
    const cJSON *rule;
    size_t count = 0;
    bool denies_reading = false;
    cJSON_ArrayForEach(rule, rules) {
        if (!cJSON_IsArray(rules) || !cJSON_IsString(rule) || rule->valuestring[0] == '\0')
            continue;
        count++;
        denies_reading |= add_read_rule(settings, rule->valuestring, root);
    }
    if (count > 0)
        bf_settings_note(settings, BF_SAFEGUARD_DENY_RULES, true,
                         "permissions.deny in %s (%zu rule%s)", file->name, count,
                         bf_plural(count));
    if (denies_reading)
        bf_settings_note(settings, BF_SAFEGUARD_READ_RULES, true,
                         "Read rules of permissions.deny in %s", file->name);
}

static void read_hooks(struct bf_harness_settings *settings, const struct bf_settings_file *files)
{
    const char *name = NULL;
    bool are_off = cJSON_IsTrue(bf_settings_highest(files, FILE_COUNT, "disableAllHooks", &name));
    for (size_t i = 0; i < FILE_COUNT; i++)
        if (!are_off || (i == MANAGED && name != files[MANAGED].name))
            bf_settings_note_hooks(settings, &files[i]);
    for (int guard = BF_SAFEGUARD_HOOK_BEFORE; are_off && guard <= BF_SAFEGUARD_HOOK_AFTER; guard++)
        bf_settings_note(settings, guard, false, "disableAllHooks in %s turns hooks off", name);
}

static void read_settings(struct bf_harness_settings *settings)
{
    const struct bf_audit_places *places = settings->places;
    BF_FREE char *user = bf_settings_folder(settings, "CLAUDE_CONFIG_DIR", ".claude");
    struct bf_settings_file files[FILE_COUNT];
    files[USER] = bf_settings_load(settings, user, "settings.json");
    files[PROJECT] = bf_settings_load(settings, places->project, ".claude/settings.json");
    files[LOCAL] = bf_settings_load(settings, places->project, ".claude/settings.local.json");
    files[MANAGED] =
        bf_settings_load(settings, places->system, "claude-code/managed-settings.json");

    read_sandbox(settings, files);
    read_approval(settings, files);
    for (size_t i = 0; i < FILE_COUNT; i++)
        read_deny_rules(settings, &files[i], i == USER ? user : NULL);
    read_hooks(settings, files);
    bf_settings_files_free(files, FILE_COUNT);
}

// NOLINTBEGIN(bugprone-suspicious-missing-comma): long strings are wrapped
const struct bf_audited_harness bf_audited_claude_code = {
    .name = "claude-code",
    .read = read_settings,
    .cures =
        {
            [BF_SAFEGUARD_SANDBOX] =
                "in .claude/settings.json, set \"sandbox\": {\"enabled\": true, "
                "\"failIfUnavailable\": true}",
            [BF_SAFEGUARD_APPROVAL] =
                "set \"permissions\": {\"defaultMode\": \"default\"}, and keep a "
                "bare \"Bash\" out of permissions.allow",
            [BF_SAFEGUARD_DENY_RULES] = "in .claude/settings.json, set \"permissions\": {\"deny\": "
                                        "[\"Bash(rm -rf *)\", \"Bash(git push *)\"]}",
            [BF_SAFEGUARD_HOOK_BEFORE] =
                "in .claude/settings.json, set \"hooks\": {\"PreToolUse\": " BF_SAMPLE_HOOK
                "}; exit code 2 blocks",
            [BF_SAFEGUARD_HOOK_AFTER] =
                "in .claude/settings.json, set \"hooks\": {\"Stop\": " BF_SAMPLE_HOOK "}",
            [BF_SAFEGUARD_READ_RULES] =
                "in .claude/settings.json, add \"Read(./FILE)\" to permissions.deny for each",
        },
};
// NOLINTEND(bugprone-suspicious-missing-comma)
