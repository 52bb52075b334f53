#include "bench/exchange/readers.h"

#include "base/files.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "base/user_text.h"
#include "bench/report/model.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

enum { MAX_NAME_BYTES = 1024, MAX_LOOKALIKES = 5 };
enum { SEEN_BARE = 1, SEEN_TWO_ORGS = 2 };

/* Finds a task's or an arm's place in the manifest, or what is known of a task under an arm. */
struct index {
    int64_t value;
    char *first; /* of a claim: the first name that had a prefix */
    UT_hash_handle hh;
    char key[];
};

/* The trial's id, task and arm are filled in only for a visit. */
struct entry {
    size_t task;
    size_t arm;
    struct bf_trial trial;
};

struct bf_results {
    struct bf_manifest manifest;
    struct entry *entries;
    size_t count;
    struct index *tasks;
    struct index *arms;
    struct index *written; /* tasks, by the name that the file gives them */
    struct index *claims;  /* a name without its "org/" -> what has been seen of it */
    struct index *highest; /* "TASK ARM" -> the highest repeat so far */
    struct index *taken;   /* "TASK ARM REPEAT" */
    struct index *folded;  /* names in lower case */
    size_t lookalikes;
};

/* A new key starts with the value 0. */
static struct index *find_or_add(struct index **table, const char *key)
{
    struct index *found = NULL;
    HASH_FIND_STR(*table, key, found);
    if (found == NULL) {
        found = bf_calloc(1, sizeof *found + strlen(key) + 1);
        memcpy(found->key, key, strlen(key));
        HASH_ADD_STR(*table, key, found);
    }
    return found;
}

static int64_t *slot_of(struct index **table, const char *key)
{
    return &find_or_add(table, key)->value;
}

static void free_index(struct index **table)
{
    struct index *item = *table;
    HASH_CLEAR(hh, *table);
    while (item != NULL) {
        struct index *next = item->hh.next;
        free(item->first);
        free(item);
        item = next;
    }
}

void bf_results_drop(struct bf_results **slot)
{
    struct bf_results *results = BF_TAKE(*slot);
    if (results == NULL)
        return;
    for (size_t i = 0; i < results->count; i++)
        bf_trial_free(&results->entries[i].trial);
    free(results->entries);
    bf_manifest_free(&results->manifest);
    free_index(&results->tasks);
    free_index(&results->arms);
    free_index(&results->written);
    free_index(&results->claims);
    free_index(&results->highest);
    free_index(&results->taken);
    free_index(&results->folded);
    free(results);
}

struct bf_manifest *bf_results_manifest(struct bf_results *results)
{
    return &results->manifest;
}

size_t bf_results_count(const struct bf_results *results)
{
    return results->count;
}

int bf_results_adopt(struct bf_results *results, const cJSON *json, struct bf_err *err)
{
    struct bf_manifest *manifest = &results->manifest;
    if (bf_json_integer(json, "format", 0) > BF_MANIFEST_FORMAT)
        return bf_fail(err, BF_EINPUT, "a newer boxfleet wrote it; upgrade to read it");
    if (bf_record_read(&bf_manifest_shape, json, manifest, err) < 0)
        return -1;
    for (size_t i = 0; i < manifest->task_count; i++) {
        if (manifest->tasks[i].name == NULL)
            return bf_fail(err, BF_EINPUT, "task %zu has no name", i + 1);
        *slot_of(&results->tasks, manifest->tasks[i].name) = i + 1;
        *slot_of(&results->written, manifest->tasks[i].name) = i + 1;
    }
    for (size_t i = 0; i < manifest->arm_count; i++) {
        if (manifest->arms[i].name == NULL)
            return bf_fail(err, BF_EINPUT, "arm %zu has no name", i + 1);
        *slot_of(&results->arms, manifest->arms[i].name) = i + 1;
    }
    bf_manifest_note_origin(manifest);
    manifest->imported_whole = manifest->imported_inputs = false;
    bf_strings_free(&manifest->imported_files);
    return 0;
}

struct bf_trial bf_results_blank_trial(void)
{
    struct bf_trial trial;
    bf_record_init(&bf_trial_shape, &trial);
    trial.position = -1;
    trial.attempts = 1;
    return trial;
}

void bf_results_grade(struct bf_trial *trial, double reward)
{
    if (reward >= 0 && isfinite(reward)) {
        trial->outcome = reward >= 1 ? BF_PASS : BF_FAIL;
        trial->reward = reward;
        return;
    }
    trial->outcome = BF_ERRORED;
    bf_replace(&trial->reason, isnan(reward) ? "no_reward" : "bad_reward");
}

