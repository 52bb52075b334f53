/* The arms that `resume` adds to a run. */
#include "bench/experiment/parts.h"

#include "base/log.h"
#include "base/text.h"
#include "bench/experiment/variants.h"
#include "bench/run/template_parts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct bf_option *option_named(const struct bf_option *options, const char *name)
{
    while (options->name != NULL && !bf_same(options->name, name))
        options++;
    return options->name != NULL ? options : NULL;
}

static bool calls(const struct bf_arm *arm, const char *model)
{
    return arm->api != NULL && (model == NULL || bf_same(arm->model, model));
}

typedef char *arm_setting(const struct bf_arm *arm, const struct bf_settings *settings);

static char *model_of(const struct bf_arm *arm, BF_UNUSED const struct bf_settings *settings)
{
    return bf_strdup(arm->model);
}

static char *effort_of(const struct bf_arm *arm, BF_UNUSED const struct bf_settings *settings)
{
    return bf_strdup(arm->effort);
}

static char *price_of(const struct bf_arm *arm, BF_UNUSED const struct bf_settings *settings)
{
    const struct bf_price *price = &arm->price;
    if (isnan(price->input))
        return NULL;
    return bf_format("%.17g,%.17g,%.17g,%.17g", price->input, price->output, price->cached,
                     price->cache_write);
}

/* Unless a flag gives the option, it is what all the run's arms with that model have. It is a fault
 * if they disagree, since any choice would be a guess. */
static void inherit(struct bf_config *config, const struct bf_manifest *run, const char *name,
                    arm_setting *setting_of)
{
    const char *model = bf_config_text(config, "model");
    BF_FREE char *first = NULL;
    size_t seen = 0;
    for (size_t i = 0; i < run->arm_count && bf_config_find(config, name) == NULL; i++) {
        if (!calls(&run->arms[i], model))
            continue;
        BF_FREE char *value = setting_of(&run->arms[i], &run->settings);
        if (seen++ == 0) {
            first = BF_TAKE(value);
        } else if (!bf_same(first, value)) {
            bf_problems_fault(config->problems, NULL, 0,
                              "the arms of %s differ in their --%s; set it for the new arm",
                              run->name, name);
            return;
        }
    }
    if (first != NULL)
        bf_config_add(config, option_named(bf_model_options, name), BF_TAKE(first), 0);
}

static bool any_calls_a_model(const struct bf_config *config)
{
    bool found = false;
    for (size_t i = 0; i < config->value_count && !found; i++) {
        BF_HARNESS harness = {0};
        BF_PROBLEMS told_later = {0};
        found = bf_same(config->values[i].option->name, "harness") &&
                bf_harness_load(config->values[i].text, NULL, &harness, &told_later) == 0 &&
                harness.apis.count > 0;
    }
    return found;
}

static void inherit_model(struct bf_config *config, const struct bf_manifest *run)
{
    BF_FREE const char **models = bf_config_borrow_texts(config, "model");
    if (models[1] != NULL || !any_calls_a_model(config))
        return;
    inherit(config, run, "model", model_of);
    if (config->problems->faults > 0)
        return;
    inherit(config, run, "effort", effort_of);
    inherit(config, run, "base-url", bf_model_base_url);
    if (bf_config_find(config, "prices") == NULL)
        inherit(config, run, "price", price_of);
}

/* A price from a file has more to it than the four numbers that --price can say. */
static void copy_prices(const struct bf_manifest *run, struct bf_manifest *added)
{
    for (struct bf_arm *arm = added->arms; arm < BF_PAST(added->arms, added->arm_count); arm++) {
        const struct bf_arm *old = run->arms;
        while (old < run->arms + run->arm_count && !calls(old, arm->model))
            old++;
        if (arm->api == NULL || old == run->arms + run->arm_count)
            continue;
        bf_price_free(&arm->price);
        bf_record_copy(&bf_price_shape, &old->price, &arm->price);
    }
}

/* Variants */

static const struct variant_key {
    const char *name;
    const char *fields[2]; /* of bf_arm */
} variant_keys[] = {
    {"instruction", {"instruction"}},
    {"files", {"files", "files_blob"}},
    {"sampling", {"sampling"}},
    {"timeout", {"timeout_seconds"}},
    {"max_trial_cost", {"max_trial_cost_usd"}},
};

static void copy_setting(const struct variant_key *key, const struct bf_arm *arm, cJSON *into)
{
    BF_JSON *json = bf_record_json(&bf_arm_shape, arm);
    for (size_t i = 0; i < BF_COUNT(key->fields) && key->fields[i] != NULL; i++)
        if (bf_json_get(json, key->fields[i]) != NULL)
            bf_json_set(into, key->fields[i],
                        cJSON_DetachItemFromObjectCaseSensitive(json, key->fields[i]));
}

