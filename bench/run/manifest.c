#include "bench/run/manifest.h"

#include "base/text.h"
#include "base/units.h"
#include "base/version.h"

#include <string.h>
#include <time.h>

static const struct bf_field variables_fields[] = {
    BF_FIELD(bf_variables, plain, BF_MAP),
    BF_FIELD(bf_variables, secret, BF_MAP),
};
static const struct bf_shape variables_shape = BF_SHAPE(bf_variables, variables_fields);

const char *const bf_mcp_transports[] = {"stdio", "streamable-http", "sse", NULL};

static const struct bf_field mcp_server_fields[] = {
    BF_FIELD(bf_mcp_server, name, BF_TEXT),    BF_FIELD(bf_mcp_server, transport, BF_TEXT),
    BF_FIELD(bf_mcp_server, command, BF_TEXT), BF_FIELD(bf_mcp_server, args, BF_TEXTS),
    BF_FIELD(bf_mcp_server, url, BF_TEXT),     BF_FIELD(bf_mcp_server, headers, BF_MAP),
};
static const struct bf_shape mcp_server_shape = BF_SHAPE(bf_mcp_server, mcp_server_fields);

static const struct bf_field environment_fields[] = {
    BF_FIELD_OF(bf_environment, image, BF_RECORD, &bf_image_shape),
    BF_FIELD_OF(bf_environment, base, BF_RECORD, &bf_image_shape),
    BF_FIELD_OF(bf_environment, limits, BF_RECORD, &bf_limits_shape),
    BF_FIELD(bf_environment, workdir, BF_TEXT),
    BF_FIELD(bf_environment, files, BF_TEXT),
    BF_FIELD_OF(bf_environment, env, BF_RECORD, &variables_shape),
    BF_FIELD(bf_environment, health_command, BF_TEXT),
    BF_FIELD(bf_environment, health_timeout_seconds, BF_NUMBER),
    BF_FIELD_OF(bf_environment, health_retry, BF_RECORD, &bf_retry_shape),
    BF_FIELD_OF(bf_environment, compose, BF_RECORD, &bf_compose_shape),
    BF_FIELD_LIST(bf_environment, mcp_servers, mcp_server_count, &mcp_server_shape),
    BF_FIELD(bf_environment, skills_dir, BF_TEXT),
};
const struct bf_shape bf_environment_shape = BF_SHAPE(bf_environment, environment_fields);

static const struct bf_field phase_fields[] = {
    BF_FIELD(bf_phase, user, BF_TEXT),
    BF_FIELD(bf_phase, timeout_seconds, BF_NUMBER),
    BF_FIELD(bf_phase, network, BF_FLAG),
    BF_FIELD(bf_phase, allowed_hosts, BF_TEXTS),
    BF_FIELD_OF(bf_phase, env, BF_RECORD, &variables_shape),
};
static const struct bf_shape phase_shape = BF_SHAPE(bf_phase, phase_fields);

static const struct bf_field artifact_fields[] = {
    BF_FIELD(bf_artifact, source, BF_TEXT),
    BF_FIELD(bf_artifact, destination, BF_TEXT),
    BF_FIELD(bf_artifact, exclude, BF_TEXTS),
    BF_FIELD(bf_artifact, service, BF_TEXT),
};
static const struct bf_shape artifact_shape = BF_SHAPE(bf_artifact, artifact_fields);

static const struct bf_field hook_fields[] = {
    BF_FIELD(bf_hook, command, BF_TEXT),
    BF_FIELD(bf_hook, user, BF_TEXT),
    BF_FIELD(bf_hook, timeout_seconds, BF_NUMBER),
    BF_FIELD(bf_hook, service, BF_TEXT),
};
static const struct bf_shape hook_shape = BF_SHAPE(bf_hook, hook_fields);

static const struct bf_field origin_fields[] = {
    BF_FIELD(bf_task_origin, url, BF_TEXT),
    BF_FIELD(bf_task_origin, commit, BF_TEXT),
    BF_FIELD(bf_task_origin, folder, BF_TEXT),
    BF_FIELD(bf_task_origin, dataset, BF_TEXT),
};
const struct bf_shape bf_task_origin_shape = BF_SHAPE(bf_task_origin, origin_fields);

