#include "bench/live/plan.h"

#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"
#include "bench/live/task_box.h"
#include "bench/run/agent.h"
#include "bench/run/judges.h"
#include "bench/run/template_parts.h"

#include <math.h>
#include <string.h>

enum { DEFAULT_TTL_SECONDS = 600, MAX_TTL_SECONDS = 7 * 24 * 3600 };

struct box_body {
    cJSON *image;    /* a name, or a bf_image */
    cJSON *task;     /* a manifest; with it, an image is a snapshot's */
    cJSON *progress; /* of that snapshot, in the task */
    double cpus;
    double memory_bytes;
    int64_t disk_bytes;
    int64_t gpus;
    struct bf_strings gpu_types;
    double ttl_seconds;
    char *project;
    char *dir;
    char *user;
    cJSON *env;
    bool entrypoint;
    bool network;
    struct bf_strings allow;
    struct bf_strings packages;
    struct bf_strings allow_packages;
    cJSON *labels;
    int64_t priority;
    cJSON *secrets;
};

static const struct bf_field request_fields[] = {
    BF_FIELD(box_body, image, BF_ANY),
    BF_FIELD(box_body, task, BF_ANY),
    BF_FIELD(box_body, progress, BF_ANY),
    BF_FIELD(box_body, cpus, BF_MAYBE),
    BF_FIELD(box_body, memory_bytes, BF_MAYBE),
    BF_FIELD(box_body, disk_bytes, BF_INTEGER),
    BF_FIELD(box_body, gpus, BF_INTEGER),
    BF_FIELD(box_body, gpu_types, BF_TEXTS),
    BF_FIELD(box_body, ttl_seconds, BF_MAYBE),
    BF_FIELD(box_body, project, BF_TEXT),
    BF_FIELD(box_body, dir, BF_TEXT),
    BF_FIELD(box_body, user, BF_TEXT),
    BF_FIELD(box_body, env, BF_MAP),
    BF_FIELD(box_body, entrypoint, BF_FLAG),
    BF_FIELD(box_body, network, BF_FLAG),
    BF_FIELD(box_body, allow, BF_TEXTS),
    BF_FIELD(box_body, packages, BF_TEXTS),
    BF_FIELD(box_body, allow_packages, BF_TEXTS),
    BF_FIELD(box_body, labels, BF_MAP),
    BF_FIELD(box_body, priority, BF_INTEGER),
    BF_FIELD(box_body, secrets, BF_MAP),
};
static const struct bf_shape request_shape = BF_SHAPE(box_body, request_fields);

static void free_request(struct box_body *request)
{
    bf_record_free(&request_shape, request);
}

static int check_number(double *number, const char *key, double usual, double most,
                        struct bf_err *err)
{
    if (isnan(*number))
        *number = usual;
    if (*number > 0 && *number <= most)
        return 0;
    return bf_fail(err, BF_EINPUT, "%s must be above 0 and at most %.0f", key, most);
}

static int read_image(const cJSON *json, struct bf_image *image, struct bf_err *err)
{
    if (cJSON_IsObject(json))
        return bf_record_read_strict(&bf_image_shape, json, image, err) < 0 ? bf_wrap(err, "image")
                                                                            : 0;
    if (!cJSON_IsString(json) || json->valuestring[0] == '\0')
        return bf_fail(err, BF_EINPUT, "image must be an image's name, such as \"python:3.12\"");
    image->name = bf_strdup(json->valuestring);
    return 0;
}

static int plan_template(struct box_body *request, struct bf_template *template, struct bf_err *err)
{
    struct bf_task task = {.snapshot = request->project};
    task.environment.workdir =
        request->dir == NULL && request->project != NULL ? BF_PROJECT_PATH : request->dir;
    task.environment.limits = (struct bf_limits){.cpus = request->cpus,
                                                 .memory_bytes = (int64_t)request->memory_bytes,
                                                 .disk_bytes = request->disk_bytes,
                                                 .gpus = request->gpus,
                                                 .gpu_types = request->gpu_types};
    bf_template_start(&task, &task.environment, template);
    template->entrypoint = request->entrypoint;
    template->user = bf_strdup(request->user);

    struct bf_step *step = bf_template_add_run(template, "ready", NULL);
    step->shell = bf_strdup("true");
    step->probe = step->watch = step->required = true;
    step->network = request->network;
    struct bf_settings routes = {.allow = request->allow,
                                 .packages = request->packages,
                                 .allow_packages = request->allow_packages};
    bf_agent_open_routes(&routes, NULL, template, step);
    template->env = BF_TAKE(step->env); /* every command needs the way to the routes */
    return read_image(request->image, &template->image, err);
}

