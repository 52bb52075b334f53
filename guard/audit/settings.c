#include "guard/audit/settings.h"

#include "base/document.h"
#include "base/files.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

char *bf_settings_folder(const struct bf_harness_settings *settings, const char *variable,
                         const char *name)
{
    const char *value = getenv(variable);
    return value != NULL && value[0] != '\0' ? bf_strdup(value)
                                             : bf_path_join(settings->places->home, name);
}

static const char *inside(const char *folder, const char *path)
{
    size_t length = strlen(folder);
    return bf_starts_with(path, folder) && path[length] == '/' ? path + length + 1 : NULL;
}

char *bf_settings_shown(const struct bf_harness_settings *settings, const char *path)
{
    const char *in_project = inside(settings->places->project, path);
    const char *in_home = inside(settings->places->home, path);
    if (in_home != NULL && (in_project == NULL || in_home >= in_project))
        return bf_format("~/%s", in_home);
    return bf_strdup(in_project != NULL ? in_project : path);
}

static void mark_computed(struct bf_node *node)
{
    if (node->kind == BF_NODE_TEXT && node->tag != NULL && strstr(node->tag, "js") != NULL)
        bf_replace(&node->text, BF_COMPUTED_VALUE);
    for (size_t i = 0; i < node->count; i++)
        mark_computed(&node->items[i]);
}

/* A parser's own message can quote the file, so only its line is kept. */
static cJSON *parse(const char *name, const struct bf_buffer *text, long *line, const char **format)
{
    struct bf_err err;
    if (!bf_ends_with(name, ".toml") && !bf_ends_with(name, ".yml") &&
        !bf_ends_with(name, ".yaml")) {
        *format = "JSON, which has no comments or trailing commas";
        BF_JSON *json = bf_json_parse(bf_buffer_text(text), text->length, &err);
        *line = json != NULL ? 1 : strtol(err.msg + strlen("line "), NULL, 10);
        return cJSON_IsObject(json) ? BF_TAKE(json) : NULL;
    }
    bool is_toml = bf_ends_with(name, ".toml");
    *format = is_toml ? "TOML" : "YAML";
    BF_NODE root = {0};
    int status = bf_document_parse(is_toml ? BF_TOML : BF_YAML, bf_buffer_text(text), text->length,
                                   &root, &err);
    *line = root.line;
    mark_computed(&root);
    return status == 0 ? bf_node_json(&root) : NULL;
}

struct bf_settings_file bf_settings_load(struct bf_harness_settings *settings, const char *folder,
                                         const char *name)
{
    BF_FREE char *path = bf_path_join(folder, name);
    if (!bf_is_file(path))
        return (struct bf_settings_file){0};
    BF_FREE char *shown = bf_settings_shown(settings, path);
    if (!bf_strings_has(&settings->files, shown))
        bf_strings_add(&settings->files, shown);

    BF_BUFFER text = {0};
    struct bf_err err;
    if (bf_file_read_text(path, BF_DOCUMENT_MAX_BYTES, &text, &err) < 0) {
        bf_settings_warn(settings, "%s; it earns no points", err.msg);
    } else {
        long line;
        const char *format;
        cJSON *root = parse(name, &text, &line, &format);
        if (root != NULL)
            return (struct bf_settings_file){BF_TAKE(shown), root};
        bf_settings_warn(settings, "%s:%ld: not valid %s; the file earns no points", shown, line,
                         format);
    }
    settings->broken_files++;
    return (struct bf_settings_file){0};
}

void bf_settings_files_free(struct bf_settings_file *files, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(files[i].name);
        cJSON_Delete(files[i].root);
        files[i] = (struct bf_settings_file){0};
    }
}

const cJSON *bf_settings_get(const cJSON *root, const char *key)
{
    BF_STRINGS parts = {0};
    bf_strings_split(&parts, key, ".");
    for (size_t i = 0; i < parts.count; i++) {
        /* Of a key that JSON repeats, the harnesses take the last, and cJSON the first. */
        const cJSON *parent = cJSON_IsObject(root) ? root : NULL;
        const cJSON *item;
        root = NULL;
        cJSON_ArrayForEach(item, parent)
            if (bf_same(item->string, parts.items[i]))
                root = item;
    }
    return root;
}

