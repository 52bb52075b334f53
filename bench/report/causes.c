/* How the arms differ in what they did and in how they failed. This describes, and tests nothing.
 */
#include "bench/report/words.h"

#include "base/text.h"

/* The leader is held against this many of the next arms. */
enum { ARMS_DESCRIBED = 3 };

const char *bf_failure_kind(const struct bf_trial *trial, unsigned flags)
{
    static const enum bf_flag_kind causes[] = {BF_FLAG_UNCOMMITTED_WORK, BF_FLAG_OUT_OF_CONTEXT,
                                               BF_FLAG_LOOP};
    if (trial->outcome == BF_ERRORED)
        return "error";
    for (size_t i = 0; i < BF_COUNT(causes); i++)
        if ((flags >> causes[i]) & 1)
            return bf_flag_names[causes[i]];
    if (trial->agent_end != NULL && !bf_same(trial->agent_end, "exited"))
        return trial->agent_end;
    if (trial->reason != NULL)
        return trial->reason;
    return trial->patch_bytes == 0 ? "no_change" : "tests_failed";
}

char *bf_arm_effort(const struct bf_report_arm *arm)
{
    const struct bf_strings *sent = &arm->sums.efforts;
    return sent->count > 0 ? bf_strings_join(sent, ", ") : bf_strdup(arm->effort);
}

cJSON *bf_arm_flag_counts(const struct bf_report_arm *arm)
{
    cJSON *counts = cJSON_CreateObject();
    for (int kind = 0; kind < BF_FLAG_KIND_COUNT; kind++)
        if (arm->flagged[kind] > 0)
            bf_json_set_number(counts, bf_flag_names[kind], arm->flagged[kind]);
    return counts;
}

static void word_work(struct bf_strings *sentences, const struct bf_report_arm *a,
                      const struct bf_report_arm *b)
{
    if (a->sums.turns.count > 0 && b->sums.turns.count > 0)
        bf_strings_addf(sentences, "%s takes %.1f turns per trial, and %s takes %.1f.", a->label,
                        a->sums.turns.mean, b->label, b->sums.turns.mean);
    if (a->sums.peak_context.count > 0 && b->sums.peak_context.count > 0)
        bf_strings_addf(sentences,
                        "The mean peak context of %s is %s tokens, and that of %s is %s.", a->label,
                        bf_say_amount(a->sums.peak_context.mean).text, b->label,
                        bf_say_amount(b->sums.peak_context.mean).text);
}

/* The kind of failure in which the arm most exceeds the other, if it does in any. */
static void word_failures(struct bf_strings *sentences, const struct bf_report_arm *arm,
                          const struct bf_report_arm *other)
{
    const cJSON *kind = NULL, *widest = NULL;
    double widest_gap = 0;
    cJSON_ArrayForEach(kind, arm->failure_kinds) {
        double gap = kind->valuedouble / arm->trials -
                     bf_json_number(other->failure_kinds, kind->string, 0) / other->trials;
        if (gap > widest_gap) {
            widest = kind;
            widest_gap = gap;
        }
    }
    if (widest != NULL)
        bf_strings_addf(sentences, "%s fails with %s in %.0f of %s, and %s in %.0f of %lld.",
                        arm->label, widest->string, widest->valuedouble,
                        bf_say_count(arm->trials, "trial").text, other->label,
                        bf_json_number(other->failure_kinds, widest->string, 0),
                        (long long)other->trials);
}

void bf_report_word_differences(struct bf_report *report)
{
    for (size_t i = 1; i < report->arm_count && i <= ARMS_DESCRIBED; i++) {
        const struct bf_report_arm *leader = report->ranked[0], *arm = report->ranked[i];
        if (arm->trials == 0)
            continue;
        word_work(&report->differences, leader, arm);
        word_failures(&report->differences, arm, leader);
        word_failures(&report->differences, leader, arm);
    }
}
