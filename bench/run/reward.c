#include "bench/run/reward.h"

#include "base/text.h"
#include "base/units.h"
#include "base/user_text.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static BF_PRINTF(3) void refuse(struct bf_reward *reward, enum bf_reward_state state,
                                const char *fmt, ...)
{
    reward->state = state;
    va_list args;
    va_start(args, fmt);
    (void)vsnprintf(reward->detail, sizeof reward->detail, fmt, args);
    va_end(args);
}

/* NULL for a file that is absent or blank. */
static char *contents(const char *file)
{
    if (file == NULL)
        return NULL;
    BF_BUFFER text = {0};
    bf_buffer_add_text(&text, file);
    bf_user_text(&text);
    return bf_trim(text.data)[0] != '\0' ? bf_buffer_take(&text) : NULL;
}

/* Some verifiers write their verdict as true or false. */
static double as_number(const cJSON *value)
{
    if (cJSON_IsBool(value))
        return cJSON_IsTrue(value);
    return cJSON_IsNumber(value) ? value->valuedouble : NAN;
}

static void take_text(const char *text, struct bf_reward *reward)
{
    struct bf_err err;
    if (bf_parse_number(text, 0, DBL_MAX, &reward->value, &err) < 0)
        refuse(reward, BF_REWARD_BAD, "reward.txt holds \"%.60s\", not a number of 0 or more",
               text);
    else if (bf_json_get(reward->all, "reward") == NULL)
        bf_json_set_number(reward->all, "reward", reward->value);
}

static const cJSON *deciding_value(const cJSON *json, const char *key)
{
    if (key == NULL && cJSON_IsObject(json) && cJSON_GetArraySize(json) == 1)
        return json->child;
    return bf_json_get(json, key != NULL ? key : "reward");
}

static void take_key(const cJSON *json, const char *key, struct bf_reward *reward)
{
    if (!cJSON_IsObject(json)) {
        refuse(reward, BF_REWARD_BAD, "reward.json is not a JSON object of numbers");
        return;
    }
    const cJSON *value = deciding_value(json, key);
    if (value == NULL)
        refuse(reward, BF_REWARD_NONE,
               "reward.json has no key \"%.60s\"; --reward-key names the key that decides pass or "
               "fail",
               key != NULL ? key : "reward");
    else if (!isfinite(as_number(value)) || as_number(value) < 0)
        refuse(reward, BF_REWARD_BAD, "\"%.60s\" in reward.json is not a number of 0 or more",
               value->string);
    else
        reward->value = as_number(value);
}

struct bf_reward bf_reward_read(const char *text, const char *json, const char *key,
                                bool json_first)
{
    struct bf_reward reward = {.value = NAN, .all = cJSON_CreateObject()};
    BF_FREE char *number = contents(text);
    BF_FREE char *document = contents(json);
    struct bf_err err;
    BF_JSON *parsed = document != NULL ? bf_json_parse(document, strlen(document), &err) : NULL;
    const cJSON *member = cJSON_IsObject(parsed) ? parsed->child : NULL;
    for (; member != NULL; member = member->next)
        if (isfinite(as_number(member)))
            cJSON_AddNumberToObject(reward.all, member->string, as_number(member));

    const cJSON *own = deciding_value(parsed, NULL);
    bool json_wins =
        json_first && own != NULL && (bf_same(own->string, "reward") || isfinite(as_number(own)));
    if (document != NULL && (key != NULL || number == NULL || json_wins))
        take_key(parsed, key, &reward);
    else if (number != NULL)
        take_text(number, &reward);
    else
        refuse(&reward, BF_REWARD_NONE,
               "the verifier wrote nothing to /logs/verifier/reward.txt or reward.json");

    if (document == NULL && reward.state == BF_REWARD_GIVEN && key != NULL &&
        !bf_same(key, "reward")) {
        refuse(&reward, BF_REWARD_NONE, "there is no reward.json for the key \"%.60s\"", key);
        reward.value = NAN;
    }
    return reward;
}
