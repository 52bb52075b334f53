#include "bench/task/task.h"

#include "base/files.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static char *without_closing_slash(const char *path)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    return bf_strndup(path, length);
}

char *bf_task_name(const char *folder)
{
    BF_FREE char *path = without_closing_slash(folder);
    const char *name = bf_path_name(path);
    BF_FREE char *real = bf_same(name, ".") || bf_same(name, "..") ? realpath(path, NULL) : NULL;
    return bf_strdup(real != NULL ? bf_path_name(real) : name);
}

static bool holds(const char *folder, const char *name)
{
    BF_FREE char *path = bf_path_join(folder, name);
    struct stat status;
    return lstat(path, &status) == 0 || errno == EACCES;
}

/* A folder that lost its task.toml is a faulty task, not something to pass over in silence. */
static bool looks_like_a_task(const char *folder)
{
    return holds(folder, "task.toml") || holds(folder, "instruction.md") ||
           holds(folder, "task.yaml") || holds(folder, "tests/test.sh");
}

static int add_children(const char *folder, struct bf_strings *tasks, struct bf_strings *others,
                        struct bf_err *err)
{
    BF_STRINGS names = {0};
    if (bf_list_folder(folder, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        BF_FREE char *child = bf_path_join(folder, names.items[i]);
        if (names.items[i][0] != '.' && bf_is_folder(child))
            bf_strings_add(looks_like_a_task(child) ? tasks : others, child);
    }
    return 0;
}

static int fail_with_a_hint(const char *folder, const struct bf_strings *children,
                            struct bf_err *err)
{
    for (size_t i = 0; i < children->count; i++) {
        BF_STRINGS tasks = {0};
        BF_STRINGS others = {0};
        if (add_children(children->items[i], &tasks, &others, err) == 0 && tasks.count > 0)
            return bf_fail(err, BF_EINPUT, "%s holds no task; did you mean %s?", folder,
                           children->items[i]);
    }
    return bf_fail(err, BF_EINPUT,
                   "%s holds no task; name a folder with a task.toml, or a folder of such folders",
                   folder);
}

int bf_task_find(const char *path, struct bf_strings *folders, struct bf_err *err)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return bf_fail(err, errno, "read tasks from %s", path);
    bool names_config = bf_same(bf_path_name(path), "task.toml");
    if (!S_ISDIR(status.st_mode) && !names_config)
        return bf_fail(err, BF_EINPUT,
                       "%s is a file; name a task's folder, a folder of them, or an experiment "
                       "file that ends in .yaml",
                       path);
    BF_FREE char *folder = names_config ? bf_path_parent(path) : without_closing_slash(path);

    BF_STRINGS tasks = {0};
    BF_STRINGS others = {0};
    if (!holds(folder, "task.toml") && add_children(folder, &tasks, &others, err) < 0)
        return -1;
    if (tasks.count == 0 && !looks_like_a_task(folder))
        return fail_with_a_hint(folder, &others, err);
    if (tasks.count == 0)
        bf_strings_add(&tasks, folder);
    bf_strings_extend(folders, &tasks);
    return 0;
}
