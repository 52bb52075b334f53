/* The arms: harnesses × models × efforts, and those that an experiment file lists one by one. Each
 * is crossed with the file's matrix, and then read from one map of its keys. */
#include "bench/experiment/parts.h"

#include "base/text.h"
#include "bench/experiment/matrix.h"
#include "bench/experiment/variants.h"
#include "bench/model/model.h"
#include "bench/task/variables.h"

#include <stdlib.h>
#include <string.h>

#define CROSSED_KEYS                                                                               \
    "harness", "model", "effort", "instruction", "files", "sampling", "timeout", "max_trial_cost", \
        "args", "env", "base_url", "price"

static const char *const crossed_keys[] = {CROSSED_KEYS, NULL};
static const char *const arm_keys[] = {"name", "matrix", CROSSED_KEYS, NULL};

/* One or more arms, before they are crossed with the matrix. */
struct arm_source {
    struct bf_section section; /* an item of `arms`; or one with no keys */
    char *harness;             /* these two serve where the keys name none */
    struct bf_model_choice choice;
    int line;
    struct bf_matrix matrix;
};

struct builder {
    const struct bf_config *config;
    struct bf_experiment *experiment;
    struct bf_model_choice shared; /* what the flags and the file's top level say */
    struct bf_matrix matrix;       /* the top level's */
    struct arm_source *sources;
    size_t source_count;
    const struct arm_source *source; /* that is being crossed */
    bool named[BF_MAX_ARMS];         /* by the user */
    int lines[BF_MAX_ARMS];
    cJSON *value_hashes[BF_MAX_ARMS];
};

/* Many arms can share one fault, as of a harness file or a key. */
static void add_once(struct builder *builder, bool warning, int line, const char *text)
{
    struct bf_problems *problems = builder->config->problems;
    for (size_t i = 0; i < problems->count; i++) {
        if (bf_ends_with(problems->items[i].text, text))
            return;
    }
    const char *file = line > 0 ? builder->config->experiment_file : NULL;
    if (warning)
        bf_problems_warn(problems, file, line, "%s", text);
    else
        bf_problems_fault(problems, file, line, "%s", text);
}

static void add_model(struct builder *builder, const struct bf_harness *harness,
                      struct bf_model_choice choice, int line, struct bf_arm *arm)
{
    choice.apis = &harness->apis;
    BF_JSON *secrets = cJSON_CreateObject();
    struct bf_err err;
    if (bf_model_resolve(&choice, arm, &err) < 0)
        add_once(builder, false, line, err.msg);
    else if (bf_model_add_key(arm, secrets, &err) < 0)
        add_once(builder, builder->experiment->dry_run, 0, err.msg);

    if (choice.model != NULL && !harness->builtin && harness->apis.count == 0) {
        BF_FREE char *text = bf_format("%s has no `api`, so it cannot reach the model; add one, "
                                       "such as \"api: openai-chat\"",
                                       harness->file);
        add_once(builder, true, 0, text);
    }
}

/* Returns the new arm, whose harness is the experiment's last; or NULL. */
static struct bf_arm *add_arm(struct builder *builder, const char *spec, int line)
{
    struct bf_experiment *experiment = builder->experiment;
    struct bf_manifest *manifest = &experiment->manifest;
    struct bf_harness harness;
    BF_PROBLEMS problems = {0};
    int status = bf_harness_load(spec, &manifest->settings.env, &harness, &problems);
    for (size_t i = 0; i < problems.count; i++)
        add_once(builder, problems.items[i].warning, line, problems.items[i].text);
    if (status < 0)
        return NULL;

    *BF_APPEND(experiment->harnesses, experiment->harness_count) = harness;
    builder->lines[manifest->arm_count] = line;
    struct bf_arm *arm = BF_APPEND(manifest->arms, manifest->arm_count);
    bf_harness_arm(&harness, arm);
    (void)BF_APPEND(experiment->arm_files, experiment->arm_file_count);
    return arm;
}

static const char *text_or(const struct bf_section *section, const char *key, const char *fallback)
{
    const char *text = bf_section_text(section, key);
    return text != NULL ? text : fallback;
}