static const struct bf_field task_fields[] = {
    BF_FIELD(bf_task, name, BF_TEXT),
    BF_FIELD(bf_task, hash, BF_TEXT),
    BF_FIELD(bf_task, path, BF_TEXT),
    BF_FIELD(bf_task, digest, BF_TEXT),
    BF_FIELD_OF(bf_task, origin, BF_RECORD, &bf_task_origin_shape),
    BF_FIELD(bf_task, instruction, BF_TEXT),
    BF_FIELD(bf_task, metadata, BF_ANY),
    BF_FIELD_OF(bf_task, environment, BF_RECORD, &bf_environment_shape),
    BF_FIELD_OF(bf_task, agent, BF_RECORD, &phase_shape),
    BF_FIELD_OF(bf_task, verifier, BF_RECORD, &phase_shape),
    BF_FIELD(bf_task, separate_verifier, BF_FLAG),
    BF_FIELD_OF(bf_task, verifier_environment, BF_RECORD, &bf_environment_shape),
    BF_FIELD(bf_task, tests, BF_TEXT),
    BF_FIELD(bf_task, tests_interpreter, BF_TEXT),
    BF_FIELD(bf_task, solution, BF_TEXT),
    BF_FIELD_OF(bf_task, solution_env, BF_RECORD, &variables_shape),
    BF_FIELD(bf_task, pre_artifacts, BF_TEXT),
    BF_FIELD_LIST(bf_task, collect, collect_count, &hook_shape),
    BF_FIELD_LIST(bf_task, artifacts, artifact_count, &artifact_shape),
    BF_FIELD(bf_task, grader, BF_TEXT),
    BF_FIELD(bf_task, verify, BF_TEXT),
    BF_FIELD(bf_task, snapshot, BF_TEXT),
    BF_FIELD(bf_task, before_setup, BF_TEXT),
    BF_FIELD(bf_task, protect, BF_TEXTS),
    BF_FIELD_LIST(bf_task, steps, step_count, &bf_task_shape),
    BF_FIELD(bf_task, last_step_decides, BF_FLAG),
    BF_FIELD_OF(bf_task, setup, BF_RECORD, &phase_shape),
    BF_FIELD(bf_task, has_setup_script, BF_FLAG),
    BF_FIELD(bf_task, min_reward, BF_ANY),
};
const struct bf_shape bf_task_shape = BF_SHAPE(bf_task, task_fields);

const char *const bf_dropped_names[] = {"", "dropped", "beaten", NULL};

static const struct bf_field arm_file_fields[] = {
    BF_FIELD(bf_arm_file, path, BF_TEXT),
    BF_FIELD(bf_arm_file, replace, BF_FLAG),
};
static const struct bf_shape arm_file_shape = BF_SHAPE(bf_arm_file, arm_file_fields);

static const struct bf_field arm_fields[] = {
    BF_FIELD(bf_arm, name, BF_TEXT),
    BF_FIELD(bf_arm, harness, BF_TEXT),
    BF_FIELD(bf_arm, version, BF_TEXT),
    BF_FIELD(bf_arm, hash, BF_TEXT),
    BF_FIELD(bf_arm, oracle, BF_FLAG),
    BF_FIELD(bf_arm, command, BF_TEXTS),
    BF_FIELD(bf_arm, kit, BF_TEXT),
    BF_FIELD(bf_arm, probe, BF_TEXTS),
    BF_FIELD_OF(bf_arm, env, BF_RECORD, &variables_shape),
    BF_FIELD(bf_arm, model, BF_TEXT),
    BF_FIELD(bf_arm, effort, BF_TEXT),
    BF_FIELD(bf_arm, api, BF_TEXT),
    BF_FIELD(bf_arm, upstreams, BF_MAP),
    BF_FIELD(bf_arm, key_secret, BF_TEXT),
    BF_FIELD(bf_arm, key_header, BF_TEXT),
    BF_FIELD(bf_arm, headers, BF_MAP),
    BF_FIELD(bf_arm, secret_headers, BF_MAP),
    BF_FIELD(bf_arm, without_tools, BF_FLAG),
    BF_FIELD_OF(bf_arm, price, BF_RECORD, &bf_price_shape),
    BF_FIELD(bf_arm, instruction, BF_TEXT),
    BF_FIELD(bf_arm, files_blob, BF_TEXT),
    BF_FIELD_LIST(bf_arm, files, file_count, &arm_file_shape),
    BF_FIELD(bf_arm, timeout_seconds, BF_NUMBER),
    BF_FIELD(bf_arm, max_trial_cost_usd, BF_NUMBER),
    BF_FIELD(bf_arm, sampling, BF_ANY),
    BF_FIELD(bf_arm, variant, BF_MAP),
    BF_FIELD(bf_arm, added_at, BF_TIME),
    BF_FIELD_OF(bf_arm, dropped, BF_CHOICE, bf_dropped_names),
};
const struct bf_shape bf_arm_shape = BF_SHAPE(bf_arm, arm_fields);

