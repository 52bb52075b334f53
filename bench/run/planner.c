#include "bench/run/planner.h"

#include "base/hash.h"
#include "base/text.h"
#include "bench/run/agent.h"
#include "bench/run/order.h"
#include "bench/run/step_templates.h"
#include "bench/run/template_parts.h"
#include "bench/run/templates.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct task_plan {
    const struct bf_task *task;
    int64_t *templates; /* for each arm and then each verifier: its index + 1, once it is made */
    int64_t *repeats;   /* that each arm has already; NULL for none */
};

struct bf_planner {
    const struct bf_manifest *manifest;
    struct bf_submission *submission;
    struct task_plan *tasks; /* as in the manifest */
    struct task_plan **by_name;
    int64_t next_position;
};

/* One trial, and the number of its next job. */
struct place {
    struct task_plan *task;
    size_t arm;
    int64_t repeat;
    int64_t position;
    size_t job_number;
    size_t step; /* that a verifier is to judge */
};

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(struct task_plan *const *)a)->task->name,
                  (*(struct task_plan *const *)b)->task->name);
}

struct bf_planner *bf_planner_new(const struct bf_manifest *manifest,
                                  struct bf_submission *submission)
{
    *submission = (struct bf_submission){
        .group = bf_strdup(manifest->name),
        .kind = bf_strdup(BF_RUN_KIND),
        .nonce = bf_strdup(manifest->uid),
        .priority = manifest->settings.priority,
        .shared = bf_manifest_is_shared(manifest),
        .document = bf_record_json(&bf_manifest_shape, manifest),
    };
    bf_manifest_blobs(manifest, &submission->blobs);
    bf_agent_add_meters(&manifest->settings, submission);

    struct bf_planner *planner = BF_NEW(struct bf_planner);
    planner->manifest = manifest;
    planner->submission = submission;
    planner->tasks = bf_calloc(manifest->task_count, sizeof *planner->tasks);
    planner->by_name = bf_calloc(manifest->task_count, sizeof *planner->by_name);
    for (size_t i = 0; i < manifest->task_count; i++) {
        planner->tasks[i].task = &manifest->tasks[i];
        planner->by_name[i] = &planner->tasks[i];
    }
    qsort(planner->by_name, manifest->task_count, sizeof *planner->by_name, compare_names);
    return planner;
}

void bf_planner_drop(struct bf_planner **planner)
{
    for (size_t i = 0; i < (*planner)->manifest->task_count; i++) {
        free((*planner)->tasks[i].templates);
        free((*planner)->tasks[i].repeats);
    }
    free((*planner)->tasks);
    free((*planner)->by_name);
    free(*planner);
}

static int64_t template_for(struct bf_planner *planner, const struct place *place,
                            enum bf_role role)
{
    const struct bf_manifest *manifest = planner->manifest;
    struct bf_submission *submission = planner->submission;
    struct task_plan *plan = place->task;
    if (plan->templates == NULL)
        plan->templates =
            bf_calloc(manifest->arm_count + 1 + plan->task->step_count, sizeof *plan->templates);
    int64_t *known =
        &plan->templates[role == BF_ROLE_VERIFIER ? manifest->arm_count + place->step : place->arm];
    if (*known == 0) {
        struct bf_template *template = BF_APPEND(submission->templates, submission->template_count);
        if (role == BF_ROLE_VERIFIER)
            bf_template_for_step_verifier(plan->task, place->step, &manifest->settings, template);
        else
            bf_template_for_steps(plan->task, &manifest->arms[place->arm], &manifest->settings,
                                  template);
        *known = (int64_t)submission->template_count;
    }
    return *known - 1;
}

