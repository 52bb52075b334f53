/* The tasks: folders, rows and projects, as the filters choose them. */
#include "bench/experiment/parts.h"

#include "base/files.h"
#include "base/image_name.h"
#include "base/text.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

struct chooser {
    const struct bf_config *config;
    const struct bf_overrides *overrides;
    struct bf_experiment *experiment;
    struct bf_strings only, excluded;
    struct bf_strings names; /* of all tasks, chosen or not */
};

static void drop_chooser(struct chooser *chooser)
{
    bf_strings_free(&chooser->only);
    bf_strings_free(&chooser->excluded);
    bf_strings_free(&chooser->names);
}

static bool matches(const char *glob, const char *name)
{
    return bf_same(glob, name) || fnmatch(glob, name, 0) == 0;
}

static bool any_matches(const struct bf_strings *globs, const char *name)
{
    for (size_t i = 0; i < globs->count; i++) {
        if (matches(globs->items[i], name))
            return true;
    }
    return false;
}

/* An empty draft for the task, or NULL if the filters leave it out. */
static struct bf_draft *offer(struct chooser *chooser, const char *name)
{
    bf_strings_add(&chooser->names, name);
    if ((chooser->only.count > 0 && !any_matches(&chooser->only, name)) ||
        any_matches(&chooser->excluded, name))
        return NULL;
    return BF_APPEND(chooser->experiment->drafts, chooser->experiment->draft_count);
}

void bf_experiment_list_tasks(const struct bf_config *config, struct bf_task_list *list)
{
    const struct bf_config_value *dataset = bf_config_find(config, "dataset");
    struct bf_err err;
    if (dataset != NULL && (config->task_paths.count == 0 || strchr(dataset->text, '/') != NULL)) {
        bf_dataset_refuse_hosted(dataset->text, &err);
        bf_config_fault(config, dataset,
                        "it chooses from the registry.json of a folder or git URL that you name "
                        "as TASKS; %s",
                        err.msg);
        return;
    }
    int line = config->task_paths_line;
    for (size_t i = 0; i < config->task_paths.count; i++)
        if (bf_dataset_find(config->task_paths.items[i], dataset != NULL ? dataset->text : NULL,
                            list, config->problems, &err) < 0)
            bf_problems_fault(config->problems, line > 0 ? config->experiment_file : NULL, line,
                              "%s", err.msg);
}

static void add_listed_tasks(struct chooser *chooser)
{
    struct bf_experiment *experiment = chooser->experiment;
    struct bf_settings *settings = &experiment->manifest.settings;
    BF_TASK_LIST list = {0};
    bf_experiment_list_tasks(chooser->config, &list);
    for (size_t i = 0; i < list.count; i++) {
        struct bf_draft *draft = offer(chooser, list.items[i].name);
        /* A filter must not turn a verifier's key into one that no task has claimed. */
        BF_DRAFT left_out = {0};
        if (draft == NULL && settings->env.count == 0)
            continue;
        draft = draft != NULL ? draft : &left_out;
        bf_dataset_load(&list.items[i], chooser->overrides, draft);
        bf_withhold_env(&draft->task, settings);
        for (size_t k = 0; k < draft->step_count; k++)
            bf_withhold_env(&draft->steps[k].task, settings);
    }
    struct bf_err err;
    if (bf_dataset_ask_graders(experiment->drafts, experiment->draft_count, &err) < 0)
        bf_problems_fault(&experiment->problems, NULL, 0, "%s", err.msg);
}

/* A project's own key, or else the flag or the file's top-level key of that name. */
static const char *project_text(const struct chooser *chooser, const struct bf_section *section,
                                const char *key)
{
    const char *text = bf_section_text(section, key);
    text = text != NULL ? text : bf_config_text(chooser->config, key);
    return text != NULL && *text != '\0' ? text : NULL;
}

static void project_texts(const struct chooser *chooser, const struct bf_section *section,
                          const char *key, struct bf_strings *out)
{
    bf_config_texts(chooser->config, key, out);
    bf_section_texts(section, key, out);
}

