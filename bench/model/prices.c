#include "bench/model/prices.h"

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "bench/model/off_peak.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_FILE_BYTES (64 * BF_MIB)
#define MAX_PRICE 10000 /* for a million tokens; more is a price in the wrong unit */
#define PER_MILLION 1e6
#define MAX_OTHER_MODELS 64 /* whose prices travel with the arm's */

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
                       "numbers, in dollars per million tokens, such as 3,15,0.30,3.75",
                       text);
    *out = (struct bf_price){.input = numbers[0],
                             .output = numbers[1],
                             .cached = numbers[2],
                             .cache_write = count == 4 ? numbers[3] : numbers[0]};
    return 0;
}

/* A key is made of a rate's name, then the length above which it holds, then the service tier. */
static const struct rate {
    const char *name;
    size_t usual, when_long; /* offsets in a bf_price */
} rates[] = {
#define RATE(name, member)                                                                         \
    {                                                                                              \
        name, offsetof(struct bf_price, member), offsetof(struct bf_price, long_##member)          \
    }
    RATE(INPUT, input),
    RATE(OUTPUT, output),
    RATE(CACHED, cached),
    RATE(CACHE_WRITE, cache_write),
    RATE(CACHE_WRITE "_above_1hr", hour_write),
    RATE(CACHE_WRITE "_above_12hr", half_day_write),
#undef RATE
};

static double *rate_in(struct bf_price *price, size_t offset)
{
    return (double *)((char *)price + offset);
}

/* Leaves *price as it is if the entry lacks the key. */
static int read_price(const cJSON *entry, const char *name, const char *ending, double *price,
                      struct bf_err *err)
{
    BF_FREE char *key = bf_format("%s%s", name, ending);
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

/* Sets the rates that the entry has with this ending, such as "_priority". */
static int read_rates(const cJSON *entry, const char *ending, struct bf_price *price,
                      struct bf_err *err)
{
    BF_FREE char *long_ending =
        bf_format("_above_%dk_tokens%s", (int)(price->long_after / 1000), ending);
    for (const struct rate *rate = rates; rate < rates + BF_COUNT(rates); rate++) {
        if (read_price(entry, rate->name, ending, rate_in(price, rate->usual), err) < 0 ||
            read_price(entry, rate->name, long_ending, rate_in(price, rate->when_long), err) < 0)
            return -1;
    }
    return 0;
}

/* What follows INPUT and "_" in a member's key; NULL for another key. */
static const char *input_ending(const cJSON *member)
{
    return member->string != NULL && bf_starts_with(member->string, INPUT "_")
               ? member->string + strlen(INPUT "_")
               : NULL;
}

/* Long requests have keys such as input_cost_per_token_above_200k_tokens. 0 if there are none. */
static int64_t long_threshold(const cJSON *entry)
{
    const cJSON *member;
    cJSON_ArrayForEach(member, entry) {
        const char *ending = input_ending(member);
        if (ending == NULL || !bf_starts_with(ending, "above_"))
            continue;
        char *unit;
        long thousands = strtol(ending + strlen("above_"), &unit, 10);
        if (bf_same(unit, "k_tokens") && thousands > 0 && thousands <= 1000000)
            return thousands * 1000;
    }
    return 0;
}

/* Such as {"us": 1.1, "fast": 2}. */
static void read_factors(const cJSON *entry, struct bf_price *price)
{
    const cJSON *member;
    cJSON_ArrayForEach(member, bf_json_get(entry, "provider_specific_entry")) {
        if (member->string == NULL ||
            !(cJSON_GetNumberValue(member) > 0 && member->valuedouble <= MAX_PRICE))
            continue;
        if (price->factors == NULL)
            price->factors = cJSON_CreateObject();
        bf_json_set_number(price->factors, member->string, member->valuedouble);
    }
}

/* All but the variants. On failure the price owns nothing. */
static int read_usual(const cJSON *entry, struct bf_price *price, struct bf_err *err)
{
    *price = (struct bf_price){.input = NAN, .output = NAN};
    if (read_rates(entry, "", price, err) < 0)
        return -1;
    if (isnan(price->input) || isnan(price->output))
        return bf_fail(err, BF_EINPUT, "it needs both " INPUT " and " OUTPUT);

    price->cached = price->cache_write = price->input;
    if (read_price(entry, INPUT, "_cache_hit", &price->cached, err) < 0 ||
        read_rates(entry, "", price, err) < 0)
        return -1;
    price->long_after = long_threshold(entry);
    if (price->long_after > 0) {
        price->long_input = price->input;
        price->long_output = price->output;
        price->long_cached = price->cached;
        price->long_cache_write = price->cache_write;
        if (read_rates(entry, "", price, err) < 0)
            return -1;
    }
    read_factors(entry, price);
    return 0;
}

/* Adds a variant whose rates are the usual ones times `factor`. */
static struct bf_price *add_variant(struct bf_price *price, double factor)
{
    struct bf_price *variant = BF_APPEND(price->variants, price->variant_count);
    variant->long_after = price->long_after;
    for (const struct rate *rate = rates; rate < rates + BF_COUNT(rates); rate++) {
        *rate_in(variant, rate->usual) = factor * *rate_in(price, rate->usual);
        *rate_in(variant, rate->when_long) = factor * *rate_in(price, rate->when_long);
    }
    return variant;
}

/* A rate that a tier lacks is taken to differ from the usual one as its input's does. */
static int read_tiers(const cJSON *entry, struct bf_price *price, struct bf_err *err)
{
    const cJSON *member;
    cJSON_ArrayForEach(member, entry) {
        const char *tier = input_ending(member);
        if (tier == NULL || strchr(tier, '_') != NULL || bf_same(tier, "batches"))
            continue;
        const char *ending = member->string + strlen(INPUT);
        double input = price->input;
        if (read_price(entry, INPUT, ending, &input, err) < 0)
            return -1;
        struct bf_price *variant = add_variant(price, price->input > 0 ? input / price->input : 1);
        variant->tier = bf_strdup(tier);
        if (read_rates(entry, ending, variant, err) < 0)
            return -1;
    }
    return 0;
}

static int read_off_peak(const cJSON *entry, struct bf_price *price, struct bf_err *err)
{
    const cJSON *block = bf_json_get(entry, "off_peak_pricing");
    if (block == NULL || cJSON_IsNull(block))
        return 0;
    struct bf_price *variant = add_variant(price, 1);
    if (read_rates(block, "", variant, err) < 0 || bf_off_peak_read(block, variant, err) < 0)
        return bf_wrap(err, "off_peak_pricing");
    return 0;
}

static bool same_provider(const cJSON *a, const cJSON *b)
{
    const char *first = bf_json_text(a, "litellm_provider");
    const char *second = bf_json_text(b, "litellm_provider");
    return bf_same(first, second);
}

/* For a reply which states that one of them did a part of its work. */
static void add_other_models(const cJSON *prices, const cJSON *entry, struct bf_price *price)
{
    const cJSON *other;
    size_t count = 0;
    cJSON_ArrayForEach(other, prices)
        count += other != entry && same_provider(other, entry);
    if (count > MAX_OTHER_MODELS)
        return;
    cJSON_ArrayForEach(other, prices) {
        struct bf_price found;
        struct bf_err ignored;
        if (other == entry || !same_provider(other, entry) ||
            read_usual(other, &found, &ignored) < 0)
            continue;
        const char *slash = strrchr(other->string, '/');
        found.model = bf_strdup(slash != NULL ? slash + 1 : other->string);
        *BF_APPEND(price->variants, price->variant_count) = found;
    }
}

int bf_price_look_up(const char *path, const char *model, bool with_others, struct bf_price *out,
                     struct bf_err *err)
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
    struct bf_price price;
    if (read_usual(entry, &price, err) < 0 || read_tiers(entry, &price, err) < 0 ||
        read_off_peak(entry, &price, err) < 0) {
        bf_price_free(&price);
        return bf_wrap(err, "%s: \"%s\"", path, entry->string);
    }
    if (with_others)
        add_other_models(prices, entry, &price);
    *out = price;
    return 1;
}
