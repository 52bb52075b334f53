/* The files that describe a run: tasks, harnesses, experiments and prices. */
#include "fuzz.h"

#include "base/files.h"
#include "base/text.h"
#include "bench/experiment/experiment.h"
#include "bench/experiment/manifest_file.h"
#include "bench/kit/lock.h"
#include "bench/model/prices.h"
#include "bench/run/templates.h"
#include "bench/task/test_copy.h"

#include <stdlib.h>
#include <string.h>

static void put_text(const char *path, const char *text)
{
    fuzz_put(path, text, strlen(text));
}

static bool fuzz_task(const char *input, size_t length)
{
    fuzz_put_parts(input, length,
                   (const char *[]){"task/task.toml", "task/instruction.md", "task/tests/test.sh",
                                    "task/environment/Dockerfile", "task/tests/Dockerfile", NULL});
    BF_DRAFT draft = {0};
    bf_task_load("task", &(struct bf_overrides){.image = length % 2 ? "other:1" : NULL}, &draft);
    if (draft.problems.faults > 0)
        return false;
    assert(draft.task.environment.limits.cpus > 0 && draft.task.verifier.timeout_seconds > 0);
    fuzz_check_record(&bf_task_shape, &draft.task);
    return true;
}

/* task.toml, and a .harborignore in the task's tests and in a step's. */
static bool fuzz_steps(const char *input, size_t length)
{
    static const char *const files[] = {"stepped/tests/test.sh",
                                        "stepped/tests/data/a.log",
                                        "stepped/steps/a/instruction.md",
                                        "stepped/steps/a/tests/b.txt",
                                        "stepped/steps/b/instruction.md",
                                        "stepped/steps/b/workdir/setup.sh",
                                        "stepped/steps/b/solution/solve.sh"};
    for (size_t i = 0; i < BF_COUNT(files); i++)
        put_text(files[i], "true\n");
    fuzz_put_parts(input, length,
                   (const char *[]){"stepped/task.toml", "stepped/tests/.harborignore",
                                    "stepped/steps/a/tests/.harborignore", NULL});
    BF_DRAFT draft = {0};
    bf_task_load("stepped", &(struct bf_overrides){0}, &draft);
    struct bf_err err;
    bool packed = draft.problems.faults == 0 && bf_make_folders("blobs", 0700, &err) == 0 &&
                  bf_task_pack(&draft, "home", "blobs", &err) == 0;
    if (packed)
        fuzz_check_record(&bf_task_shape, &draft.task);
    bf_remove_tree("blobs", &err);
    return packed;
}

/* What the reader accepts, a worker must. */
static bool fuzz_compose(const char *input, size_t length)
{
    put_text("stack/task.toml", "");
    put_text("stack/instruction.md", "Do it.\n");
    put_text("stack/tests/test.sh", "true\n");
    fuzz_put_parts(input, length,
                   (const char *[]){"stack/environment/docker-compose.yaml",
                                    "stack/environment/.env", "stack/environment/Dockerfile",
                                    "stack/environment/base.yaml", "stack/environment/app.env",
                                    NULL});
    BF_STRINGS passed = {0};
    bf_strings_add(&passed, "KEY");
    BF_DRAFT draft = {0};
    bf_task_load("stack", &(struct bf_overrides){.passed = &passed}, &draft);
    struct bf_err err;
    if (draft.problems.faults > 0 || bf_make_folders("blobs", 0700, &err) < 0 ||
        bf_task_pack(&draft, "home", "blobs", &err) < 0)
        return false;
    fuzz_check_record(&bf_task_shape, &draft.task);
    struct bf_template template;
    bf_template_for_agent(&draft.task, &(struct bf_arm){0}, &(struct bf_settings){0}, &template);
    assert(bf_template_check(&template, &err) == 0);
    bf_record_free(&bf_template_shape, &template);
    return true;
}

static char *user_of_any_image(BF_UNUSED void *context, BF_UNUSED const char *image)
{
    return bf_strdup("dev");
}

static bool fuzz_dockerfile(const char *input, BF_UNUSED size_t length)
{
    put_text("context/test.sh", "true\n");
    put_text("context/data/cases", "1\n");
    BF_DOCKERFILE dockerfile = {0};
    bf_dockerfile_read(input, &dockerfile);
    BF_TEST_COPY copy = {0};
    if (bf_test_copy_find(&dockerfile, "context", &copy))
        assert(!bf_dockerfile_needs_buildkit(&dockerfile));
    bool needs_buildkit;
    free(bf_dockerfile_lower(input, &(struct bf_builder){"amd64", .user_of = user_of_any_image},
                             &needs_buildkit));
    assert((dockerfile.first_base == NULL) == (dockerfile.final_base == NULL));
    if (dockerfile.first_base == NULL)
        return false;
    BF_FREE char *same = bf_dockerfile_rebase(&dockerfile, "no such image", "other:1");
    assert(bf_same(same, input) || strstr(input, "such") != NULL);
    /* What --image relies on. */
    BF_FREE char *text = bf_dockerfile_rebase(&dockerfile, dockerfile.first_base, "other:1");
    BF_DOCKERFILE rebased = {0};
    bf_dockerfile_read(text, &rebased);
    assert(bf_same(rebased.first_base, "other:1"));
    return true;
}

