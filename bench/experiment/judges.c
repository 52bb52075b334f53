/* Which keys of --env are those of verifiers' judges (bench/run/judges.h), and where they lead. */
#include "bench/experiment/parts.h"

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "bench/model/prices.h"
#include "bench/model/providers.h"
#include "bench/run/judges.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_SCRIPT_BYTES ((size_t)BF_MIB)

enum { MAX_SCRIPT_DEPTH = 3 };

/* A verifier's variable that is to hold a judge's key. */
struct judge_use {
    const struct bf_provider *judge;
    struct bf_draft *draft;
    const struct bf_task *part;
    struct bf_strings url_variables;
};

static const char *variable_for(const cJSON *secret_env, const char *secret)
{
    const cJSON *variable;
    cJSON_ArrayForEach(variable, secret_env)
        if (bf_same(variable->valuestring, secret))
            return variable->string;
    return NULL;
}

static void swap_key(cJSON *secret_env, const char *key)
{
    BF_FREE char *stand_in = bf_format(BF_STAND_IN_FOR "%s", key);
    for (const char *variable; (variable = variable_for(secret_env, key)) != NULL;) {
        BF_FREE char *name = bf_strdup(variable);
        bf_json_set_text(secret_env, name, stand_in);
    }
}

void bf_give_stand_ins(struct bf_task *task, const struct bf_settings *settings)
{
    for (size_t i = 0; i < settings->judge_count; i++) {
        swap_key(task->verifier.env.secret, settings->judges[i].key_secret);
        swap_key(task->verifier_environment.env.secret, settings->judges[i].key_secret);
    }
    for (size_t i = 0; i < task->step_count; i++)
        bf_give_stand_ins(&task->steps[i], settings);
}

static const struct bf_arm *arm_with_key(const struct bf_manifest *manifest, const char *key)
{
    for (size_t i = 0; i < manifest->arm_count; i++)
        if (manifest->arms[i].model != NULL && bf_same(manifest->arms[i].key_secret, key))
            return &manifest->arms[i];
    return NULL;
}

/* NULL if it is no provider's key. The caller frees it. */
static char *provider_of_key(const struct bf_manifest *manifest, const char *key)
{
    const struct bf_settings *settings = &manifest->settings;
    for (size_t i = 0; i < settings->provider_count; i++)
        if (bf_same(settings->providers[i].key_secret, key))
            return bf_strdup(settings->providers[i].name);
    for (const struct bf_builtin_provider *row = bf_providers; row->name != NULL; row++)
        if (bf_same(row->key_variable, key))
            return bf_strdup(row->name);
    const struct bf_arm *arm = arm_with_key(manifest, key);
    if (arm != NULL)
        return bf_strndup(arm->model, strcspn(arm->model, "/"));
    return bf_same(key, "LOCAL_API_KEY") ? bf_strdup("local") : NULL;
}

/* Empty if the provider's address is not known. */
static char *host_of(const struct bf_provider *provider)
{
    const cJSON *first = cJSON_GetArrayItem(provider->upstreams, 0);
    const char *host = first != NULL ? strstr(first->valuestring, "//") + 2 : "";
    return bf_strndup(host, strcspn(host, "/"));
}

/* A script with the provider's address written in would send it the stand-in, and score the 401. */
static bool has_own_address(const struct judge_use *use, const char *text, const char *host)
{
    for (size_t i = 0; i < use->url_variables.count; i++)
        if (strstr(text, use->url_variables.items[i]) != NULL)
            return false;
    BF_FREE char *address = bf_format("https://%s", host);
    return *host != '\0' && strstr(text, address) != NULL &&
           strstr(text, use->judge->key_secret) != NULL;
}

/* The sign that a script uses an API of its provider's that the gateway does not serve, or NULL. */
static const char *unserved_api_in(const struct judge_use *use, const char *text)
{
    static const char *const signs[][2] = {{"gemini", "generateContent"},
                                           {"gemini", "generate_content"},
                                           {"bedrock", "bedrock-runtime"},
                                           {"bedrock", "AnthropicBedrock("}};
    for (size_t i = 0; i < BF_COUNT(signs); i++)
        if (bf_same(use->judge->name, signs[i][0]) && strstr(text, signs[i][1]) != NULL)
            return signs[i][1];
    return NULL;
}

