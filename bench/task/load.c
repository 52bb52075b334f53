/* Reads and checks a task's folder. */
#include "bench/task/parts.h"

#include "base/files.h"
#include "base/text.h"
#include "bench/task/services.h"

#include <stdlib.h>
#include <string.h>

static void read_pre_artifacts(struct bf_draft *draft)
{
    BF_BUFFER script = {0};
    if (bf_task_has(draft, "pre_artifacts.sh") &&
        bf_task_read_text(draft, "pre_artifacts.sh", &script) == 0)
        draft->task.pre_artifacts = bf_buffer_take(&script);
}

/* Harbor starts the agent with that conversation. To leave it out would be another task. */
static void check_conversation(struct bf_draft *draft, bool has_harness)
{
    BF_FREE char *name =
        bf_task_own(draft->step_count > 0 ? &draft->steps[0] : draft, "trajectory.json");
    BF_FREE char *path = bf_path_join(draft->folder, name);
    if (!bf_is_file(path))
        return;
    if (has_harness)
        bf_task_fault(draft, name,
                      "is a conversation for the agent to continue, which boxfleet cannot give to "
                      "a harness; leave the task out with --exclude-task or --skip-broken");
    else
        bf_problems_warn(&draft->problems, path, 0,
                         "is a conversation for the agent to continue, so only oracle and nop can "
                         "run this task");
}

static void check_folders(struct bf_draft *draft)
{
    static const char *const packed[] = {"environment", "tests", "solution"};
    for (size_t i = 0; i < BF_COUNT(packed); i++) {
        if (bf_task_has(draft, packed[i]))
            (void)bf_task_check_stays_in(draft, packed[i], ".");
    }
}

static void read_config(struct bf_draft *draft, const struct bf_overrides *overrides)
{
    BF_NODE document = {0};
    if (bf_task_check_file(draft, "task.toml", "is missing; every task needs one") < 0 ||
        bf_document_load(BF_TOML, draft->config_path, &document, &draft->problems) < 0)
        return;
    struct bf_section root = bf_section_root(&document, draft->config_path, &draft->problems);
    bf_task_read_config(&root, overrides, draft);
    bf_task_read_compose(&root, overrides, draft);
    bf_task_read_steps(&root, overrides, draft);
    bf_task_read_verifier_compose(overrides, draft);
    bf_task_choose_images(overrides->image, draft);
    bf_task_apply_overrides(overrides, &draft->task);
    bf_task_close_networks(draft);
    bf_task_sum_steps(draft);
    if (overrides->build && !draft->builds_environment)
        bf_problems_warn(&draft->problems, draft->config_path, 0,
                         "--build finds no environment/Dockerfile, so the named image is used");
    draft->config_read = true;
}

void bf_task_load(const char *folder, const struct bf_overrides *overrides, struct bf_draft *out)
{
    *out = (struct bf_draft){.folder = bf_strdup(folder),
                             .config_path = bf_path_join(folder, "task.toml"),
                             .tests_folder = bf_strdup("tests")};
    out->task.name = bf_task_name(folder);
    out->task.path = realpath(folder, NULL);
    if (!bf_task_has(out, "task.toml") && bf_task_has(out, "task.yaml")) {
        bf_task_fault(out, "task.yaml",
                      "is in the layout of Terminal-Bench 1, which boxfleet does not read; use the "
                      "task's Harbor version, with a task.toml");
        return;
    }
    read_config(out, overrides);
    if (!out->has_steps)
        bf_task_read_part(overrides, out);
    read_pre_artifacts(out);
    check_conversation(out, overrides->has_harness);
    bf_task_survey(out);
    check_folders(out);
}

void bf_draft_free(struct bf_draft *draft)
{
    bf_record_free(&bf_task_shape, &draft->task);
    bf_problems_free(&draft->problems);
    free(draft->folder);
    free(draft->config_path);
    free(draft->step_folder);
    free(draft->tests_folder);
    free(draft->setup);
    for (size_t i = 0; i < draft->step_count; i++)
        bf_draft_free(&draft->steps[i]);
    free(draft->steps);
    bf_strings_free(&draft->copied_tests);
    bf_strings_free(&draft->runnable_tests);
    bf_strings_free(&draft->compose_sums);
    bf_strings_free(&draft->include);
    bf_strings_free(&draft->exclude);
    *draft = (struct bf_draft){0};
}
