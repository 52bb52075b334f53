/* What makes a comparison unfair, or a figure less than it seems. */
#include "bench/report/words.h"

#include "base/buffer.h"
#include "base/text.h"
#include "bench/report/race.h"

#include <math.h>
#include <stdlib.h>

#define UNEVEN_SHARE 0.1

/* Adds "TEXT: a, b and c." if there are any names. */
static void warn_of(struct bf_report *report, const char *text, const struct bf_strings *names)
{
    if (names->count == 0)
        return;
    BF_FREE char *some = bf_say_some(names);
    bf_strings_addf(&report->warnings, "%s: %s.", text, some);
}

static void warn_of_conditions(struct bf_report *report)
{
    static const char *const texts[BF_CONDITION_COUNT] = {
        [BF_SAME_CONTENTS] = "The runs had different contents for these tasks",
        [BF_SAME_CHECKSUM] = "The imported jobs had different contents for these tasks",
        [BF_SAME_LIMITS] = "The runs had different limits for these tasks",
        [BF_SAME_IMAGE] = "Trials of these tasks ran on different images",
    };
    for (int condition = 0; condition < BF_CONDITION_COUNT; condition++) {
        BF_STRINGS tasks = {0};
        for (const struct bf_row *row = report->rows; row != NULL; row = row->hh.next)
            if (row->differs[condition])
                bf_strings_add(&tasks, row->task);
        warn_of(report, texts[condition], &tasks);
    }
}

static void warn_of_different_tasks(struct bf_report *report)
{
    BF_STRINGS pairs = {0};
    for (size_t i = 0; i < report->pair_count; i++) {
        const struct bf_pair *pair = &report->pairs[i];
        int64_t dropped = pair->a->tasks + pair->b->tasks - 2 * pair->differences.count;
        if (dropped > 0 && bf_report_race(report) == NULL)
            bf_strings_addf(&pairs, "%s against %s (%s dropped)", pair->a->label, pair->b->label,
                            bf_say_count(dropped, "task").text);
    }
    warn_of(report,
            "The arms ran different tasks, so their scores are not comparable, and each difference "
            "uses only the tasks that both ran",
            &pairs);
}

static char *effort_of(const struct bf_report_arm *arm)
{
    if (arm->sums.efforts.count > 0)
        return bf_strings_join(&arm->sums.efforts, " or ");
    return bf_strdup(arm->effort != NULL ? arm->effort : "the default");
}

static void warn_of_efforts(struct bf_report *report)
{
    BF_STRINGS arms = {0};
    BF_FREE char *first = NULL;
    bool differ = false, on_purpose = true;
    for (size_t i = 0; i < report->arm_count; i++) {
        const struct bf_report_arm *arm = &report->arms[i];
        if (arm->model == NULL || arm->trials == 0)
            continue;
        BF_FREE char *effort = effort_of(arm);
        if (first == NULL)
            first = bf_strdup(effort);
        differ |= !bf_same(first, effort) || arm->sums.efforts.count > 1;
        on_purpose &= bf_same(effort, arm->effort) && arm->history == report->arms[0].history &&
                      bf_same(arm->harness, report->arms[0].harness);
        bf_strings_addf(&arms, "%s (%s)", arm->label, effort);
    }
    if (differ && !on_purpose)
        warn_of(report, "The arms used different reasoning effort", &arms);
}

static double share_of(const cJSON *counts, const char *kind)
{
    double total = 0, part = 0;
    const cJSON *count = NULL;
    cJSON_ArrayForEach(count, counts) {
        total += count->valuedouble;
        part += bf_same(count->string, kind) ? count->valuedouble : 0;
    }
    return part / total;
}

/* A mixed fleet deals its hosts to the arms about evenly, which favours none. */
static bool differ_in_engines(const struct bf_report_arm *one, const struct bf_report_arm *other)
{
    const cJSON *kind = NULL;
    cJSON_ArrayForEach(kind, one->engines) {
        double theirs = share_of(other->engines, kind->string);
        if (theirs == 0 || fabs(share_of(one->engines, kind->string) - theirs) > UNEVEN_SHARE)
            return true;
    }
    return false;
}

