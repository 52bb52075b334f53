/* Lists the tasks that one word of TASKS names. */
#include "bench/dataset/dataset.h"

#include "base/files.h"
#include "base/text.h"
#include "base/user_text.h"
#include "bench/dataset/checkout.h"
#include "bench/dataset/objects.h"
#include "bench/dataset/registry.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REGISTRY "registry.json"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

void bf_task_list_free(struct bf_task_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].name);
        free(list->items[i].path);
        bf_record_free(&bf_task_origin_shape, &list->items[i].origin);
    }
    free(list->items);
    *list = (struct bf_task_list){0};
}

static struct bf_listed_task *add_task(struct bf_task_list *list, const char *name,
                                       const char *path)
{
    struct bf_listed_task *task = BF_APPEND(list->items, list->count);
    *task = (struct bf_listed_task){.name = bf_strdup(name), .path = bf_strdup(path)};
    return task;
}

/* What kind of word it is */

/* How many parts it has between slashes; 0 if it is a path, by its form or since its start exists.
 */
static size_t count_remote_parts(const char *word)
{
    BF_STRINGS parts = {0};
    bf_strings_split(&parts, word, "/");
    return strchr("./~-", *word) != NULL || access(parts.items[0], F_OK) == 0 ? 0 : parts.count;
}

bool bf_is_git_source(const char *word)
{
    if (bf_is_git_url(word))
        return access(word, F_OK) < 0;
    /* A host's name ends in a letter, which a folder such as tasks-1.0 does not. */
    BF_FREE char *first = bf_strndup(word, strcspn(word, "/"));
    const char *dot = strrchr(first, '.');
    return count_remote_parts(word) >= 3 && dot != NULL && dot[1] >= 'a' && dot[1] <= 'z';
}

bool bf_is_hub_name(const char *word)
{
    return count_remote_parts(word) == 2 && word[strspn(word, NAME_CHARACTERS "/@:")] == '\0';
}

enum dataset_file { NO_DATASET_FILE, FILE_OF_ROWS, FILE_OF_DATASETS };

static enum dataset_file kind_of_file(const char *path)
{
    const char *ending = strrchr(path, '.');
    if (ending == NULL || strncasecmp(ending, ".json", strlen(".json")) != 0 || !bf_is_file(path))
        return NO_DATASET_FILE;
    if (bf_same(bf_path_name(path), REGISTRY))
        return FILE_OF_DATASETS;
    BF_OBJECTS objects = {0};
    BF_JSON *first = NULL;
    struct bf_err ignored;
    if (bf_objects_open(path, &objects, &ignored) < 0)
        return NO_DATASET_FILE;
    /* A first row that is broken should get the message for a row. */
    bool broken = bf_objects_next(&objects, &first, &ignored) < 0;
    if (broken ? strstr(bf_buffer_text(&objects.text), "instance_id") != NULL
               : bf_json_get(first, "instance_id") != NULL ||
                     bf_json_get(first, "problem_statement") != NULL)
        return FILE_OF_ROWS;
    if (!objects.in_array && bf_read_opening(path).text[0] != '[')
        return NO_DATASET_FILE;
    return bf_json_get(first, "tasks") != NULL ? FILE_OF_DATASETS : FILE_OF_ROWS;
}

bool bf_is_dataset_file(const char *path)
{
    return kind_of_file(path) != NO_DATASET_FILE;
}

int bf_dataset_refuse_hosted(const char *name, struct bf_err *err)
{
    if (*name == '-' || name[strspn(name, NAME_CHARACTERS "/@:")] != '\0')
        return bf_fail(err, BF_EINPUT, "a dataset is named as NAME or NAME@VERSION");
    return bf_fail(err, BF_EINPUT,
                   "if %s is on Harbor's hub, download it with `harbor download %s -o DIR` and "
                   "name the folder that it makes",
                   name, name);
}

/* Rows */

static int find_rows(const char *path, struct bf_task_list *list, struct bf_err *err)
{
    BF_OBJECTS objects = {0};
    if (bf_objects_open(path, &objects, err) < 0)
        return -1;
    for (size_t count = 0;; count++) {
        BF_JSON *row = NULL;
        int more = bf_objects_next(&objects, &row, err);
        if (more == 0 && count == 0)
            return bf_fail(err, BF_EINPUT, "%s has no rows", path);
        if (more <= 0)
            return more;
        const char *name = bf_json_text(row, "instance_id");
        if (name == NULL || *name == '\0')
            return bf_fail(err, BF_EINPUT,
                           "%s:%d: the row has no instance_id; give it one, in quotes", path,
                           objects.place.line);
        if (count == BF_MAX_RUN_TRIALS)
            return bf_fail(err, BF_ELIMIT, "%s is past the limit of %d rows; split it", path,
                           BF_MAX_RUN_TRIALS);
        add_task(list, name, path)->row = objects.place;
    }
}

