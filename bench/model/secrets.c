/* What a model's requests need from the user's environment: its key, and the way to it. */
#include "bench/model/model.h"

#include "base/text.h"
#include "bench/model/providers.h"

#include <ctype.h>
#include <stdlib.h>

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

char *bf_provider_key_variable(const char *provider)
{
    const struct bf_builtin_provider *known = bf_provider_builtin(provider);
    if (known != NULL)
        return bf_strdup(known->key_variable);
    BF_FREE char *name = bf_format("%s_API_KEY", provider);
    for (char *c = name; *c != '\0'; c++)
        *c = isalnum((unsigned char)*c) ? (char)toupper((unsigned char)*c) : '_';
    return variable(name) != NULL ? BF_TAKE(name) : NULL;
}

/* `cure` is for a variable that is not set. */
static int add_secret(const char *name, const char *user, const char *cure, cJSON *secrets,
                      struct bf_err *err)
{
    const char *value = variable(name);
    /* A key from a file often brings its line ending along. */
    BF_FREE char *copy = bf_strdup(value != NULL ? value : "");
    const char *key = bf_trim(copy);
    if (key[0] == '\0')
        return bf_fail(err, BF_EINPUT, "%s is not set, and %s needs it; %s", name, user, cure);
    if (!bf_is_header_value(key))
        return bf_fail(err, BF_EINPUT,
                       "%s contains a character that is not valid in an API key; copy it again",
                       name);
    bf_json_set_text(secrets, name, key);
    return 0;
}

int bf_provider_add_secrets(const struct bf_provider *provider, const char *user, cJSON *secrets,
                            struct bf_err *err)
{
    const cJSON *header;
    cJSON_ArrayForEach(header, provider->secret_headers)
        if (add_secret(header->valuestring, user, "export it", secrets, err) < 0)
            return -1;
    if (provider->key_secret == NULL)
        return 0;
    return add_secret(provider->key_secret, user,
                      "export the key, or for a server that takes none use --model local/NAME "
                      "with --base-url",
                      secrets, err);
}

int bf_model_add_key(const struct bf_arm *arm, cJSON *secrets, struct bf_err *err)
{
    const struct bf_provider provider = {.key_secret = arm->key_secret,
                                         .secret_headers = arm->secret_headers};
    return bf_provider_add_secrets(&provider, arm->model, secrets, err);
}

static void add_first_set(cJSON *proxies, const char *key, const char *const *names)
{
    while (*names != NULL && variable(*names) == NULL)
        names++;
    if (*names != NULL)
        bf_json_set_text(proxies, key, variable(*names));
}

void bf_model_add_proxies(cJSON *secrets)
{
    BF_JSON *proxies = cJSON_CreateObject();
    add_first_set(proxies, "http",
                  (const char *[]){"http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY", NULL});
    add_first_set(proxies, "https",
                  (const char *[]){"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", NULL});
    if (proxies->child == NULL)
        return;
    add_first_set(proxies, "no", (const char *[]){"no_proxy", "NO_PROXY", NULL});
    BF_FREE char *text = bf_json_print(proxies);
    bf_json_set_text(secrets, BF_SECRET_PROXIES, text);
}