static const char *required_text(const struct chooser *chooser, const struct bf_section *section,
                                 const char *key, const char *example)
{
    const char *text = project_text(chooser, section, key);
    if (text == NULL && section->map != NULL)
        bf_section_fault(section, key, "is missing; add it, as in %s: %s", key, example);
    else if (text == NULL)
        bf_problems_fault(section->problems, NULL, 0, "a project needs --%s, as in --%s %s", key,
                          key, example);
    return text;
}

static void add_project(struct chooser *chooser, const struct bf_section *section,
                        const char *folder)
{
    BF_STRINGS protect = {0};
    BF_STRINGS include = {0};
    BF_STRINGS exclude = {0};
    project_texts(chooser, section, "protect", &protect);
    project_texts(chooser, section, "include", &include);
    project_texts(chooser, section, "exclude", &exclude);
    const char *given_name = bf_section_text(section, "name");
    BF_FREE char *name = given_name != NULL ? bf_strdup(given_name) : bf_task_name(folder);
    struct bf_project_request project = {
        .name = name,
        .folder = folder,
        .prompt = required_text(chooser, section, "prompt", "\"fix the flaky login test\""),
        .verify = required_text(chooser, section, "verify", "\"npm test\""),
        .image = required_text(chooser, section, "image", "node:22"),
        .setup = project_text(chooser, section, "setup"),
        .protect = &protect,
        .include = &include,
        .exclude = &exclude,
    };
    if (bf_node_text(section->map, "image") != NULL && project.image != NULL &&
        !bf_is_image_name(project.image))
        bf_section_fault(section, "image", "is not a valid image name; write one such as node:22");
    if (*name == '\0' || strchr(name, '/') != NULL)
        bf_section_fault(section, "name", "cannot be empty or hold a /; choose another");
    struct bf_draft *draft = offer(chooser, name);
    if (draft != NULL)
        bf_task_from_project(&project, chooser->overrides, draft);
}

static void add_listed_project(struct chooser *chooser, const struct bf_section *section)
{
    static const char *const keys[] = {"name",  "project", "prompt",  "verify",  "image",
                                       "setup", "protect", "include", "exclude", NULL};
    bf_section_refuse_unknown(section, keys);
    const char *own = bf_section_text(section, "project");
    BF_FREE char *folder = own != NULL ? bf_path_beside(section->file, own)
                                       : bf_strdup(bf_config_text(chooser->config, "project"));
    if (folder != NULL)
        add_project(chooser, section, folder);
    else
        bf_section_fault(section, "project", "is missing; name the project's folder");
}

/* Returns how many there are. Beside a list, `project` is the folder of those that name none. */
static size_t add_projects(struct chooser *chooser)
{
    const struct bf_section *root = &chooser->config->root;
    const struct bf_node *list = bf_section_list(root, "projects");
    for (size_t i = 0; i < list->count; i++) {
        struct bf_section section = bf_section_item(root, list, i);
        if (section.map != NULL)
            add_listed_project(chooser, &section);
    }
    if (list->count > 0)
        return list->count;

    BF_STRINGS folders = {0};
    bf_config_texts(chooser->config, "project", &folders);
    const struct bf_section none = {.problems = root->problems};
    for (size_t i = 0; i < folders.count; i++)
        add_project(chooser, &none, folders.items[i]);
    return folders.count;
}

static void refuse_project_options(const struct bf_config *config)
{
    static const char *const names[] = {"prompt",  "verify",  "setup",
                                        "protect", "include", "exclude"};
    for (size_t i = 0; i < BF_COUNT(names); i++) {
        const struct bf_config_value *value = bf_config_find(config, names[i]);
        if (value != NULL)
            bf_config_fault(config, value, "this is for a project; %s",
                            bf_same(names[i], "exclude") ? "--exclude-task leaves tasks out"
                                                         : "add --project DIR, or remove it");
    }
}

