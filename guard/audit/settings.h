/* What a harness's settings come to, and the tools with which each harness's reader finds out. */
#pragma once

#include "base/globs.h"
#include "base/json.h"

/* Whether a guard is in place, and the files and keys that say so, or say why not. */
struct bf_finding {
    bool holds;
    struct bf_strings evidence;
};

enum bf_safeguard {
    BF_SAFEGUARD_SANDBOX,
    BF_SAFEGUARD_APPROVAL,
    BF_SAFEGUARD_DENY_RULES,
    BF_SAFEGUARD_HOOK_BEFORE,
    BF_SAFEGUARD_HOOK_AFTER,
    BF_SAFEGUARD_READ_RULES, /* judged by bf_settings_deny_reading */
    BF_SAFEGUARD_COUNT
};

struct bf_audit_places {
    const char *project;
    const char *home;
    const char *system;
};

struct bf_harness_settings {
    const struct bf_audited_harness *harness;
    const struct bf_audit_places *places;
    struct bf_strings *warnings;

    struct bf_strings files; /* that it has, read or not; with none, the harness does not count */
    size_t broken_files;
    bool skips_approvals; /* unlike a failed BF_SAFEGUARD_APPROVAL, this is known for certain */
    struct bf_finding findings[BF_SAFEGUARD_COUNT];
    struct bf_globs unreadable;          /* relative to the project */
    struct bf_globs unreadable_absolute; /* relative to / */
};

struct bf_audited_harness {
    const char *name;
    void (*read)(struct bf_harness_settings *settings);
    const char *cures[BF_SAFEGUARD_COUNT]; /* the exact setting; NULL if it has none */
};

#define BF_SAMPLE_HOOK "[{\"hooks\": [{\"type\": \"command\", \"command\": \"YOUR CHECK\"}]}]"

extern const struct bf_audited_harness bf_audited_claude_code, bf_audited_codex, bf_audited_dsh;

/* A file that was read. Zeroed is one that is absent or broken. */
struct bf_settings_file {
    char *name; /* as it is shown */
    cJSON *root;
};

/* In a YAML file, stands for a value that is computed at start. */
#define BF_COMPUTED_VALUE "!!js"

/* Reads JSON, TOML or YAML, by the name's ending. One that does not parse is reported. */
struct bf_settings_file bf_settings_load(struct bf_harness_settings *settings, const char *folder,
                                         const char *name);
void bf_settings_files_free(struct bf_settings_file *files, size_t count);
/* The variable's value, or else that name in the user's home. The caller frees it. */
char *bf_settings_folder(const struct bf_harness_settings *settings, const char *variable,
                         const char *name);
/* Relative to the project, or with ~ for the user's home. The caller frees it. */
char *bf_settings_shown(const struct bf_harness_settings *settings, const char *path);

/* The value at a dotted key, or NULL. */
const cJSON *bf_settings_get(const cJSON *root, const char *key);
/* The same from the last of the files that sets it, whose name goes to *file_name. */
const cJSON *bf_settings_highest(const struct bf_settings_file *files, size_t count,
                                 const char *key, const char **file_name);

/* A guard holds once any note says so. */
void bf_settings_note(struct bf_harness_settings *settings, enum bf_safeguard guard, bool holds,
                      const char *fmt, ...) BF_PRINTF(4);
/* Notes a default, which cannot be relied on beside a file that does not parse. */
void bf_settings_note_default(struct bf_harness_settings *settings, enum bf_safeguard guard,
                              const char *what);
void bf_settings_warn(struct bf_harness_settings *settings, const char *fmt, ...) BF_PRINTF(2);
/* Notes the hooks of a file in Claude Code's shape, which all three use. Returns whether it has
 * any. */
bool bf_settings_note_hooks(struct bf_harness_settings *settings,
                            const struct bf_settings_file *file);

/* Takes a pattern that starts with "~/", or with "/" for the root of the file system. */
void bf_settings_add_absolute_rule(struct bf_harness_settings *settings, const char *pattern);
/* Whether deny rules keep the project's file from being read. */
bool bf_settings_deny_reading(struct bf_harness_settings *settings, const char *path);
void bf_harness_settings_free(struct bf_harness_settings *settings);
