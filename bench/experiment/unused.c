/* An option is obeyed or refused. These are the ways in which a run could pass one over. */
#include "bench/experiment/parts.h"

#include "base/text.h"
#include "bench/model/model.h"

#include <string.h>

/* The option's last value if a flag gave it. A file's keys may serve other runs of that file. */
static const struct bf_config_value *flag_of(const struct bf_config *config, const char *name)
{
    const struct bf_config_value *value = bf_config_find(config, name);
    return value != NULL && value->line == 0 ? value : NULL;
}

/* An item of the file's list takes the key from the flag only if it has none of its own. */
static void refuse_overruled(const struct bf_config *config, const char *list_key, const char *name,
                             const char *key)
{
    const struct bf_node *list = bf_node_get(config->root.map, list_key);
    const struct bf_config_value *value = bf_config_find(config, name);
    if (value == NULL || list == NULL || list->count == 0)
        return;
    size_t takers = 0;
    for (size_t i = 0; i < list->count; i++)
        takers += bf_node_get(&list->items[i], key) == NULL;
    BF_STRINGS texts = {0};
    bf_config_texts(config, name, &texts);
    if (texts.count > 1)
        bf_config_fault(config, value,
                        "the %s of %s can share only one value; give each its own %s", list_key,
                        config->experiment_file, key);
    else if (takers == 0 && value->line == 0)
        bf_config_fault(config, value, "all the %s of %s have their own %s; change it there",
                        list_key, config->experiment_file, key);
}

static void refuse_without_model(const struct bf_config *config,
                                 const struct bf_experiment *experiment)
{
    bool all_builtin = true;
    for (size_t i = 0; i < experiment->harness_count; i++) {
        if (experiment->harnesses[i].apis.count > 0)
            return;
        all_builtin &= experiment->harnesses[i].builtin;
    }
    /* oracle and nop stand in for real harnesses in a rehearsal, and stay under any cap. */
    for (const struct bf_option *option = bf_model_options; option->name != NULL; option++) {
        const struct bf_config_value *flag = flag_of(config, option->name);
        bool is_label = bf_same(option->name, "model");
        if (flag != NULL && !is_label && !(all_builtin && bf_starts_with(option->name, "max-")))
            bf_config_fault(config, flag,
                            "no harness of this run has an `api`, so this has no effect; add one, "
                            "such as \"api: openai-chat\", or leave it out");
    }
}

static void refuse_second_labels(const struct bf_config *config)
{
    BF_JSON *seen = cJSON_CreateObject();
    for (size_t i = 0; i < config->value_count; i++) {
        const struct bf_config_value *value = &config->values[i];
        if (!bf_same(value->option->name, "label"))
            continue;
        BF_FREE char *key = bf_strndup(value->text, strcspn(value->text, "="));
        if (bf_json_get(seen, key) != NULL && !bf_same(bf_json_text(seen, key), value->text))
            bf_config_fault(config, value, "%s has two values, and a host has one; keep one", key);
        bf_json_set_text(seen, key, value->text);
    }
}

void bf_refuse_unused(const struct bf_config *config, const struct bf_experiment *experiment)
{
    static const char *const of_arms[][2] = {
        {"model", "model"}, {"effort", "effort"},   {"base-url", "base_url"},
        {"price", "price"}, {"timeout", "timeout"}, {"max-trial-cost", "max_trial_cost"}};
    static const char *const of_projects[] = {"project", "prompt", "verify", "setup", "image"};
    for (size_t i = 0; i < BF_COUNT(of_arms) && bf_config_find(config, "harness") == NULL; i++)
        refuse_overruled(config, "arms", of_arms[i][0], of_arms[i][1]);
    /* --image also serves the tasks that stand beside the projects. */
    for (size_t i = 0; i < BF_COUNT(of_projects); i++)
        if (!bf_same(of_projects[i], "image") || config->task_paths.count == 0)
            refuse_overruled(config, "projects", of_projects[i], of_projects[i]);
    if (flag_of(config, "prices") != NULL && bf_config_find(config, "price") != NULL)
        bf_config_fault(config, flag_of(config, "prices"),
                        "a price is given too, and would apply to every arm; keep one of the two");
    refuse_without_model(config, experiment);
    refuse_second_labels(config);
}
