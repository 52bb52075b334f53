#include "project/merge.h"

#include "base/blob_reader.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "project/git.h"

#include <stdlib.h>
#include <string.h>

#define MAX_BASE_BYTES (256 * BF_MIB)

/* The .git of the project, or of the repository that it is a part of; NULL if there is none. */
static char *find_history(const char *project)
{
    BF_FREE char *folder = realpath(project, NULL);
    for (char *slash; folder != NULL && (slash = strrchr(folder, '/')) != NULL; *slash = '\0') {
        BF_FREE char *history = bf_path_join(folder, ".git");
        if (bf_is_folder(history) || bf_is_file(history))
            return BF_TAKE(history);
    }
    return NULL;
}

static int store(const char *repository, const struct bf_buffer *contents, struct bf_err *err)
{
    BF_PROCESS git = {.input = contents->data, .input_length = contents->length};
    return bf_git(repository, (const char *[]){"hash-object", "-w", "--stdin", NULL}, &git, err);
}

static int copy_from_history(const char *history, const char *id, const char *repository,
                             struct bf_err *err)
{
    BF_PROCESS git = {.max_output = MAX_BASE_BYTES};
    struct bf_err never_committed;
    if (bf_git(history, (const char *[]){"cat-file", "blob", id, NULL}, &git, &never_committed) < 0)
        return 0;
    return store(repository, &git.out, err);
}

static int copy_from_snapshot(const struct bf_patch *patch, const struct bf_strings *paths,
                              const char *repository, struct bf_err *err)
{
    BF_BLOB_READER *reader = bf_blob_open(patch->blobs, patch->snapshot, err);
    struct bf_entry entry;
    int more = reader != NULL ? 1 : -1;
    while (more > 0 && (more = bf_blob_next(reader, &entry, err)) > 0) {
        BF_BUFFER contents = {0};
        if (entry.type == BF_ENTRY_FILE && bf_strings_has(paths, entry.name) &&
            (bf_blob_read_to_buffer(reader, MAX_BASE_BYTES, &contents, err) < 0 ||
             store(repository, &contents, err) < 0))
            return -1;
    }
    return more;
}

/* Adds the patch's changed files whose old contents the repository lacks. */
static int find_missing(const struct bf_patch *patch, const char *repository,
                        struct bf_strings *paths, struct bf_strings *ids, struct bf_err *err)
{
    BF_BUFFER wanted = {0};
    for (size_t i = 0; i < patch->count; i++)
        bf_buffer_printf(&wanted, "%s\n",
                         bf_patch_file_can_merge(&patch->files[i]) ? patch->files[i].old_id : "-");
    BF_FREE char *answer = bf_git_answer(
        repository, (const char *[]){"cat-file", "--batch-check", NULL}, wanted.data, err);
    if (answer == NULL)
        return -1;
    BF_STRINGS lines = {0};
    bf_strings_split(&lines, answer, "\n");
    for (size_t i = 0; i < lines.count && i < patch->count; i++) {
        if (bf_patch_file_can_merge(&patch->files[i]) && bf_ends_with(lines.items[i], " missing")) {
            bf_strings_add(paths, patch->files[i].old_path);
            bf_strings_add(ids, patch->files[i].old_id);
        }
    }
    return 0;
}

int bf_merge_find_bases(const struct bf_patch *patch, const char *project, const char *repository,
                        struct bf_err *err)
{
    BF_STRINGS paths = {0};
    BF_STRINGS ids = {0};
    if (find_missing(patch, repository, &paths, &ids, err) < 0)
        return -1;
    if (paths.count > 0 && patch->blobs != NULL)
        return copy_from_snapshot(patch, &paths, repository, err);
    BF_FREE char *history = find_history(project);
    for (size_t i = 0; history != NULL && i < ids.count; i++)
        if (copy_from_history(history, ids.items[i], repository, err) < 0)
            return -1;
    return 0;
}

int bf_merge_conflict(const struct bf_patch *patch, const struct bf_process *git, const char *place,
                      const char *cure, struct bf_err *err)
{
    static const char absent[] = "does not exist in index";
    BF_STRINGS lines = {0};
    bf_strings_split(&lines, bf_buffer_text(&git->errors), "\n");
    BF_BUFFER reasons = {0};
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];
        if (bf_starts_with(line, "U "))
            bf_buffer_printf(&reasons, "\n  %s: both changed the same lines", line + strlen("U "));
        else if (bf_starts_with(line, "error: ") && bf_ends_with(line, absent))
            bf_buffer_printf(&reasons, "\n  %.*s%s has no such file",
                             (int)(strlen(line) - strlen("error: ") - strlen(absent)),
                             line + strlen("error: "), place);
        else if ((bf_starts_with(line, "error: ") || bf_starts_with(line, "fatal: ")) &&
                 strstr(line, "lacks the necessary blob") == NULL)
            bf_buffer_printf(&reasons, "\n  %s", line + strlen("error: "));
    }
    /* Git exits with 1 for hunks that do not fit, and with 128 for a patch that it cannot read. */
    if (git->exit_code != 1)
        return bf_fail(err, BF_EINPUT, "git cannot apply %s:%s", patch->name,
                       bf_buffer_text(&reasons));
    return bf_fail(err, BF_ECONFLICT, "%s conflicts with %s:%s\n%s", patch->name, place,
                   bf_buffer_text(&reasons), cure);
}