static void warn_of_engines(struct bf_report *report)
{
    BF_STRINGS arms = {0};
    const struct bf_report_arm *first = NULL;
    bool differ = false;
    for (size_t i = 0; i < report->arm_count; i++) {
        const struct bf_report_arm *arm = &report->arms[i];
        if (cJSON_GetArraySize(arm->engines) == 0)
            continue;
        first = first != NULL ? first : arm;
        differ |= differ_in_engines(arm, first) || differ_in_engines(first, arm);
        BF_FREE char *counts = bf_say_counts(arm->engines);
        bf_strings_addf(&arms, "%s (%s)", arm->label, counts);
    }
    if (differ)
        warn_of(report,
                "The arms differ in their engines, or in how their resource limits were enforced",
                &arms);
}

static void warn_of_runs(struct bf_report *report)
{
    for (size_t i = 0; i < report->run_count; i++) {
        const struct bf_report_run *run = &report->runs[i];
        BF_BUFFER flags = {0};
        const cJSON *flag;
        cJSON_ArrayForEach(flag, run->overrides) {
            BF_FREE char *value =
                cJSON_IsString(flag) ? bf_strdup(flag->valuestring) : bf_json_print(flag);
            bf_buffer_printf(&flags, " %s%s%s%s", flag->string[0] == '-' ? "" : "--", flag->string,
                             *value != '\0' ? " " : "", value);
        }
        if (flags.length > 0)
            bf_strings_addf(&report->warnings,
                            "%s overrides the tasks' own settings, so its scores may not match "
                            "published ones:%s.",
                            run->name, flags.data);
        if ((run->spared > 0 || bf_race_last_drop(&run->race) > 0) &&
            (report->run_count > 1 || report->options.metric != NULL))
            bf_strings_addf(&report->warnings,
                            "%s stopped early when one arm was ahead, which biases any other "
                            "comparison that uses its trials.",
                            run->name);
    }
}

/* Each says how a warning applies to an arm, or gives NULL. The caller frees it. */
typedef char *arm_finding(const struct bf_report *report, const struct bf_report_arm *arm);

static char *trials_of(const struct bf_report_arm *arm, int64_t count)
{
    return count > 0 ? bf_format("%s (%s)", arm->label, bf_say_count(count, "trial").text) : NULL;
}

static char *not_pooled(BF_UNUSED const struct bf_report *report, const struct bf_report_arm *arm)
{
    return !arm->baseline && !bf_same(arm->name, arm->label) ? bf_strdup(arm->label) : NULL;
}

static char *pooled_by_name(const struct bf_report *report, const struct bf_report_arm *arm)
{
    bool blind = report->runs[arm->first_run].imported && !arm->has_hash;
    return blind && arm->first_run != arm->last_run ? bf_strdup(arm->label) : NULL;
}

static char *ungated(const struct bf_report *report, const struct bf_report_arm *arm)
{
    for (size_t i = 0; i < report->gate_count; i++)
        if (report->gates[i].pair->a == arm)
            return NULL;
    return report->gate_count > 0 && !arm->baseline ? bf_strdup(arm->label) : NULL;
}

static char *errors(const struct bf_report *report, const struct bf_report_arm *arm)
{
    if (arm->errors == 0)
        return NULL;
    BF_FREE char *reasons = bf_say_counts(arm->error_reasons);
    if (isnan(arm->score_without_errors))
        return bf_format("%s (%s; it has no other trials)", arm->label, reasons);
    return bf_format("%s (%s; %s without them)", arm->label, reasons,
                     bf_say_score(report, arm->score_without_errors).text);
}

static char *no_tools(BF_UNUSED const struct bf_report *report, const struct bf_report_arm *arm)
{
    const struct bf_arm_sums *sums = &arm->sums;
    bool never =
        sums->requests.nonzero > 0 && sums->tool_calls.count > 0 && sums->tool_calls.nonzero == 0;
    return never && !arm->without_tools ? bf_strdup(arm->label) : NULL;
}