/* The same task, arm and stage use about the same, in this run and in others. */
static char *class_of(const struct bf_task *task, const struct bf_arm *arm, enum bf_role role)
{
    const char *parts[] = {task->name, task->hash, arm->name, arm->hash, arm->model, arm->effort};
    struct bf_hasher *hasher = bf_hasher_new();
    for (size_t i = 0; i < (role == BF_ROLE_VERIFIER ? 2 : BF_COUNT(parts)); i++)
        if (parts[i] != NULL)
            bf_hasher_add(hasher, parts[i], strlen(parts[i]) + 1);
    return bf_format("%s-%.16s", role == BF_ROLE_VERIFIER ? "verifier" : "agent",
                     bf_hasher_finish(hasher).hex);
}

static bool runs_through_shell(const struct bf_arm *arm)
{
    return arm->command.count >= 3 && bf_ends_with(arm->command.items[0], "sh") &&
           bf_same(arm->command.items[1], "-c");
}

static cJSON *tag_for(const struct bf_manifest *manifest, const struct place *place,
                      enum bf_role role, bool regrade)
{
    const struct bf_task *task = place->task->task;
    const struct bf_arm *arm = &manifest->arms[place->arm];
    struct bf_tag tag = {
        .trial = bf_format("%s-%" PRId64, manifest->uid, place->position),
        .task = bf_strdup(task->name),
        .arm = bf_strdup(arm->name),
        .repeat = place->repeat,
        .role = role,
        .regrade = regrade,
        .step = role == BF_ROLE_VERIFIER ? (int64_t)place->step : 0,
    };
    if (role != BF_ROLE_VERIFIER) {
        tag.calls_model = tag.follows_moves = arm->api != NULL;
        tag.through_shell = runs_through_shell(arm);
        bf_tag_reward(task, &manifest->settings, &tag);
        bf_tag_artifacts(task, &tag);
        bf_tag_steps(task, &tag);
    }
    cJSON *json = bf_record_json(&bf_tag_shape, &tag);
    bf_record_free(&bf_tag_shape, &tag);
    return json;
}

/* Returns the job's id, which the submission owns. */
static const char *add_job(struct bf_planner *planner, struct place *place, enum bf_role role,
                           const char *after, bool regrade)
{
    const struct bf_manifest *manifest = planner->manifest;
    struct bf_job *job = BF_APPEND(planner->submission->jobs, planner->submission->job_count);
    job->id = bf_format("%s-%" PRId64 "-%c%zu", manifest->uid, place->position,
                        role == BF_ROLE_VERIFIER ? 'v' : 'a', place->job_number++);
    job->template = template_for(planner, place, role);
    job->order = place->position;
    job->labels = cJSON_Duplicate(manifest->settings.labels, true);
    job->class = class_of(place->task->task, &manifest->arms[place->arm], role);
    job->part = bf_strdup(role != BF_ROLE_VERIFIER ? manifest->arms[place->arm].name : NULL);
    job->after = bf_strdup(after);
    job->max_attempts = manifest->settings.retries + 1;
    job->tag = tag_for(manifest, place, role, regrade);
    BF_FREE char *repeat = bf_format("%" PRId64, place->repeat);
    bf_map_set(&job->parameters, "BOXFLEET_REPEAT", repeat);
    if (manifest->settings.parallel > 0)
        bf_strings_add(&job->meters, BF_METER_PARALLEL);
    return job->id;
}

static void add_trial(struct bf_planner *planner, struct place *place)
{
    const struct bf_task *task = place->task->task;
    bool is_whole = true;
    for (size_t i = 0; bf_task_part(task, i) != NULL; i++)
        is_whole &= !bf_task_part(task, i)->separate_verifier;
    const char *agent =
        add_job(planner, place, is_whole ? BF_ROLE_WHOLE : BF_ROLE_AGENT, NULL, false);
    for (place->step = 0; bf_task_part(task, place->step) != NULL; place->step++)
        if (bf_verifier_has_own_job(task, place->step))
            add_job(planner, place, BF_ROLE_VERIFIER, agent, false);
}

