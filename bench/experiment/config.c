#include "bench/experiment/config.h"

#include "base/files.h"
#include "base/text.h"
#include "bench/dataset/dataset.h"
#include "bench/experiment/manifest_file.h"
#include "bench/harness/harness.h"
#include "bench/model/model.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_LIST = 10000 };

static const struct bf_option *const tables[] = {bf_task_options, bf_run_options, bf_model_options};

/* In a file, an option that may repeat takes a list, and these also a plural. */
static const struct {
    const char *name;
    const char *plural;
} plurals[] = {
    {"harness", "harnesses"},
    {"model", "models"},
    {"effort", "efforts"},
    {"exclude-task", "exclude_tasks"},
    {"allow-package", "allow_packages"},
    {"allow-beta", "allow_betas"},
    {"allow-type", "allow_types"},
    {"label", "labels"},
};

char *bf_config_key(const char *name)
{
    char *key = bf_strdup(name);
    for (char *dash = key; (dash = strchr(dash, '-')) != NULL;)
        *dash = '_';
    return key;
}

static const struct bf_option *option_of_key(const char *key)
{
    BF_FREE char *wanted = bf_config_key(key);
    for (size_t i = 0; i < BF_COUNT(plurals); i++) {
        if (bf_same(plurals[i].plural, wanted))
            return option_of_key(plurals[i].name);
    }
    for (size_t i = 0; i < BF_COUNT(tables); i++) {
        for (const struct bf_option *option = tables[i]; option->name != NULL; option++) {
            BF_FREE char *name = bf_config_key(option->name);
            if (bf_same(name, wanted))
                return option;
        }
    }
    return NULL;
}

static void refuse_unknown_keys(const struct bf_section *root)
{
    BF_STRINGS keys = {0};
    bf_strings_split(&keys, "tasks arms projects matrix instruction files sampling providers", " ");
    for (size_t i = 0; i < BF_COUNT(tables); i++) {
        for (const struct bf_option *option = tables[i]; option->name != NULL; option++) {
            BF_FREE char *key = bf_config_key(option->name);
            bf_strings_add(&keys, key);
        }
    }
    for (size_t i = 0; i < BF_COUNT(plurals); i++) {
        bf_strings_add(&keys, plurals[i].plural);
    }
    bf_section_refuse_unknown(root, (const char *const *)keys.items);
}

char *bf_config_harness(const struct bf_config *config, const char *spec)
{
    BF_STRINGS builtins = {0};
    bf_harness_builtins(&builtins);
    BF_FREE char *name = bf_strndup(spec, strcspn(spec, "@"));
    BF_FREE char *path = bf_path_beside(config->experiment_file, spec);
    bool is_path =
        strpbrk(name, "/.") != NULL || (!bf_strings_has(&builtins, name) && bf_is_file(path));
    return is_path ? BF_TAKE(path) : bf_strdup(spec);
}

char *bf_config_price(const struct bf_section *section)
{
    static const char *const kinds[] = {"input", "output", "cached", "cache_write", NULL};
    const struct bf_node *node = bf_node_get(section->map, "price");
    if (node == NULL)
        return NULL;
    BF_STRINGS parts = {0};
    if (node->kind != BF_NODE_MAP) {
        bf_section_texts(section, "price", &parts);
        return bf_strings_join(&parts, ",");
    }
    struct bf_section table = bf_section_child(section, "price");
    bf_section_refuse_unknown(&table, kinds);
    for (size_t i = 0; kinds[i] != NULL && bf_section_text(&table, kinds[i]) != NULL; i++)
        bf_strings_add(&parts, bf_section_text(&table, kinds[i]));
    return bf_strings_join(&parts, ",");
}

void bf_config_add(struct bf_config *config, const struct bf_option *option, char *owned_text,
                   int line)
{
    *BF_APPEND(config->values, config->value_count) =
        (struct bf_config_value){option, owned_text, line};
}

