#include "cli/run/words.h"

#include "base/text.h"

char *bf_outcome_words(const struct bf_trial *trial)
{
    const char *outcome = bf_outcome_names[trial->outcome];
    return trial->reason != NULL ? bf_format("%s (%s)", outcome, trial->reason)
                                 : bf_strdup(outcome);
}

char *bf_stop_words(const cJSON *status)
{
    static const char *const words[][2] = {
        {"user", "on request"},
        {"max_cost", "because it reached its cost cap"},
        {"decided", "early"},
        {"provider_refused", "because the model provider rejected its requests"},
        {"errors", "because of repeated errors"},
        {"interrupted", "because it was interrupted"},
    };
    const char *reason = bf_json_text(status, "reason");
    const char *detail = bf_json_text(status, "detail");
    size_t at = 0;
    while (at < BF_COUNT(words) && !bf_same(words[at][0], reason))
        at++;
    return bf_format("%s%s%s", at < BF_COUNT(words) ? words[at][1] : "before it finished",
                     detail != NULL ? ": " : "", detail != NULL ? detail : "");
}
