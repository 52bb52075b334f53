#include "bench/model/prices.h"

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_FILE_BYTES (64 * BF_MIB)
#define MAX_PRICE 10000 /* for a million tokens; more is a price in the wrong unit */
#define PER_MILLION 1e6

#define INPUT "input_cost_per_token"
#define OUTPUT "output_cost_per_token"
#define CACHED "cache_read_input_token_cost"
#define CACHE_WRITE "cache_creation_input_token_cost"

int bf_price_parse(const char *text, struct bf_price *out, struct bf_err *err)
{
    BF_FREE char *copy = bf_strdup(text);
    double numbers[4];
    size_t count = 0;
    bool valid = true;
    for (char *rest = copy; rest != NULL && valid; count++) {
        char *word = bf_trim(strsep(&rest, ","));
        valid = count < BF_COUNT(numbers) &&
                bf_parse_number(word + (word[0] == '$'), 0, MAX_PRICE, &numbers[count], err) == 0;
    }
    if (!valid || count < 3)
        return bf_fail(err, BF_EINPUT,
                       "the price \"%s\" is not IN,OUT,CACHED[,CACHE_WRITE]; give three or four "
                       "numbers, in dollars for a million tokens, such as 3,15,0.30,3.75",
                       text);
    *out = (struct bf_price){.input = numbers[0],
                             .output = numbers[1],
                             .cached = numbers[2],
                             .cache_write = count == 4 ? numbers[3] : numbers[0]};
    return 0;
}

/* Leaves *price as it is if the entry lacks the key. */
static int read_price(const cJSON *entry, const char *name, const char *tier, double *price,
                      struct bf_err *err)
{
    BF_FREE char *key = bf_format("%s%s", name, tier);
    const cJSON *value = bf_json_get(entry, key);
    if (value == NULL || cJSON_IsNull(value))
        return 0;
    double number = cJSON_GetNumberValue(value);
    if (cJSON_IsString(value) && bf_parse_number(value->valuestring, 0, 1, &number, err) < 0)
        number = NAN;
    if (!(number >= 0 && number * PER_MILLION <= MAX_PRICE))
        return bf_fail(err, BF_EINPUT,
                       "%s must be the dollars for one token, such as 3e-06 for $3 a million", key);
    *price = number * PER_MILLION;
    return 0;
}

/* Long requests have keys such as input_cost_per_token_above_200k_tokens. */
static int read_long_tier(const cJSON *entry, struct bf_price *price, struct bf_err *err)
{
    const cJSON *member;
    cJSON_ArrayForEach(member, entry) {
        if (!bf_starts_with(member->string, INPUT "_above_"))
            continue;
        const char *tier = member->string + strlen(INPUT);
        char *unit;
        long thousands = strtol(tier + strlen("_above_"), &unit, 10);
        if (!bf_same(unit, "k_tokens") || thousands <= 0 || thousands > 1000000)
            continue;
        price->long_after = thousands * 1000;
        price->long_input = price->input;
        price->long_output = price->output;
        price->long_cached = price->cached;
        price->long_cache_write = price->cache_write;
        if (read_price(entry, INPUT, tier, &price->long_input, err) < 0 ||
            read_price(entry, OUTPUT, tier, &price->long_output, err) < 0 ||
            read_price(entry, CACHED, tier, &price->long_cached, err) < 0)
            return -1;
        return read_price(entry, CACHE_WRITE, tier, &price->long_cache_write, err);
    }
    return 0;
}

static int read_entry(const cJSON *entry, struct bf_price *out, struct bf_err *err)
{
    struct bf_price price = {.input = NAN, .output = NAN};
    if (read_price(entry, INPUT, "", &price.input, err) < 0 ||
        read_price(entry, OUTPUT, "", &price.output, err) < 0)
        return -1;
    if (isnan(price.input) || isnan(price.output))
        return bf_fail(err, BF_EINPUT, "it needs both " INPUT " and " OUTPUT);

    price.cached = price.cache_write = price.input;
    if (read_price(entry, INPUT, "_cache_hit", &price.cached, err) < 0 ||
        read_price(entry, CACHED, "", &price.cached, err) < 0 ||
        read_price(entry, CACHE_WRITE, "", &price.cache_write, err) < 0 ||
        read_long_tier(entry, &price, err) < 0)
        return -1;
    *out = price;
    return 0;
}

int bf_price_look_up(const char *path, const char *model, struct bf_price *out, struct bf_err *err)
{
    BF_BUFFER text = {0};
    if (bf_file_read_text(path, MAX_FILE_BYTES, &text, err) < 0) {
        err->code = BF_EINPUT;
        return bf_wrap(err, "prices");
    }
    BF_JSON *prices = bf_json_parse(bf_buffer_text(&text), text.length, err);
    if (prices == NULL)
        return bf_wrap(err, "%s", path);
    if (!cJSON_IsObject(prices))
        return bf_fail(err, BF_EINPUT,
                       "%s is not in LiteLLM's format; write {\"MODEL\": {\"" INPUT
                       "\": 3e-06, \"" OUTPUT "\": 1.5e-05}}",
                       path);

    /* LiteLLM lists most models with their provider, and OpenAI's and Anthropic's without. These
     * look-ups ignore letter case. */
    const cJSON *entry = cJSON_GetObjectItem(prices, model);
    if (entry == NULL && strchr(model, '/') != NULL)
        entry = cJSON_GetObjectItem(prices, strchr(model, '/') + 1);
    if (entry == NULL)
        return 0;
    if (read_entry(entry, out, err) < 0)
        return bf_wrap(err, "%s: \"%s\"", path, entry->string);
    return 1;
}