/* False for a trial whose task or arm the manifest lacks. */
static bool find_place(const struct bf_planner *planner, const struct bf_history *history,
                       struct place *place)
{
    const struct bf_manifest *manifest = planner->manifest;
    const struct bf_tag *tag = &history->jobs[0].tag;
    const struct task_plan *wanted =
        &(struct task_plan){.task = &(struct bf_task){.name = tag->task}};
    struct task_plan **found =
        bsearch(&wanted, planner->by_name, manifest->task_count, sizeof *found, compare_names);
    *place = (struct place){.task = found != NULL ? *found : NULL,
                            .repeat = tag->repeat,
                            .position = history->position,
                            .job_number = history->job_count + 1};
    while (place->arm < manifest->arm_count && !bf_same(manifest->arms[place->arm].name, tag->arm))
        place->arm++;
    return found != NULL && place->arm < manifest->arm_count;
}

void bf_plan_keep(struct bf_planner *planner, const struct bf_history *history)
{
    struct place place;
    planner->next_position = history->position + 1;
    if (!find_place(planner, history, &place))
        return;
    if (place.task->repeats == NULL)
        place.task->repeats = bf_calloc(planner->manifest->arm_count, sizeof *place.task->repeats);
    if (place.task->repeats[place.arm] < place.repeat)
        place.task->repeats[place.arm] = place.repeat;
}

void bf_plan_replacement(struct bf_planner *planner, const struct bf_history *history)
{
    struct place place;
    size_t first = planner->submission->job_count;
    if (!find_place(planner, history, &place))
        return;
    add_trial(planner, &place);
    planner->submission->jobs[first].replaces = bf_strdup(bf_history_agent(history)->id);
}

static bool lacks_only_verdict(const struct bf_trial *step)
{
    return step->outcome == BF_ERRORED && step->jobs.count > 1 && step->agent_end != NULL;
}

void bf_plan_again(struct bf_planner *planner, const struct bf_history *history,
                   const struct bf_trial *trial)
{
    struct place place;
    if (bf_trial_error_is_final(trial) || !find_place(planner, history, &place))
        return;
    bool agent_had_no_chance =
        bf_same(trial->reason, "harness") || bf_same(trial->reason, "provider");
    size_t next_job = place.job_number;
    bool keeps_work = bf_history_has_work(history) && !agent_had_no_chance;
    for (; keeps_work && bf_task_part(place.task->task, place.step) != NULL; place.step++)
        if (trial->step_count == 0 || lacks_only_verdict(&trial->steps[place.step]))
            add_job(planner, &place, BF_ROLE_VERIFIER, bf_history_agent(history)->id, false);
    if (place.job_number == next_job)
        add_trial(planner, &place);
}

void bf_plan_regrade(struct bf_planner *planner, const struct bf_history *history)
{
    struct place place;
    if (!find_place(planner, history, &place))
        return;
    for (; bf_task_part(place.task->task, place.step) != NULL; place.step++)
        add_job(planner, &place, BF_ROLE_VERIFIER, bf_history_agent(history)->id, true);
}

void bf_plan_the_rest(struct bf_planner *planner)
{
    size_t arm_count = planner->manifest->arm_count;
    BF_FREE struct bf_slot *slots = NULL;
    size_t slot_count = bf_order_draw(planner->manifest, &slots);
    for (const struct bf_slot *slot = slots; slot < BF_PAST(slots, slot_count); slot++) {
        struct task_plan *task = &planner->tasks[slot->task];
        for (size_t i = 0; i < arm_count; i++) {
            size_t arm = (slot->first_arm + i) % arm_count;
            if (planner->manifest->arms[arm].dropped != BF_NOT_DROPPED ||
                (task->repeats != NULL && slot->repeat <= task->repeats[arm]))
                continue;
            struct place place = {task, arm, slot->repeat, planner->next_position++, 1, 0};
            add_trial(planner, &place);
        }
    }
}
