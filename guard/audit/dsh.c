/* DeepSeek Harness. It is confined by default, and reads nothing from the project. Its patch files
 * are lists of rows, and a higher file's row replaces the config of the row with the same id. */
#include "guard/audit/settings.h"

#include "base/files.h"
#include "base/text.h"

#include <stdlib.h>

#define FULL_ACCESS "danger-full-access"
#define PATCH_FILE "cordis.patch.yml"

struct dsh {
    struct bf_harness_settings *settings;
    const char *home;
    struct bf_settings_file user_settings;
    struct bf_settings_file *patches; /* one for each profile, then the one for all */
    size_t patch_count;
    bool is_off;
    bool is_unknown;
};

static const cJSON *find_row(const cJSON *rows, const char *id)
{
    const cJSON *row, *found = NULL;
    cJSON_ArrayForEach(row, rows)
        if (bf_same(bf_json_text(row, "id"), id) && bf_json_get(row, "config") != NULL)
            found = row;
    return found;
}

static void judge_mode(struct dsh *dsh, const char *mode, const char *key, const char *file_name)
{
    bool is_off = bf_same(mode, FULL_ACCESS);
    bool is_unknown = bf_same(mode, BF_COMPUTED_VALUE);
    dsh->is_off |= is_off;
    dsh->is_unknown |= is_unknown;
    for (int guard = BF_SAFEGUARD_SANDBOX; guard <= BF_SAFEGUARD_APPROVAL; guard++)
        if (is_off || is_unknown)
            bf_settings_note(dsh->settings, guard, false, "%s is %s in %s", key,
                             is_off ? FULL_ACCESS : "computed by !!js, which cannot be graded,",
                             file_name);
}

/* Any profile may be the one that is started, so the weakest counts. */
static void judge_row(struct dsh *dsh, const char *id, const char *key)
{
    BF_FREE char *shown = bf_format("%s of the row %s", key, id);
    for (size_t i = dsh->patch_count; i-- > 0;) {
        const cJSON *config = bf_json_get(find_row(dsh->patches[i].root, id), "config");
        if (config == NULL)
            continue;
        judge_mode(dsh, cJSON_IsString(config) ? config->valuestring : bf_json_text(config, key),
                   shown, dsh->patches[i].name);
        if (i == dsh->patch_count - 1)
            return;
    }
}

static void read_confinement(struct dsh *dsh)
{
    const char *key = "permission.defaultPreset";
    judge_mode(dsh, cJSON_GetStringValue(bf_settings_get(dsh->user_settings.root, key)), key,
               dsh->user_settings.name);
    judge_row(dsh, "permission", "defaultPreset");
    judge_row(dsh, "sandbox-policy", "mode");
    if (dsh->settings->files.count > 0)
        judge_mode(dsh, getenv("DSH_PERMISSION_MODE"), "DSH_PERMISSION_MODE", "the environment");
    dsh->settings->skips_approvals = dsh->is_off;
    if (dsh->is_off || dsh->is_unknown)
        return;
    bf_settings_note_default(dsh->settings, BF_SAFEGUARD_SANDBOX,
                             "no file turns off the sandbox, which is on");
    bf_settings_note_default(dsh->settings, BF_SAFEGUARD_APPROVAL,
                             "no file turns off approvals, which are on");
}

static bool is_disabled(const struct dsh *dsh, const cJSON *inserted)
{
    const char *id = bf_json_text(inserted, "id");
    bool is_off = bf_json_flag(inserted, "disabled");
    for (size_t i = 0; id != NULL && i < dsh->patch_count; i++) {
        const cJSON *row;
        cJSON_ArrayForEach(row, dsh->patches[i].root)
            if (bf_same(bf_json_text(row, "id"), id) && bf_json_get(row, "disabled") != NULL)
                is_off = !cJSON_IsFalse(bf_json_get(row, "disabled"));
    }
    return is_off;
}

