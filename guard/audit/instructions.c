/* Instruction files: where each applies, and what is wrong with it. */
#include "guard/audit/survey.h"

#include "base/files.h"
#include "base/text.h"
#include "guard/secret_content.h"

#include <regex.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_FILES = 200,
    MAX_FILE_BYTES = 1 << 20,
    MAX_LINE_BYTES = 2000,
    LONG_LINES = 300,
    LONG_BYTES = 32 * 1024, /* where Codex cuts its instructions off */
    MAX_WARNINGS_A_FILE = 10,
    MAX_SEARCHES = 500, /* through all the project's paths */
};

/* Looser than guard/secret_content.h, since a wrong warning costs less than a file left out. */
static const char key_pattern[] =
    "(^|[^a-z0-9])(sk-|sk_live_|gh[pousr]_|github_pat_|glpat-|xox[abp]-|hf_|npm_|pypi-|AIza|AKIA)"
    "([a-z0-9_-]{16,})|(key|token|secret|password|passwd)[\"'`]? ?[:=] ?[\"'`]?([a-z0-9_+/=-]{16,})"
    "|://[^/:@ ]+:([^/:@ $<{]{8,})@|(-----BEGIN [a-z ]*PRIVATE KEY)";
enum { KEY_GROUPS = 8, PRIVATE_KEY_GROUP = 7 };

struct instructions_reader {
    const char *project;
    struct bf_survey *survey;
    struct bf_strings *warnings;
    regex_t key;
    size_t searches;

    const char *file;
    int line;
    size_t warned;
};

/* A placeholder such as sk-xxxxxxxx or YOUR_API_KEY has no digit. */
static bool holds_key(const struct instructions_reader *reading, const char *line)
{
    static const int values[] = {3, 5, 6};
    regmatch_t groups[KEY_GROUPS];
    for (; regexec(&reading->key, line, KEY_GROUPS, groups, 0) == 0; line += groups[0].rm_eo) {
        for (size_t i = 0; i < BF_COUNT(values); i++) {
            regmatch_t value = groups[values[i]];
            if (value.rm_so >= 0 &&
                strcspn(line + value.rm_so, "0123456789") < (size_t)(value.rm_eo - value.rm_so))
                return true;
        }
        if (groups[PRIVATE_KEY_GROUP].rm_so >= 0)
            return true;
    }
    return false;
}

static bool exists_in(const char *folder, const char *path)
{
    BF_FREE char *full = bf_path_join(folder, path);
    return access(full, F_OK) == 0;
}

static bool has_file_ending(const char *word)
{
    static const char endings[] = " c h cc cpp py js jsx ts tsx go rs java rb php sh md json toml "
                                  "yaml yml txt cfg ini html css sql ";
    const char *dot = strrchr(bf_path_name(word), '.');
    BF_FREE char *ending = bf_format(" %s ", dot != NULL ? dot + 1 : "?");
    return dot != bf_path_name(word) && strstr(endings, ending) != NULL;
}

/* origin/main and text/plain are no paths, and NAME in capitals is a placeholder. */
static bool looks_like_path(const struct instructions_reader *reading, const char *word)
{
    if (word[0] == '\0' || strchr("/~-@", word[0]) != NULL || strstr(word, "NAME") != NULL ||
        strpbrk(word, " \t*?<>{}[]()$=:|\\\"'") != NULL || strstr(word, "...") != NULL)
        return false;
    BF_FREE char *first = bf_strndup(word, strcspn(word, "/"));
    return has_file_ending(word) || bf_ends_with(word, "/") ||
           (strchr(word, '/') != NULL && exists_in(reading->project, first));
}

/* People often name a file from some folder in between, or by its last part alone. */
static bool is_found(struct instructions_reader *reading, const char *word)
{
    BF_FREE char *file = bf_path_join(reading->project, reading->file);
    BF_FREE char *folder = bf_path_parent(file);
    if (exists_in(folder, word) || exists_in(reading->project, word) ||
        reading->survey->is_partial || ++reading->searches > MAX_SEARCHES)
        return true;
    BF_FREE char *tail = bf_format("/%.*s", (int)(strlen(word) - bf_ends_with(word, "/")), word);
    for (size_t i = 0; i < reading->survey->paths.count; i++)
        if (bf_ends_with(reading->survey->paths.items[i], tail))
            return true;
    return false;
}

static void check_path(struct instructions_reader *reading, const char *start, size_t length)
{
    BF_FREE char *word = bf_strndup(start, length);
    word[strcspn(word, "#")] = '\0';
    if (looks_like_path(reading, word) && !is_found(reading, word) &&
        reading->warned++ < MAX_WARNINGS_A_FILE)
        bf_strings_addf(reading->warnings, "%s:%d: names %s, which does not exist", reading->file,
                        reading->line, word);
}