/* A snapshot holds no secret. Without this check, only verify() would notice, after the rollout. */
static int check_secrets(const struct box_body *request, const struct bf_live_task *live,
                         const struct bf_template *template, struct bf_err *err)
{
    BF_STRINGS names = {0};
    bf_live_task_secret_names(live, template, &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (bf_json_text(request->secrets, name) != NULL ||
            bf_json_text(request->env, name) != NULL)
            continue;
        if (bf_starts_with(name, BF_STAND_IN_FOR))
            return bf_fail(err, BF_EINPUT,
                           "the task's judge needs credentials, which a snapshot does not hold; "
                           "call fork() on the box that fleet.task() returned");
        return bf_fail(err, BF_EINPUT,
                       "the task needs the environment variable %.100s, which a snapshot does not "
                       "hold; pass its value in env",
                       name);
    }
    const cJSON *variable = NULL;
    cJSON_ArrayForEach(variable, request->env)
        if (!bf_strings_has(&live->manifest.settings.env, variable->string) &&
            !bf_strings_has(&names, variable->string))
            return bf_fail(err, BF_EINPUT,
                           "env has %.100s, which the task does not use; to add a variable, create "
                           "the task's box with --env",
                           variable->string);
    return 0;
}

static int plan_task(const cJSON *body, struct box_body *request, struct bf_submission *out,
                     struct bf_err *err)
{
    BF_STRINGS allowed = {0};
    bf_strings_split(&allowed, "task image progress ttl_seconds labels priority secrets env", " ");
    const cJSON *key = NULL;
    cJSON_ArrayForEach(key, body) {
        if (!bf_strings_has(&allowed, key->string))
            return bf_fail(err, BF_EINPUT,
                           "the task sets %.100s; to change it, pass an option of `boxfleet run`, "
                           "such as --cpus",
                           key->string);
    }
    BF_LIVE_TASK live = {0};
    struct bf_image image = {0};
    int status = bf_live_task_read(body, &live, err);
    if (status == 0 && request->image != NULL)
        status = read_image(request->image, &image, err);
    if (status == 0)
        status = bf_live_task_template(&live, request->image != NULL ? &image : NULL,
                                       out->templates, err);
    if (status == 0)
        status = check_secrets(request, &live, out->templates, err);
    if (status == 0) {
        bf_live_task_describe(&live, out->templates, out->document);
        bf_manifest_blobs(&live.manifest, &out->blobs);
        if (request->labels == NULL)
            request->labels = BF_TAKE(live.manifest.settings.labels);
    }
    bf_record_free(&bf_image_shape, &image);
    return status;
}

static cJSON *document_for(const cJSON *body, const struct box_body *request)
{
    cJSON *document = cJSON_CreateObject();
    cJSON *for_forks = bf_json_set(document, "body", cJSON_Duplicate(body, true));
    static const char *const not_for_forks[] = {"image", "project", "env", "secrets"};
    for (size_t i = 0; i < BF_COUNT(not_for_forks); i++)
        while (bf_json_get(for_forks, not_for_forks[i]) != NULL)
            cJSON_DeleteItemFromObjectCaseSensitive(for_forks, not_for_forks[i]);
    if (request->project != NULL && request->dir == NULL)
        bf_json_set_text(for_forks, "dir", BF_PROJECT_PATH);
    cJSON *names = cJSON_AddArrayToObject(document, "env");
    const cJSON *variable = NULL;
    cJSON_ArrayForEach(variable, request->env)
        cJSON_AddItemToArray(names, cJSON_CreateString(variable->string));
    return document;
}

/* Any variable may be a key, so all of them stay out of the database. */
static void pass_variables(const struct box_body *request, struct bf_submission *out)
{
    out->secrets = cJSON_Duplicate(request->secrets, true);
    const cJSON *variable = NULL;
    cJSON_ArrayForEach(variable, request->env) {
        bf_map_set(&out->secrets, variable->string, variable->valuestring);
        if (request->task == NULL) /* a task says who gets it, which may be only the verifier */
            bf_map_set(&out->templates->secret_env, variable->string, variable->string);
    }
}

int bf_live_plan(const cJSON *body, const char *id, struct bf_submission *out, struct bf_err *err)
{
    BF_AUTO(free_request) struct box_body request = {0};
    if (bf_record_read_strict(&request_shape, body, &request, err) < 0 ||
        check_number(&request.cpus, "cpus", 1, 100000, err) < 0 ||
        check_number(&request.memory_bytes, "memory_bytes", BF_GIB, 0x1p53, err) < 0 ||
        check_number(&request.ttl_seconds, "ttl_seconds", DEFAULT_TTL_SECONDS, MAX_TTL_SECONDS,
                     err) < 0)
        return -1;
    out->document = document_for(body, &request);
    struct bf_template *planned = BF_APPEND(out->templates, out->template_count);
    if ((request.task != NULL ? plan_task(body, &request, out, err)
                              : plan_template(&request, planned, err)) < 0)
        return -1;
    pass_variables(&request, out);
    BF_FREE char *template = bf_record_print(&bf_template_shape, out->templates);
    out->nonce = bf_strdup(bf_sha256(template, strlen(template)).hex);
    out->group = bf_strdup(id);
    out->priority = request.priority;
    /* One attempt: another would be a fresh box under the name of one that had been worked in. */
    *BF_APPEND(out->jobs, out->job_count) = (struct bf_job){.id = bf_strdup(id),
                                                            .labels = BF_TAKE(request.labels),
                                                            .max_attempts = 1,
                                                            .ends = BF_ENDS_WITH_TTL,
                                                            .ttl_seconds = request.ttl_seconds};
    return 0;
}
