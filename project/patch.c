#include "project/patch.h"

#include "base/blanker.h"
#include "base/blob.h"
#include "base/files.h"
#include "base/globs.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "base/user_text.h"
#include "project/git.h"

#include <stdlib.h>
#include <string.h>

#define MAX_PATCH_BYTES (1023 * BF_MIB) /* git apply's own */

enum { MAX_FILES = 1000000 };

struct cursor {
    const char *at; /* the start of a line */
    const char *end;
    size_t line;
};

static bool looking_at(const struct cursor *cursor, const char *prefix)
{
    return bf_starts_with(cursor->at, prefix);
}

static const char *next_line(const char *at, const char *end)
{
    const char *newline = memchr(at, '\n', (size_t)(end - at));
    return newline != NULL ? newline + 1 : end;
}

static void advance(struct cursor *cursor)
{
    cursor->at = next_line(cursor->at, cursor->end);
    cursor->line++;
}

/* text is just after the opening quote. */
static char *unquote(const char *text)
{
    static const char letters[] = "abtnvfr";
    struct bf_buffer name = {0};
    for (; strchr("\"\n", *text) == NULL; text++) {
        char byte = *text;
        if (byte == '\\' && strspn(text + 1, "01234567") >= 3) {
            byte = (char)((text[1] - '0') * 64 + (text[2] - '0') * 8 + (text[3] - '0'));
            text += 3;
        } else if (byte == '\\' && strchr("\n", text[1]) == NULL) {
            const char *letter = strchr(letters, *++text);
            byte = letter != NULL ? (char)('\a' + (letter - letters)) : *text;
        }
        bf_buffer_add(&name, &byte, 1);
    }
    return bf_buffer_take(&name);
}

static char *read_name(const char *text)
{
    return text[0] == '"' ? unquote(text + 1) : bf_strndup(text, strcspn(text, "\t\n"));
}

/* Frees the name, and returns it without its "a/", or NULL for /dev/null. */
static char *without_prefix(char *owned_name)
{
    BF_FREE char *name = owned_name;
    const char *slash = strchr(name, '/');
    return bf_same(name, "/dev/null") ? NULL : bf_strdup(slash != NULL ? slash + 1 : name);
}

static void set_path(char **slot, char *owned_path)
{
    free(*slot);
    *slot = owned_path;
}

/* In "a/NAME b/NAME" the two are the same, unless further lines name them one by one. */
static char *name_in_git_header(const char *names)
{
    return without_prefix(names[0] == '"' ? unquote(names + 1)
                                          : bf_strndup(names, strcspn(names, "\n") / 2));
}

static const char *after(const struct cursor *cursor, const char *prefix)
{
    return looking_at(cursor, prefix) ? cursor->at + strlen(prefix) : NULL;
}

/* Returns whether the line is part of a file's header. */
static bool read_header_line(const struct cursor *cursor, struct bf_patch_file *file)
{
    const char *rest;
    if ((rest = after(cursor, "--- "))) {
        set_path(&file->old_path, without_prefix(read_name(rest)));
    } else if ((rest = after(cursor, "+++ "))) {
        set_path(&file->new_path, without_prefix(read_name(rest)));
    } else if ((rest = after(cursor, "rename from ")) || (rest = after(cursor, "copy from "))) {
        set_path(&file->old_path, read_name(rest));
    } else if ((rest = after(cursor, "rename to ")) || (rest = after(cursor, "copy to "))) {
        set_path(&file->new_path, read_name(rest));
    } else if ((rest = after(cursor, "new file mode "))) {
        file->new_mode = (mode_t)strtoul(rest, NULL, 8);
        set_path(&file->old_path, NULL);
    } else if ((rest = after(cursor, "deleted file mode "))) {
        file->old_mode = (mode_t)strtoul(rest, NULL, 8);
        set_path(&file->new_path, NULL);
    } else if ((rest = after(cursor, "old mode "))) {
        file->old_mode = (mode_t)strtoul(rest, NULL, 8);
    } else if ((rest = after(cursor, "new mode "))) {
        file->new_mode = (mode_t)strtoul(rest, NULL, 8);
    } else if ((rest = after(cursor, "index "))) {
        set_path(&file->old_id, bf_strndup(rest, strspn(rest, "0123456789abcdef")));
        rest += strcspn(rest, " \n");
        if (*rest == ' ')
            file->old_mode = file->new_mode = (mode_t)strtoul(rest, NULL, 8);
    } else if (looking_at(cursor, "GIT binary patch") || looking_at(cursor, "Binary files ")) {
        file->binary = true;
    } else {
        return looking_at(cursor, "similarity index ") ||
               looking_at(cursor, "dissimilarity index ");
    }
    return true;
}

