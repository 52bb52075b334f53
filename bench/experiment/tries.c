#include "bench/experiment/tries.h"

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "bench/model/model.h"
#include "bench/model/providers.h"
#include "bench/run/agent.h"
#include "bench/run/judges.h"
#include "bench/run/template_parts.h"

#include <string.h>

/* Only its verifier knows a judge's model. A provider checks the key before it looks for this. */
#define NO_MODEL "boxfleet-key-check"
#define QUESTION                                                                                   \
    "[{\"role\":\"user\",\"content\":\"boxfleet is testing this model. Reply with OK.\"}]"
#define TOOL "\"name\":\"report\",\"description\":\"Reports a word.\""
#define SCHEMA "{\"type\":\"object\",\"properties\":{\"word\":{\"type\":\"string\"}}}"

enum { MAX_TOKENS = 16 };

static const struct try_form {
    const char *messages_key, *limit_key;
    const char *effort_holder, *effort_key;
    const char *tools;
} forms[BF_API_COUNT] = {
    [BF_API_CHAT] = {"messages", "max_completion_tokens", NULL, "reasoning_effort",
                     "[{\"type\":\"function\",\"function\":{" TOOL ",\"parameters\":" SCHEMA "}}]"},
    [BF_API_RESPONSES] = {"input", "max_output_tokens", "reasoning", "effort",
                          "[{\"type\":\"function\"," TOOL ",\"parameters\":" SCHEMA "}]"},
    [BF_API_ANTHROPIC] = {"messages", "max_tokens", "output_config", "effort",
                          "[{" TOOL ",\"input_schema\":" SCHEMA "}]"},
};

static cJSON *request_for(const char *api, const char *model, const char *effort, bool with_tool)
{
    const struct try_form *form = forms;
    while (form < forms + BF_API_ANTHROPIC && !bf_same(bf_api_names[form - forms], api))
        form++;
    cJSON *body = cJSON_CreateObject();
    BF_FREE char *name = bf_strndup(
        model, form == forms + BF_API_ANTHROPIC ? bf_model_bare_length(model) : strlen(model));
    bf_json_set_text(body, "model", name);
    bf_json_set_flag(body, "stream", true);
    bf_json_set_number(body, form->limit_key, MAX_TOKENS);
    bf_json_set(body, form->messages_key, cJSON_Parse(QUESTION));
    if (with_tool)
        bf_json_set(body, "tools", cJSON_Parse(form->tools));
    if (effort != NULL)
        bf_json_set_text(form->effort_holder != NULL
                             ? bf_json_set(body, form->effort_holder, cJSON_CreateObject())
                             : body,
                         form->effort_key, effort);
    return body;
}

static struct bf_route *begin_errand(struct bf_template *template)
{
    bf_record_init(&bf_template_shape, template);
    template->limits = (struct bf_limits){.cpus = 0.01, .memory_bytes = 6 * BF_MIB};
    struct bf_route *route = BF_APPEND(template->routes, template->route_count);
    bf_record_init(&bf_route_shape, route);
    route->name = bf_strdup("model");
    route->port = 1;
    return route;
}

static void keep_only_api(struct bf_route *route, const char *api)
{
    BF_JSON *all = BF_TAKE(route->upstreams);
    bf_map_set(&route->upstreams, api, bf_json_text(all, api));
    bf_record_free(&bf_price_shape, &route->price);
}

/* Takes the template. Those who would send the same request share a job, whose tag names them. */
static void add_errand(struct bf_template *template, const char *who, const cJSON *labels,
                       struct bf_strings *hashes, struct bf_submission *submission)
{
    BF_FREE char *text = bf_record_print(&bf_template_shape, template);
    struct bf_digest hash = bf_sha256(text, strlen(text));
    size_t index = 0;
    while (index < hashes->count && !bf_same(hashes->items[index], hash.hex))
        index++;
    if (index < hashes->count) {
        bf_record_free(&bf_template_shape, template);
    } else {
        bf_strings_add(hashes, hash.hex);
        *BF_APPEND(submission->templates, submission->template_count) = *template;
        struct bf_job *job = BF_APPEND(submission->jobs, submission->job_count);
        *job = (struct bf_job){.id = bf_format("%s-%zu", submission->group, index),
                               .template = (int64_t)index,
                               .labels = cJSON_Duplicate(labels, true)};
        bf_map_set(&job->tag, "about", "a preflight request to a model");
    }
    cJSON *tag = submission->jobs[index].tag;
    const char *others = bf_json_text(tag, "for");
    BF_FREE char *all = others != NULL ? bf_format("%s, %s", others, who) : bf_strdup(who);
    if (others == NULL || strlen(others) < 200)
        bf_json_set_text(tag, "for", all);
}