static bool fuzz_harness(const char *input, size_t length)
{
    put_text("kit/agent.sh", "true\n");
    fuzz_put_parts(input, length, (const char *[]){"harness.yaml", "base.yaml", NULL});
    BF_HARNESS harness = {0};
    BF_PROBLEMS problems = {0};
    if (fuzz_leads_outside(BF_YAML, "harness.yaml") || fuzz_leads_outside(BF_YAML, "base.yaml") ||
        bf_harness_load("harness.yaml", NULL, &harness, &problems) < 0)
        return false;
    assert(harness.name != NULL && harness.command.count > 0);
    struct bf_arm arm;
    bf_harness_arm(&harness, &arm);
    BF_STRINGS args = {0};
    bf_strings_add(&args, "--flag");
    struct bf_err err;
    bf_harness_add_args(&harness, &args, &arm, &err);
    fuzz_check_record(&bf_arm_shape, &arm);
    bf_record_free(&bf_arm_shape, &arm);
    return true;
}

static bool fuzz_experiment(const char *input, size_t length)
{
    put_text("tasks/one/task.toml", "environment.docker_image = 'debian:12'\n");
    put_text("tasks/one/instruction.md", "Do it.\n");
    put_text("tasks/one/tests/test.sh", "true\n");
    put_text("agent.yaml", "name: agent\napi: openai-chat\ncommand: agent\n");
    fuzz_put("experiment.yaml", input, length);
    if (fuzz_leads_outside(BF_YAML, "experiment.yaml"))
        return false;
    BF_AUTO(bf_arguments_free) struct bf_arguments arguments = {0};
    bf_strings_add(&arguments.words, "experiment.yaml");
    BF_EXPERIMENT experiment = {0};
    bf_experiment_read(&arguments, BF_TO_RUN, &experiment);
    struct bf_err err;
    if (bf_experiment_is_faulty(&experiment) ||
        bf_experiment_finish(&experiment, "home", NULL, &err) < 0)
        return false;
    fuzz_check_record(&bf_manifest_shape, &experiment.manifest);
    return true;
}

static bool fuzz_kit_lock(const char *input, size_t length)
{
    fuzz_put("kit.lock", input, length);
    const struct bf_kit_recipe recipe = {.pypi = (char[]){"a"}, .lock_file = (char[]){"kit.lock"}};
    struct bf_err err;
    BF_JSON *locks = bf_kit_locks_read(&recipe, &err);
    const cJSON *last = bf_kit_locks_find(locks, NULL);
    /* A version becomes part of a path. */
    assert(last == NULL || strchr(bf_json_text(last, "version"), '/') == NULL);
    return last != NULL;
}

/* As `boxfleet run FILE.jsonl` reads an export. */
static bool fuzz_manifest_file(const char *input, size_t length)
{
    fuzz_put("run.jsonl", input, length);
    struct bf_manifest manifest = {0};
    struct bf_err err;
    bool accepted = bf_manifest_file_read("run.jsonl", &manifest, &err) == 0;
    if (accepted)
        fuzz_check_record(&bf_manifest_shape, &manifest);
    bf_record_free(&bf_manifest_shape, &manifest);
    return accepted;
}

/* As --price and as the file of --prices. */
static bool fuzz_prices(const char *input, size_t length)
{
    fuzz_put("prices.json", input, length);
    BF_PRICE price = {0};
    struct bf_err err;
    if (bf_price_parse(input, &price, &err) < 0 &&
        bf_price_look_up("prices.json", "openai/m", true, &price, &err) <= 0)
        return false;
    assert(price.input >= 0 && price.output >= 0 && price.cached >= 0 && price.cache_write >= 0);
    return true;
}

const struct fuzz_target run_targets[] = {{"task", fuzz_task},
                                          {"dockerfile", fuzz_dockerfile},
                                          {"harness", fuzz_harness},
                                          {"experiment", fuzz_experiment},
                                          {"prices", fuzz_prices},
                                          {"compose", fuzz_compose},
                                          {"steps", fuzz_steps},
                                          {"kit_lock", fuzz_kit_lock},
                                          {"manifest_file", fuzz_manifest_file},
                                          {0}};
