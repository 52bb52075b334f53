#include "bench/service/stop_rules.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <uthash.h>

struct watched_arm {
    char *name;
    size_t starts[BF_SAME_ERRORS]; /* the positions of its first trials */
    size_t start_count;
    char *errors[BF_SAME_ERRORS]; /* their reasons; NULL for any other outcome */
    char *detail;
    bool changed;
    bool held;
    enum bf_dropped dropped;
    UT_hash_handle hh;
};

struct seen_trial {
    uint32_t arm;
    enum bf_race_result result;
    bool pending;
    bool starts_heat;
};

struct bf_stop_rules {
    struct watched_arm *arms;
    struct watched_arm *by_name;
    size_t arm_count;
    bool checked_before;
    bool judge_has_graded;
    char *judge_error; /* of a trial that changed since the last check */

    /* The rest is only for a run that may stop early. */
    bool races;
    struct bf_race race;
    struct seen_trial *trials; /* by position */
    size_t trial_count;
    size_t raced; /* how many of those are in the race's heats */
    char *last_task;
    int64_t last_repeat;
};

static void restart_race(struct bf_stop_rules *rules)
{
    bf_race_free(&rules->race);
    rules->race = bf_race_start(rules->arm_count, rules->arm_count);
    rules->raced = 0;
}

struct bf_stop_rules *bf_stop_rules_new(const struct bf_manifest *manifest)
{
    struct bf_stop_rules *rules = BF_NEW(struct bf_stop_rules);
    rules->arm_count = manifest->arm_count;
    rules->arms = bf_calloc(rules->arm_count, sizeof *rules->arms);
    for (size_t i = 0; i < rules->arm_count; i++) {
        struct watched_arm *arm = &rules->arms[i];
        arm->name = bf_strdup(manifest->arms[i].name);
        arm->dropped = manifest->arms[i].dropped;
        HASH_ADD_STR(rules->by_name, name, arm);
    }
    rules->races = bf_manifest_may_stop_early(manifest);
    if (rules->races)
        restart_race(rules);
    return rules;
}

void bf_stop_rules_free(struct bf_stop_rules *rules)
{
    if (rules == NULL)
        return;
    HASH_CLEAR(hh, rules->by_name);
    for (size_t i = 0; i < rules->arm_count; i++) {
        for (size_t k = 0; k < BF_SAME_ERRORS; k++)
            free(rules->arms[i].errors[k]);
        free(rules->arms[i].name);
        free(rules->arms[i].detail);
    }
    bf_race_free(&rules->race);
    free(rules->arms);
    free(rules->trials);
    free(rules->last_task);
    free(rules->judge_error);
    free(rules);
}

static struct watched_arm *find_arm(const struct bf_stop_rules *rules, const char *name)
{
    struct watched_arm *arm = NULL;
    HASH_FIND_STR(rules->by_name, name, arm);
    return arm;
}

static void see_start(struct watched_arm *arm, const struct bf_trial *trial)
{
    size_t rank = 0;
    while (rank < arm->start_count && arm->starts[rank] != (size_t)trial->position)
        rank++;
    if (rank == BF_SAME_ERRORS)
        return;
    if (rank == arm->start_count)
        arm->starts[arm->start_count++] = (size_t)trial->position;
    bf_replace(&arm->errors[rank], trial->outcome == BF_ERRORED ? trial->reason : NULL);
    if (trial->outcome == BF_ERRORED)
        bf_replace(&arm->detail, trial->detail);
    arm->changed = true;
}

static void see_judge(struct bf_stop_rules *rules, const struct bf_trial *trial)
{
    rules->judge_has_graded |=
        trial->judge_requests > 0 && (trial->outcome == BF_PASS || trial->outcome == BF_FAIL);
    if (trial->outcome == BF_ERRORED && bf_same(trial->reason, "judge") &&
        rules->judge_error == NULL)
        rules->judge_error = bf_format("the judge failed on %s, and has not graded any trial: %s",
                                       trial->task, trial->detail != NULL ? trial->detail : "");
}

static bool is_still_in(const struct bf_stop_rules *rules, size_t arm)
{
    return rules->arms[arm].dropped != BF_DROPPED_BY_USER && rules->race.arms[arm].beaten_at == 0;
}

static void see_racer(struct bf_stop_rules *rules, size_t arm, const struct bf_trial *trial)
{
    size_t position = (size_t)trial->position;
    if (position == rules->trial_count) {
        BF_APPEND(rules->trials, rules->trial_count)->starts_heat =
            trial->repeat != rules->last_repeat || !bf_same(trial->task, rules->last_task);
        bf_replace(&rules->last_task, trial->task);
        rules->last_repeat = trial->repeat;
    }
    if (position >= rules->trial_count)
        return;
    struct seen_trial *seen = &rules->trials[position];
    enum bf_race_result result = bf_trial_race_result(trial);
    /* A trial that is run again changes a heat that was already bet on. */
    if (position < rules->raced && seen->result != result &&
        (seen->result != BF_RACE_ABSENT || is_still_in(rules, arm)))
        restart_race(rules);
    seen->arm = (uint32_t)arm;
    seen->result = result;
    seen->pending = result == BF_RACE_ABSENT && !bf_trial_is_of_stopped_arm(trial);
}