static void check_filter(const struct chooser *chooser, const struct bf_config_value *filter)
{
    const struct bf_strings *names = &chooser->names;
    for (size_t i = 0; i < names->count; i++) {
        if (matches(filter->text, names->items[i]))
            return;
    }
    const char *near = bf_nearest(filter->text, (const char *const *)names->items);
    BF_FREE char *cure = near != NULL ? bf_format("did you mean %s?", near)
                                      : bf_format("the pattern is matched against names such as %s",
                                                  names->items[0]);
    if (bf_same(filter->option->name, "task"))
        bf_config_fault(chooser->config, filter, "%s matches no task; %s", filter->text, cure);
    else
        bf_problems_warn(chooser->config->problems, NULL, 0,
                         "--exclude-task: %s matches no task; %s", filter->text, cure);
}

static void check_filters(const struct chooser *chooser)
{
    const struct bf_config *config = chooser->config;
    size_t faults = config->problems->faults;
    for (size_t i = 0; i < config->value_count; i++) {
        const char *name = config->values[i].option->name;
        if (bf_same(name, "task") || bf_same(name, "exclude-task"))
            check_filter(chooser, &config->values[i]);
    }
    if (chooser->experiment->draft_count == 0 && config->problems->faults == faults)
        bf_config_fault(config, bf_config_find(config, "exclude-task"),
                        "no task is left; exclude fewer");
}

static int by_name(const void *a, const void *b)
{
    const struct bf_draft *first = a, *second = b;
    int order = strcmp(first->task.name, second->task.name);
    return order != 0 ? order : strcmp(first->folder, second->folder);
}

/* A folder that was named twice runs once; two different tasks cannot share a name. */
static void sort_drafts(struct bf_experiment *experiment)
{
    struct bf_draft *drafts = experiment->drafts;
    qsort(drafts, experiment->draft_count, sizeof *drafts, by_name);
    size_t kept = 1;
    for (size_t i = 1; i < experiment->draft_count; i++) {
        const struct bf_draft *last = &drafts[kept - 1];
        if (!bf_same(drafts[i].task.name, last->task.name)) {
            drafts[kept++] = drafts[i];
            continue;
        }
        bool project = drafts[i].config_path == NULL;
        const char *cure = project                  ? "give each project a name"
                           : drafts[i].row.line > 0 ? "remove one row"
                                                    : "rename one folder";
        if (project || !bf_same(drafts[i].task.path, last->task.path) ||
            drafts[i].row.offset != last->row.offset)
            bf_problems_fault(&experiment->problems, NULL, 0, "%s and %s are both named %s; %s",
                              last->folder, drafts[i].folder, last->task.name, cure);
        bf_draft_free(&drafts[i]);
    }
    experiment->draft_count = kept;
}

void bf_experiment_read_tasks(const struct bf_config *config, const struct bf_overrides *overrides,
                              struct bf_experiment *experiment)
{
    BF_AUTO(drop_chooser)
    struct chooser chooser = {.config = config, .overrides = overrides, .experiment = experiment};
    bf_config_texts(config, "task", &chooser.only);
    bf_config_texts(config, "exclude-task", &chooser.excluded);
    add_listed_tasks(&chooser);
    size_t projects = add_projects(&chooser);
    if (projects == 0)
        refuse_project_options(config);
    if (config->task_paths.count == 0 && projects == 0 && bf_config_find(config, "dataset") == NULL)
        bf_problems_fault(config->problems, config->experiment_file, 0, "no task is named; %s",
                          config->experiment_file != NULL
                              ? "add \"tasks: FOLDER\", or a list of projects"
                              : "give a folder of tasks, or --project DIR");
    if (config->task_paths.count == 0) /* a project's image overrides nothing */
        cJSON_DeleteItemFromObjectCaseSensitive(experiment->manifest.settings.overrides, "image");
    if (chooser.names.count > 0)
        check_filters(&chooser);
    if (experiment->draft_count > 0)
        sort_drafts(experiment);
}
