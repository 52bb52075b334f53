/* Servers differ on repeated keys and on letter case, so every member is judged, by any case. */
#include "worker/gateway/inspect.h"

#include "base/text.h"
#include "worker/gateway/foreign_json.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const struct bf_model_path paths[] = {
    {"/chat/completions", BF_API_CHAT, false},          {"/responses", BF_API_RESPONSES, false},
    {"/responses/compact", BF_API_RESPONSES, false},    {"/messages", BF_API_ANTHROPIC, false},
    {"/messages/count_tokens", BF_API_ANTHROPIC, true},
};

/* Tools that the harness runs itself. The providers' own keep changing, so all others are refused.
 */
static const char *const client_tools[] = {
    "function", "custom",        "namespace", "local_shell", "apply_patch", "tool_search*",
    "bash_2*",  "text_editor_*", "memory_2*", "computer_2*", NULL};
static const char *const tool_choices[] = {"auto", "any",           "none", "required",
                                           "tool", "allowed_tools", NULL};

/* Options of a request that reach the web, another model or another server, or that run a request
 * where its usage is not seen. */
static const char *const refused_options[] = {"mcp_servers",
                                              "web_search*",
                                              "search_parameters",
                                              "enable_search",
                                              "plugins",
                                              "container",
                                              "background",
                                              "prompt",
                                              "preset",
                                              "models",
                                              "*fallback*",
                                              "api_base",
                                              "base_url",
                                              "extra_body",
                                              "mock_*",
                                              "model_list",
                                              "user_config",
                                              "data_sources",
                                              "custom_llm_provider",
                                              NULL};

/* The harness's own data, such as schemas and a tool call's arguments, which no provider acts on.
 */
static const char *const opaque_keys[] = {
    "parameters",     "input_schema", "output_schema", "schema",
    "input_examples", "arguments",    "*metadata",     NULL};
static const char *const link_keys[] = {"url", "*_url", "*_uri", NULL};
static const char *const file_keys[] = {"file_data", "file_id", NULL};

const struct bf_model_path *bf_model_path_find(const char *path)
{
    if (bf_starts_with(path, "/v1/"))
        path += strlen("/v1");
    for (size_t i = 0; i < BF_COUNT(paths); i++) {
        if (bf_same(paths[i].path, path))
            return &paths[i];
    }
    return NULL;
}

static bool matches(const char *text, const char *const *patterns)
{
    for (; text != NULL && *patterns != NULL; patterns++) {
        bool wild = strchr(*patterns, '*') != NULL;
        if (wild ? fnmatch(*patterns, text, FNM_CASEFOLD) == 0 : strcasecmp(*patterns, text) == 0)
            return true;
    }
    return false;
}

static bool is_key(const cJSON *member, const char *key)
{
    return member->string != NULL && strcasecmp(member->string, key) == 0;
}

static bool is_unset(const cJSON *value)
{
    return cJSON_IsNull(value) || cJSON_IsFalse(value) ||
           (cJSON_IsArray(value) && value->child == NULL);
}

static int refuse_tool(const char *type, struct bf_err *err)
{
    return bf_fail(err, BF_EINPUT,
                   "the tool type \"%.80s\" is not allowed: a tool that the provider runs could "
                   "reach the web",
                   type != NULL ? type : "");
}

static int check_types(const cJSON *tool, const char *const *also_allowed, struct bf_err *err)
{
    const cJSON *member;
    cJSON_ArrayForEach(member, tool) {
        const char *type = cJSON_GetStringValue(member);
        if (is_key(member, "type") && !cJSON_IsNull(member) && !matches(type, client_tools) &&
            !matches(type, also_allowed))
            return refuse_tool(type, err);
    }
    return 0;
}

static int check_tools(const cJSON *tools, struct bf_err *err)
{
    if (!cJSON_IsArray(tools) && !cJSON_IsNull(tools))
        return bf_fail(err, BF_EINPUT, "\"tools\" must be a list");
    const cJSON *tool;
    cJSON_ArrayForEach(tool, tools) {
        /* Translating servers take Google's form too, such as {"googleSearch": {}}. */
        if (bf_json_text(tool, "type") == NULL && bf_json_text(tool, "name") == NULL)
            return refuse_tool(tool->child != NULL ? tool->child->string : tool->valuestring, err);
        bool local = bf_same(bf_json_text(bf_json_get(tool, "environment"), "type"), "local");
        if (check_types(tool, (const char *[]){local ? "shell" : NULL, NULL}, err) < 0)
            return -1;
    }
    return 0;
}

static bool is_link(const cJSON *member)
{
    const char *text = cJSON_GetStringValue(member);
    if (text == NULL || text[0] == '\0' || strncasecmp(text, "data:", strlen("data:")) == 0)
        return false;
    return matches(member->string, link_keys) ||
           (matches(member->string, file_keys) && strchr(text, ':') != NULL);
}