/* Reads "START[,COUNT]" after its sign, and moves past it. */
static unsigned long read_range(const char **text)
{
    char *end;
    (void)strtoul(*text, &end, 10);
    unsigned long count = *end == ',' ? strtoul(end + 1, &end, 10) : 1;
    *text = bf_starts_with(end, " +") ? end + 2 : end;
    return count;
}

static int read_hunk(struct cursor *cursor, struct bf_patch_file *file, struct bf_err *err)
{
    const char *ranges = after(cursor, "@@ -");
    unsigned long old_lines = read_range(&ranges);
    unsigned long new_lines = read_range(&ranges);
    for (advance(cursor); old_lines > 0 || new_lines > 0 || *cursor->at == '\\'; advance(cursor)) {
        /* An editor may have trimmed the space of an empty line of context. */
        char sign = *cursor->at == '\n' ? ' ' : *cursor->at;
        bool is_old = sign == ' ' || sign == '-';
        bool is_new = sign == ' ' || sign == '+';
        if ((!is_old && !is_new && sign != '\\') || (is_old && old_lines-- == 0) ||
            (is_new && new_lines-- == 0))
            return bf_fail(err, BF_EINPUT,
                           "a hunk is cut short or was edited; get the patch again");
        /* The last line may have been cut anywhere, and only an added one could do harm then. */
        if (sign == '+' && next_line(cursor->at, cursor->end)[-1] != '\n')
            return bf_fail(err, BF_EINPUT,
                           "the patch ends within an added line; if that line is complete, end it "
                           "with a newline");
        file->added += sign == '+';
        file->removed += sign == '-';
    }
    return 0;
}

static int check_path(const char *path, struct bf_err *err)
{
    if (path != NULL && !bf_is_entry_name(path))
        return bf_fail(err, BF_EINPUT, "\"%.300s\" is not a path inside the project", path);
    if (path != NULL && bf_is_in_git_folder(path))
        return bf_fail(err, BF_EINPUT, "%.300s is inside .git, where no patch may write", path);
    return 0;
}

static int read_file(struct cursor *cursor, struct bf_patch_file *file, struct bf_err *err)
{
    size_t first_line = cursor->line;
    file->header = cursor->at;
    const char *names = after(cursor, "diff --git ");
    if (names != NULL) {
        file->old_path = name_in_git_header(names);
        file->new_path = bf_strdup(file->old_path);
        advance(cursor);
    }
    while (read_header_line(cursor, file))
        advance(cursor);
    if (bf_patch_file_path(file) == NULL)
        return bf_fail(err, BF_EINPUT, "a file in the patch has no name");
    if (check_path(file->old_path, err) < 0 || check_path(file->new_path, err) < 0) {
        cursor->line = first_line;
        return -1;
    }
    file->hunks = cursor->at;
    while (looking_at(cursor, "@@ -"))
        if (read_hunk(cursor, file, err) < 0)
            return -1;
    file->hunks_length = (size_t)(cursor->at - file->hunks);
    return 0;
}

static bool is_at_file(const struct cursor *cursor)
{
    return looking_at(cursor, "diff --git ") ||
           (looking_at(cursor, "--- ") &&
            bf_starts_with(next_line(cursor->at, cursor->end), "+++ "));
}

/* Undoes what an editor on Windows does to the whole file. A CR of the patched text itself shows
 * only in hunks, never on a header. */
static void undo_windows_saving(struct bf_buffer *text)
{
    bf_user_text_exact(text, false);
    struct cursor cursor = {bf_buffer_text(text), bf_buffer_text(text) + text->length, 1};
    while (cursor.at < cursor.end && !is_at_file(&cursor))
        advance(&cursor);
    if (cursor.at < cursor.end && next_line(cursor.at, cursor.end)[-2] == '\r')
        bf_user_text_exact(text, true);
}

