#include "bench/model/providers.h"

#include <strings.h>

#define OPENAI "https://api.openai.com/v1"
#define DEEPSEEK "https://api.deepseek.com"
#define OPENROUTER "https://openrouter.ai/api/v1"

/* The upstreams are in the order of enum bf_api. */
const struct bf_provider bf_providers[] = {
    {"anthropic", "ANTHROPIC_API_KEY", {NULL, NULL, "https://api.anthropic.com/v1"}},
    {"openai", "OPENAI_API_KEY", {OPENAI, OPENAI, NULL}},
    {"deepseek", "DEEPSEEK_API_KEY", {DEEPSEEK, DEEPSEEK, DEEPSEEK "/anthropic/v1"}},
    {"openrouter", "OPENROUTER_API_KEY", {OPENROUTER, OPENROUTER, OPENROUTER}},
    {0},
};

const struct bf_provider *bf_provider_find(const char *name)
{
    for (const struct bf_provider *provider = bf_providers; provider->name != NULL; provider++) {
        if (strcasecmp(provider->name, name) == 0)
            return provider;
    }
    return NULL;
}