/* A row of a hooks plugin names a file of hooks in Claude Code's or Codex's format. */
static void read_hooks_row(const struct dsh *dsh, const cJSON *row, const char *patch_name)
{
    struct bf_harness_settings *settings = dsh->settings;
    const char *plugin = bf_json_text(row, "name");
    const char *path = bf_json_text(bf_json_get(row, "config"), "configPath");
    if (plugin == NULL || !bf_starts_with(plugin, "@deepseek-ai/dsh-hooks-") || path == NULL ||
        is_disabled(dsh, row))
        return;
    const char *folder = path[0] == '/'               ? ""
                         : bf_starts_with(path, "~/") ? settings->places->home
                                                      : settings->places->project;
    size_t broken_before = settings->broken_files;
    struct bf_settings_file file =
        bf_settings_load(settings, folder, path + (bf_starts_with(path, "~/") ? 2 : 0));
    if (file.root == NULL && settings->broken_files == broken_before)
        bf_settings_warn(settings, "the configPath of the hooks in %s names no file", patch_name);
    bf_settings_note_hooks(settings, &file);
    bf_settings_files_free(&file, 1);
}

static void read_hooks(const struct dsh *dsh)
{
    for (size_t i = 0; i < dsh->patch_count; i++) {
        const cJSON *row, *inserted;
        cJSON_ArrayForEach(row, dsh->patches[i].root)
            cJSON_ArrayForEach(inserted, bf_json_get(row, "insert"))
                read_hooks_row(dsh, inserted, dsh->patches[i].name);
    }
}

static void load_patches(struct dsh *dsh)
{
    BF_FREE char *profiles = bf_path_join(dsh->home, "profiles");
    BF_STRINGS names = {0};
    struct bf_err ignored;
    bf_list_folder(profiles, &names, &ignored);
    for (size_t i = 0; i <= names.count; i++) {
        BF_FREE char *folder =
            i < names.count ? bf_path_join(profiles, names.items[i]) : bf_strdup(dsh->home);
        struct bf_settings_file file = bf_settings_load(dsh->settings, folder, PATCH_FILE);
        *BF_APPEND(dsh->patches, dsh->patch_count) = file;
    }
}

static void read_settings(struct bf_harness_settings *settings)
{
    BF_FREE char *home = bf_settings_folder(settings, "DSH_HOME", ".dsh");
    struct dsh dsh = {.settings = settings, .home = home};
    dsh.user_settings = bf_settings_load(settings, home, "settings.yaml");
    load_patches(&dsh);

    BF_FREE char *project = bf_path_join(settings->places->project, ".dsh");
    struct bf_settings_file unread = {0};
    if (!bf_same(project, home))
        unread = bf_settings_load(settings, project, "settings.yaml");
    if (unread.root != NULL)
        bf_settings_warn(settings, "it does not read a project's %s; use ~/.dsh/" PATCH_FILE,
                         unread.name);

    read_confinement(&dsh);
    read_hooks(&dsh);
    bf_settings_files_free(&unread, 1);
    bf_settings_files_free(&dsh.user_settings, 1);
    bf_settings_files_free(dsh.patches, dsh.patch_count);
    free(dsh.patches);
}

#define CONFINE "replace " FULL_ACCESS " with workspace-write, and leave DSH_PERMISSION_MODE unset"
#define HOOKS_ROW                                                                                  \
    "in ~/.dsh/" PATCH_FILE ", add - insert: [{id: hooks, name: "                                  \
    "'@deepseek-ai/dsh-hooks-claude-code', config: {configPath: FILE}}], and in that file "

const struct bf_audited_harness bf_audited_dsh = {
    .name = "dsh",
    .read = read_settings,
    .cures =
        {
            [BF_SAFEGUARD_SANDBOX] = CONFINE,
            [BF_SAFEGUARD_APPROVAL] = CONFINE,
            [BF_SAFEGUARD_HOOK_BEFORE] =
                HOOKS_ROW "\"hooks\": {\"PreToolUse\": " BF_SAMPLE_HOOK "}",
            [BF_SAFEGUARD_HOOK_AFTER] = HOOKS_ROW "\"hooks\": {\"Stop\": " BF_SAMPLE_HOOK "}",
        },
};