/* Folders, here or in a checkout */

static int find_folders(const char *path, struct bf_task_list *list, struct bf_err *err)
{
    BF_STRINGS folders = {0};
    if (bf_task_find(path, &folders, err) < 0)
        return -1;
    for (size_t i = 0; i < folders.count; i++) {
        BF_FREE char *name = bf_task_name(folders.items[i]);
        add_task(list, name, folders.items[i]);
    }
    return 0;
}

static int note_origin(const struct bf_git_url *url, const struct bf_checkout *checkout,
                       struct bf_listed_task *task, struct bf_err *err)
{
    const char *rest = task->path + strlen(checkout->root);
    task->origin.url = bf_strdup(url->url);
    task->origin.commit = bf_strdup(checkout->commit);
    task->origin.folder = bf_strdup(*rest != '\0' ? rest + 1 : ".");
    if (bf_checkout_holds(checkout, task->path) && bf_is_folder(task->path))
        return 0;
    return bf_fail(err, BF_EINPUT,
                   "%s has no folder %s at commit %.12s, or a symlink leads it out of the "
                   "repository; check the path and the commit",
                   url->url, task->origin.folder, checkout->commit);
}

/* Registries */

static int by_repository(const void *a, const void *b)
{
    const struct bf_git_url *first = &((const struct bf_registry_task *)a)->git;
    const struct bf_git_url *second = &((const struct bf_registry_task *)b)->git;
    int order =
        strcmp(first->url != NULL ? first->url : "", second->url != NULL ? second->url : "");
    return order != 0 ? order
                      : strcmp(first->ref != NULL ? first->ref : "",
                               second->ref != NULL ? second->ref : "");
}