static char *images_built(BF_UNUSED const struct bf_report *report, const struct bf_report_arm *arm)
{
    return trials_of(arm, arm->images_built);
}

static char *too_large(BF_UNUSED const struct bf_report *report, const struct bf_report_arm *arm)
{
    return arm->first_too_large != NULL ? bf_format("%s (%s)", arm->label, arm->first_too_large)
                                        : NULL;
}

static char *touched(BF_UNUSED const struct bf_report *report, const struct bf_report_arm *arm)
{
    return trials_of(arm, arm->touched);
}

static char *regraded(BF_UNUSED const struct bf_report *report, const struct bf_report_arm *arm)
{
    return trials_of(arm, arm->regraded);
}

static char *starved(BF_UNUSED const struct bf_report *report, const struct bf_report_arm *arm)
{
    return trials_of(arm, arm->starved);
}

static char *frozen(BF_UNUSED const struct bf_report *report, const struct bf_report_arm *arm)
{
    return trials_of(arm, arm->frozen);
}

static char *undiagnosed(BF_UNUSED const struct bf_report *report, const struct bf_report_arm *arm)
{
    return trials_of(arm, arm->undiagnosed);
}

static char *no_metric(BF_UNUSED const struct bf_report *report, const struct bf_report_arm *arm)
{
    return trials_of(arm, arm->sums.without_metric);
}

static char *no_cost(BF_UNUSED const struct bf_report *report, const struct bf_report_arm *arm)
{
    return trials_of(arm, arm->sums.cost.count > 0 ? arm->trials - arm->sums.cost.count : 0);
}

static char *unmetered(BF_UNUSED const struct bf_report *report, const struct bf_report_arm *arm)
{
    return trials_of(arm, arm->sums.unmetered.nonzero);
}

static const struct {
    arm_finding *find;
    const char *text;
} arm_warnings[] = {
    {not_pooled, "These arms share a name but differ in harness, kit, model or settings, so they "
                 "are not pooled"},
    {pooled_by_name, "Imported arms were pooled with no way to check that their harness and "
                     "settings match"},
    {ungated, "These arms have no matching arm in the baseline"},
    {errors, "Trials ended in error, and count as failures"},
    {no_tools, "These arms called their model, but it never called a tool; check that the harness "
               "and the model are compatible"},
    {images_built,
     "Some trials ran on an image built from a Dockerfile, not on the image that their task names"},
    {too_large, "Some agents' work exceeded a size limit, and was not graded"},
    {touched, "A person ran commands in the boxes of some trials"},
    {regraded, "Trials were graded again after their first results were known"},
    {starved, "Trials did not pass after waiting for CPU on a busy host, which may have changed "
              "their outcome"},
    {frozen, "Trials did not pass after their box was frozen because the host was low on memory, "
             "which may have changed their outcome"},
    {undiagnosed, "Some trials may lack flags or failed tests; `diagnosis_problem` in their JSON "
                  "says what could not be read"},
    {no_metric, "Trials that lack the metric count as 0"},
    {no_cost, "The cost of some trials is unknown, so totals are too low"},
    {unmetered,
     "Some model responses were cut off or reported no usage, so cost and tokens may be too low"},
};

static void warn_of_arms(struct bf_report *report)
{
    for (size_t i = 0; i < BF_COUNT(arm_warnings); i++) {
        BF_STRINGS findings = {0};
        for (size_t arm = 0; arm < report->arm_count; arm++) {
            BF_FREE char *finding = arm_warnings[i].find(report, report->ranked[arm]);
            if (finding != NULL)
                bf_strings_add(&findings, finding);
        }
        warn_of(report, arm_warnings[i].text, &findings);
    }
}

void bf_report_warn(struct bf_report *report)
{
    warn_of_different_tasks(report);
    warn_of_conditions(report);
    warn_of_efforts(report);
    warn_of_engines(report);
    warn_of_runs(report);
    warn_of_arms(report);
}