static void read_args(const struct bf_section *section, struct bf_strings *args)
{
    const char *line = bf_node_text(section->map, "args");
    if (line == NULL)
        bf_section_texts(section, "args", args);
    else if (strpbrk(line, "\"'\\") == NULL)
        bf_strings_split(args, line, " \t\n");
    else
        bf_section_fault(section, "args",
                         "has quotes in it; write a list, with one argument per item");
}

/* A table gives values; a list passes our own variables, as --env does, to this arm alone. */
static void read_arm_env(const struct bf_section *section, const struct bf_strings *passed,
                         struct bf_variables *env)
{
    const struct bf_node *node = bf_node_get(section->map, "env");
    if (node == NULL || node->kind == BF_NODE_MAP) {
        bf_harness_read_env(section, passed, env);
        return;
    }
    BF_STRINGS names = {0};
    bf_section_texts(section, "env", &names);
    for (size_t i = 0; i < names.count; i++) {
        struct bf_err err;
        if (bf_check_passed(names.items[i], &err) < 0)
            bf_section_fault(section, "env", "has a bad entry: %s", err.msg);
        else
            bf_variables_set_secret(env, names.items[i], names.items[i]);
    }
}

static struct bf_model_choice read_choice(const struct bf_section *section,
                                          struct bf_model_choice choice, const char *price)
{
    choice.model = text_or(section, "model", choice.model);
    choice.effort = text_or(section, "effort", choice.effort);
    choice.base_url = text_or(section, "base_url", choice.base_url);
    choice.price = price != NULL ? price : choice.price;
    return choice;
}

static void refuse_without_model(const struct bf_section *section, const struct bf_harness *harness)
{
    static const char *const keys[] = {"sampling", "max_trial_cost"};
    for (size_t i = 0; i < BF_COUNT(keys) && harness->apis.count == 0 && !harness->builtin; i++)
        if (bf_section_has(section, keys[i]))
            bf_section_fault(section, keys[i], "has no effect, since %s has no `api`",
                             harness->name);
}

static void read_arm(struct builder *builder, const struct bf_section *section, const cJSON *labels)
{
    const struct arm_source *source = builder->source;
    struct bf_experiment *experiment = builder->experiment;
    const char *own = bf_section_text(section, "harness");
    BF_FREE char *spec =
        own != NULL ? bf_config_harness(builder->config, own) : bf_strdup(source->harness);
    if (spec == NULL) {
        bf_section_fault(section, "harness", "is missing; give each arm one");
        return;
    }
    BF_FREE char *price = bf_config_price(section);
    struct bf_model_choice choice = read_choice(section, source->choice, price);
    BF_STRINGS args = {0};
    read_args(section, &args);
    struct bf_arm *arm = add_arm(builder, spec, source->line);
    if (arm == NULL)
        return;
    size_t index = experiment->harness_count - 1;
    const struct bf_harness *harness = &experiment->harnesses[index];
    bf_variant_read(builder->config, section, arm, &experiment->arm_files[index]);
    builder->value_hashes[index] = bf_variant_label(builder->config, section, labels, arm);
    refuse_without_model(section, harness);
    choice.capped |= arm->max_trial_cost_usd > 0;
    add_model(builder, harness, choice, source->line, arm);
    const char *name = text_or(section, "name", "");
    builder->named[index] = *name != '\0';
    if (builder->named[index])
        bf_replace(&arm->name, name);
    struct bf_err err;
    if (args.count > 0 && bf_harness_add_args(harness, &args, arm, &err) < 0)
        bf_section_fault(section, "args", "cannot be passed: %s", err.msg);
    read_arm_env(section, &experiment->manifest.settings.env, &arm->env);
}

/* A value that many combinations share is read in each, and its fault is told once. */
static void read_combination(void *context, const struct bf_node *keys, const cJSON *labels)
{
    struct builder *builder = context;
    BF_PROBLEMS problems = {0};
    struct bf_config config = *builder->config;
    const struct bf_config *whole = builder->config;
    struct bf_section section = builder->source->section;
    section.map = keys;
    section.problems = config.root.problems = &problems;
    builder->config = &config;
    read_arm(builder, &section, labels);
    builder->config = whole;
    for (size_t i = 0; i < problems.count; i++)
        add_once(builder, problems.items[i].warning, 0, problems.items[i].text);
}

