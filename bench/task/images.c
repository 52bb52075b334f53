/* Where the agent's and a separate verifier's images come from. */
#include "bench/task/parts.h"

#include "base/files.h"
#include "base/image_name.h"
#include "bench/task/test_copy.h"

#include <string.h>

/* The one that the environment's Compose file chooses, or else the folder's. It has no base if it
 * is absent or faulty. */
static struct bf_dockerfile read_dockerfile(struct bf_draft *draft, const char *folder,
                                            const struct bf_environment *environment)
{
    struct bf_dockerfile dockerfile = {0};
    if (environment->compose.main.image.dockerfile != NULL) {
        bf_dockerfile_read(environment->compose.main.image.dockerfile, &dockerfile);
        return dockerfile;
    }
    BF_BUFFER text = {0};
    BF_FREE char *name = bf_path_join(folder, "Dockerfile");
    if (!bf_task_has(draft, name) || bf_task_read_text(draft, name, &text) < 0)
        return dockerfile;
    bf_dockerfile_read(bf_buffer_text(&text), &dockerfile);
    if (dockerfile.first_base == NULL) {
        BF_FREE char *path = bf_path_join(draft->folder, name);
        bf_problems_fault(&draft->problems, path, 0, "has no FROM line; add one");
    }
    return dockerfile;
}

static int line_of(const struct bf_dockerfile *dockerfile, const struct bf_instruction *instruction)
{
    int line = 1;
    for (size_t i = 0; i < instruction->start; i++)
        line += dockerfile->text[i] == '\n';
    return line;
}

/* Reports the plainly named sources that are missing, as after an incomplete checkout. Anything
 * that takes the builder to work out is left to the builder. */
static void check_copy(const struct bf_dockerfile *dockerfile, const struct bf_instruction *copy,
                       const char *folder, struct bf_draft *draft)
{
    if (copy->flags.count > 0 || strpbrk(copy->arguments, "$\"'`\\<*?[") != NULL)
        return;
    BF_STRINGS words = {0};
    bf_instruction_words(copy, &words);
    for (size_t i = 0; i + 1 < words.count; i++) {
        BF_FREE char *source = bf_format("%s/%s", folder, words.items[i]);
        if (strstr(source, "..") != NULL || bf_task_has(draft, source))
            continue;
        BF_FREE char *path = bf_format("%s/%s/Dockerfile", draft->folder, folder);
        bf_problems_fault(
            &draft->problems, path, line_of(dockerfile, copy),
            "COPY needs %s, which is missing; restore it, or remove it from this line", source);
    }
}

/* For a Dockerfile that is sure to be built. A builder may skip all stages but the last. */
static void check_copies(const struct bf_dockerfile *dockerfile, const char *folder,
                         struct bf_draft *draft)
{
    size_t first = dockerfile->count;
    while (first > 0 && !bf_instruction_is(&dockerfile->instructions[first - 1], "FROM"))
        first--;
    for (size_t i = first; i < dockerfile->count; i++)
        if (bf_instruction_is(&dockerfile->instructions[i], "COPY"))
            check_copy(dockerfile, &dockerfile->instructions[i], folder, draft);
}

/* On the image `base`, or on the agent's if that is NULL. */
static void put_tests_in(const struct bf_test_copy *tests, const char *base, struct bf_draft *draft)
{
    draft->verifier_source = base != NULL ? BF_VERIFIER_ON_NAMED_IMAGE : BF_VERIFIER_ON_AGENT_IMAGE;
    bf_replace(&draft->task.verifier_environment.image.name, base);
    if (!bf_strings_has(&tests->copied, "."))
        bf_strings_extend(&draft->copied_tests, &tests->copied);
    bf_strings_extend(&draft->runnable_tests, &tests->runnable);
}

/* --image stands in for the agent's image, and for a verifier's base that is that image or its
 * base. An image that is the verifier's alone is kept, since the tests need what is in it. */
static void choose_for_verifier(const char *override, const char *agent_image,
                                const char *agent_base, struct bf_draft *draft)
{
    struct bf_image *image = &draft->task.verifier_environment.image;
    BF_DOCKERFILE tests =
        read_dockerfile(draft, draft->tests_folder, &draft->task.verifier_environment);
    const char *chosen = draft->task.verifier_environment.compose.main.image.dockerfile;
    const char *base = tests.first_base;
    draft->image_holds_tests =
        image->name != NULL || bf_task_defines_box(draft, draft->tests_folder);
    if (bf_same_image(image->name, agent_image))
        bf_replace(&image->name, NULL);

    if (base == NULL) {
        draft->verifier_source =
            image->name != NULL ? BF_VERIFIER_HOLDS_TESTS : BF_VERIFIER_ON_AGENT_IMAGE;
        return;
    }
    bool on_agent_image = bf_same_image(base, agent_image);
    bool rebased = override != NULL && (on_agent_image || bf_same_image(base, agent_base));
    BF_FREE char *context = bf_path_join(draft->folder, draft->tests_folder);
    BF_FREE char *dockerignore = bf_path_join(draft->tests_folder, ".dockerignore");
    BF_TEST_COPY copy = {0};
    bool needs_no_build = chosen == NULL && bf_test_copy_find(&tests, context, &copy) &&
                          !bf_task_has(draft, dockerignore);
    if (rebased)
        bf_replace(&image->name, NULL);

    if (needs_no_build && image->name == NULL) {
        put_tests_in(&copy, on_agent_image || rebased ? NULL : base, draft);
        return;
    }
    if (chosen == NULL && image->name == NULL)
        check_copies(&tests, draft->tests_folder, draft);
    draft->verifier_source = BF_VERIFIER_BUILT;
    image->dockerfile = rebased ? bf_dockerfile_rebase(&tests, base, override) : bf_strdup(chosen);
}

void bf_task_choose_verifier_image(const char *override, const struct bf_task *whole,
                                   struct bf_draft *step)
{
    BF_DOCKERFILE environment = read_dockerfile(step, "environment", &whole->environment);
    choose_for_verifier(override, whole->environment.image.name, environment.first_base, step);
}

void bf_task_choose_images(const char *override, struct bf_draft *draft)
{
    struct bf_image *image = &draft->task.environment.image;
    BF_DOCKERFILE environment = read_dockerfile(draft, "environment", &draft->task.environment);
    const char *chosen = draft->task.environment.compose.main.image.dockerfile;
    if (draft->task.separate_verifier)
        choose_for_verifier(override, image->name, environment.first_base, draft);

    draft->builds_environment =
        override == NULL && (chosen != NULL || bf_task_has(draft, "environment/Dockerfile"));
    if (draft->builds_environment && chosen == NULL && image->name == NULL)
        check_copies(&environment, "environment", draft);
    if (override != NULL)
        bf_replace(&image->name, override);
    else if (draft->builds_environment)
        image->dockerfile = bf_strdup(chosen);
    else if (image->name == NULL)
        bf_problems_fault(&draft->problems, draft->config_path, 0,
                          "the task has no image; add environment/Dockerfile, set "
                          "environment.docker_image, or pass --image");
}
