#include "bench/experiment/settings.h"

#include "base/text.h"
#include "bench/model/providers.h"
#include "bench/task/variables.h"
#include "proto/job.h"

#include <stdlib.h>
#include <string.h>

static const struct integer_option {
    const char *name;
    size_t offset;
    int64_t min, max;
} integers[] = {
    {"repeats", offsetof(struct bf_settings, repeats), 1, 100000},
    {"sample", offsetof(struct bf_settings, sample), 1, 100000000},
    {"seed", offsetof(struct bf_settings, seed), 0, 999999999999999},
    {"parallel", offsetof(struct bf_settings, parallel), 1, 100000000},
    {"retries", offsetof(struct bf_settings, retries), 0, 100},
    {"priority", offsetof(struct bf_settings, priority), -100, 100},
};

static void add_once(struct bf_strings *list, const char *text)
{
    if (!bf_strings_has(list, text))
        bf_strings_add(list, text);
}

int bf_check_passed(const char *name, struct bf_err *err)
{
    int length = (int)strcspn(name, "=");
    if (name[length] == '=')
        return bf_fail(err, BF_EINPUT,
                       "give the name alone, so that no value is stored or shown; export %.*s, "
                       "then pass --env %.*s",
                       length, name, length, name);
    if (!bf_is_variable_name(name))
        return bf_fail(err, BF_EINPUT,
                       "that is not a valid variable name; give one such as HF_TOKEN");
    if (getenv(name) == NULL)
        return bf_fail(err, BF_EINPUT, "%s is not set; export it first", name);
    return 0;
}

static int set_name(const char *text, struct bf_manifest *manifest, struct bf_err *err)
{
    if (!bf_is_id(text))
        return bf_fail(err, BF_EINPUT,
                       "\"%s\" cannot name a run; use up to 100 letters, digits and \". _ -\", "
                       "starting with a letter or digit",
                       text);
    bf_replace(&manifest->name, text);
    return 0;
}

static int set_reward_key(const char *text, struct bf_manifest *manifest,
                          BF_UNUSED struct bf_err *err)
{
    bf_replace(&manifest->settings.reward_key, text);
    return 0;
}

static int add_env(const char *text, struct bf_manifest *manifest, struct bf_err *err)
{
    if (strchr(text, '=') == NULL)
        add_once(&manifest->settings.env, text);
    return bf_check_passed(text, err);
}

static int add_agent_env(const char *text, struct bf_manifest *manifest, struct bf_err *err)
{
    if (add_env(text, manifest, err) < 0)
        return -1;
    add_once(&manifest->settings.agent_env, text);
    return 0;
}

static int add_label(const char *text, struct bf_manifest *manifest, struct bf_err *err)
{
    size_t length = strcspn(text, "=");
    if (length == 0 || text[length] != '=')
        return bf_fail(err, BF_EINPUT, "\"%s\" is not KEY=VALUE, such as arch=arm64", text);
    if (manifest->settings.labels == NULL)
        manifest->settings.labels = cJSON_CreateObject();
    BF_FREE char *key = bf_strndup(text, length);
    bf_json_set_text(manifest->settings.labels, key, text + length + 1);
    return 0;
}

static int add_allowed(const char *text, struct bf_manifest *manifest, struct bf_err *err)
{
    struct bf_allowed allowed;
    bf_strings_add(&manifest->settings.allow, text);
    return bf_allowed_parse(text, &allowed, err);
}

static int add_ecosystem(const char *text, struct bf_manifest *manifest, struct bf_err *err)
{
    if (!bf_same(text, "pypi") && !bf_same(text, "npm"))
        return bf_fail(err, BF_EINPUT, "unknown index \"%s\"; choose pypi, npm or both", text);
    add_once(&manifest->settings.packages, text);
    return 0;
}

static int add_package(const char *text, struct bf_manifest *manifest, BF_UNUSED struct bf_err *err)
{
    bf_strings_add(&manifest->settings.allow_packages, text);
    return 0;
}