static bool agree(const struct variant_key *key, const struct bf_arm *a, const struct bf_arm *b)
{
    BF_JSON *of_a = cJSON_CreateObject();
    BF_JSON *of_b = cJSON_CreateObject();
    copy_setting(key, a, of_a);
    copy_setting(key, b, of_b);
    return cJSON_Compare(of_a, of_b, true);
}

/* The run's arms of the same harness, or all of them if it has none. The list ends in NULL. */
static const struct bf_arm **peers_of(const struct bf_manifest *run, const struct bf_arm *arm)
{
    const struct bf_arm **peers = bf_calloc(run->arm_count + 1, sizeof *peers);
    size_t count = 0;
    for (size_t i = 0; i < run->arm_count; i++)
        if (bf_same(run->arms[i].harness, arm->harness))
            peers[count++] = &run->arms[i];
    for (size_t i = 0; count == 0 && i < run->arm_count; i++)
        peers[i] = &run->arms[i];
    return peers;
}

static void tell_of_own_settings(const struct bf_arm *const *peers, const struct bf_arm *arm)
{
    static const char *const keys[] = {"args", "env"};
    for (size_t i = 0; i < BF_COUNT(keys); i++)
        if (bf_same(peers[0]->harness, arm->harness) &&
            bf_json_text(peers[0]->variant, keys[i]) != NULL)
            bf_log(BF_WARNING,
                   "the new arm does not get the %s of %s; write that in its harness file", keys[i],
                   peers[0]->name);
}

/* Without the prompt or the limits that its peers share, the arm would differ in more than the user
 * asked for. */
static void inherit_variant(const struct bf_manifest *run, struct bf_arm *arm,
                            struct bf_problems *problems)
{
    BF_FREE const struct bf_arm **peers = peers_of(run, arm);
    tell_of_own_settings(peers, arm);
    BF_JSON *json = bf_record_json(&bf_arm_shape, arm);
    cJSON *labels = NULL;
    for (const struct variant_key *key = variant_keys; key < variant_keys + BF_COUNT(variant_keys);
         key++) {
        size_t agreeing = 1;
        while (peers[agreeing] != NULL && agree(key, peers[0], peers[agreeing]))
            agreeing++;
        if (peers[agreeing] != NULL) {
            bf_log(BF_INFO,
                   "The arms of %s differ in their %s, so the new arm has none; --arm NAME would "
                   "give it that arm's.",
                   run->name, key->name);
            continue;
        }
        copy_setting(key, peers[0], json);
        if (bf_json_text(peers[0]->variant, key->name) != NULL)
            bf_map_set(&labels, key->name, bf_json_text(peers[0]->variant, key->name));
    }
    if (labels != NULL)
        bf_json_set(json, "variant", labels);
    bf_record_free(&bf_arm_shape, arm);
    struct bf_err err;
    if (bf_record_read(&bf_arm_shape, json, arm, &err) < 0)
        bf_problems_fault(problems, NULL, 0, "%s", err.msg);
    else if (arm->api != NULL && arm->max_trial_cost_usd > 0 && isnan(arm->price.input))
        bf_problems_fault(problems, NULL, 0,
                          "the max_trial_cost of %s needs the price of %s; add --price", run->name,
                          arm->model);
}

/* Tasks */

static bool has_solution(const struct bf_task *task)
{
    for (size_t i = 0; bf_task_part(task, i) != NULL; i++)
        if (bf_task_part(task, i)->solution == NULL)
            return false;
    return true;
}

/* An arm that cannot do a task would fail it, through no fault of its own. One task is named. */
static void refuse_unsuited(const struct bf_manifest *run, struct bf_experiment *added)
{
    struct bf_problems *problems = &added->problems;
    for (const struct bf_task *task = run->tasks; task < BF_PAST(run->tasks, run->task_count);
         task++) {
        for (size_t i = 0; i < added->harness_count && problems->faults == 0; i++) {
            BF_FREE char *why = bf_harness_unsuited(&added->harnesses[i], task);
            if (why != NULL)
                bf_problems_fault(problems, NULL, 0, "the task %s %s", task->name, why);
            else if (added->manifest.arms[i].oracle && !has_solution(task))
                bf_problems_fault(problems, NULL, 0,
                                  "the task %s has no solution for the oracle to run", task->name);
        }
    }
}