static const struct bf_field provider_fields[] = {
    BF_FIELD(bf_provider, name, BF_TEXT),
    BF_FIELD(bf_provider, upstreams, BF_MAP),
    BF_FIELD(bf_provider, key_secret, BF_TEXT),
    BF_FIELD(bf_provider, key_header, BF_TEXT),
    BF_FIELD(bf_provider, headers, BF_MAP),
    BF_FIELD(bf_provider, secret_headers, BF_MAP),
    BF_FIELD_OF(bf_provider, price, BF_RECORD, &bf_price_shape),
};
const struct bf_shape bf_provider_shape = BF_SHAPE(bf_provider, provider_fields);

static const struct bf_field settings_fields[] = {
    BF_FIELD(bf_settings, repeats, BF_INTEGER),
    BF_FIELD(bf_settings, seed, BF_INTEGER),
    BF_FIELD(bf_settings, sample, BF_INTEGER),
    BF_FIELD(bf_settings, parallel, BF_INTEGER),
    BF_FIELD(bf_settings, retries, BF_INTEGER),
    BF_FIELD(bf_settings, priority, BF_INTEGER),
    BF_FIELD(bf_settings, reward_key, BF_TEXT),
    BF_FIELD(bf_settings, labels, BF_MAP),
    BF_FIELD(bf_settings, overrides, BF_ANY),
    BF_FIELD(bf_settings, env, BF_TEXTS),
    BF_FIELD(bf_settings, withheld_env, BF_TEXTS),
    BF_FIELD(bf_settings, agent_env, BF_TEXTS),
    BF_FIELD(bf_settings, build_proxy_password, BF_FLAG),
    BF_FIELD(bf_settings, max_cost_usd, BF_NUMBER),
    BF_FIELD(bf_settings, max_trial_cost_usd, BF_NUMBER),
    BF_FIELD(bf_settings, max_trial_requests, BF_INTEGER),
    BF_FIELD(bf_settings, max_requests, BF_INTEGER),
    BF_FIELD(bf_settings, max_rpm, BF_INTEGER),
    BF_FIELD(bf_settings, keep_bodies, BF_FLAG),
    BF_FIELD(bf_settings, no_trajectory, BF_FLAG),
    BF_FIELD(bf_settings, token_ids, BF_FLAG),
    BF_FIELD(bf_settings, allow_betas, BF_TEXTS),
    BF_FIELD(bf_settings, allow_types, BF_TEXTS),
    BF_FIELD(bf_settings, allow, BF_TEXTS),
    BF_FIELD(bf_settings, packages, BF_TEXTS),
    BF_FIELD(bf_settings, allow_packages, BF_TEXTS),
    BF_FIELD(bf_settings, stop_when_decided, BF_FLAG),
    BF_FIELD(bf_settings, race, BF_FLAG),
    {"private", BF_FLAG, .offset = offsetof(struct bf_settings, is_private)},
    BF_FIELD(bf_settings, shared, BF_FLAG),
    BF_FIELD_LIST(bf_settings, providers, provider_count, &bf_provider_shape),
    BF_FIELD_LIST(bf_settings, judges, judge_count, &bf_provider_shape),
};
const struct bf_shape bf_settings_shape = BF_FULL_SHAPE(bf_settings, settings_fields);

static const struct bf_field manifest_fields[] = {
    BF_FIELD(bf_manifest, format, BF_INTEGER),
    BF_FIELD(bf_manifest, name, BF_TEXT),
    BF_FIELD(bf_manifest, uid, BF_TEXT),
    BF_FIELD(bf_manifest, boxfleet_version, BF_TEXT),
    BF_FIELD(bf_manifest, created_at, BF_TIME),
    BF_FIELD_OF(bf_manifest, settings, BF_RECORD, &bf_settings_shape),
    BF_FIELD_LIST(bf_manifest, tasks, task_count, &bf_task_shape),
    BF_FIELD_LIST(bf_manifest, arms, arm_count, &bf_arm_shape),
    BF_FIELD(bf_manifest, imported, BF_TEXT),
    BF_FIELD(bf_manifest, imported_files, BF_TEXTS),
    BF_FIELD(bf_manifest, imported_whole, BF_FLAG),
    BF_FIELD(bf_manifest, imported_inputs, BF_FLAG),
};
const struct bf_shape bf_manifest_shape = BF_SHAPE(bf_manifest, manifest_fields);