static int begin_inner_commits(struct bf_patch *patch, const char *line, struct bf_err *err)
{
    struct bf_inner_commits *inner = BF_APPEND(patch->inner, patch->inner_count);
    *inner = (struct bf_inner_commits){.folder = bf_strndup(line, strcspn(line, "\r\n"))};
    return check_path(inner->folder, err);
}

/* Passes over a line between files, unless it is one of ours. */
static int read_note(struct cursor *cursor, struct bf_patch *patch, struct bf_err *err)
{
    const char *rest = after(cursor, BF_REPOSITORY_LINE);
    if (rest != NULL && begin_inner_commits(patch, rest, err) < 0)
        return -1;
    struct bf_inner_commits *inner =
        patch->inner_count > 0 ? &patch->inner[patch->inner_count - 1] : NULL;
    if ((rest = after(cursor, BF_SNAPSHOT_LINE)))
        set_path(&patch->snapshot, bf_strndup(rest, strcspn(rest, "\r\n")));
    else if ((rest = after(cursor, BF_BLANKED_LINE)))
        bf_strings_addf(&patch->blanked, "%.*s", (int)strcspn(rest, "\r\n"), rest);
    else if ((rest = after(cursor, BF_PACK_LINE)))
        bf_buffer_add(inner != NULL ? &inner->pack : &patch->pack, rest, strcspn(rest, "\r\n"));
    else if ((rest = after(cursor, BF_TIP_LINE)) &&
             !bf_tips_add_line(inner != NULL ? &inner->tips : &patch->tips, rest))
        return bf_fail(err, BF_EINPUT, "the line is damaged; get the patch again");
    advance(cursor);
    return 0;
}

static int read_files(struct bf_patch *patch, struct bf_err *err)
{
    const char *text = bf_buffer_text(&patch->text);
    struct cursor cursor = {text, text + patch->text.length, 1};
    while (cursor.at < cursor.end) {
        bool is_file = is_at_file(&cursor);
        if (is_file && patch->count == MAX_FILES)
            return bf_fail(err, BF_ELIMIT, "%s is past the limit of %d files; split it",
                           patch->name, MAX_FILES);
        if ((is_file ? read_file(&cursor, BF_APPEND(patch->files, patch->count), err)
                     : read_note(&cursor, patch, err)) < 0)
            return bf_wrap(err, "%s:%zu", patch->name, cursor.line);
    }
    return 0;
}

/* A shell's $(...) and some editors drop the last newline, without which git refuses a patch. */
static void restore_last_newline(struct bf_buffer *text)
{
    const char *newline = memrchr(text->data, '\n', text->length);
    if (newline != NULL && newline[1] != '\0' && newline[1] != '+')
        bf_buffer_add_text(text, "\n");
}

int bf_patch_read(struct bf_buffer *text, const char *name, struct bf_patch *patch,
                  struct bf_err *err)
{
    *patch = (struct bf_patch){.text = *text, .name = bf_strdup(name)};
    *text = (struct bf_buffer){0};
    return read_files(patch, err);
}

int bf_patch_load(const char *path, struct bf_patch *patch, struct bf_err *err)
{
    *patch = (struct bf_patch){0};
    BF_BUFFER text = {0};
    if (bf_file_read(path, MAX_PATCH_BYTES, &text, err) < 0) {
        err->code = BF_EINPUT;
        return -1;
    }
    undo_windows_saving(&text);
    restore_last_newline(&text);
    if (bf_patch_read(&text, path, patch, err) < 0)
        return -1;
    if (patch->count > 0 || bf_patch_has_commits(patch) ||
        strspn(patch->text.data, " \r\n") == patch->text.length)
        return 0;
    if (bf_user_text_check(&patch->text, path, err) < 0)
        return -1;
    return bf_fail(err, BF_EINPUT,
                   "%s is not a patch; `boxfleet patch TRIAL` or `git diff` gives one", path);
}

static void free_files(struct bf_patch *patch)
{
    for (size_t i = 0; i < patch->count; i++) {
        free(patch->files[i].old_path);
        free(patch->files[i].new_path);
        free(patch->files[i].old_id);
    }
    free(BF_TAKE(patch->files));
    patch->count = 0;
    bf_buffer_free(&patch->text);
}