/* These tasks share a repository and a ref, so one fetch serves them all. */
static int add_from_repository(const struct bf_registry_task *tasks, size_t count,
                               struct bf_task_list *list, struct bf_err *err)
{
    BF_STRINGS folders = {0};
    for (size_t i = 0; i < count; i++)
        bf_strings_add(&folders, tasks[i].path);
    bf_strings_sort_unique(&folders);
    BF_CHECKOUT checkout = {0};
    if (bf_checkout_get(&tasks->git, &folders, &checkout, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        BF_FREE char *path = bf_format("%s/%s", checkout.root, tasks[i].path);
        if (note_origin(&tasks->git, &checkout, add_task(list, tasks[i].name, path), err) < 0)
            return -1;
    }
    return 0;
}

static int add_from_beside(const char *registry, const struct bf_registry_task *tasks, size_t count,
                           struct bf_task_list *list, struct bf_err *err)
{
    for (size_t i = 0; i < count; i++) {
        BF_FREE char *path = bf_path_beside(registry, tasks[i].path);
        if (!bf_is_folder(path))
            return bf_fail(err, BF_EINPUT,
                           "there is no folder %s; a task's path starts at the registry's folder",
                           path);
        add_task(list, tasks[i].name, path);
    }
    return 0;
}

static int find_in_registry(const char *path, const char *wanted, const struct bf_git_url *home,
                            struct bf_task_list *list, struct bf_problems *warnings,
                            struct bf_err *err)
{
    BF_REGISTRY_DATASET dataset = {0};
    if (bf_registry_read(path, wanted, home, &dataset, warnings, err) < 0)
        return -1;
    struct bf_registry_task *tasks = dataset.tasks;
    qsort(tasks, dataset.task_count, sizeof *tasks, by_repository);
    size_t first_added = list->count;
    for (size_t start = 0, end = 0; start < dataset.task_count; start = end) {
        while (end < dataset.task_count && by_repository(&tasks[start], &tasks[end]) == 0)
            end++;
        if ((tasks[start].git.url != NULL
                 ? add_from_repository(&tasks[start], end - start, list, err)
                 : add_from_beside(path, &tasks[start], end - start, list, err)) < 0)
            return bf_wrap(err, "%s:%d: %s", path, dataset.line, dataset.label);
    }
    for (size_t i = first_added; i < list->count; i++)
        list->items[i].origin.dataset = bf_strdup(dataset.label);
    return 0;
}

static int refuse_without_registry(const char *place, struct bf_err *err)
{
    return bf_fail(err, BF_EINPUT,
                   "%s has no " REGISTRY " for --dataset to choose from; remove --dataset, or "
                   "name the folder or repository that has that file",
                   place);
}

/* Repositories */

static int find_dataset_in_git(struct bf_git_url *url, const char *dataset,
                               struct bf_task_list *list, struct bf_problems *warnings,
                               struct bf_err *err)
{
    BF_CHECKOUT checkout = {0};
    if (bf_checkout_get(url, &(struct bf_strings){0}, &checkout, err) < 0)
        return -1;
    BF_FREE char *registry = bf_path_join(checkout.root, REGISTRY);
    if (!bf_checkout_holds(&checkout, registry))
        return refuse_without_registry(url->url, err);
    bf_replace(&url->ref, checkout.commit);
    return find_in_registry(registry, dataset, url, list, warnings, err);
}

static int find_in_git(struct bf_git_url *url, struct bf_task_list *list,
                       struct bf_problems *warnings, struct bf_err *err)
{
    BF_STRINGS folders = {0};
    if (url->folder != NULL)
        bf_strings_add(&folders, url->folder);
    BF_CHECKOUT checkout = {0};
    if (bf_checkout_get(url, folders.count > 0 ? &folders : NULL, &checkout, err) < 0)
        return -1;
    BF_FREE char *registry = bf_path_join(checkout.root, REGISTRY);
    if (url->folder == NULL && bf_checkout_holds(&checkout, registry))
        bf_problems_warn(warnings, url->url, 0,
                         "has a " REGISTRY "; choose one of its datasets with --dataset NAME. "
                         "Without --dataset, the tasks folder is used");
    BF_FREE char *folder = bf_path_join(checkout.root, url->folder != NULL ? url->folder : "tasks");
    bool has_folder = bf_checkout_holds(&checkout, folder) && bf_is_folder(folder);
    if (url->folder != NULL && !has_folder)
        return bf_fail(err, BF_EINPUT, "%s has no folder %s at commit %.12s; check the URL",
                       url->url, url->folder, checkout.commit);
    size_t first_added = list->count;
    if (find_folders(has_folder ? folder : checkout.root, list, err) < 0)
        return bf_wrap(err, "%s (where /tree/REF/FOLDER names another folder)", url->url);
    for (size_t i = first_added; i < list->count; i++)
        if (note_origin(url, &checkout, &list->items[i], err) < 0)
            return -1;
    return 0;
}

static int find_anywhere(const char *word, const char *dataset, struct bf_task_list *list,
                         struct bf_problems *warnings, struct bf_err *err)
{
    if (bf_is_git_source(word)) {
        BF_GIT_URL url = {0};
        if (bf_git_url_parse(word, &url, err) < 0)
            return -1;
        return dataset != NULL ? find_dataset_in_git(&url, dataset, list, warnings, err)
                               : find_in_git(&url, list, warnings, err);
    }
    if (bf_is_hub_name(word)) {
        struct bf_err hub;
        bf_dataset_refuse_hosted(word, &hub);
        return bf_fail(err, BF_EINPUT,
                       "there is no folder %s; %s; for a repository on GitHub, write github.com/%s",
                       word, hub.msg, word);
    }
    enum dataset_file kind = kind_of_file(word);
    if (kind == FILE_OF_DATASETS)
        return find_in_registry(word, dataset, NULL, list, warnings, err);
    if (dataset == NULL)
        return kind == FILE_OF_ROWS ? find_rows(word, list, err) : find_folders(word, list, err);
    BF_FREE char *registry = bf_path_join(word, REGISTRY);
    return bf_is_file(registry) ? find_in_registry(registry, dataset, NULL, list, warnings, err)
                                : refuse_without_registry(word, err);
}

int bf_dataset_find(const char *word, const char *dataset, struct bf_task_list *list,
                    struct bf_problems *warnings, struct bf_err *err)
{
    /* Nothing of a word that fails is listed, so that no folder outside a checkout is ever read. */
    BF_TASK_LIST found = {0};
    if (find_anywhere(word, dataset, &found, warnings, err) < 0)
        return -1;
    for (size_t i = 0; i < found.count; i++)
        *BF_APPEND(list->items, list->count) = found.items[i];
    found.count = 0;
    return 0;
}
