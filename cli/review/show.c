#include "cli/review/show.h"

#include "base/log.h"
#include "base/text.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

/* Of the files that are added or changed. Deletions and risks are always shown in full. */
enum { MAX_FILES_SHOWN = 40 };

static const char *kind_of(const struct bf_patch_file *file)
{
    if (file->old_path == NULL || file->new_path == NULL)
        return file->old_path == NULL ? "added" : "deleted";
    return bf_same(file->old_path, file->new_path) ? "changed" : "moved";
}

static void show_file(const struct bf_patch_file *file)
{
    BF_FREE char *path = bf_text_line(bf_patch_file_path(file));
    BF_BUFFER notes = {0};
    if (bf_same(kind_of(file), "moved")) {
        BF_FREE char *old_path = bf_text_line(file->old_path);
        bf_buffer_printf(&notes, "  from %s", old_path);
    }
    if (file->binary)
        bf_buffer_add_text(&notes, "  binary");
    if (file->added + file->removed > 0)
        bf_buffer_printf(&notes, "  +%zu -%zu", file->added, file->removed);
    if (file->old_mode != 0 && file->new_mode != 0 && file->old_mode != file->new_mode)
        bf_buffer_printf(&notes, "  mode %o", file->new_mode & 0777);
    bf_log(BF_INFO, "  %-8s %s%s", kind_of(file), path, bf_buffer_text(&notes));
}

static void show_risks(const struct bf_patch *patch)
{
    bool has_heading = false;
    for (size_t i = 0; i < patch->count; i++) {
        const char *risk = bf_patch_file_risk(&patch->files[i]);
        if (risk == NULL)
            continue;
        if (!has_heading)
            bf_log(BF_WARNING, "read these before you apply the patch:");
        has_heading = true;
        BF_FREE char *path = bf_text_line(bf_patch_file_path(&patch->files[i]));
        bf_log(BF_INFO, "  %s: %s", path, risk);
    }
}

void bf_cli_show_files(const struct bf_patch *patch)
{
    if (patch->count == 0)
        return;
    size_t added = 0, removed = 0, written = 0;
    for (size_t i = 0; i < patch->count; i++) {
        const struct bf_patch_file *file = &patch->files[i];
        added += file->added;
        removed += file->removed;
        if (file->new_path == NULL || ++written <= MAX_FILES_SHOWN)
            show_file(file);
    }
    if (written > MAX_FILES_SHOWN)
        bf_log(BF_INFO, "  and %zu more", written - MAX_FILES_SHOWN);
    bf_log(BF_INFO, "%zu file%s, +%zu -%zu", patch->count, bf_plural(patch->count), added, removed);
    show_risks(patch);
}

static void show_tips(const struct bf_tips *tips, const char *place)
{
    for (size_t i = 0; i < tips->count; i++) {
        const struct bf_tip *tip = &tips->items[i];
        BF_FREE char *name = bf_format("%s%s", place, tip->name);
        BF_FREE char *shown = bf_text_line(name);
        bf_log(BF_INFO, "  %zu commit%s on %s: %s", tip->count, bf_plural(tip->count), shown,
               tip->subject);
    }
}

void bf_cli_show_tips(const struct bf_patch *patch, const char *folder)
{
    show_tips(&patch->tips, "");
    for (size_t i = 0; i < patch->inner_count; i++) {
        BF_FREE char *place = bf_format("%s:", patch->inner[i].folder);
        show_tips(&patch->inner[i].tips, place);
    }
    if (bf_patch_has_commits(patch))
        bf_log(BF_INFO, "To apply the commits: boxfleet apply %s %s --branch NAME", patch->name,
               folder);
}

void bf_cli_add_files_json(const struct bf_patch *patch, cJSON *files)
{
    for (size_t i = 0; i < patch->count; i++) {
        const struct bf_patch_file *file = &patch->files[i];
        cJSON *item = cJSON_CreateObject();
        bf_json_set_text(item, "path", bf_patch_file_path(file));
        bf_json_set_text(item, "change", kind_of(file));
        bf_json_set_number(item, "added", (double)file->added);
        bf_json_set_number(item, "removed", (double)file->removed);
        bf_json_set_flag(item, "binary", file->binary);
        bf_json_set_text(item, "risk", bf_patch_file_risk(file));
        cJSON_AddItemToArray(files, item);
    }
}

int bf_cli_confirm(const char *action, const char *folder, bool yes, struct bf_err *err)
{
    static const char *const words[] = {"y", "yes", "s", "sim"};
    if (yes)
        return 1;
    if (!isatty(STDIN_FILENO))
        return bf_fail(err, BF_EINPUT,
                       "there is no terminal to ask for confirmation; add --yes to apply it");
    BF_FREE char *shown = bf_text_line(folder);
    (void)fprintf(stderr, "%s %s? [y/N] ", action, shown);
    char answer[64];
    if (fgets(answer, sizeof answer, stdin) == NULL)
        return 0;
    const char *word = bf_trim(answer);
    for (size_t i = 0; i < BF_COUNT(words); i++)
        if (strcasecmp(word, words[i]) == 0)
            return 1;
    return 0;
}