static void read_texts(const struct bf_section *root, const struct bf_option *option,
                       const struct bf_node *node, struct bf_strings *texts)
{
    if (bf_same(option->name, "price")) {
        BF_FREE char *price = bf_config_price(root);
        bf_strings_add(texts, price);
    } else if (bf_same(option->name, "label") && node->kind == BF_NODE_MAP) {
        for (size_t i = 0; i < node->count; i++) {
            const struct bf_node *label = &node->items[i];
            bf_strings_addf(texts, "%s=%s", label->key, label->text != NULL ? label->text : "");
        }
    } else if (bf_ends_with(option->name, "env") && node->kind == BF_NODE_MAP) {
        bf_section_fault(root, node->key,
                         "lists the names of variables to pass, as in [TOKEN]; values go in the "
                         "env of an arm or a harness");
    } else if (bf_option_may_repeat(option)) {
        bf_section_texts(root, node->key, texts);
    } else if (bf_section_text(root, node->key) != NULL) {
        bf_strings_add(texts, bf_section_text(root, node->key));
    }
}

static char *as_meant(const struct bf_config *config, const struct bf_option *option,
                      const char *text)
{
    if (bf_same(option->name, "harness"))
        return bf_config_harness(config, text);
    if (bf_same(option->name, "project") || bf_same(option->name, "prices"))
        return bf_path_beside(config->experiment_file, text);
    return bf_strdup(text);
}

static void read_key(struct bf_config *config, const struct bf_option *option,
                     const struct bf_node *node)
{
    if (option->value == NULL) {
        if (bf_section_flag(&config->root, node->key, false))
            bf_config_add(config, option, NULL, node->line);
        return;
    }
    BF_STRINGS texts = {0};
    read_texts(&config->root, option, node, &texts);
    if (texts.count > MAX_LIST) {
        bf_section_fault(&config->root, node->key, "is past the limit of %d items", MAX_LIST);
        return;
    }
    for (size_t i = 0; i < texts.count; i++)
        bf_config_add(config, option, as_meant(config, option, texts.items[i]), node->line);
}

static void read_keys(struct bf_config *config, const struct bf_arguments *arguments)
{
    for (size_t i = 0; i < config->document.count; i++) {
        struct bf_node *node = &config->document.items[i];
        const struct bf_option *option = option_of_key(node->key);
        if (option == NULL)
            continue;
        BF_FREE char *usual_spelling = bf_config_key(node->key);
        if (!bf_same(usual_spelling, node->key) && bf_section_has(&config->root, usual_spelling))
            bf_section_fault(&config->root, node->key, "is also given as %s; keep one",
                             usual_spelling);
        bf_replace(&node->key, usual_spelling);
        if (node->kind != BF_NODE_NULL && !bf_arguments_has(arguments, option->name))
            read_key(config, option, node);
    }
    refuse_unknown_keys(&config->root);
}

static int read_file(struct bf_config *config, const struct bf_arguments *arguments)
{
    const char *file = config->experiment_file;
    enum bf_format format = bf_ends_with(file, ".toml") ? BF_TOML : BF_YAML;
    if (bf_document_load(format, file, &config->document, config->problems) < 0)
        return -1;
    config->root = bf_section_root(&config->document, file, config->problems);
    if (config->root.map == NULL)
        return -1;
    if (bf_section_has(&config->root, "command"))
        return bf_problems_fault(config->problems, file, 0,
                                 "is a harness file; put --harness before it");
    read_keys(config, arguments);

    BF_STRINGS paths = {0};
    if (config->task_paths.count == 0)
        bf_section_texts(&config->root, "tasks", &paths);
    for (size_t i = 0; i < paths.count; i++) {
        BF_FREE char *path = bf_path_beside(file, paths.items[i]);
        bool remote = (bf_is_git_source(paths.items[i]) || bf_is_hub_name(paths.items[i])) &&
                      !bf_is_folder(path) && !bf_is_file(path);
        bf_strings_add(&config->task_paths, remote ? paths.items[i] : path);
        config->task_paths_line = bf_section_line(&config->root, "tasks");
    }
    return 0;
}