static struct arm_source *add_source(struct builder *builder, const char *harness, int line)
{
    struct arm_source *source = BF_APPEND(builder->sources, builder->source_count);
    *source = (struct arm_source){
        .section = {.file = builder->config->experiment_file, .prefix = "matrix."},
        .harness = bf_strdup(harness),
        .choice = builder->shared,
        .line = line};
    for (size_t i = 0; i < builder->matrix.axis_count; i++)
        *BF_APPEND(source->matrix.axes, source->matrix.axis_count) = builder->matrix.axes[i];
    return source;
}

/* `harness` is NULL where the matrix names the harnesses. */
static void add_crossed_sources(struct builder *builder, const char *harness, int line)
{
    BF_FREE const char **models = bf_config_borrow_texts(builder->config, "model");
    BF_FREE const char **efforts = bf_config_borrow_texts(builder->config, "effort");
    for (size_t model = 0; model == 0 || models[model] != NULL; model++) {
        for (size_t effort = 0; effort == 0 || efforts[effort] != NULL; effort++) {
            if (builder->source_count > BF_MAX_ARMS)
                return;
            struct arm_source *source = add_source(builder, harness, line);
            source->choice.model = models[model];
            source->choice.effort = efforts[effort];
        }
    }
}

static void add_listed_source(struct builder *builder, const struct bf_node *list, size_t index)
{
    const struct bf_node *item = &list->items[index];
    if (item->kind == BF_NODE_TEXT) {
        BF_FREE char *spec = bf_config_harness(builder->config, item->text);
        if (bf_matrix_axis(&builder->matrix, "harness") != NULL)
            add_once(builder, false, item->line, "the matrix names the harnesses too; keep one");
        add_source(builder, spec, item->line);
        return;
    }
    struct bf_section section = bf_section_item(&builder->config->root, list, index);
    if (section.map == NULL)
        return;
    bf_section_refuse_unknown(&section, arm_keys);
    struct arm_source *source = add_source(builder, NULL, item->line);
    source->section = section;
    bf_matrix_read(&section, crossed_keys, &source->matrix);
    for (size_t i = 0; i < source->matrix.axis_count; i++)
        if (bf_section_has(&section, source->matrix.axes[i].key))
            bf_section_fault(&section, source->matrix.axes[i].key,
                             "is also in the matrix; keep one");
}

/* A flag goes over the matrix, as it does over any key of the file. */
static void read_matrix(struct builder *builder)
{
    const struct bf_config *config = builder->config;
    bf_matrix_read(&config->root, crossed_keys, &builder->matrix);
    for (size_t i = 0; i < config->value_count; i++) {
        const struct bf_config_value *value = &config->values[i];
        BF_FREE char *key = bf_config_key(value->option->name);
        bool crosses = bf_same(key, "harness") || bf_same(key, "model") || bf_same(key, "effort");
        if (value->line == 0 && !bf_same(key, "env"))
            bf_matrix_drop_axis(&builder->matrix, key);
        else if (crosses && bf_matrix_axis(&builder->matrix, key) != NULL &&
                 value == bf_config_find(config, value->option->name))
            bf_config_fault(config, value, "is also in the matrix; keep one");
    }
}

static void find_sources(struct builder *builder)
{
    const struct bf_config *config = builder->config;
    read_matrix(builder);
    for (const struct bf_config_value *value = config->values;
         value < BF_PAST(config->values, config->value_count); value++)
        if (bf_same(value->option->name, "harness"))
            add_crossed_sources(builder, value->text, value->line);
    const struct bf_config_value *harness = bf_config_find(config, "harness");
    if (harness != NULL && harness->line == 0)
        return;
    const struct bf_node *list = bf_section_list(&config->root, "arms");
    for (size_t i = 0; i < list->count; i++)
        add_listed_source(builder, list, i);
    if (builder->source_count == 0 && bf_matrix_axis(&builder->matrix, "harness") != NULL)
        add_crossed_sources(builder, NULL, bf_section_line(&config->root, "matrix"));
}

