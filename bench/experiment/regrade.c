#include "bench/experiment/regrade.h"

#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "bench/experiment/parts.h"

#include <fnmatch.h>
#include <stdlib.h>

static bool is_chosen(const struct bf_arguments *arguments, const char *task)
{
    BF_STRINGS globs = {0};
    bf_arguments_values(arguments, "task", &globs);
    for (size_t i = 0; i < globs.count; i++)
        if (fnmatch(globs.items[i], task, 0) == 0)
            return true;
    return globs.count == 0;
}

/* Reads the task again from where the run found it. */
static int reload(const struct bf_arguments *arguments, const char *home, const char *blobs,
                  const struct bf_manifest *run, const struct bf_task *task,
                  struct bf_task_list *rows, struct bf_task *out, struct bf_err *err)
{
    if (task->verify != NULL) {
        bf_record_copy(&bf_task_shape, task, out);
        if (bf_arguments_has(arguments, "verify")) {
            bf_replace(&out->verify, bf_arguments_value(arguments, "verify"));
            free(out->hash);
            out->hash = bf_hash_texts((const char *[]){task->hash, out->verify}, 2);
        }
        return 0;
    }
    struct bf_overrides overrides;
    if (bf_overrides_of(run, &overrides, err) < 0)
        return -1;
    BF_DRAFT draft = {0};
    bf_dataset_reload(task, &overrides, rows, &draft);
    if (bf_problems_show(&draft.problems, err) < 0 || bf_dataset_pack(&draft, home, blobs, err) < 0)
        return -1;
    bf_record_copy(&bf_task_shape, &draft.task, out);
    bf_give_stand_ins(out, &run->settings);
    return 0;
}

static int check_options(const struct bf_arguments *arguments, const struct bf_manifest *run,
                         struct bf_err *err)
{
    BF_STRINGS globs = {0};
    bf_arguments_values(arguments, "task", &globs);
    for (size_t i = 0; i < globs.count; i++) {
        bool matches = false;
        for (size_t k = 0; k < run->task_count; k++)
            matches |= fnmatch(globs.items[i], run->tasks[k].name, 0) == 0;
        if (!matches)
            return bf_fail(err, BF_EINPUT, "--task matches no task of %s: %s", run->name,
                           globs.items[i]);
    }
    bool has_project = false;
    for (size_t k = 0; k < run->task_count; k++)
        has_project |= run->tasks[k].verify != NULL && is_chosen(arguments, run->tasks[k].name);
    if (bf_arguments_has(arguments, "verify") && !has_project)
        return bf_fail(err, BF_EINPUT,
                       "--verify is for a run on a project; for a task, fix its tests/test.sh");
    return 0;
}

int bf_regrade_read(const struct bf_arguments *arguments, const char *home, const char *blobs,
                    const struct bf_manifest *run, struct bf_manifest *mended, struct bf_err *err)
{
    if (check_options(arguments, run, err) < 0)
        return -1;
    mended->settings.build_proxy_password = run->settings.build_proxy_password;
    for (size_t i = 0; i < run->settings.judge_count; i++)
        bf_record_copy(&bf_provider_shape, &run->settings.judges[i],
                       BF_APPEND(mended->settings.judges, mended->settings.judge_count));
    BF_STRINGS shared = {0};
    BF_TASK_LIST rows = {0};
    for (size_t i = 0; i < run->task_count; i++) {
        const struct bf_task *task = &run->tasks[i];
        if (!is_chosen(arguments, task->name))
            continue;
        if (!task->separate_verifier)
            bf_strings_add(&shared, task->name);
        else if (reload(arguments, home, blobs, run, task, &rows,
                        BF_APPEND(mended->tasks, mended->task_count), err) < 0)
            return -1;
    }
    if (shared.count == 0)
        return 0;
    BF_FREE char *names = bf_strings_join(&shared, ", ");
    bf_err_set(
        err, BF_EINPUT,
        "regrading is not possible where the verifier shared the agent's box, which is gone; "
        "run %s again: %s",
        shared.count == 1 ? "this task" : "these tasks", names);
    if (mended->task_count == 0)
        return -1;
    bf_log(BF_WARNING, "%s", err->msg);
    return 0;
}