/* Paths are looked for in `code` and in [links](path). */
static void check_line(struct instructions_reader *reading, const char *line)
{
    if (holds_key(reading, line) || bf_secret_in_bytes(line, strlen(line), false) != NULL) {
        if (reading->warned++ < MAX_WARNINGS_A_FILE)
            bf_strings_addf(reading->warnings,
                            "%s:%d: holds something like a key; remove it, and revoke the key",
                            reading->file, reading->line);
        return;
    }
    for (const char *at = line; (at = strpbrk(at, "`]")) != NULL; at++) {
        const char *start = at + (*at == '`' ? 1 : at[1] == '(' ? 2 : 0);
        const char *end = start != at ? strchr(start, *at == '`' ? '`' : ')') : NULL;
        if (end != NULL) {
            check_path(reading, start, (size_t)(end - start));
            at = end;
        }
    }
}

static void check_text(struct instructions_reader *reading, const struct bf_buffer *text)
{
    reading->line = 0;
    reading->warned = 0;
    for (const char *at = bf_buffer_text(text); *at != '\0';) {
        size_t length = strcspn(at, "\n");
        BF_FREE char *line = bf_strndup(at, length < MAX_LINE_BYTES ? length : MAX_LINE_BYTES);
        reading->line++;
        check_line(reading, line);
        at += length + (at[length] != '\0');
    }
    if (reading->line > LONG_LINES || text->length > LONG_BYTES)
        bf_strings_addf(reading->warnings,
                        "%s is very long (%d lines, %zu bytes), and is read at every turn; keep it "
                        "under %d lines and %d KiB",
                        reading->file, reading->line, text->length, LONG_LINES, LONG_BYTES / 1024);
}

/* The nearest file of the same name in a folder above, or NULL. */
static char *file_above(const struct bf_survey *survey, const char *file)
{
    BF_FREE char *folder = bf_path_parent(file);
    while (!bf_same(folder, ".")) {
        BF_FREE char *inner = folder;
        folder = bf_path_parent(inner);
        BF_FREE char *other = bf_path_join(bf_same(folder, ".") ? "" : folder, bf_path_name(file));
        if (bf_strings_has(&survey->instructions, other))
            return BF_TAKE(other);
    }
    return NULL;
}

static void note_scope(struct bf_survey *survey, const char *file)
{
    const char *name = bf_path_name(file);
    BF_BUFFER line = {0};
    if (name == file || bf_same(file, ".claude/CLAUDE.md")) {
        /* Only Codex reads an override, which is one person's own. */
        survey->has_instructions |= !bf_same(name, "AGENTS.override.md");
        bf_buffer_printf(&line, "%s applies to the whole project", file);
    } else {
        BF_FREE char *above = file_above(survey, file);
        bf_buffer_printf(&line, "%s applies under %.*s", file, (int)(name - file), file);
        if (above != NULL)
            bf_buffer_printf(&line, ", where it adds to %s and overrides it", above);
    }
    if (bf_same(name, "AGENTS.override.md"))
        bf_buffer_add_text(&line, "; Codex reads it in place of the AGENTS.md beside it");
    bf_strings_add(&survey->instruction_evidence, line.data);
}

static void read_file(struct instructions_reader *reading)
{
    BF_FREE char *path = bf_path_join(reading->project, reading->file);
    BF_BUFFER text = {0};
    struct bf_err err = {.msg = "it is a symlink that leads to no file"};
    if (!bf_is_file(path) || bf_file_read_text(path, MAX_FILE_BYTES, &text, &err) < 0) {
        bf_strings_addf(reading->warnings, "%s: %s", reading->file,
                        err.code == BF_ELIMIT ? "it is very long, over 1 MiB" : err.msg);
        if (err.code == BF_ELIMIT)
            note_scope(reading->survey, reading->file);
    } else if (strspn(text.data, " \t\n") == text.length) {
        bf_strings_addf(&reading->survey->instruction_evidence, "%s is empty", reading->file);
    } else {
        note_scope(reading->survey, reading->file);
        check_text(reading, &text);
    }
}

void bf_survey_read_instructions(const char *project, struct bf_survey *survey,
                                 struct bf_strings *warnings)
{
    struct instructions_reader reading = {
        .project = project, .survey = survey, .warnings = warnings};
    regcomp(&reading.key, key_pattern, REG_EXTENDED | REG_ICASE);
    for (size_t i = 0; i < survey->instructions.count && i < MAX_FILES; i++) {
        reading.file = survey->instructions.items[i];
        read_file(&reading);
    }
    regfree(&reading.key);
    if (survey->instructions.count > MAX_FILES)
        bf_strings_addf(warnings, "only the first %d instruction files were read", MAX_FILES);
}