/* The run with only the arms that the new ones take their settings from. It owns nothing. */
static struct bf_manifest choose_examples(const struct bf_arguments *arguments,
                                          const struct bf_manifest *run,
                                          struct bf_problems *problems)
{
    BF_STRINGS names = {0};
    bf_arguments_values(arguments, "arm", &names);
    struct bf_manifest chosen = *run;
    if (names.count > 1) {
        bf_problems_fault(problems, NULL, 0,
                          "with --harness, name one --arm to take settings from");
    } else if (names.count == 1 && bf_manifest_arm(run, names.items[0]) == NULL) {
        bf_problems_fault(problems, NULL, 0, "%s has no arm \"%.200s\"", run->name, names.items[0]);
    } else if (names.count == 1) {
        chosen.arms = bf_manifest_arm(run, names.items[0]);
        chosen.arm_count = 1;
    }
    return chosen;
}

void bf_experiment_read_more_arms(const struct bf_arguments *arguments,
                                  const struct bf_manifest *run, struct bf_experiment *out)
{
    *out = (struct bf_experiment){0};
    BF_CONFIG config = {.problems = &out->problems, .root.problems = &out->problems};
    for (const struct bf_given *given = arguments->given;
         given < BF_PAST(arguments->given, arguments->given_count); given++) {
        const char *name = given->option->name;
        bool of_model =
            !bf_starts_with(name, "max-") && option_named(bf_model_options, name) != NULL;
        if (of_model || bf_same(name, "harness"))
            bf_config_add(&config, given->option, bf_strdup(given->value), 0);
    }
    const struct bf_manifest examples = choose_examples(arguments, run, &out->problems);
    inherit_model(&config, &examples);
    struct bf_settings *settings = &out->manifest.settings;
    bf_record_copy(&bf_settings_shape, &run->settings, settings);
    settings->race = settings->stop_when_decided = false;
    if (out->problems.faults == 0)
        bf_experiment_read_arms(&config, BF_TO_RUN, out);
    if (!bf_arguments_has(arguments, "price") && !bf_arguments_has(arguments, "prices"))
        copy_prices(&examples, &out->manifest);
    for (size_t i = 0; i < out->manifest.arm_count && out->problems.faults == 0; i++)
        inherit_variant(&examples, &out->manifest.arms[i], &out->problems);
    refuse_unsuited(run, out);
}

/* Arms can differ in their address alone, and then the one at the same address is meant. */
static const struct bf_arm *find_same(const struct bf_manifest *run, const struct bf_arm *arm)
{
    struct bf_digest identity = bf_arm_identity(arm, &run->settings);
    const struct bf_arm *same = NULL;
    for (const struct bf_arm *old = run->arms; old < BF_PAST(run->arms, run->arm_count); old++)
        if (bf_same(bf_arm_identity(old, &run->settings).hex, identity.hex) &&
            (same == NULL || cJSON_Compare(old->upstreams, arm->upstreams, true)))
            same = old;
    return same;
}

/* The name that it would have beside the run's arms, with a number if that is taken. */
static char *new_name(const struct bf_manifest *run, const struct bf_manifest *added,
                      const struct bf_arm *arm, const struct bf_strings *taken)
{
    BF_FREE char *among_old = bf_arm_base_name(run, arm);
    BF_FREE char *among_new = bf_arm_base_name(added, arm);
    BF_FREE char *base = bf_strdup(strlen(among_old) > strlen(among_new) ? among_old : among_new);
    bool efforts = false;
    for (size_t i = 0; i < run->arm_count + added->arm_count; i++) {
        const struct bf_arm *other =
            i < run->arm_count ? &run->arms[i] : &added->arms[i - run->arm_count];
        efforts |= bf_same(other->harness, arm->harness) && !bf_same(other->effort, arm->effort);
    }
    BF_FREE char *whole = efforts && arm->effort != NULL
                              ? bf_format("%s:effort=%s", base, arm->effort)
                              : bf_strdup(base);
    char *name = bf_strdup(whole);
    for (int number = 2; bf_strings_has(taken, name); number++) {
        free(name);
        name = bf_format("%s-%d", whole, number);
    }
    return name;
}

void bf_experiment_name_more_arms(struct bf_experiment *experiment, const struct bf_manifest *run)
{
    struct bf_manifest *added = &experiment->manifest;
    BF_STRINGS taken = {0};
    for (size_t i = 0; i < run->arm_count; i++)
        bf_strings_add(&taken, run->arms[i].name);
    for (struct bf_arm *arm = added->arms; arm < BF_PAST(added->arms, added->arm_count); arm++) {
        const struct bf_arm *same = find_same(run, arm);
        BF_FREE char *name =
            same != NULL ? bf_strdup(same->name) : new_name(run, added, arm, &taken);
        bf_replace(&arm->name, name);
        bf_strings_add(&taken, name);
    }
}