/* NULL for a name that cannot be used. The caller frees it. */
static char *read_name(const char *what, const char *given, struct bf_err *err)
{
    BF_FREE char *name = bf_text_name(given != NULL ? given : "");
    BF_FREE char *shown = name == NULL ? bf_text_line(given) : NULL;
    if (name == NULL)
        bf_err_set(err, BF_EINPUT, "the %s \"%.200s\" is not UTF-8; save the file as UTF-8", what,
                   shown);
    else if (name[0] == '\0')
        bf_err_set(err, BF_EINPUT, "it names no %s", what);
    else if (strlen(name) > MAX_NAME_BYTES)
        bf_err_set(err, BF_EINPUT, "the %s's name is over %d bytes long", what, MAX_NAME_BYTES);
    else
        return BF_TAKE(name);
    return NULL;
}

/* Harbor calls the task in the folder "fix" "org/fix". The number of "HumanEval/0" is no name. */
static const char *without_org(const char *name)
{
    const char *end = name;
    while (isalnum((unsigned char)*end) || (end != name && *end != '\0' && strchr("._-", *end)))
        end++;
    bool has_org = end != name && *end == '/' && end[1 + strspn(end + 1, "0123456789")] != '\0';
    return has_org ? end + 1 : name;
}

/* Called once for each name. "Codex" and "codex." beside "codex" are more likely slips than arms.
 */
static void warn_of_lookalike(struct bf_results *results, const char *what, const char *name)
{
    BF_FREE char *folded = bf_text_folded(name);
    BF_FREE char *key = bf_format("%s %s", what, folded);
    key[strlen(key) - bf_ends_with(key, ".")] = '\0';
    if ((*slot_of(&results->folded, key))++ > 0 && results->lookalikes++ < MAX_LOOKALIKES)
        bf_log(BF_WARNING,
               "the %s \"%s\" differs from another only in letter case, width or a final dot, and "
               "is treated as a different one",
               what, name);
}

/* The place of the task with this name, which is added if it is new. */
static int64_t task_number(struct bf_results *results, const char *name)
{
    struct bf_manifest *manifest = &results->manifest;
    int64_t *number = slot_of(&results->tasks, name);
    if (*number == 0) {
        BF_APPEND(manifest->tasks, manifest->task_count)->name = bf_strdup(name);
        *number = manifest->task_count;
        warn_of_lookalike(results, "task", name);
    }
    return *number;
}

/* "a/x" and "x" are one task, called "x". But "a/x" and "b/x" are two, which keep their whole
 * names, and an "x" beside them could be either. Returns the task's number, or -1. */
static int64_t claim_task(struct bf_results *results, const char *full, struct bf_err *err)
{
    const char *name = without_org(full);
    struct index *claim = find_or_add(&results->claims, name);
    if (name == full)
        claim->value |= SEEN_BARE;
    else if (claim->first == NULL)
        claim->first = bf_strdup(full);
    else if (!bf_same(claim->first, full) && !(claim->value & SEEN_TWO_ORGS)) {
        claim->value |= SEEN_TWO_ORGS;
        int64_t *first = slot_of(&results->tasks, name);
        bf_replace(&results->manifest.tasks[*first - 1].name, claim->first);
        *slot_of(&results->tasks, claim->first) = *first;
        *first = 0;
    }
    if (claim->value == (SEEN_BARE | SEEN_TWO_ORGS))
        return bf_fail(err, BF_EINPUT,
                       "the task \"%s\" could be \"%s\" or another; give its prefix in every row",
                       name, claim->first);
    return task_number(results, claim->value & SEEN_TWO_ORGS ? full : name);
}

static int place_task(struct bf_results *results, const char *given, size_t *task,
                      struct bf_err *err)
{
    int64_t *number = slot_of(&results->written, given != NULL ? given : "");
    if (*number == 0) {
        BF_FREE char *name = read_name("task", given, err);
        if (name == NULL || (*number = claim_task(results, name, err)) < 0)
            return -1;
    }
    *task = *number - 1;
    return 0;
}

static int place_arm(struct bf_results *results, const char *given, size_t *arm, struct bf_err *err)
{
    struct bf_manifest *manifest = &results->manifest;
    /* A name that an export's manifest has stays as it is. */
    int64_t *number = slot_of(&results->arms, given != NULL ? given : "");
    if (*number == 0) {
        BF_FREE char *name = read_name("arm", given, err);
        if (name == NULL)
            return -1;
        int64_t *known = slot_of(&results->arms, name);
        if (*known == 0 && manifest->arm_count >= BF_REPORT_MAX_ARMS)
            return bf_fail(err, BF_ELIMIT, "there are more than %d arms", BF_REPORT_MAX_ARMS);
        if (*known == 0) {
            struct bf_arm *added = BF_APPEND(manifest->arms, manifest->arm_count);
            bf_record_init(&bf_arm_shape, added);
            added->name = bf_strdup(name);
            *known = manifest->arm_count;
            warn_of_lookalike(results, "arm", name);
        }
        *number = *known;
    }
    *arm = *number - 1;
    return 0;
}