/* cJSON bounds the depth. */
static int check_nested(const cJSON *node, bool top, struct bf_err *err)
{
    const cJSON *member;
    cJSON_ArrayForEach(member, node) {
        if (is_key(member, "tools") && check_tools(member, err) < 0)
            return -1;
        if (is_link(member))
            return bf_fail(err, BF_EINPUT,
                           "\"%.80s\" is not allowed to hold a link, which the provider would "
                           "fetch; send the data itself",
                           member->string);
        if (member->child == NULL || (!top && is_key(member, "input")) ||
            matches(member->string, opaque_keys))
            continue;
        if (check_nested(member, false, err) < 0)
            return -1;
    }
    return 0;
}

static int check_options(const cJSON *request, const char *model, struct bf_err *err)
{
    if (bf_json_get(request, "model") == NULL)
        return bf_fail(err, BF_EINPUT, "the request names no model; this box may use %s", model);
    const cJSON *member;
    cJSON_ArrayForEach(member, request) {
        const char *text = cJSON_GetStringValue(member);
        if (is_key(member, "model") && !bf_same(text, model))
            return bf_fail(err, BF_EINPUT,
                           "the model \"%.200s\" is not allowed; this box may use only %s",
                           text != NULL ? text : "", model);
        if (is_key(member, "tool_choice") && check_types(member, tool_choices, err) < 0)
            return -1;
        if (matches(member->string, refused_options) && !is_unset(member))
            return bf_fail(err, BF_EINPUT,
                           "the option \"%.80s\" is not allowed: it could reach the web or another "
                           "model",
                           member->string);
    }
    return 0;
}

static const char *effort_of(const cJSON *request)
{
    const char *effort = bf_json_text(request, "reasoning_effort");
    if (effort == NULL)
        effort = bf_json_text(bf_json_get(request, "reasoning"), "effort");
    if (effort == NULL)
        effort = bf_json_text(bf_json_get(request, "output_config"), "effort");
    return effort != NULL ? effort : "";
}

/* Parses the value that follows the next separator of a valid object, and moves past it. */
static cJSON *next_value(const char **at, const char *end)
{
    const char *separator = *at + strcspn(*at, "{,:}");
    if (*separator == '}' || *separator == '\0')
        return NULL;
    return cJSON_ParseWithLengthOpts(separator + 1, end - separator - 1, at, false);
}

/* Copies the other members as they were written, since printing would round and cut some. */
static void ask_for_usage(struct bf_buffer *body, const char *masked, const cJSON *old_options)
{
    BF_JSON *options = cJSON_CreateObject();
    bf_json_merge(options, cJSON_IsObject(old_options) ? old_options : NULL);
    bf_json_set_flag(options, "include_usage", true);
    BF_FREE char *options_text = bf_json_print(options);

    struct bf_buffer changed = {0};
    bf_buffer_add_text(&changed, "{");
    for (const char *at = masked, *end = masked + body->length;;) {
        const char *start = at + strcspn(at, "\"");
        BF_JSON *key = next_value(&at, end);
        BF_JSON *value = key != NULL ? next_value(&at, end) : NULL;
        if (value == NULL)
            break;
        if (bf_same(key->valuestring, "stream_options"))
            continue;
        bf_buffer_add(&changed, body->data + (start - masked), at - start);
        bf_buffer_add_text(&changed, ",");
    }
    bf_buffer_printf(&changed, "\"stream_options\":%s}", options_text);
    bf_buffer_free(body);
    *body = changed;
}

int bf_inspect_request(enum bf_api api, const char *model, struct bf_buffer *body,
                       struct bf_inspection *out, struct bf_err *err)
{
    *out = (struct bf_inspection){0};
    BF_FREE char *masked = bf_foreign_json_mask(bf_buffer_text(body), body->length, err);
    BF_JSON *request = masked != NULL ? bf_json_parse(masked, body->length, err) : NULL;
    if (request == NULL)
        return bf_wrap(err, "the request's body");
    if (!cJSON_IsObject(request))
        return bf_fail(err, BF_EINPUT, "the request's body is not a JSON object");
    if (check_options(request, model, err) < 0 || check_nested(request, true, err) < 0)
        return -1;

    (void)snprintf(out->effort, sizeof out->effort, "%s", effort_of(request));
    const cJSON *options = bf_json_get(request, "stream_options");
    out->wants_stream = bf_json_flag(request, "stream");
    out->usage_added =
        api == BF_API_CHAT && out->wants_stream && !bf_json_flag(options, "include_usage");
    if (out->usage_added)
        ask_for_usage(body, masked, options);
    return 0;
}
