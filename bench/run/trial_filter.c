#include "bench/run/trial_filter.h"

#include "base/text.h"

#include <fnmatch.h>

#define ANY_FLAG "any"

const struct bf_option bf_trial_filter_options[] = {
    {.name = "arm", .value = "NAME", .help = "only this arm's trials; may repeat"},
    {.name = "task", .value = "GLOB", .help = "only these tasks' trials; may repeat"},
    {.name = "outcome",
     .value = "WORD",
     .help = "only trials with this outcome, such as pass, fail or error; may repeat"},
    {.name = "flag",
     .value = "NAME",
     .help = "only trials with this flag; `any` matches every flag; may repeat"},
    {0},
};

void bf_trial_filter_free(struct bf_trial_filter *filter)
{
    bf_strings_free(&filter->arms);
    bf_strings_free(&filter->tasks);
    bf_strings_free(&filter->excluded_tasks);
    bf_strings_free(&filter->outcomes);
    bf_strings_free(&filter->flags);
}

static void add_words(struct bf_strings *list, const char *const *words)
{
    while (*words != NULL)
        bf_strings_add(list, *words++);
}

static int check_among(const char *option, const struct bf_strings *given,
                       const struct bf_strings *known, struct bf_err *err)
{
    for (size_t i = 0; i < given->count; i++) {
        if (bf_strings_has(known, given->items[i]))
            continue;
        BF_FREE char *choices = bf_strings_join(known, ", ");
        return bf_fail(err, BF_EINPUT, "--%s cannot be \"%.100s\"; choose from %s", option,
                       given->items[i], choices);
    }
    return 0;
}

/* A name may itself hold a glob's brackets. */
static bool task_fits(const char *glob, const char *task)
{
    return bf_same(glob, task) || fnmatch(glob, task, 0) == 0;
}

static int check_tasks(const char *option, const struct bf_strings *globs,
                       const struct bf_strings *tasks, struct bf_err *err)
{
    for (size_t i = 0; i < globs->count; i++) {
        bool matches = false;
        for (size_t k = 0; k < tasks->count && !matches; k++)
            matches = task_fits(globs->items[i], tasks->items[k]);
        if (!matches)
            return bf_fail(
                err, BF_EINPUT,
                "--%s matches no task of the run: %.200s; `boxfleet results RUN` lists them",
                option, globs->items[i]);
    }
    return 0;
}

int bf_trial_filter_check(const struct bf_trial_filter *filter, const struct bf_strings *arms,
                          const struct bf_strings *tasks, struct bf_err *err)
{
    if (check_among("arm", &filter->arms, arms, err) < 0 ||
        check_tasks("task", &filter->tasks, tasks, err) < 0)
        return -1;
    return check_tasks("exclude-task", &filter->excluded_tasks, tasks, err);
}

int bf_trial_filter_read(const struct bf_arguments *arguments, const struct bf_manifest *run,
                         struct bf_trial_filter *out, struct bf_err *err)
{
    bf_arguments_values(arguments, "arm", &out->arms);
    bf_arguments_values(arguments, "task", &out->tasks);
    bf_arguments_values(arguments, "outcome", &out->outcomes);
    bf_arguments_values(arguments, "flag", &out->flags);
    BF_STRINGS flags = {0};
    BF_STRINGS arms = {0};
    BF_STRINGS tasks = {0};
    BF_STRINGS outcomes = {0};
    for (size_t i = 0; i < run->task_count; i++)
        bf_strings_add(&tasks, run->tasks[i].name);
    for (size_t i = 0; i < run->arm_count; i++)
        bf_strings_add(&arms, run->arms[i].name);
    add_words(&outcomes, bf_outcome_names);
    add_words(&flags, bf_flag_names);
    bf_strings_add(&flags, ANY_FLAG);
    if (check_among("flag", &out->flags, &flags, err) < 0 ||
        check_among("outcome", &out->outcomes, &outcomes, err) < 0)
        return -1;
    return bf_trial_filter_check(out, &arms, &tasks, err);
}

static bool is_chosen(const struct bf_strings *chosen, const char *value)
{
    return chosen->count == 0 || bf_strings_has(chosen, value);
}

static bool fits_any(const struct bf_strings *globs, const char *task)
{
    for (size_t i = 0; i < globs->count; i++)
        if (task_fits(globs->items[i], task))
            return true;
    return false;
}

bool bf_trial_filter_has_task(const struct bf_trial_filter *filter, const char *task)
{
    return (filter->tasks.count == 0 || fits_any(&filter->tasks, task)) &&
           !fits_any(&filter->excluded_tasks, task);
}

bool bf_trial_filter_passes(const struct bf_trial_filter *filter, const struct bf_trial *trial)
{
    bool task = bf_trial_filter_has_task(filter, trial->task);
    bool flag = filter->flags.count == 0;
    for (size_t i = 0; i < trial->flag_count; i++)
        flag |=
            bf_strings_has(&filter->flags, ANY_FLAG) ||
            (trial->flags[i].flag != NULL && bf_strings_has(&filter->flags, trial->flags[i].flag));
    return task && flag && is_chosen(&filter->arms, trial->arm) &&
           is_chosen(&filter->outcomes, bf_outcome_names[trial->outcome]);
}