int bf_tries_plan(const struct bf_manifest *manifest, struct bf_submission *submission,
                  struct bf_err *err)
{
    const struct bf_settings *settings = &manifest->settings;
    BF_STRINGS hashes = {0};
    struct bf_template template;
    submission->secrets = cJSON_CreateObject();
    bf_model_add_proxies(submission->secrets);
    for (size_t i = 0; i < manifest->arm_count; i++) {
        const struct bf_arm *arm = &manifest->arms[i];
        if (arm->model == NULL || bf_json_text(arm->upstreams, arm->api) == NULL ||
            arm->dropped == BF_DROPPED_BY_USER)
            continue;
        if (bf_model_add_key(arm, submission->secrets, err) < 0)
            return -1;
        struct bf_route *route = begin_errand(&template);
        bf_route_serve_arm(arm, settings, route);
        keep_only_api(route, arm->api);
        template.errand = request_for(arm->api, route->model, arm->effort, !arm->without_tools);
        add_errand(&template, arm->name, settings->labels, &hashes, submission);
    }
    for (size_t i = 0; i < settings->judge_count; i++) {
        const struct bf_provider *judge = &settings->judges[i];
        const cJSON *first = cJSON_GetArrayItem(judge->upstreams, 0);
        if (first == NULL || bf_task_that_calls(manifest, judge) == NULL)
            continue;
        if (bf_provider_add_secrets(judge, "a judge", submission->secrets, err) < 0)
            return -1;
        const char *api = bf_same(judge->name, "anthropic") ? "anthropic" : first->string;
        struct bf_route *route = begin_errand(&template);
        bf_route_lead_to(judge, route);
        keep_only_api(route, api);
        route->model = bf_strdup(NO_MODEL);
        template.errand = request_for(api, NO_MODEL, NULL, false);
        add_errand(&template, "the verifiers' judge", settings->labels, &hashes, submission);
    }
    return 0;
}

static bool mentions(const char *words, const char *const *phrases)
{
    const char *message = strstr(words, " answered ");
    for (; *phrases != NULL; phrases++)
        if (strcasestr(message != NULL ? message : words, *phrases) != NULL)
            return true;
    return false;
}

/* A harness need not stream, or set so low a limit, so a refusal of either proves nothing. */
static bool is_about_our_form(const struct bf_route *route, const struct bf_traffic *traffic)
{
    if (traffic->refused_with != 400 && traffic->refused_with != 422)
        return false;
    return (mentions(traffic->unserved, (const char *[]){"stream", NULL}) &&
            !mentions(traffic->unserved, (const char *[]){"upstream", NULL})) ||
           (bf_json_get(route->sampling, "max_tokens") == NULL &&
            mentions(traffic->unserved, (const char *[]){"max_tokens", "max_completion_tokens",
                                                         "max_output_tokens", NULL}));
}

/* Gemini refuses a key with a 400. */
static bool is_about_key(const struct bf_traffic *traffic)
{
    return traffic->refused_with == 401 ||
           (traffic->refused_with == 400 &&
            mentions(traffic->unserved, (const char *[]){"api key", NULL}));
}

static char *cure_for(const struct bf_route *route, const struct bf_traffic *traffic)
{
    int64_t status = traffic->refused_with;
    bool no_such_path = status == 404 || status == 405 || status == 501;
    if (no_such_path && !mentions(traffic->unserved, (const char *[]){"model", "deployment", NULL}))
        return bf_format("Check the base URL. If the server lacks the %s API, " BF_TRANSLATION_HINT
                         ".",
                         route->upstreams->child->string);
    if (is_about_key(traffic) || status == 403)
        return route->key_secret != NULL
                   ? bf_format("Check %s.", route->key_secret)
                   : bf_strdup(
                         "No key was sent; export one, such as LOCAL_API_KEY for local/NAME.");
    if (status == 402 || status == 429)
        return bf_strdup("Check the account.");
    return bf_strdup("Check the model's name, the effort and the sampling, and that the server "
                     "takes tool calls.");
}

bool bf_try_was_refused(const struct bf_submission *submission, const struct bf_job *job,
                        const struct bf_result *result)
{
    const struct bf_route *route = submission->templates[job->template].routes;
    const struct bf_traffic *traffic = &result->traffic;
    int64_t status = traffic->refused_with;
    if (traffic->served > 0 || traffic->unserved == NULL)
        return false;
    /* A proxy such as LiteLLM also answers 401 for a model that the key may not use. */
    if (bf_same(route->model, NO_MODEL) && status != 0 &&
        (!is_about_key(traffic) || strstr(traffic->unserved, NO_MODEL) != NULL))
        return false;
    const char *who = bf_json_text(job->tag, "for");
    BF_FREE char *words = bf_text_line(traffic->unserved);
    if (status < 400 || (status >= 500 && status != 501) || is_about_our_form(route, traffic)) {
        bf_log(BF_WARNING, "the preflight request for %s failed, but the run starts anyway: %s",
               who, words);
        return false;
    }
    BF_FREE char *cure = cure_for(route, traffic);
    bf_log(BF_ERROR, "the preflight request for %s was rejected: %s%s %s", who, words,
           bf_ends_with(words, ".") ? "" : ".", cure);
    return true;
}