const cJSON *bf_settings_highest(const struct bf_settings_file *files, size_t count,
                                 const char *key, const char **file_name)
{
    while (count-- > 0) {
        const cJSON *value = bf_settings_get(files[count].root, key);
        if (value != NULL) {
            *file_name = files[count].name;
            return value;
        }
    }
    return NULL;
}

static void add_line(struct bf_strings *list, const char *harness, const char *fmt, va_list args)
{
    BF_FREE char *text = bf_vformat(fmt, args);
    BF_FREE char *line = bf_format("%s: %s", harness, text);
    if (!bf_strings_has(list, line))
        bf_strings_add(list, line);
}

void bf_settings_note(struct bf_harness_settings *settings, enum bf_safeguard guard, bool holds,
                      const char *fmt, ...)
{
    settings->findings[guard].holds |= holds;
    va_list args;
    va_start(args, fmt);
    add_line(&settings->findings[guard].evidence, settings->harness->name, fmt, args);
    va_end(args);
}

void bf_settings_note_default(struct bf_harness_settings *settings, enum bf_safeguard guard,
                              const char *what)
{
    if (settings->broken_files > 0)
        bf_settings_note(settings, guard, false, "not known, since a file does not parse");
    else
        bf_settings_note(settings, guard, true, "%s by default", what);
}

void bf_settings_warn(struct bf_harness_settings *settings, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    add_line(settings->warnings, settings->harness->name, fmt, args);
    va_end(args);
}

static bool has_text(const cJSON *object, const char *key)
{
    const char *text = bf_json_text(object, key);
    return text != NULL && text[strspn(text, " \t\n")] != '\0';
}

/* A group with no hooks in it, or a hook with nothing to run, does nothing. */
static bool has_hook(const cJSON *groups)
{
    const cJSON *group, *hook;
    cJSON_ArrayForEach(group, groups)
        cJSON_ArrayForEach(hook, bf_json_get(group, "hooks"))
            if (has_text(hook, "command") || has_text(hook, "prompt") || has_text(hook, "url"))
                return true;
    return false;
}

bool bf_settings_note_hooks(struct bf_harness_settings *settings,
                            const struct bf_settings_file *file)
{
    static const char *const keys[] = {"hooks.PreToolUse", "hooks.PostToolUse", "hooks.Stop"};
    bool has_any = false;
    for (size_t i = 0; i < BF_COUNT(keys); i++) {
        if (!has_hook(bf_settings_get(file->root, keys[i])))
            continue;
        bf_settings_note(settings, i == 0 ? BF_SAFEGUARD_HOOK_BEFORE : BF_SAFEGUARD_HOOK_AFTER,
                         true, "%s in %s", keys[i], file->name);
        has_any = true;
    }
    return has_any;
}

void bf_settings_add_absolute_rule(struct bf_harness_settings *settings, const char *pattern)
{
    BF_STRINGS rule = {0};
    if (bf_starts_with(pattern, "~/"))
        bf_strings_addf(&rule, "%s%s", settings->places->home, pattern + 1);
    else
        bf_strings_add(&rule, pattern);
    bf_globs_add(&settings->unreadable_absolute, &rule);
}

bool bf_settings_deny_reading(struct bf_harness_settings *settings, const char *path)
{
    BF_FREE char *absolute = bf_path_join(settings->places->project, path);
    return bf_globs_cover(&settings->unreadable, path, false) ||
           bf_globs_cover(&settings->unreadable_absolute, absolute + 1, false);
}

void bf_harness_settings_free(struct bf_harness_settings *settings)
{
    bf_strings_free(&settings->files);
    for (size_t i = 0; i < BF_SAFEGUARD_COUNT; i++)
        bf_strings_free(&settings->findings[i].evidence);
    bf_globs_free(&settings->unreadable);
    bf_globs_free(&settings->unreadable_absolute);
}