void bf_variables_free(struct bf_variables *variables)
{
    bf_record_free(&variables_shape, variables);
}

void bf_manifest_free(struct bf_manifest *manifest)
{
    bf_record_free(&bf_manifest_shape, manifest);
}

void bf_manifest_note_origin(struct bf_manifest *manifest)
{
    struct bf_settings *settings = &manifest->settings;
    if (settings->labels == NULL)
        settings->labels = cJSON_CreateObject();
    if (manifest->uid != NULL && bf_json_get(settings->labels, BF_LABEL_ORIGIN) == NULL)
        bf_json_set_text(settings->labels, BF_LABEL_ORIGIN, manifest->uid);
}

bool bf_manifest_has_inputs(const struct bf_manifest *manifest)
{
    return manifest->imported == NULL || manifest->imported_inputs;
}

bool bf_manifest_may_stop_early(const struct bf_manifest *manifest)
{
    const struct bf_settings *settings = &manifest->settings;
    return settings->race ? manifest->arm_count > 1
                          : settings->stop_when_decided && manifest->arm_count == 2;
}

struct bf_arm *bf_manifest_arm(const struct bf_manifest *manifest, const char *name)
{
    for (size_t i = 0; i < manifest->arm_count; i++)
        if (bf_same(manifest->arms[i].name, name))
            return &manifest->arms[i];
    return NULL;
}

