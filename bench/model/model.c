#include "bench/model/model.h"

#include "base/log.h"
#include "base/text.h"
#include "bench/model/prices.h"
#include "bench/model/providers.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Harnesses put names into their own configuration files, so these hold no quotes or spaces. */
static bool is_plain_word(const char *text, const char *punctuation)
{
    for (const unsigned char *c = (const unsigned char *)text; *c != '\0'; c++) {
        if (*c > 127 || (!isalnum(*c) && strchr(punctuation, *c) == NULL))
            return false;
    }
    return text[0] != '\0' && strlen(text) <= 200;
}

static int check_names(const struct bf_model_choice *choice, struct bf_err *err)
{
    size_t length = bf_model_bare_length(choice->model);
    BF_FREE char *bare = bf_strndup(choice->model, length);
    const char *slash = strchr(bare, '/'), *ending = choice->model + length;
    BF_FREE char *bracketed = *ending != '\0' ? bf_strndup(ending + 1, strlen(ending) - 2) : NULL;
    if (slash == NULL || slash == bare || slash[1] == '\0' || !is_plain_word(bare, "/._-:@+~") ||
        (bracketed != NULL && !is_plain_word(bracketed, "")))
        return bf_fail(err, BF_EINPUT,
                       "the model \"%s\" is not PROVIDER/NAME; write it as in openai/gpt-5, or as "
                       "local/NAME with --base-url",
                       choice->model);
    if (bf_ends_with(bare, ":online"))
        return bf_fail(err, BF_EINPUT, "the model %s searches the web; leave out \":online\"",
                       choice->model);
    if (choice->effort != NULL && !is_plain_word(choice->effort, "_-"))
        return bf_fail(err, BF_EINPUT, "the effort \"%s\" is not one word, such as low or high",
                       choice->effort);
    return 0;
}

char *bf_model_base_url(const struct bf_arm *arm, const struct bf_settings *settings)
{
    BF_PROVIDER usual = {0};
    bool offered[BF_API_COUNT];
    struct bf_err has_none;
    (void)bf_provider_resolve(settings, arm->model, NULL, &usual, offered, &has_none);
    for (enum bf_api api = 0; api < BF_API_COUNT; api++) {
        const char *url = bf_json_text(arm->upstreams, bf_api_names[api]);
        if (url != NULL)
            return bf_same(bf_json_text(usual.upstreams, bf_api_names[api]), url) ? NULL
                                                                                  : bf_strdup(url);
    }
    return NULL;
}

cJSON *bf_model_upstreams_at(const struct bf_arm *arm, const char *base_url, struct bf_err *err)
{
    if (bf_base_url_check(base_url, err) < 0)
        return NULL;
    BF_FREE char *provider = bf_strndup(arm->model, strcspn(arm->model, "/"));
    cJSON *upstreams = cJSON_CreateObject();
    for (enum bf_api api = 0; api < BF_API_COUNT; api++) {
        const char *old = bf_json_text(arm->upstreams, bf_api_names[api]);
        if (old == NULL)
            continue;
        BF_FREE char *base =
            bf_format("%s%s", base_url, strchr(base_url, '?') == NULL ? strchrnul(old, '?') : "");
        BF_FREE char *url = bf_upstream_under(bf_provider_builtin(provider), base, api);
        bf_json_set_text(upstreams, bf_api_names[api], url);
    }
    return upstreams;
}

static int refuse_apis(const struct bf_model_choice *choice, const struct bf_provider *provider,
                       const char *harness, struct bf_err *err)
{
    BF_STRINGS offered = {0};
    const cJSON *upstream;
    cJSON_ArrayForEach(upstream, provider->upstreams)
        bf_strings_add(&offered, upstream->string);
    BF_FREE char *needs = bf_strings_join(choice->apis, " or ");
    BF_FREE char *offers = bf_strings_join(&offered, " and ");
    return bf_fail(err, BF_EINPUT,
                   "the harness %s needs the %s API, and the provider %s offers only %s; choose "
                   "another provider, or " BF_TRANSLATION_HINT,
                   harness, needs, provider->name, offers);
}

