/* The model options of `run` and `box`. */
#include "bench/model/model.h"

#include "base/text.h"
#include "base/units.h"

#define MAX_DOLLARS 1e9
#define MAX_COUNT 100000000

const struct bf_option bf_model_options[] = {
    {.name = "model",
     .letter = 'm',
     .value = "PROVIDER/NAME",
     .help = "the model; PROVIDER is anthropic, openai, deepseek, openrouter, azure, bedrock or "
             "gemini, or any name with --base-url; in a run it may repeat"},
    {.name = "effort",
     .value = "LEVEL",
     .help = "the reasoning effort, such as low or high; in a run it may repeat"},
    {.name = "base-url",
     .value = "URL",
     .help = "the URL of an API-compatible server, such as http://gpu:8000/v1"},
    {.name = "price",
     .value = "IN,OUT,CACHED[,CACHE_WRITE]",
     .help = "the model's price, in dollars per million tokens"},
    {.name = "prices", .value = "FILE", .help = "a file of model prices, in LiteLLM's format"},
    {.name = "max-cost", .value = "USD", .help = "stop when the total cost reaches this amount"},
    {.name = "max-trial-cost", .value = "USD", .help = "stop an agent that has spent this much"},
    {.name = "max-trial-requests",
     .value = "N",
     .help = "stop an agent after this many model requests (default 2000)"},
    {.name = "max-requests",
     .value = "N",
     .help = "the maximum number of concurrent model requests"},
    {.name = "max-rpm", .value = "N", .help = "the maximum number of model requests per minute"},
    {.name = "keep-bodies", .help = "keep each request and reply in the request log"},
    {.name = "no-trajectory", .help = "do not record the agent's trajectory"},
    {.name = "token-ids",
     .help = "record token ids and log-probabilities, from a server like vLLM"},
    {.name = "allow-beta",
     .value = "NAME",
     .help = "let this beta header reach the provider; may repeat"},
    {.name = "allow-type",
     .value = "TYPE",
     .help = "let requests contain this type of tool or block; may repeat"},
    {0},
};

static int set_dollars(const char *name, const char *text, double *out, struct bf_err *err)
{
    if (bf_parse_number(text + (text[0] == '$'), 0, MAX_DOLLARS, out, err) < 0)
        return bf_wrap(err, "--%s", name);
    if (*out == 0)
        return bf_fail(err, BF_EINPUT, "--%s must be above 0; leave it out for no cap", name);
    return 0;
}

static int set_count(const char *name, const char *text, int64_t *out, struct bf_err *err)
{
    return bf_parse_integer(text, 1, MAX_COUNT, out, err) < 0 ? bf_wrap(err, "--%s", name) : 0;
}

int bf_model_set_limit(const char *name, const char *text, struct bf_settings *settings,
                       struct bf_err *err)
{
    if (bf_same(name, "max-cost"))
        return set_dollars(name, text, &settings->max_cost_usd, err);
    if (bf_same(name, "max-trial-cost"))
        return set_dollars(name, text, &settings->max_trial_cost_usd, err);
    if (bf_same(name, "max-trial-requests"))
        return set_count(name, text, &settings->max_trial_requests, err);
    if (bf_same(name, "max-requests"))
        return set_count(name, text, &settings->max_requests, err);
    if (bf_same(name, "max-rpm"))
        return set_count(name, text, &settings->max_rpm, err);
    if (bf_same(name, "allow-beta"))
        bf_strings_split(&settings->allow_betas, text, ", ");
    if (bf_same(name, "allow-type"))
        bf_strings_split(&settings->allow_types, text, ", ");
    settings->keep_bodies |= bf_same(name, "keep-bodies");
    settings->no_trajectory |= bf_same(name, "no-trajectory");
    settings->token_ids |= bf_same(name, "token-ids");
    if (settings->no_trajectory && settings->token_ids &&
        (bf_same(name, "no-trajectory") || bf_same(name, "token-ids")))
        return bf_fail(err, BF_EINPUT,
                       "token ids are kept in the trajectory; drop --token-ids or --no-trajectory");
    return 0;
}
