#include "bench/task/parts.h"

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/user_text.h"
#include "bench/task/scripts.h"
#include "bench/task/services.h"

/* NULL for a folder that the task does not have. */
struct parts {
    char *environment;
    char *tests;
    char *solution;
};

static void drop_parts(struct parts *parts)
{
    bf_replace(&parts->environment, NULL);
    bf_replace(&parts->tests, NULL);
    bf_replace(&parts->solution, NULL);
}

static int pack_part(const struct bf_draft *draft, const char *name, const char *blobs,
                     const struct bf_mending *mending, char **blob, struct bf_err *err)
{
    BF_FREE char *folder = bf_path_join(draft->folder, name);
    return bf_is_folder(folder) ? bf_pack_mended(blobs, folder, mending, blob, err) : 0;
}

/* As in Harbor, a step's tests are laid over the task's, and a build context is taken whole. */
static int pack_tests(const struct bf_draft *draft, const char *blobs, struct bf_mending mending,
                      char **blob, struct bf_err *err)
{
    bool is_context =
        draft->task.separate_verifier && bf_task_defines_box(draft, draft->tests_folder);
    BF_FREE char *name =
        is_context ? bf_strdup(draft->tests_folder) : bf_task_own_or_inherited(draft, "tests");
    BF_FREE char *common = bf_path_join(draft->folder, "tests");
    mending.line_ends = mending.modes = true;
    mending.harborignore = !is_context;
    if (!is_context && !bf_same(name, "tests") && bf_is_folder(common))
        mending.under = common;
    return pack_part(draft, name, blobs, &mending, blob, err);
}

static int pack_scripts(const struct bf_draft *draft, const char *blobs, struct parts *parts,
                        struct bf_err *err)
{
    BF_FREE char *solution = bf_task_own_or_inherited(draft, "solution");
    const struct bf_mending scripts = {.line_ends = true, .modes = true, .harborignore = true};
    if (pack_tests(draft, blobs, (struct bf_mending){0}, &parts->tests, err) < 0)
        return -1;
    return pack_part(draft, solution, blobs, &scripts, &parts->solution, err);
}

/* A broken script in the environment may be the very thing that the agent is to mend, so those are
 * left alone unless the Dockerfile shows that the whole checkout has CRLF. */
static int pack_parts(const struct bf_draft *draft, const char *blobs, struct parts *parts,
                      struct bf_err *err)
{
    BF_FREE char *dockerfile = bf_path_join(draft->folder, "environment/Dockerfile");
    struct bf_mending context = {.line_ends = bf_read_opening(dockerfile).crlf};
    if (pack_part(draft, "environment", blobs, &context, &parts->environment, err) < 0)
        return -1;
    return draft->has_steps ? 0 : pack_scripts(draft, blobs, parts, err);
}

static int set_hash(struct bf_draft *draft, const struct parts *parts, struct bf_err *err)
{
    BF_BUFFER config = {0};
    if (bf_file_read_text(draft->config_path, BF_DOCUMENT_MAX_BYTES, &config, err) < 0)
        return -1;
    const char *texts[] = {bf_buffer_text(&config),
                           draft->task.instruction,
                           draft->task.pre_artifacts,
                           parts->environment,
                           parts->tests,
                           parts->solution};
    draft->task.hash = bf_hash_texts(texts, BF_COUNT(texts));
    return 0;
}

static int place_tests(struct bf_draft *draft, const struct bf_environment *agents,
                       const char *blobs, const char *all_tests, struct bf_err *err)
{
    struct bf_task *task = &draft->task;
    struct bf_image *image = &task->verifier_environment.image;
    if (task->separate_verifier && draft->verifier_source == BF_VERIFIER_ON_AGENT_IMAGE) {
        bf_record_free(&bf_image_shape, image);
        bf_record_copy(&bf_image_shape, &agents->image, image);
        BF_FREE char *dockerfile = bf_path_join(draft->tests_folder, "Dockerfile");
        if (!bf_task_has(draft, dockerfile))
            task->verifier_environment.files = bf_strdup(agents->files);
    }
    if (draft->verifier_source == BF_VERIFIER_HOLDS_TESTS)
        return 0;
    if (draft->verifier_source == BF_VERIFIER_BUILT) {
        image->context = bf_strdup(all_tests);
        return 0;
    }
    if (draft->copied_tests.count == 0 && draft->runnable_tests.count == 0) {
        task->tests = bf_strdup(all_tests);
        return 0;
    }
    struct bf_mending as_built = {.only = &draft->copied_tests, .runnable = &draft->runnable_tests};
    return pack_tests(draft, blobs, as_built, &task->tests, err);
}

static int pack_verifier(struct bf_draft *draft, struct bf_task *whole, const char *blobs,
                         const char *all_tests, struct bf_err *err)
{
    if (place_tests(draft, &whole->environment, blobs, all_tests, err) < 0)
        return -1;
    return bf_task_pack_services(draft, &draft->task.verifier_environment, true, blobs,
                                 &whole->hash, err);
}

/* Moves the step from its draft into the task, whose hash then covers it. */
static int pack_step(struct bf_draft *step, struct bf_task *task, const char *blobs,
                     struct bf_err *err)
{
    BF_AUTO(drop_parts) struct parts parts = {0};
    BF_FREE char *workdir = bf_task_own(step, "workdir");
    BF_FREE char *setup = bf_format("%s/%s/setup.sh", step->folder, workdir);
    struct bf_opening opening = bf_read_opening(setup);
    const struct bf_mending files = {.line_ends = opening.crlf || opening.marked};
    if (pack_part(step, workdir, blobs, &files, &step->task.environment.files, err) < 0 ||
        pack_scripts(step, blobs, &parts, err) < 0 ||
        pack_verifier(step, task, blobs, parts.tests, err) < 0)
        return -1;
    step->task.solution = bf_strdup(step->has_solution ? parts.solution : NULL);
    BF_FREE char *so_far = task->hash;
    const char *texts[] = {so_far, step->task.instruction, step->task.environment.files,
                           parts.tests, parts.solution};
    task->hash = bf_hash_texts(texts, BF_COUNT(texts));
    *BF_APPEND(task->steps, task->step_count) = step->task;
    step->task = (struct bf_task){0};
    return 0;
}

int bf_task_pack(struct bf_draft *draft, const char *home, const char *blobs, struct bf_err *err)
{
    if (draft->config_path == NULL)
        return bf_task_pack_project(draft, home, blobs, err);
    BF_AUTO(drop_parts) struct parts parts = {0};
    if (pack_parts(draft, blobs, &parts, err) < 0 || set_hash(draft, &parts, err) < 0)
        return -1;
    if (draft->builds_environment)
        draft->task.environment.image.context = bf_strdup(parts.environment);
    else if (!bf_task_defines_box(draft, "environment"))
        draft->task.environment.files = bf_strdup(parts.environment);
    if (bf_task_pack_services(draft, &draft->task.environment, draft->builds_environment, blobs,
                              &draft->task.hash, err) < 0)
        return -1;
    if (draft->has_solution)
        draft->task.solution = bf_strdup(parts.solution);
    for (size_t i = 0; i < draft->step_count; i++)
        if (pack_step(&draft->steps[i], &draft->task, blobs, err) < 0)
            return -1;
    return draft->has_steps ? 0 : pack_verifier(draft, &draft->task, blobs, parts.tests, err);
}
