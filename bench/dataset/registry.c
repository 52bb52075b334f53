#include "bench/dataset/registry.h"

#include "base/blob.h"
#include "base/files.h"
#include "base/text.h"
#include "bench/dataset/objects.h"
#include "bench/dataset/versions.h"

#include <stdlib.h>
#include <string.h>

enum { NAMES_SHOWN = 20 };

void bf_registry_dataset_free(struct bf_registry_dataset *dataset)
{
    for (size_t i = 0; i < dataset->task_count; i++) {
        free(dataset->tasks[i].name);
        free(dataset->tasks[i].path);
        bf_git_url_free(&dataset->tasks[i].git);
    }
    free(dataset->tasks);
    free(dataset->label);
    *dataset = (struct bf_registry_dataset){0};
}

struct dataset_search {
    char *name;
    const char *version; /* NULL for the one that Harbor prefers */
    cJSON *best;
    int line;
    struct bf_strings names;
    struct bf_strings versions; /* of the wanted name */
};

static void drop_search(struct dataset_search *search)
{
    free(search->name);
    cJSON_Delete(search->best);
    bf_strings_free(&search->names);
    bf_strings_free(&search->versions);
}

static bool is_better(const struct dataset_search *search, const char *version)
{
    if (search->version != NULL)
        return search->best == NULL && bf_same(version, search->version);
    return search->best == NULL ||
           bf_dataset_version_compare(version, bf_json_text(search->best, "version")) > 0;
}

static int look_through(const char *path, struct dataset_search *search, struct bf_err *err)
{
    BF_OBJECTS objects = {0};
    if (bf_objects_open(path, &objects, err) < 0)
        return -1;
    for (;;) {
        BF_JSON *entry = NULL;
        int more = bf_objects_next(&objects, &entry, err);
        if (more <= 0)
            return more;
        const char *name = bf_json_text(entry, "name"), *version = bf_json_text(entry, "version");
        if (name == NULL || version == NULL)
            return bf_fail(err, BF_EINPUT,
                           "%s:%d: a dataset needs a name and a version, both in quotes", path,
                           objects.place.line);
        bf_strings_add(&search->names, name);
        if (!bf_same(name, search->name))
            continue;
        bf_strings_add(&search->versions, version);
        if (is_better(search, version)) {
            cJSON_Delete(search->best);
            search->best = BF_TAKE(entry);
            search->line = objects.place.line;
        }
    }
}

static char *some_of(struct bf_strings *names)
{
    bf_strings_sort_unique(names);
    BF_STRINGS shown = {0};
    for (size_t i = 0; i < names->count && i <= NAMES_SHOWN; i++)
        bf_strings_add(&shown, i < NAMES_SHOWN ? names->items[i] : "and more");
    return bf_strings_join(&shown, ", ");
}

static int refuse_unknown(const char *path, struct dataset_search *search, struct bf_err *err)
{
    if (search->names.count == 0)
        return bf_fail(err, BF_EINPUT, "%s lists no dataset; add one", path);
    BF_FREE char *choices =
        some_of(search->versions.count > 0 ? &search->versions : &search->names);
    if (search->name == NULL)
        return bf_fail(err, BF_EINPUT, "%s lists datasets; choose one with --dataset: %s", path,
                       choices);
    if (search->versions.count > 0)
        return bf_fail(err, BF_EINPUT, "%s has no version %s of %s; it has %s", path,
                       search->version, search->name, choices);
    const char *near = bf_nearest(search->name, (const char *const *)search->names.items);
    return bf_fail(err, BF_EINPUT, "%s has no dataset %s; %s %s%s", path, search->name,
                   near != NULL ? "did you mean" : "it has", near != NULL ? near : choices,
                   near != NULL ? "?" : "");
}

/* Such as "tasks/one" for "./tasks//one/", and "." for the top. NULL if it leads outside. */
static char *path_in_repository(const char *path)
{
    BF_STRINGS parts = {0};
    BF_STRINGS named = {0};
    bf_strings_split(&parts, path, "/");
    for (size_t i = 0; i < parts.count; i++)
        if (!bf_same(parts.items[i], "."))
            bf_strings_add(&named, parts.items[i]);
    BF_FREE char *plain = named.count > 0 ? bf_strings_join(&named, "/") : bf_strdup(".");
    bool fits = *path != '/' && strpbrk(plain, "\"\n") == NULL &&
                (named.count == 0 || bf_is_entry_name(plain));
    return fits ? BF_TAKE(plain) : NULL;
}