static int place_repeat(struct bf_results *results, struct entry *entry, struct bf_err *err)
{
    struct bf_trial *trial = &entry->trial;
    BF_FREE char *cell = bf_format("%zu %zu", entry->task, entry->arm);
    int64_t *highest = slot_of(&results->highest, cell);
    if (trial->repeat == 0)
        trial->repeat = *highest + 1;
    BF_FREE char *key = bf_format("%s %lld", cell, (long long)trial->repeat);
    if ((*slot_of(&results->taken, key))++ > 0)
        return bf_fail(err, BF_EINPUT,
                       "arm \"%s\" has this trial of task \"%s\" already, and it would count twice",
                       trial->arm, trial->task);
    if (trial->repeat > *highest)
        *highest = trial->repeat;
    if (trial->repeat > results->manifest.settings.repeats)
        results->manifest.settings.repeats = trial->repeat;
    return 0;
}

int bf_results_add(struct bf_results *results, struct bf_trial *given, struct bf_err *err)
{
    struct entry *entry = BF_APPEND(results->entries, results->count);
    struct bf_trial *trial = &entry->trial;
    *trial = *given;
    *given = bf_results_blank_trial();
    if (results->count > BF_MAX_RUN_TRIALS)
        return bf_fail(err, BF_ELIMIT, "there are more than %d trials", BF_MAX_RUN_TRIALS);
    if ((trial->outcome == BF_PASS && trial->reward < 1) ||
        (trial->outcome == BF_FAIL && trial->reward >= 1))
        return bf_fail(err, BF_EINPUT,
                       "the outcome is %s but the reward is %g, and a pass is 1 or more; give only "
                       "one of the two",
                       bf_outcome_names[trial->outcome], trial->reward);
    if (place_arm(results, trial->arm, &entry->arm, err) < 0 ||
        place_task(results, trial->task, &entry->task, err) < 0 ||
        place_repeat(results, entry, err) < 0)
        return -1;
    if (trial->outcome == BF_QUEUED || trial->outcome == BF_RUNNING)
        trial->outcome = BF_CANCELLED;
    free(BF_TAKE(trial->id));
    free(BF_TAKE(trial->task));
    free(BF_TAKE(trial->arm));
    return 0;
}

struct bf_task *bf_results_last_task(struct bf_results *results)
{
    return &results->manifest.tasks[results->entries[results->count - 1].task];
}

struct bf_arm *bf_results_last_arm(struct bf_results *results)
{
    return &results->manifest.arms[results->entries[results->count - 1].arm];
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int as_drawn(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return compare(a->trial.position, b->trial.position);
}

/* With no drawn order there is no prefix to keep to, so a gap must not cut the rest off. */
static int round_by_round(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    int order = compare(a->trial.outcome == BF_CANCELLED, b->trial.outcome == BF_CANCELLED);
    order = order != 0 ? order : compare(a->trial.repeat, b->trial.repeat);
    order = order != 0 ? order : compare(a->task, b->task);
    return order != 0 ? order : compare(a->arm, b->arm);
}

static void put_in_order(struct bf_results *results)
{
    struct bf_manifest *manifest = &results->manifest;
    bool drawn = true, decided = false, raced = false;
    /* A CSV has no manifest to say how its run stopped, and the t-test is not valid at an early
     * stop. */
    for (const struct entry *entry = results->entries;
         entry < BF_PAST(results->entries, results->count); entry++) {
        drawn &= entry->trial.position >= 0;
        decided |= bf_same(entry->trial.reason, "decided");
        raced |= bf_same(entry->trial.reason, bf_dropped_names[BF_DROPPED_BY_RACE]);
        if (bf_same(entry->trial.reason, bf_dropped_names[BF_DROPPED_BY_USER]))
            manifest->arms[entry->arm].dropped = BF_DROPPED_BY_USER;
    }
    manifest->settings.stop_when_decided |= drawn && decided && manifest->arm_count == 2;
    manifest->settings.race |= drawn && (decided || raced) && manifest->arm_count > 2;
    qsort(results->entries, results->count, sizeof *results->entries,
          drawn ? as_drawn : round_by_round);
}

struct bf_results *bf_results_new(void)
{
    return BF_NEW(struct bf_results);
}

void bf_results_finish(struct bf_results *results, const char *name)
{
    put_in_order(results);
    bf_replace(&results->manifest.name, name);
    bf_replace(&results->manifest.uid, bf_random_hex(12).hex);
}

void bf_results_visit(const struct bf_results *results, bf_trial_visit *visit, void *context)
{
    for (size_t i = 0; i < results->count; i++) {
        const struct entry *entry = &results->entries[i];
        BF_FREE char *id = bf_format("%s-%zu", results->manifest.uid, i);
        struct bf_trial trial = entry->trial;
        trial.id = id;
        trial.task = results->manifest.tasks[entry->task].name;
        trial.arm = results->manifest.arms[entry->arm].name;
        trial.position = i;
        visit(context, &trial);
    }
}