struct bf_digest bf_arm_identity(const struct bf_arm *arm, const struct bf_settings *settings)
{
    static const char *const incidental[] = {
        "name",    "price",      "key_secret", "upstreams",      "variant",      "added_at",
        "dropped", "key_header", "headers",    "secret_headers", "without_tools"};
    static const char *const shaping[] = {
        "reward_key",  "overrides",   "max_trial_cost_usd", "max_trial_requests",
        "env",         "allow",       "packages",           "allow_packages",
        "allow_betas", "allow_types", "agent_env"};
    BF_JSON *identity = bf_record_json(&bf_arm_shape, arm);
    BF_JSON *all_settings = bf_record_json(&bf_settings_shape, settings);
    for (size_t i = 0; i < BF_COUNT(incidental); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(identity, incidental[i]);
    for (size_t i = 0; i < BF_COUNT(shaping); i++) {
        const cJSON *value = bf_json_get(all_settings, shaping[i]);
        if (value != NULL && !(cJSON_IsObject(value) && value->child == NULL))
            bf_json_set(identity, shaping[i], cJSON_Duplicate(value, true));
    }
    BF_FREE char *text = bf_json_print(identity);
    return bf_sha256(text, strlen(text));
}

bool bf_manifest_has_project(const struct bf_manifest *manifest)
{
    for (size_t i = 0; i < manifest->task_count; i++)
        if (manifest->tasks[i].verify != NULL)
            return true;
    return false;
}

bool bf_manifest_is_shared(const struct bf_manifest *manifest)
{
    return !manifest->settings.is_private &&
           (manifest->settings.shared || !bf_manifest_has_project(manifest));
}

struct bf_task *bf_task_part(const struct bf_task *task, size_t index)
{
    if (task->step_count == 0)
        return index == 0 ? (struct bf_task *)task : NULL;
    return index < task->step_count ? &task->steps[index] : NULL;
}

struct bf_task bf_task_at_step(const struct bf_task *task, size_t index)
{
    const struct bf_task *step = bf_task_part(task, index);
    struct bf_task view = *task;
    view.instruction = step->instruction;
    view.agent = step->agent;
    view.verifier = step->verifier;
    view.separate_verifier = step->separate_verifier;
    view.verifier_environment = step->verifier_environment;
    view.tests = step->tests;
    view.tests_interpreter = step->tests_interpreter;
    view.solution = step->solution;
    view.collect = step->collect;
    view.collect_count = step->collect_count;
    view.artifacts = step->artifacts;
    view.artifact_count = step->artifact_count;
    view.steps = NULL;
    view.step_count = 0;
    return view;
}

bool bf_task_can_be_regraded(const struct bf_task *task)
{
    for (size_t i = 0; bf_task_part(task, i) != NULL; i++)
        if (!bf_task_part(task, i)->separate_verifier)
            return false;
    return true;
}

struct image_list {
    struct bf_image **items;
    size_t count;
};

static void list_images(struct bf_environment *environment, struct image_list *list)
{
    *BF_APPEND(list->items, list->count) = &environment->image;
    *BF_APPEND(list->items, list->count) = &environment->base;
    for (size_t i = 0; i < environment->compose.sidecar_count; i++) {
        *BF_APPEND(list->items, list->count) = &environment->compose.sidecars[i].image;
        *BF_APPEND(list->items, list->count) = &environment->compose.sidecars[i].base_image;
    }
}

struct bf_image **bf_manifest_images(const struct bf_manifest *manifest)
{
    struct image_list list = {0};
    for (size_t i = 0; i < manifest->task_count; i++) {
        struct bf_task *task = &manifest->tasks[i];
        list_images(&task->environment, &list);
        for (size_t k = 0; bf_task_part(task, k) != NULL; k++)
            list_images(&bf_task_part(task, k)->verifier_environment, &list);
    }
    *BF_APPEND(list.items, list.count) = NULL;
    return list.items;
}

static void add_task_blobs(const struct bf_task *task, struct bf_strings *blobs)
{
    const char *named[] = {task->tests,
                           task->solution,
                           task->snapshot,
                           task->before_setup,
                           task->grader,
                           task->environment.files,
                           task->verifier_environment.files};
    for (size_t i = 0; i < BF_COUNT(named); i++)
        if (named[i] != NULL)
            bf_strings_add(blobs, named[i]);
    bf_compose_bind_blobs(&task->environment.compose, blobs);
    bf_compose_bind_blobs(&task->verifier_environment.compose, blobs);
    for (size_t i = 0; i < task->step_count; i++)
        add_task_blobs(&task->steps[i], blobs);
}

void bf_manifest_blobs(const struct bf_manifest *manifest, struct bf_strings *blobs)
{
    if (manifest->imported != NULL) {
        bf_strings_add(blobs, manifest->imported);
        bf_strings_extend(blobs, &manifest->imported_files);
    }
    if (!bf_manifest_has_inputs(manifest))
        return;
    BF_FREE struct bf_image **images = bf_manifest_images(manifest);
    for (size_t i = 0; images[i] != NULL; i++)
        bf_image_blobs(images[i], blobs);
    for (size_t i = 0; i < manifest->task_count; i++)
        add_task_blobs(&manifest->tasks[i], blobs);
    for (size_t i = 0; i < manifest->arm_count; i++) {
        if (manifest->arms[i].kit != NULL)
            bf_strings_add(blobs, manifest->arms[i].kit);
        if (manifest->arms[i].files_blob != NULL)
            bf_strings_add(blobs, manifest->arms[i].files_blob);
    }
}

void bf_manifest_stamp(struct bf_manifest *manifest)
{
    manifest->format = BF_MANIFEST_FORMAT;
    if (manifest->uid == NULL)
        manifest->uid = bf_strdup(bf_random_hex(8).hex);
    if (manifest->boxfleet_version == NULL)
        manifest->boxfleet_version = bf_strdup(BF_VERSION);
    if (manifest->created_at == 0)
        manifest->created_at = bf_wall_ms();
    if (manifest->name != NULL)
        return;
    char day[16];
    struct tm now;
    (void)strftime(day, sizeof day, "%Y%m%d", localtime_r(&(time_t){time(NULL)}, &now));
    manifest->name = bf_format("run-%s-%.5s", day, manifest->uid);
}

void bf_manifest_forget_run(struct bf_manifest *manifest)
{
    bf_replace(&manifest->name, NULL);
    bf_replace(&manifest->uid, NULL);
    bf_replace(&manifest->boxfleet_version, NULL);
    manifest->created_at = 0;
    bf_replace(&manifest->imported, NULL);
    manifest->imported_whole = manifest->imported_inputs = false;
    cJSON_DeleteItemFromObjectCaseSensitive(manifest->settings.labels, BF_LABEL_ORIGIN);
    size_t kept = 0;
    for (struct bf_arm *arm = manifest->arms; arm < BF_PAST(manifest->arms, manifest->arm_count);
         arm++) {
        if (arm->dropped == BF_DROPPED_BY_USER) {
            bf_record_free(&bf_arm_shape, arm);
            continue;
        }
        arm->dropped = BF_NOT_DROPPED;
        arm->added_at = 0;
        manifest->arms[kept++] = *arm;
    }
    manifest->arm_count = kept;
    manifest->settings.race &= kept > 1;
    manifest->settings.stop_when_decided &= kept > 1;
}
