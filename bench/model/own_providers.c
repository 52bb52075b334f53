/* The `providers` of an experiment file. */
#include "bench/model/providers.h"

#include "base/text.h"

#include <string.h>
#include <strings.h>

#define WORD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

enum { MAX_PROVIDERS = 100, MAX_HEADERS = 32 };

static bool is_made_of(const char *text, const char *characters)
{
    return *text != '\0' && text[strspn(text, characters)] == '\0';
}

static void read_upstream(const struct bf_section *section, const char *key, enum bf_api api,
                          struct bf_provider *out)
{
    const char *base_url = bf_section_text(section, key);
    struct bf_err err;
    if (base_url == NULL)
        return;
    if (bf_base_url_check(base_url, &err) < 0) {
        bf_section_fault(section, key, "is wrong: %s", err.msg);
        return;
    }
    BF_FREE char *url = bf_upstream_under(NULL, base_url, api);
    bf_json_set_text(out->upstreams, bf_api_names[api], url);
}

/* One base URL serves the APIs that `api` lists, or all; a table gives each API its own. */
static void read_upstreams(const struct bf_section *row, struct bf_provider *out)
{
    const struct bf_node *node = bf_node_get(row->map, "base_url");
    BF_STRINGS apis = {0};
    bf_section_texts(row, "api", &apis);
    out->upstreams = cJSON_CreateObject();
    if (node == NULL || (node->kind == BF_NODE_MAP && node->count == 0)) {
        bf_section_fault(row, "base_url", "is missing; give one such as https://llm.example/v1");
    } else if (node->kind == BF_NODE_MAP) {
        struct bf_section table = bf_section_child(row, "base_url");
        bf_section_refuse_unknown(&table, bf_api_names);
        if (apis.count > 0)
            bf_section_fault(row, "api", "repeats what the keys of base_url say; leave it out");
        for (enum bf_api api = 0; api < BF_API_COUNT; api++)
            read_upstream(&table, bf_api_names[api], api, out);
    } else {
        size_t known = 0, faults = row->problems->faults;
        bf_strings_sort_unique(&apis);
        for (enum bf_api api = 0; api < BF_API_COUNT; api++) {
            bool listed = bf_strings_has(&apis, bf_api_names[api]);
            known += listed;
            if ((listed || apis.count == 0) && row->problems->faults == faults)
                read_upstream(row, "base_url", api, out);
        }
        if (known < apis.count)
            bf_section_fault(row, "api",
                             "may list only openai-chat, openai-responses and anthropic");
    }
}

/* The NAME of ${NAME}, for the caller to free; or NULL. */
static char *variable_in(const char *text)
{
    if (!bf_starts_with(text, "${") || !bf_ends_with(text, "}"))
        return NULL;
    BF_FREE char *name = bf_strndup(text + 2, strlen(text) - 3);
    return is_made_of(name, WORD_CHARACTERS) ? BF_TAKE(name) : NULL;
}

static void read_header(const struct bf_section *headers, const char *name, struct bf_provider *out)
{
    const char *value = bf_section_text(headers, name);
    BF_FREE char *variable = value != NULL ? variable_in(value) : NULL;
    bool holds_key = strcasecmp(name, "authorization") == 0 || strcasestr(name, "key") != NULL;
    if (!bf_is_header_name(name)) {
        bf_section_fault(headers, name, "is not a header that a provider may add; leave it out");
    } else if (value == NULL || !bf_is_header_value(value)) {
        bf_section_fault(headers, name, "needs a value of plain ASCII, on one line");
    } else if (variable == NULL && (holds_key || strstr(value, "${") != NULL)) {
        bf_section_fault(headers, name,
                         "would be stored with the run as it is written; put the whole value in a "
                         "variable, and write \"${NAME}\"");
    } else {
        cJSON **map = variable != NULL ? &out->secret_headers : &out->headers;
        *map = *map != NULL ? *map : cJSON_CreateObject();
        bf_json_set_text(*map, name, variable != NULL ? variable : value);
    }
}

static void read_key(const struct bf_section *row, struct bf_provider *out)
{
    const char *key = bf_section_text(row, "key");
    out->key_secret = key != NULL ? variable_in(key) : NULL;
    if (key != NULL && out->key_secret == NULL)
        bf_section_fault(row, "key", "must name a variable, as in \"${CORP_API_KEY}\"");
    out->key_header = bf_strdup(bf_section_text(row, "key_header"));
    if (out->key_header != NULL && !bf_is_header_name(out->key_header))
        bf_section_fault(row, "key_header",
                         "is not a valid header name; write one such as api-key");
    else if (out->key_header != NULL && key == NULL)
        bf_section_fault(row, "key_header", "has no key to send; add `key`");
}

static void read_provider(const struct bf_section *row, const char *name, struct bf_provider *out)
{
    bf_record_init(&bf_provider_shape, out);
    out->name = bf_strdup(name);
    bf_section_refuse_unknown(
        row, (const char *[]){"base_url", "api", "key", "key_header", "headers", NULL});
    read_upstreams(row, out);
    read_key(row, out);
    struct bf_section headers = bf_section_child(row, "headers");
    size_t count = headers.map != NULL ? headers.map->count : 0;
    if (count > MAX_HEADERS)
        bf_section_fault(row, "headers", "is past the limit of %d headers", MAX_HEADERS);
    for (size_t i = 0; i < count && count <= MAX_HEADERS; i++)
        read_header(&headers, headers.map->items[i].key, out);
}

void bf_providers_read(const struct bf_section *root, struct bf_settings *settings)
{
    struct bf_section table = bf_section_child(root, "providers");
    size_t count = table.map != NULL ? table.map->count : 0;
    if (count > MAX_PROVIDERS)
        bf_section_fault(root, "providers", "is past the limit of %d providers", MAX_PROVIDERS);
    for (size_t i = 0; i < count && count <= MAX_PROVIDERS; i++) {
        const char *name = table.map->items[i].key;
        struct bf_section row = bf_section_child(&table, name);
        if (!is_made_of(name, WORD_CHARACTERS ".-") || bf_provider_own(settings, name) != NULL)
            bf_section_fault(&table, name,
                             "needs a name of its own, of letters, digits and \". _ -\"");
        else
            read_provider(&row, name, BF_APPEND(settings->providers, settings->provider_count));
    }
}
