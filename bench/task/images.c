/* Where the agent's and a separate verifier's images come from. */
#include "bench/task/parts.h"

#include "base/files.h"
#include "bench/task/dockerfile.h"

/* A Dockerfile of the task. It has no base if it is absent or faulty. */
struct recipe {
    struct bf_buffer text;
    struct bf_dockerfile dockerfile;
};

static void drop_recipe(struct recipe *recipe)
{
    bf_buffer_free(&recipe->text);
    bf_dockerfile_free(&recipe->dockerfile);
}

static struct recipe read_recipe(struct bf_draft *draft, const char *folder)
{
    struct recipe recipe = {0};
    BF_FREE char *name = bf_path_join(folder, "Dockerfile");
    if (!bf_task_has(draft, name) || bf_task_read_text(draft, name, &recipe.text) < 0)
        return recipe;
    BF_FREE char *context = bf_path_join(draft->folder, folder);
    bf_dockerfile_read(bf_buffer_text(&recipe.text), context, &recipe.dockerfile);
    if (recipe.dockerfile.base == NULL) {
        BF_FREE char *path = bf_path_join(draft->folder, name);
        bf_problems_fault(&draft->problems, path, 0, "has no FROM line; add one");
    }
    return recipe;
}

static void put_tests_in(const struct bf_dockerfile *tests, enum bf_verifier_source source,
                         struct bf_draft *draft)
{
    draft->verifier_source = source;
    bf_replace(&draft->task.verifier_environment.image.name,
               source == BF_VERIFIER_ON_NAMED_IMAGE ? tests->base : NULL);
    if (!bf_strings_has(&tests->copied, "."))
        bf_strings_extend(&draft->copied_tests, &tests->copied);
    bf_strings_extend(&draft->runnable_tests, &tests->runnable);
}

/* --image stands in for the agent's image, and for a verifier's base that is that image or its
 * base. An image that is the verifier's alone is kept, since the tests need what is in it. */
static void choose_for_verifier(const char *override, const char *agent_base,
                                struct bf_draft *draft)
{
    const char *agent_image = draft->task.environment.image.name;
    struct bf_image *image = &draft->task.verifier_environment.image;
    BF_AUTO(drop_recipe) struct recipe recipe = read_recipe(draft, "tests");
    const struct bf_dockerfile *tests = &recipe.dockerfile;
    if (bf_same_image(image->name, agent_image))
        bf_replace(&image->name, NULL);

    if (tests->base == NULL) {
        draft->verifier_source =
            image->name != NULL ? BF_VERIFIER_HOLDS_TESTS : BF_VERIFIER_ON_AGENT_IMAGE;
        return;
    }
    bool on_agent_image = bf_same_image(tests->base, agent_image);
    bool rebased = override != NULL && (on_agent_image || bf_same_image(tests->base, agent_base));
    bool needs_no_build = tests->only_adds_tests && !bf_task_has(draft, "tests/.dockerignore");
    if (rebased)
        bf_replace(&image->name, NULL);

    if (needs_no_build && image->name == NULL) {
        put_tests_in(tests,
                     on_agent_image || rebased ? BF_VERIFIER_ON_AGENT_IMAGE
                                               : BF_VERIFIER_ON_NAMED_IMAGE,
                     draft);
        return;
    }
    draft->verifier_source = BF_VERIFIER_BUILT;
    if (rebased)
        image->dockerfile = bf_dockerfile_rebase(recipe.text.data, tests->base, override);
}

void bf_task_choose_images(const char *override, struct bf_draft *draft)
{
    struct bf_image *image = &draft->task.environment.image;
    BF_AUTO(drop_recipe) struct recipe recipe = read_recipe(draft, "environment");
    if (draft->task.separate_verifier)
        choose_for_verifier(override, recipe.dockerfile.base, draft);

    if (override != NULL)
        bf_replace(&image->name, override);
    else if (bf_task_has(draft, "environment/Dockerfile"))
        draft->builds_environment = true;
    else if (image->name == NULL)
        bf_problems_fault(&draft->problems, draft->config_path, 0,
                          "the task has no image; add environment/Dockerfile, set "
                          "environment.docker_image, or pass --image");
}