static int read_other_repository(const char *text, const struct bf_git_url *home,
                                 struct bf_git_url *out, struct bf_err *err)
{
    BF_FREE char *url = *text == '/' ? bf_format("file://%s", text) : bf_strdup(text);
    if (!bf_is_git_url(url))
        return bf_fail(err, BF_EINPUT,
                       "git_url is not a URL; write it as https://HOST/ORG/NAME.git");
    if (bf_git_url_parse(url, out, err) < 0)
        return -1;
    if (home != NULL && bf_starts_with(out->url, "file:") && !bf_starts_with(home->url, "file:"))
        return bf_fail(err, BF_EINPUT,
                       "git_url names a folder of this machine, which only a local registry may");
    return 0;
}

static int read_repository(const cJSON *entry, const struct bf_git_url *home,
                           struct bf_git_url *out, struct bf_err *err)
{
    const char *url = bf_json_text(entry, "git_url"), *ref = bf_json_text(entry, "git_commit_id");
    if (url != NULL && read_other_repository(url, home, out, err) < 0)
        return -1;
    if (home != NULL && (url == NULL || bf_same(out->url, home->url))) {
        bf_git_url_free(out);
        *out = (struct bf_git_url){.url = bf_strdup(home->url),
                                   .ref = bf_strdup(home->ref),
                                   .server = bf_strdup(home->server),
                                   .user = bf_strdup(home->user),
                                   .password = bf_strdup(home->password)};
    }
    if (ref == NULL || out->url == NULL)
        return 0;
    bf_replace(&out->ref, ref);
    return bf_is_git_ref(ref)
               ? 0
               : bf_fail(err, BF_EINPUT, "git_commit_id is not a commit hash; give its 40 digits");
}

static int read_task(const cJSON *entry, const struct bf_git_url *home,
                     struct bf_registry_task *out, struct bf_err *err)
{
    static const char *const keys[] = {"name", "path", "git_url", "git_commit_id"};
    for (size_t i = 0; i < BF_COUNT(keys); i++) {
        const cJSON *value = bf_json_get(entry, keys[i]);
        if (value != NULL && !cJSON_IsNull(value) && !cJSON_IsString(value))
            return bf_fail(err, BF_EINPUT, "%s must be text in quotes", keys[i]);
    }
    const char *name = bf_json_text(entry, "name"), *path = bf_json_text(entry, "path");
    if (name == NULL || path == NULL || *bf_path_name(name) == '\0')
        return bf_fail(err, BF_EINPUT, "it needs a name and a path");
    out->name = bf_strdup(bf_path_name(name));
    if (read_repository(entry, home, &out->git, err) < 0)
        return -1;
    out->path = out->git.url != NULL ? path_in_repository(path) : bf_strdup(path);
    if (out->path == NULL)
        return bf_fail(err, BF_EINPUT, "its path must lie inside the repository, as in tasks/%s",
                       out->name);
    return 0;
}

static void warn_of_metrics(const char *path, const struct dataset_search *search,
                            struct bf_problems *warnings)
{
    const cJSON *metric = NULL;
    cJSON_ArrayForEach(metric, bf_json_get(search->best, "metrics")) {
        const char *type = bf_json_text(metric, "type");
        if (type != NULL && !bf_same(type, "mean"))
            bf_problems_warn(warnings, path, search->line,
                             "Harbor aggregates %s with the metric %s, but boxfleet uses the mean; "
                             "`boxfleet export` gives each trial's rewards",
                             search->name, type);
    }
}

int bf_registry_read(const char *path, const char *wanted, const struct bf_git_url *home,
                     struct bf_registry_dataset *out, struct bf_problems *warnings,
                     struct bf_err *err)
{
    *out = (struct bf_registry_dataset){0};
    const char *at = wanted != NULL ? strchr(wanted, '@') : NULL;
    BF_AUTO(drop_search)
    struct dataset_search search = {.name = at != NULL ? bf_strndup(wanted, (size_t)(at - wanted))
                                                       : bf_strdup(wanted),
                                    .version = at != NULL ? at + 1 : NULL};
    if (look_through(path, &search, err) < 0)
        return -1;
    if (search.best == NULL)
        return refuse_unknown(path, &search, err);
    out->label = bf_format("%s@%s", search.name, bf_json_text(search.best, "version"));
    out->line = search.line;
    const cJSON *tasks = bf_json_get(search.best, "tasks"), *task = NULL;
    if (!cJSON_IsArray(tasks) || tasks->child == NULL)
        return bf_fail(err, BF_EINPUT, "%s:%d: %s has no tasks; list them under \"tasks\"", path,
                       out->line, out->label);
    cJSON_ArrayForEach(task, tasks)
        if (read_task(task, home, BF_APPEND(out->tasks, out->task_count), err) < 0)
            return bf_wrap(err, "%s:%d: task %zu of %s", path, out->line, out->task_count,
                           out->label);
    warn_of_metrics(path, &search, warnings);
    return 0;
}