static bool describes_a_run(const char *path)
{
    static const char *const endings[] = {".yaml", ".yml", ".toml", ".json", ".jsonl"};
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending != NULL && i < BF_COUNT(endings); i++) {
        if (strcasecmp(ending, endings[i]) == 0)
            return !bf_is_folder(path) && !bf_same(bf_path_name(path), "task.toml") &&
                   !bf_is_git_source(path) && !bf_is_dataset_file(path);
    }
    return false;
}

/* A shell pattern for all in a set also names the set's README and its own lists. */
static bool is_stray_file(const struct bf_strings *words, const char *path)
{
    const char *name = bf_path_name(path);
    if (words->count == 1 || !bf_is_file(path) || bf_same(name, "task.toml"))
        return false;
    if (bf_is_dataset_file(path))
        return bf_same(name, "registry.json");
    return !describes_a_run(path) || bf_same(name, "dataset.toml") ||
           (bf_same(name, "manifest.json") && !bf_is_manifest_file(path));
}

static int sort_words(const struct bf_strings *words, struct bf_config *config)
{
    const char *file = NULL;
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        if (is_stray_file(words, word))
            bf_problems_warn(config->problems, word, 0, "is not a task, and is skipped");
        else if (!describes_a_run(word))
            bf_strings_add(&config->task_paths, word);
        else if (file == NULL)
            file = word;
        else
            return bf_problems_fault(config->problems, NULL, 0,
                                     "%s and %s both describe a run; name one, and put --harness "
                                     "before each harness file",
                                     file, word);
    }
    bool is_manifest = file != NULL && bf_is_manifest_file(file);
    bf_replace(is_manifest ? &config->manifest_file : &config->experiment_file, file);
    return 0;
}

int bf_config_read(const struct bf_arguments *arguments, struct bf_problems *problems,
                   struct bf_config *out)
{
    *out = (struct bf_config){.problems = problems, .root = {.problems = problems}};
    if (sort_words(&arguments->words, out) < 0 ||
        (out->experiment_file != NULL && read_file(out, arguments) < 0))
        return -1;
    for (size_t i = 0; i < arguments->given_count; i++) {
        const struct bf_given *given = &arguments->given[i];
        if (option_of_key(given->option->name) != NULL)
            bf_config_add(out, given->option, bf_strdup(given->value), 0);
    }
    return 0;
}

const struct bf_config_value *bf_config_find(const struct bf_config *config, const char *name)
{
    for (size_t i = config->value_count; i > 0; i--) {
        if (bf_same(config->values[i - 1].option->name, name))
            return &config->values[i - 1];
    }
    return NULL;
}

const char *bf_config_text(const struct bf_config *config, const char *name)
{
    const struct bf_config_value *value = bf_config_find(config, name);
    return value != NULL ? value->text : NULL;
}

void bf_config_texts(const struct bf_config *config, const char *name, struct bf_strings *out)
{
    for (size_t i = 0; i < config->value_count; i++) {
        if (bf_same(config->values[i].option->name, name))
            bf_strings_add(out, config->values[i].text);
    }
}

const char **bf_config_borrow_texts(const struct bf_config *config, const char *name)
{
    const char **texts = bf_calloc(config->value_count + 2, sizeof *texts);
    size_t count = 0;
    for (size_t i = 0; i < config->value_count; i++)
        if (bf_same(config->values[i].option->name, name))
            texts[count++] = config->values[i].text;
    return texts;
}

void bf_config_fault(const struct bf_config *config, const struct bf_config_value *value,
                     const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    BF_FREE char *what = bf_vformat(fmt, args);
    va_end(args);
    BF_FREE char *key = bf_config_key(value->option->name);
    if (value->line > 0)
        bf_problems_fault(config->problems, config->experiment_file, value->line, "%s: %s", key,
                          what);
    else
        bf_problems_fault(config->problems, NULL, 0, "--%s: %s", value->option->name, what);
}

void bf_config_free(struct bf_config *config)
{
    free(config->experiment_file);
    free(config->manifest_file);
    bf_node_free(&config->document);
    bf_strings_free(&config->task_paths);
    for (size_t i = 0; i < config->value_count; i++)
        free(config->values[i].text);
    free(config->values);
    *config = (struct bf_config){0};
}
