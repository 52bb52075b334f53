#include "bench/diagnosis/uncommitted.h"

#include "base/files.h"
#include "base/text.h"
#include "bench/diagnosis/shell.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define FILE_START "diff --git "

/* Past this many, a patch is not of work that someone wrote. */
enum { MAX_FILES = 2000 };

struct hook_facts {
    bool diffs_commits;
    bool commits;
};

static void see_command(void *context, const struct bf_simple_command *command)
{
    struct hook_facts *hooks = context;
    if (!bf_same(command->program, "git"))
        return;
    hooks->commits |= bf_any_matches(command->words, BF_GLOBS("commit"));
    if (!bf_any_matches(command->words, BF_GLOBS("diff")))
        return;
    /* With one revision, git compares the working tree. */
    for (const char *const *word = command->words; *word != NULL && word[1] != NULL; word++)
        hooks->diffs_commits |=
            bf_matches(word[1], BF_GLOBS("*..HEAD")) ||
            (bf_same(word[1], "HEAD") && !bf_matches(*word, BF_GLOBS("-*", "diff")));
}

bool bf_task_grades_commits(const struct bf_task *task)
{
    struct hook_facts hooks = {0};
    struct bf_task last = bf_task_at_step(task, task->step_count > 0 ? task->step_count - 1 : 0);
    task = &last;
    if (task->pre_artifacts != NULL)
        bf_shell_visit(task->pre_artifacts, see_command, &hooks);
    for (size_t i = 0; i < task->collect_count; i++)
        if (task->collect[i].command != NULL)
            bf_shell_visit(task->collect[i].command, see_command, &hooks);
    return hooks.diffs_commits && !hooks.commits;
}

struct patch {
    struct changed_file {
        char *path;
        bool is_new;
        /* The checksums of the added lines, less those of the removed ones. It is the same for any
         * two diffs of one change, however they line it up. */
        uint64_t net;
    } * files;
    size_t count;
};

static void patch_free(struct patch *patch)
{
    for (size_t i = 0; i < patch->count; i++)
        free(patch->files[i].path);
    free(patch->files);
}

static char *path_in(const char *line, const char *end)
{
    const char *second = memmem(line, end - line, " b/", strlen(" b/"));
    const char *start = second != NULL ? second + strlen(" b/") : line + strlen(FILE_START);
    return bf_strndup(start, end - start);
}

static struct patch read_patch(const char *line)
{
    struct patch patch = {0};
    struct changed_file *file = NULL;
    bool in_hunks = false;
    for (const char *end; *line != '\0' && patch.count <= MAX_FILES; line = end + (*end != '\0')) {
        end = strchrnul(line, '\n');
        if (bf_starts_with(line, FILE_START)) {
            file = BF_APPEND(patch.files, patch.count);
            file->path = path_in(line, end);
            in_hunks = false;
        } else if (file != NULL && !in_hunks) {
            file->is_new |= bf_starts_with(line, "new file");
            in_hunks = bf_starts_with(line, "@@");
        } else if (file != NULL && (*line == '+' || *line == '-')) {
            uint64_t sum = crc32(1, (const Bytef *)line + 1, end - line - 1);
            file->net += *line == '+' ? sum : -sum;
        }
    }
    return patch;
}

static const struct changed_file *file_in(const struct patch *patch, const char *path)
{
    for (size_t i = 0; i < patch->count; i++)
        if (bf_same(patch->files[i].path, path))
            return &patch->files[i];
    return NULL;
}

/* Agents leave scripts and logs behind on purpose. A new file is taken for work only if nothing was
 * committed, or if it lies beside a committed one of its type, below the top folder. */
static bool is_scratch(const struct changed_file *file, const struct patch *graded)
{
    if (!file->is_new || graded->count == 0 || file_in(graded, file->path) != NULL)
        return false;
    size_t folder = bf_path_name(file->path) - file->path;
    for (size_t i = 0; folder > 0 && i < graded->count; i++) {
        const char *other = graded->files[i].path;
        if (strncmp(other, file->path, folder) == 0 && bf_path_name(other) == other + folder &&
            bf_same(strrchr(other, '.'), strrchr(file->path, '.')))
            return false;
    }
    return true;
}

char *bf_ungraded_work(const char *changed, const char *graded)
{
    BF_AUTO(patch_free) struct patch all = read_patch(changed);
    BF_AUTO(patch_free) struct patch committed = read_patch(graded);
    if (committed.count > MAX_FILES)
        return NULL;
    BF_STRINGS left = {0};
    uint64_t balance = 0; /* a renamed file differs between the two, but leaves this at 0 */
    for (size_t i = 0; i < committed.count; i++)
        balance -= committed.files[i].net;
    for (const struct changed_file *file = all.files; file < BF_PAST(all.files, all.count);
         file++) {
        const struct changed_file *twin = file_in(&committed, file->path);
        if (is_scratch(file, &committed))
            continue;
        balance += file->net;
        if (file->net != (twin != NULL ? twin->net : 0))
            bf_strings_add(&left, file->path);
    }
    if (left.count == 0 || balance == 0)
        return NULL;
    BF_FREE char *paths = bf_strings_join(&left, ", ");
    return bf_format("only commits are graded, and %s in %zu file%s: %s",
                     committed.count == 0 ? "the agent committed none of its changes"
                                          : "changes were left uncommitted",
                     left.count, bf_plural(left.count), paths);
}