static void cross_sources(struct builder *builder)
{
    double size = 0;
    for (size_t i = 0; i < builder->source_count; i++)
        size += bf_matrix_size(&builder->sources[i].matrix);
    const struct bf_section *root = &builder->config->root;
    if (size > (double)builder->source_count && size > BF_MAX_ARMS)
        bf_problems_fault(
            root->problems, root->file, bf_section_line(root, "matrix"),
            "the matrix makes %.0f arms, past the limit of %d arms; vary fewer things "
            "at once",
            size, BF_MAX_ARMS);
    else if (size > BF_MAX_ARMS)
        bf_problems_fault(root->problems, NULL, 0, "past the limit of %d arms; split the run",
                          BF_MAX_ARMS);
    for (size_t i = 0; i < builder->source_count; i++) {
        struct arm_source *source = &builder->sources[i];
        builder->source = source;
        if (size <= BF_MAX_ARMS)
            bf_matrix_cross(&source->matrix, source->section.map, read_combination, builder);
        bf_matrix_free(&source->matrix);
        free(source->harness);
    }
    free(builder->sources);
    bf_matrix_free(&builder->matrix);
}

static void name_arms(struct builder *builder)
{
    struct bf_manifest *manifest = &builder->experiment->manifest;
    bf_variant_tell_labels_apart(manifest, builder->value_hashes);
    for (size_t i = 0; i < manifest->arm_count; i++) {
        struct bf_arm *arm = &manifest->arms[i];
        cJSON_Delete(builder->value_hashes[i]);
        if (!builder->named[i]) {
            free(arm->name);
            arm->name = bf_arm_base_name(manifest, arm);
        }
    }
    bf_arms_tell_apart(manifest);
    BF_STRINGS taken = {0};
    for (size_t i = 0; i < manifest->arm_count; i++) {
        const struct bf_arm *arm = &manifest->arms[i];
        BF_FREE char *clash = bf_format("two arms are named %s; give each harness its own name, or "
                                        "list and name the arms in an experiment file",
                                        arm->name);
        if (bf_strings_has(&taken, arm->name))
            add_once(builder, false, builder->lines[i], clash);
        bf_strings_add(&taken, arm->name);
    }
}

static void read_arms_to_run(struct builder *builder)
{
    const struct bf_config *config = builder->config;
    const struct bf_manifest *manifest = &builder->experiment->manifest;
    builder->shared = bf_experiment_model_choice(config, &manifest->settings);
    BF_FREE const char **models = bf_config_borrow_texts(config, "model");
    if (models[1] != NULL)
        builder->shared.model = NULL;
    size_t faults = config->problems->faults;
    find_sources(builder);
    cross_sources(builder);
    name_arms(builder);
    if (config->problems->faults > faults)
        return;
    if (manifest->arm_count == 0)
        add_once(builder, false, 0,
                 "no harness is named; add --harness H (`boxfleet harness ls` lists the built-in "
                 "ones)");
    else if (manifest->settings.stop_when_decided && manifest->arm_count != 2)
        add_once(builder, false, 0,
                 "--stop-when-decided needs exactly two arms; --race takes more");
    else if (manifest->settings.race && manifest->arm_count < 2)
        add_once(builder, false, 0, "--race needs at least two arms");
    else
        bf_refuse_unused(config, builder->experiment);
}

void bf_experiment_read_arms(const struct bf_config *config, enum bf_purpose purpose,
                             struct bf_experiment *experiment)
{
    struct builder builder = {.config = config, .experiment = experiment};
    if (purpose == BF_TO_RUN)
        read_arms_to_run(&builder);
    if (purpose == BF_TO_PROVE)
        (void)add_arm(&builder, "oracle", 0);
    if (purpose == BF_TO_PROVE || purpose == BF_TO_LEND)
        (void)add_arm(&builder, "nop", 0);
}
