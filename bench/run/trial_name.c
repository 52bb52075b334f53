#include "bench/run/trial_name.h"

#include "base/text.h"
#include "base/units.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define FORMS "by its id or as RUN/TASK/ARM/REPEAT"

enum { MAX_LISTED = 4 };

struct bf_name_candidate {
    char *id;
    const char *run;
    char *task;
    char *arm;
    int64_t repeat;
};

void bf_trial_name_free(struct bf_trial_name *name)
{
    for (size_t i = 0; i < name->candidate_count; i++) {
        free(name->candidates[i].id);
        free(name->candidates[i].task);
        free(name->candidates[i].arm);
    }
    free(name->candidates);
    bf_strings_free(&name->runs);
    free(name->text);
    free(name->run);
    free(name->task);
    free(name->arm);
    free(name->uid);
}

/* Cuts the text at its last separator if a number of at least `min` follows that. */
static void take_number(char *text, char separator, int64_t min, int64_t *number)
{
    char *last = strrchr(text, separator);
    struct bf_err not_a_number;
    if (last != NULL &&
        (last[1] == '\0' || bf_parse_integer(last + 1, min, INT32_MAX, number, &not_a_number) == 0))
        *last = '\0';
}

int bf_trial_name_parse(const char *text, struct bf_trial_name *out, struct bf_err *err)
{
    *out = (struct bf_trial_name){.text = bf_strdup(text), .position = -1};
    if (text[0] == '\0' || text[0] == '/' || text[0] == '-')
        return bf_fail(err, BF_EINPUT, "\"%.200s\" names no trial; name one " FORMS, text);
    if (strchr(text, '/') == NULL) {
        out->uid = bf_strdup(text);
        take_number(out->uid, '-', 0, &out->position);
        return 0;
    }
    BF_FREE char *parts = bf_strdup(text);
    char *rest = parts;
    out->run = bf_strdup(strsep(&rest, "/"));
    out->task = bf_strdup(strsep(&rest, "/"));
    out->arm = bf_strdup(rest); /* which may itself hold slashes, as a model's name does */
    if (out->arm != NULL)
        take_number(out->arm, '/', 1, &out->repeat);
    return 0;
}

static bool fits(const char *whole, const char *start)
{
    return start == NULL || (whole != NULL && bf_starts_with(whole, start));
}

bool bf_trial_name_enter_run(struct bf_trial_name *name, const char *run, const char *uid)
{
    if (run == NULL || !fits(run, name->run) || !fits(uid, name->uid))
        return false;
    bf_strings_add(&name->runs, run);
    return true;
}

void bf_trial_name_consider(void *context, const struct bf_trial *trial)
{
    struct bf_trial_name *name = context;
    if (fits(trial->task, name->task) && fits(trial->arm, name->arm) &&
        (name->position < 0 || name->position == trial->position))
        *BF_APPEND(name->candidates, name->candidate_count) = (struct bf_name_candidate){
            bf_strdup(trial->id), name->runs.items[name->runs.count - 1], bf_strdup(trial->task),
            bf_strdup(trial->arm), trial->repeat};
}

static void explain_none(const struct bf_trial_name *name, struct bf_err *err)
{
    if (name->run != NULL && name->runs.count == 0)
        bf_err_set(err, BF_EMISSING, "there is no run named \"%.100s\"; `boxfleet ls` lists them",
                   name->run);
    else
        bf_err_set(
            err, BF_EMISSING,
            "there is no trial \"%.200s\"; `boxfleet results %s` lists them. Name a trial " FORMS,
            name->text, name->runs.count == 1 ? name->runs.items[0] : "RUN");
}

char *bf_trial_name_choose(const struct bf_trial_name *name, struct bf_err *err)
{
    const struct bf_name_candidate *all = name->candidates, *chosen = NULL;
    bool whole_task = false, whole_arm = false;
    for (size_t i = 0; i < name->candidate_count; i++) {
        whole_task |= bf_same(all[i].task, name->task);
        whole_arm |= bf_same(all[i].arm, name->arm);
    }
    BF_STRINGS listed = {0};
    size_t count = 0;
    for (size_t i = 0; i < name->candidate_count; i++) {
        if ((whole_task && !bf_same(all[i].task, name->task)) ||
            (whole_arm && !bf_same(all[i].arm, name->arm)) ||
            (name->repeat != 0 && name->repeat != all[i].repeat))
            continue;
        chosen = &all[i];
        if (count++ < MAX_LISTED)
            bf_strings_addf(&listed, "%s/%.70s/%.40s/%" PRId64, chosen->run, chosen->task,
                            chosen->arm, chosen->repeat);
    }
    if (count == 1)
        return bf_strdup(chosen->id);
    BF_FREE char *examples = bf_strings_join(&listed, ", ");
    if (count == 0)
        explain_none(name, err);
    else
        bf_err_set(err, BF_EINPUT, "\"%.100s\" matches %zu trials: %s%s; name one " FORMS,
                   name->text, count, examples, count > MAX_LISTED ? ", ..." : "");
    return NULL;
}