static void check_scripts(const struct judge_use *use, const char *path, const char *host,
                          int depth)
{
    struct stat status;
    struct bf_err unreadable; /* packing says so */
    BF_STRINGS names = {0};
    BF_BUFFER text = {0};
    if (lstat(path, &status) < 0 || bf_ends_with(path, ".md"))
        return;
    if (S_ISDIR(status.st_mode) && depth < MAX_SCRIPT_DEPTH)
        (void)bf_list_folder(path, &names, &unreadable);
    for (size_t i = 0; i < names.count && use->draft->problems.faults == 0; i++) {
        BF_FREE char *inner = bf_path_join(path, names.items[i]);
        check_scripts(use, inner, host, depth + 1);
    }
    if (!S_ISREG(status.st_mode) || bf_file_read(path, MAX_SCRIPT_BYTES, &text, &unreadable) < 0)
        return;
    const char *sign = unserved_api_in(use, bf_buffer_text(&text));
    if (sign != NULL)
        bf_problems_fault(
            &use->draft->problems, path, 0,
            "has \"%s\", an API that the gateway does not serve, but a verifier gets only a "
            "placeholder for %s; call Chat Completions at %s, or have task.toml take the key from "
            "a variable of another name, which puts it in the box",
            sign, use->judge->key_secret, use->url_variables.items[0]);
    else if (has_own_address(use, bf_buffer_text(&text), host))
        bf_problems_fault(&use->draft->problems, path, 0,
                          "calls %s itself, but a verifier gets only a placeholder for %s, which "
                          "works at the address in %s; read that variable, or have task.toml take "
                          "the key from a variable of another name, which puts it in the box",
                          host, use->judge->key_secret, use->url_variables.items[0]);
}

/* The base URL that the user passes to the verifier beside the key, or NULL. One that the task
 * itself gives could be any address that a worker reaches. */
static const char *passed_url(const struct judge_use *use, const char *host)
{
    const struct bf_variables *envs[] = {&use->part->verifier.env,
                                         &use->part->verifier_environment.env};
    for (size_t i = 0; i < use->url_variables.count * BF_COUNT(envs); i++) {
        const struct bf_variables *env = envs[i % BF_COUNT(envs)];
        const char *variable = use->url_variables.items[i / BF_COUNT(envs)];
        const char *passed = bf_json_text(env->secret, variable);
        const char *written = bf_json_text(env->plain, variable);
        if (passed != NULL && getenv(passed) != NULL && *getenv(passed) != '\0')
            return getenv(passed);
        if (written != NULL && *written != '\0' &&
            (*host == '\0' || strstr(written, host) == NULL)) {
            bf_problems_fault(&use->draft->problems, use->draft->config_path, 0,
                              "sends its judge to another server with %s; if %s may go there, add "
                              "--judge-url %.200s",
                              variable, use->judge->key_secret, written);
            break;
        }
    }
    return NULL;
}

/* Returns whether one of its verifiers asks for the key. Sets *url unless it is set. */
static bool check_draft(const struct bf_provider *judge, struct bf_draft *draft, const char **url)
{
    BF_FREE char *host = host_of(judge);
    bool asks = false;
    for (size_t i = 0; i <= draft->step_count && draft->problems.faults == 0; i++) {
        const struct bf_draft *part = i < draft->step_count ? &draft->steps[i] : draft;
        const char *variable = variable_for(part->task.verifier.env.secret, judge->key_secret);
        if (variable == NULL)
            variable = variable_for(part->task.verifier_environment.env.secret, judge->key_secret);
        if (variable == NULL)
            continue;
        asks = true;
        struct judge_use use = {.judge = judge, .draft = draft, .part = &part->task};
        bf_judge_url_variables(judge, variable, &use.url_variables);
        *url = *url != NULL ? *url : passed_url(&use, host);
        BF_FREE char *tests = bf_format("%s/%s/tests", draft->folder,
                                        part->step_folder != NULL ? part->step_folder : ".");
        check_scripts(&use, tests, host, 0);
        bf_strings_free(&use.url_variables);
    }
    return asks;
}