void bf_patch_free(struct bf_patch *patch)
{
    if (patch->next != NULL)
        bf_patch_free(patch->next);
    free(patch->next);
    free_files(patch);
    free(patch->name);
    free(patch->snapshot);
    free(patch->blobs);
    bf_tips_free(&patch->tips);
    bf_strings_free(&patch->blanked);
    for (size_t i = 0; i < patch->inner_count; i++) {
        free(patch->inner[i].folder);
        bf_tips_free(&patch->inner[i].tips);
        bf_buffer_free(&patch->inner[i].pack);
    }
    free(patch->inner);
    bf_buffer_free(&patch->pack);
    *patch = (struct bf_patch){0};
}

int bf_patch_restore_values(struct bf_patch *patch, struct bf_err *err)
{
    BF_BLANKER *restorer = bf_blanker_new(BF_RESTORE);
    for (size_t i = 0; i < patch->blanked.count; i++) {
        BF_FREE char *name = bf_text_line(patch->blanked.items[i]);
        const char *value = getenv(name);
        if (value == NULL) {
            bf_log(BF_WARNING,
                   "%s has [secret:%s] in place of a value; export %s to have it put back",
                   patch->name, name, name);
            continue;
        }
        bf_log(BF_WARNING, "%s puts the value of your %s into the files", patch->name, name);
        bf_blanker_add(restorer, name, value);
    }
    if (bf_blanker_is_empty(restorer))
        return 0;
    BF_BUFFER text = {0};
    bf_blanker_pass(restorer, &patch->text, true, &text);
    BF_PATCH blanked = *patch;
    return bf_patch_read(&text, blanked.name, patch, err);
}

static bool is_covered(struct bf_globs *globs, const char *path)
{
    return path != NULL && bf_globs_cover(globs, path, false);
}

static int exclude_files(struct bf_patch *patch, struct bf_globs *globs, struct bf_err *err)
{
    struct bf_buffer kept = {0};
    for (size_t i = 0; i < patch->count; i++) {
        const struct bf_patch_file *file = &patch->files[i];
        const char *end =
            i + 1 < patch->count ? file[1].header : patch->text.data + patch->text.length;
        const char *notes = memmem(file->header, (size_t)(end - file->header), "\n#boxfleet ",
                                   strlen("\n#boxfleet "));
        if (!is_covered(globs, file->old_path) && !is_covered(globs, file->new_path))
            bf_buffer_add(&kept, file->header,
                          (size_t)((notes != NULL ? notes + 1 : end) - file->header));
    }
    free_files(patch);
    patch->text = kept;
    return read_files(patch, err);
}

int bf_patch_exclude(struct bf_patch *patch, const struct bf_strings *patterns, struct bf_err *err)
{
    BF_GLOBS globs = {0};
    bf_globs_add(&globs, patterns);
    for (; patch != NULL && globs.count > 0; patch = patch->next)
        if (exclude_files(patch, &globs, err) < 0)
            return -1;
    for (size_t i = 0; i < globs.count; i++)
        if (!globs.items[i].used)
            bf_log(BF_WARNING, "--exclude %s matches nothing in the patch", globs.items[i].text);
    return 0;
}

bool bf_patch_has_commits(const struct bf_patch *patch)
{
    return patch->tips.count + patch->inner_count > 0;
}

void bf_patch_paths(const struct bf_patch *patch, struct bf_strings *paths)
{
    for (size_t i = 0; i < patch->count; i++) {
        if (patch->files[i].old_path != NULL)
            bf_strings_add(paths, patch->files[i].old_path);
        if (patch->files[i].new_path != NULL)
            bf_strings_add(paths, patch->files[i].new_path);
    }
}

const char *bf_patch_file_path(const struct bf_patch_file *file)
{
    return file->new_path != NULL ? file->new_path : file->old_path;
}

bool bf_patch_file_can_merge(const struct bf_patch_file *file)
{
    return file->old_path != NULL && file->new_path != NULL && file->hunks_length > 0 &&
           file->old_id != NULL && file->old_id[0] != '\0';
}

void bf_patch_file_lines(const struct bf_patch_file *file, const char *signs, struct bf_buffer *out)
{
    const char *end = file->hunks + file->hunks_length;
    for (const char *line = file->hunks, *next; line < end; line = next) {
        next = next_line(line, end);
        if (strchr(signs, *line) != NULL)
            bf_buffer_add(out, line + 1, (size_t)(next - line - 1));
    }
}
