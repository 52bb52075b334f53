/* A walk over the folders that a run packs, for files that are not what they seem. */
#include "bench/task/parts.h"

#include "base/files.h"
#include "base/globs.h"
#include "base/text.h"
#include "base/user_text.h"
#include "bench/compose/compose.h"
#include "project/ignores.h"

#include <fnmatch.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MIN_POINTER_BYTES = 100, MAX_POINTER_BYTES = 1024, MAX_ATTRIBUTES_BYTES = 1 << 20 };

static bool is_lfs_pointer(const FTSENT *entry)
{
    if (entry->fts_info != FTS_F || entry->fts_statp->st_size < MIN_POINTER_BYTES ||
        entry->fts_statp->st_size > MAX_POINTER_BYTES)
        return false;
    struct bf_opening opening = bf_read_opening(entry->fts_path);
    return bf_starts_with(opening.text, "version https://git-lfs.github.com/spec/") &&
           strstr(opening.text, "\noid sha256:") != NULL;
}

/* Whether the task's own repository uses Git LFS. If not, a pointer may be the task's material. */
static bool is_kept_in_lfs(const char *task_folder)
{
    BF_FREE char *folder = realpath(task_folder, NULL);
    for (char *slash; folder != NULL && (slash = strrchr(folder, '/')) != NULL; *slash = '\0') {
        BF_FREE char *path = bf_path_join(folder, ".gitattributes");
        BF_BUFFER text = {0};
        struct bf_err ignored;
        if (bf_is_file(path) && bf_file_read(path, MAX_ATTRIBUTES_BYTES, &text, &ignored) == 0 &&
            strstr(bf_buffer_text(&text), "filter=lfs") != NULL)
            return true;
    }
    return false;
}

static void report_pointers(struct bf_draft *draft, const char *first, size_t count)
{
    BF_FREE char *others = count > 1 ? bf_format(" (as are %zu more)", count - 1) : bf_strdup("");
    BF_FREE char *words = bf_format("is a Git LFS pointer%s, and not the file that it stands for; "
                                    "run `git lfs pull` in the task's repository",
                                    others);
    if (is_kept_in_lfs(draft->folder))
        bf_problems_fault(&draft->problems, first, 0, "%s", words);
    else
        bf_problems_warn(&draft->problems, first, 0, "%s", words);
}

/* `patterns` counts those of all the task's ignore files. */
static void check_ignore_file(struct bf_draft *draft, const char *name, size_t *patterns)
{
    BF_BUFFER text = {0};
    if (bf_starts_with(name, "environment/") || bf_task_read_text(draft, name, &text) < 0)
        return;
    BF_GLOBS globs = {0};
    bf_globs_add_lines(&globs, bf_buffer_text(&text), BF_MAX_IGNORE_PATTERNS + 1);
    *patterns += globs.count;
    if (*patterns > BF_MAX_IGNORE_PATTERNS)
        bf_task_fault(draft, name,
                      "takes the task past the limit of 10000 patterns; use wildcards");
}

/* The name that the file would need in order to be read, if it differs only by letter case or by
 * the .txt that Notepad adds; or NULL. These files are optional, so nothing else would tell. */
static const char *intended_name(const char *name)
{
    static const char *const optional[] = {
        "environment/" BF_COMPOSE_FILE,    "tests/" BF_COMPOSE_FILE,
        "steps/*/workdir/setup.sh",        "tests/" BF_IGNORE_FILE,
        "solution/" BF_IGNORE_FILE,        "steps/*/tests/" BF_IGNORE_FILE,
        "steps/*/solution/" BF_IGNORE_FILE};
    BF_FREE char *stem = bf_strndup(name, strlen(name) - (bf_ends_with(name, ".txt") ? 4 : 0));
    for (size_t i = 0; i < BF_COUNT(optional); i++)
        if (fnmatch(optional[i], stem, FNM_PATHNAME | FNM_CASEFOLD) == 0)
            return bf_path_name(optional[i]);
    return NULL;
}

static void check_name(struct bf_draft *draft, const char *name, const char *path)
{
    /* Compose takes these too, but a task may hold one as work for its agent. */
    bool is_other_compose = bf_same(name, "environment/docker-compose.yml") ||
                            fnmatch("environment/compose.y*ml", name, FNM_PATHNAME) == 0;
    const char *intended = is_other_compose ? BF_COMPOSE_FILE : intended_name(name);
    if (intended == NULL)
        return;
    BF_FREE char *folder = bf_path_parent(name);
    BF_FREE char *proper = bf_path_join(folder, intended);
    if (bf_task_has(draft, proper))
        return;
    if (is_other_compose)
        bf_problems_warn(&draft->problems, path, 0,
                         "is not read; if it lists the task's sidecars, rename it to %s", intended);
    else
        bf_problems_fault(&draft->problems, path, 0, "is not read under this name; rename it to %s",
                          intended);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

void bf_task_survey(struct bf_draft *draft)
{
    static const char *const packed[] = {"environment", "tests", "solution", "steps"};
    BF_FREE char *first_pointer = NULL;
    size_t pointers = 0, patterns = 0;
    for (size_t i = 0; i < BF_COUNT(packed); i++) {
        BF_FREE char *folder = bf_path_join(draft->folder, packed[i]);
        FTS *walk = fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
        for (const FTSENT *entry; walk != NULL && (entry = fts_read(walk)) != NULL;) {
            const char *name = entry->fts_path + strlen(folder) - strlen(packed[i]);
            if (entry->fts_info == FTS_F)
                check_name(draft, name, entry->fts_path);
            if (bf_same(entry->fts_name, BF_IGNORE_FILE) && entry->fts_info != FTS_DP)
                check_ignore_file(draft, name, &patterns);
            else if (is_lfs_pointer(entry) && !bf_task_ignores(draft->folder, name, false) &&
                     pointers++ == 0)
                first_pointer = bf_strdup(entry->fts_path);
        }
        if (walk != NULL)
            (void)fts_close(walk);
    }
    if (pointers > 0)
        report_pointers(draft, first_pointer, pointers);
}
