#include "proto/prerequisite.h"

#include "base/text.h"
#include "base/units.h"
#include "base/user_text.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* NaN if the text gives none. */
static double number_in(const char *name, const char *text, const char *key)
{
    struct bf_err ignored;
    double number;
    if (!bf_ends_with(name, ".json") &&
        bf_parse_number(text, -DBL_MAX, DBL_MAX, &number, &ignored) == 0)
        return number;
    BF_JSON *json = bf_json_parse(text, strlen(text), &ignored);
    for (const cJSON *value = bf_json_get(json, key); value != NULL; value = value->next) {
        number = cJSON_IsBool(value) ? cJSON_IsTrue(value) : cJSON_GetNumberValue(value);
        if (bf_same(value->string, key) && isfinite(number))
            return number;
    }
    return NAN;
}

static bool texts_suffice(const struct bf_prerequisite *need, const cJSON *texts)
{
    for (size_t i = 0; i < need->texts.count; i++) {
        const char *saved = bf_json_text(texts, need->texts.items[i]);
        if (saved == NULL || *saved == '\0')
            continue;
        BF_BUFFER copy = {0};
        bf_buffer_add_text(&copy, saved);
        bf_user_text(&copy);
        const char *text = bf_trim(copy.data);
        if (need->key == NULL && *text != '\0')
            return true;
        double number = need->key != NULL ? number_in(need->texts.items[i], text, need->key) : NAN;
        if (isfinite(number))
            return number >= need->least;
    }
    return need->texts.count == 0;
}

static bool holds(const struct bf_prerequisite *need, const struct bf_result *so_far,
                  const cJSON *inputs)
{
    if (need->step != NULL) {
        const struct bf_step_result *step = bf_result_step(so_far, need->step);
        if (step == NULL || step->end != BF_END_EXITED || (need->succeeded && step->exit_code != 0))
            return false;
    }
    if (need->input != NULL && bf_json_text(inputs, need->input) == NULL &&
        bf_result_output(so_far, need->input) == NULL)
        return false;
    return texts_suffice(need, so_far->texts);
}

bool bf_step_may_begin(const struct bf_step *step, const struct bf_result *so_far,
                       const cJSON *inputs)
{
    for (size_t i = 0; i < step->need_count; i++)
        if (!holds(&step->needs[i], so_far, inputs))
            return false;
    return true;
}