/* A server at a base URL may speak any API, but the named provider's own is the best guess. */
static int choose_apis(const struct bf_model_choice *choice, const struct bf_provider *provider,
                       const bool *offered, struct bf_arm *arm, struct bf_err *err)
{
    BF_JSON *upstreams = cJSON_CreateObject();
    const char *chosen = NULL;
    for (size_t i = 0; i < choice->apis->count; i++) {
        enum bf_api api = 0;
        while (api < BF_API_COUNT && !bf_same(bf_api_names[api], choice->apis->items[i]))
            api++;
        const char *url = bf_json_text(provider->upstreams, choice->apis->items[i]);
        if (api == BF_API_COUNT || url == NULL)
            continue;
        bf_json_set_text(upstreams, bf_api_names[api], url);
        if (offered[api] && chosen == NULL)
            chosen = bf_api_names[api];
    }
    if (chosen == NULL && choice->base_url == NULL)
        return refuse_apis(choice, provider, arm->harness, err);
    bf_replace(&arm->api, chosen != NULL ? chosen : choice->apis->items[0]);
    cJSON_Delete(arm->upstreams);
    arm->upstreams = BF_TAKE(upstreams);
    return 0;
}

static int choose_for_token_ids(struct bf_arm *arm, struct bf_err *err)
{
    const char *chat = bf_api_names[BF_API_CHAT];
    if (bf_json_get(arm->upstreams, chat) == NULL)
        return bf_fail(err, BF_EINPUT,
                       "servers give token ids only in the API %s, which the harness %s does not "
                       "speak with %s; drop --token-ids",
                       chat, arm->harness, arm->model);
    bf_replace(&arm->api, chat);
    return 0;
}

static int resolve_price(const struct bf_model_choice *choice, struct bf_arm *arm,
                         struct bf_err *err)
{
    struct bf_price *price = &arm->price;
    bf_record_init(&bf_price_shape, price);
    if (choice->price != NULL)
        return bf_price_parse(choice->price, price, err);
    const char *file = choice->prices_file;
    /* Only that API's replies tell of other models. */
    bool others = bf_json_get(arm->upstreams, bf_api_names[BF_API_ANTHROPIC]) != NULL;
    BF_FREE char *bare = bf_strndup(choice->model, bf_model_bare_length(choice->model));
    int found = file != NULL ? bf_price_look_up(file, bare, others, price, err) : 0;
    if (found != 0)
        return found < 0 ? -1 : 0;
    if (choice->capped)
        return bf_fail(err, BF_EINPUT,
                       "a cost cap needs the price of %s; give --price IN,OUT,CACHED or %s%s",
                       choice->model, file != NULL ? "add the model to " : "--prices FILE",
                       file != NULL ? file : "");
    if (file != NULL)
        bf_log(BF_WARNING, "%s has no price for %s, so its cost will be unknown", file,
               choice->model);
    return 0;
}

int bf_model_resolve(const struct bf_model_choice *choice, struct bf_arm *arm, struct bf_err *err)
{
    bf_replace(&arm->model, choice->model);
    bf_replace(&arm->effort, choice->effort);
    if (choice->apis == NULL || choice->apis->count == 0)
        return 0;
    if (choice->model == NULL)
        return bf_fail(err, BF_EINPUT, "the harness %s calls a model; give --model PROVIDER/NAME",
                       arm->harness);
    BF_PROVIDER provider = {0};
    bool offered[BF_API_COUNT];
    if (check_names(choice, err) < 0 ||
        bf_provider_resolve(choice->settings, choice->model, choice->base_url, &provider, offered,
                            err) < 0 ||
        choose_apis(choice, &provider, offered, arm, err) < 0 ||
        (choice->token_ids && choose_for_token_ids(arm, err) < 0))
        return -1;
    bf_replace(&arm->key_secret, provider.key_secret);
    bf_replace(&arm->key_header, provider.key_header);
    arm->headers = BF_TAKE(provider.headers);
    arm->secret_headers = BF_TAKE(provider.secret_headers);
    return resolve_price(choice, arm, err);
}