/* Returns whether any task asks for it. */
static bool add_judge(const struct bf_config *config, const char *provider, const char *key,
                      struct bf_experiment *experiment)
{
    struct bf_settings *settings = &experiment->manifest.settings;
    const char *url = bf_config_text(config, "judge-url");
    const struct bf_config_value *price = bf_config_find(config, "judge-price");
    BF_PROVIDER usual = {0};
    struct bf_provider judge;
    bool offered[BF_API_COUNT], asked = false;
    struct bf_err err;
    /* A built-in provider's key still leads there when the user has reused its name. */
    const struct bf_provider *own = bf_provider_own(settings, provider);
    const struct bf_settings *rows = own != NULL && bf_same(own->key_secret, key) ? settings : NULL;
    const struct bf_builtin_provider *builtin = bf_provider_builtin(provider);
    /* A server that only --base-url names is where an arm sends the same key. */
    const struct bf_arm *arm = builtin == NULL ? arm_with_key(&experiment->manifest, key) : NULL;
    if (bf_provider_resolve(rows, provider, NULL, &usual, offered, &err) < 0) {
        bf_record_init(&bf_provider_shape, &usual);
        usual.name = bf_strdup(provider);
        usual.key_secret = bf_strdup(key);
        usual.upstreams = arm != NULL ? cJSON_Duplicate(arm->upstreams, true) : NULL;
    }
    for (size_t i = 0; i < experiment->draft_count; i++)
        asked |= check_draft(&usual, &experiment->drafts[i], &url);
    if (asked && url == NULL && usual.upstreams == NULL) {
        BF_FREE char *other =
            builtin != NULL ? bf_format("set %s, or ", builtin->root_variables[0]) : bf_strdup("");
        bf_problems_fault(config->problems, NULL, 0,
                          "a verifier calls a judge with the key %s, but the judge's address "
                          "is not known; %sgive --judge-url",
                          key, other);
    }
    if (url == NULL) {
        /* Even if it leads nowhere, it keeps the key from a verifier that `regrade` brings. */
        bf_record_copy(&bf_provider_shape, &usual, &judge);
    } else if (bf_provider_resolve(rows, provider, url, &judge, offered, &err) < 0) {
        bf_problems_fault(config->problems, NULL, 0, "the judge's address: %s", err.msg);
        return true;
    }
    if (price != NULL && bf_price_parse(price->text, &judge.price, &err) < 0)
        bf_config_fault(config, price, "%s", err.msg);
    else if (asked && price == NULL && settings->max_cost_usd > 0)
        bf_problems_fault(config->problems, NULL, 0,
                          "--max-cost covers the judge that verifiers call with %s, so it needs "
                          "that price; give --judge-price IN,OUT,CACHED",
                          judge.key_secret);
    *BF_APPEND(settings->judges, settings->judge_count) = judge;
    return asked;
}

void bf_experiment_read_judges(const struct bf_config *config, struct bf_experiment *experiment)
{
    const struct bf_settings *settings = &experiment->manifest.settings;
    bool asked = false;
    for (size_t i = 0; i < settings->env.count; i++) {
        const char *key = settings->env.items[i];
        BF_FREE char *provider = provider_of_key(&experiment->manifest, key);
        if (provider != NULL && getenv(key) != NULL && *getenv(key) != '\0')
            asked |= add_judge(config, provider, key, experiment);
    }
    for (size_t i = 0; i < experiment->draft_count; i++) {
        struct bf_draft *draft = &experiment->drafts[i];
        bf_give_stand_ins(&draft->task, settings);
        for (size_t k = 0; k < draft->step_count; k++)
            bf_give_stand_ins(&draft->steps[k].task, settings);
    }
    for (const struct bf_config_value *value = config->values;
         value < BF_PAST(config->values, config->value_count) && !asked; value++)
        if (value->line == 0 && bf_starts_with(value->option->name, "judge-"))
            bf_config_fault(config, value,
                            "no verifier has a judge's key, so this has no effect; pass the key, "
                            "as in --env OPENAI_API_KEY");
}