static const struct text_option {
    const char *name;
    int (*set)(const char *text, struct bf_manifest *manifest, struct bf_err *err);
    bool commas; /* one value may hold several */
} texts[] = {
    {"name", set_name, false},           {"reward-key", set_reward_key, false},
    {"label", add_label, false},         {"env", add_env, false},
    {"agent-env", add_agent_env, false}, {"allow", add_allowed, true},
    {"packages", add_ecosystem, true},   {"allow-package", add_package, true},
};

static int set_text(const struct text_option *option, const char *text,
                    struct bf_manifest *manifest, struct bf_err *err)
{
    BF_STRINGS pieces = {0};
    bf_strings_split(&pieces, text, option->commas ? ", " : "");
    if (pieces.count == 0)
        return bf_fail(err, BF_EINPUT, "the value is empty");
    for (size_t i = 0; i < pieces.count; i++) {
        if (option->set(pieces.items[i], manifest, err) < 0)
            return -1;
    }
    return 0;
}

static int set_override(const struct bf_config_value *value, struct bf_settings *settings,
                        struct bf_overrides *overrides, struct bf_err *err)
{
    if (settings->overrides == NULL)
        settings->overrides = cJSON_CreateObject();
    bf_json_set_text(settings->overrides, value->option->name,
                     value->text != NULL ? value->text : "");
    return bf_overrides_set(overrides, value->option->name, value->text, err);
}

static int set_value(const struct bf_config_value *value, struct bf_manifest *manifest,
                     struct bf_overrides *overrides, struct bf_err *err)
{
    const char *name = value->option->name;
    for (const struct integer_option *it = integers; it < integers + BF_COUNT(integers); it++) {
        if (bf_same(name, it->name))
            return bf_parse_integer(value->text, it->min, it->max,
                                    (int64_t *)((char *)&manifest->settings + it->offset), err);
    }
    for (size_t i = 0; i < BF_COUNT(texts); i++) {
        if (bf_same(name, texts[i].name))
            return set_text(&texts[i], value->text, manifest, err);
    }
    if (bf_is_override(name))
        return set_override(value, &manifest->settings, overrides, err);
    manifest->settings.stop_when_decided |= bf_same(name, "stop-when-decided");
    manifest->settings.race |= bf_same(name, "race");
    manifest->settings.is_private |= bf_same(name, "private");
    manifest->settings.shared |= bf_same(name, "shared");
    manifest->settings.build_proxy_password |= bf_same(name, "build-proxy-password");
    return 0;
}

void bf_experiment_read_settings(const struct bf_config *config, struct bf_manifest *manifest,
                                 struct bf_overrides *overrides)
{
    overrides->passed = &manifest->settings.env;
    bf_providers_read(&config->root, &manifest->settings);
    for (size_t i = 0; i < config->value_count; i++) {
        const struct bf_config_value *value = &config->values[i];
        struct bf_err err;
        if (set_value(value, manifest, overrides, &err) < 0)
            bf_config_fault(config, value, "%s", err.msg);
        else if (bf_model_set_limit(value->option->name, value->text, &manifest->settings, &err) <
                 0)
            bf_problems_fault(config->problems, value->line > 0 ? config->experiment_file : NULL,
                              value->line, "%s", err.msg);
    }
    if (manifest->settings.is_private && manifest->settings.shared)
        bf_config_fault(config, bf_config_find(config, "shared"),
                        "the run is private too; choose one");
    const struct bf_config_value *package = bf_config_find(config, "allow-package");
    if (package != NULL && manifest->settings.packages.count == 0)
        bf_config_fault(config, package, "the box has no index; add --packages pypi or npm");
}

struct bf_model_choice bf_experiment_model_choice(const struct bf_config *config,
                                                  const struct bf_settings *settings)
{
    return (struct bf_model_choice){
        .settings = settings,
        .model = bf_config_text(config, "model"),
        .effort = bf_config_text(config, "effort"),
        .base_url = bf_config_text(config, "base-url"),
        .price = bf_config_text(config, "price"),
        .prices_file = bf_config_text(config, "prices"),
        .capped = settings->max_cost_usd > 0 || settings->max_trial_cost_usd > 0,
        .token_ids = settings->token_ids,
    };
}