void bf_stop_rules_see(void *context, const struct bf_trial *trial)
{
    struct bf_stop_rules *rules = context;
    struct watched_arm *arm = find_arm(rules, trial->arm);
    if (arm == NULL)
        return;
    see_start(arm, trial);
    see_judge(rules, trial);
    if (rules->races)
        see_racer(rules, (size_t)(arm - rules->arms), trial);
}

void bf_stop_rules_see_held_arm(struct bf_stop_rules *rules, const char *arm)
{
    struct watched_arm *found = find_arm(rules, arm);
    if (found != NULL)
        found->held = true;
}

/* Racing */

/* False if an arm that is still in has not finished the next heat. */
static bool add_next_heat(struct bf_stop_rules *rules)
{
    BF_FREE enum bf_race_result *results = bf_calloc(rules->arm_count, sizeof *results);
    size_t at = rules->raced;
    do {
        const struct seen_trial *trial = &rules->trials[at];
        const struct watched_arm *arm = &rules->arms[trial->arm];
        if (trial->pending && !arm->held && is_still_in(rules, trial->arm))
            return false;
        if (arm->dropped != BF_DROPPED_BY_USER)
            results[trial->arm] = trial->result;
    } while (++at < rules->trial_count && !rules->trials[at].starts_heat);
    bf_race_add_heat(&rules->race, results);
    rules->raced = at;
    return true;
}

size_t bf_stop_rules_arms_left(const struct bf_stop_rules *rules)
{
    size_t left = 0;
    for (size_t i = 0; i < rules->arm_count; i++)
        left += is_still_in(rules, i);
    return left;
}

bool bf_stop_rules_is_beaten(const struct bf_stop_rules *rules, size_t arm)
{
    return rules->race.arms[arm].beaten_at > 0;
}

static struct bf_stop check_race(struct bf_stop_rules *rules)
{
    while (rules->raced < rules->trial_count && add_next_heat(rules))
        continue;
    struct bf_stop stop = {.state = BF_GROUP_CANCELLED, .reason = "decided"};
    if (bf_stop_rules_arms_left(rules) == 1) {
        int heats = (int)bf_race_last_drop(&rules->race);
        (void)snprintf(stop.detail, sizeof stop.detail,
                       heats > 0 ? "one arm was left after %d trials of each arm"
                                 : "--drop-arm left only one arm",
                       heats);
        return stop;
    }
    for (size_t i = 0; i < rules->arm_count; i++) {
        const struct bf_racer *racer = &rules->race.arms[i];
        if (racer->beaten_at == 0 || rules->arms[i].dropped != BF_NOT_DROPPED)
            continue;
        rules->arms[i].dropped = BF_DROPPED_BY_RACE;
        stop.arm = rules->arms[i].name;
        stop.reason = bf_dropped_names[BF_DROPPED_BY_RACE];
        (void)snprintf(stop.detail, sizeof stop.detail, "beaten by %s after %d trials each",
                       rules->arms[racer->beaten_by].name, (int)racer->beaten_at);
        return stop;
    }
    return (struct bf_stop){.state = BF_GROUP_OPEN};
}

/* Broken arms */

static bool is_broken(const struct watched_arm *arm)
{
    for (size_t i = 0; i < BF_SAME_ERRORS; i++)
        if (arm->errors[i] == NULL || !bf_same(arm->errors[i], arm->errors[0]))
            return false;
    return arm->dropped == BF_NOT_DROPPED;
}

static struct bf_stop stop_arm(const struct watched_arm *arm)
{
    struct bf_stop stop = {.state = BF_GROUP_HELD, .arm = arm->name, .reason = "errors"};
    (void)snprintf(stop.detail, sizeof stop.detail,
                   "its first %d trials all ended in the error \"%s\": %s", BF_SAME_ERRORS,
                   arm->errors[0], arm->detail != NULL ? arm->detail : "");
    return stop;
}

/* Only a verifier knows its judge's model, so a mistyped name first shows in a trial. Every arm
 * has the same judge, so there is no point in waiting for more errors. */
static struct bf_stop check_judge(struct bf_stop_rules *rules)
{
    BF_FREE char *error = BF_TAKE(rules->judge_error);
    if (error == NULL || rules->judge_has_graded || !rules->checked_before)
        return (struct bf_stop){.state = BF_GROUP_OPEN};
    struct bf_stop stop = {.state = BF_GROUP_HELD, .reason = "errors"};
    (void)snprintf(stop.detail, sizeof stop.detail, "%s", error);
    return stop;
}

struct bf_stop bf_stop_rules_check(struct bf_stop_rules *rules)
{
    struct bf_stop stop = check_judge(rules);
    for (struct watched_arm *arm = rules->arms; arm < BF_PAST(rules->arms, rules->arm_count);
         arm++) {
        bool stops = rules->checked_before && arm->changed && is_broken(arm);
        arm->changed = false;
        if (stops && stop.state == BF_GROUP_OPEN && bf_same(arm->errors[0], "provider"))
            return stop_arm(arm);
        if (stops) {
            stop = (struct bf_stop){.state = BF_GROUP_HELD, .reason = "errors"};
            (void)snprintf(stop.detail, sizeof stop.detail,
                           "the first %d trials of %s all ended in the error \"%s\": %s",
                           BF_SAME_ERRORS, arm->name, arm->errors[0],
                           arm->detail != NULL ? arm->detail : "");
        }
    }
    rules->checked_before = true;
    return rules->races && stop.state == BF_GROUP_OPEN ? check_race(rules) : stop;
}
