/* A task's [[steps]]. Each is read into a draft of its own, as if it were a task. */
#include "bench/task/parts.h"

#include "base/files.h"
#include "base/text.h"
#include "bench/task/services.h"

#include <math.h>
#include <string.h>

enum { MAX_NAME_BYTES = 255, MAX_THRESHOLDS = 100 };

static bool is_folder_name(const char *name)
{
    BF_FREE char *shown = bf_text_line(name);
    return *name != '\0' && strlen(name) <= MAX_NAME_BYTES && strchr(name, '/') == NULL &&
           !bf_same(name, ".") && !bf_same(name, "..") && bf_same(shown, name);
}

/* NULL after a fault. `taken` has the earlier names, folded. */
static const char *read_name(const struct bf_section *step, struct bf_strings *taken)
{
    const char *name = bf_section_text(step, "name");
    if (name == NULL || !is_folder_name(name)) {
        bf_section_fault(step, "name", "must name a folder in steps/, as in name = \"build\"");
        return NULL;
    }
    BF_FREE char *composed = bf_text_name(name);
    BF_FREE char *folded = bf_text_folded(composed);
    if (bf_strings_has(taken, folded)) {
        bf_section_fault(step, "name", "\"%s\" is also the name of an earlier step; rename one",
                         name);
        return NULL;
    }
    bf_strings_add(taken, folded);
    return name;
}

static cJSON *read_min_reward(const struct bf_section *step)
{
    static const double bound = 1e300;
    const struct bf_node *node = bf_node_get(step->map, "min_reward");
    if (node == NULL)
        return NULL;
    cJSON *least = cJSON_CreateObject();
    if (node->kind != BF_NODE_MAP) {
        bf_json_set_number(least, "reward",
                           bf_section_number(step, "min_reward", -bound, bound, 0));
    } else if (node->count > MAX_THRESHOLDS) {
        bf_section_fault(step, "min_reward", "is past the limit of %d keys", MAX_THRESHOLDS);
    } else {
        struct bf_section table = bf_section_child(step, "min_reward");
        for (const struct bf_node *item = node->items; item < BF_PAST(node->items, node->count);
             item++)
            bf_json_set_number(least, item->key,
                               bf_section_number(&table, item->key, -bound, bound, 0));
    }
    return least;
}

static const char *verifier_image_in(const struct bf_section *parent)
{
    struct bf_section verifier = bf_section_child(parent, "verifier");
    struct bf_section environment = bf_section_child(&verifier, "environment");
    const char *name = bf_section_text(&environment, "docker_image");
    return name != NULL && *name != '\0' ? name : NULL;
}

/* The step's own image or files come first, and then the task's. */
static void find_verifier(const struct bf_section *root, const struct bf_section *section,
                          struct bf_draft *step)
{
    const char *image = verifier_image_in(section);
    if (image == NULL && !bf_task_defines_box(step, step->tests_folder)) {
        image = verifier_image_in(root);
        bf_replace(&step->tests_folder, "tests");
    }
    bf_replace(&step->task.verifier_environment.image.name, image);
}

static void read_files(const struct bf_overrides *overrides, struct bf_draft *step)
{
    static const char *const packed[] = {".", "tests", "solution", "workdir"};
    for (size_t i = 0; i < BF_COUNT(packed); i++) {
        BF_FREE char *name = bf_task_own(step, packed[i]);
        if (bf_task_has(step, name) && bf_task_check_stays_in(step, name, ".") < 0)
            return;
    }
    bf_task_read_part(overrides, step);
    BF_FREE char *setup = bf_task_own(step, "workdir/setup.sh");
    step->task.has_setup_script =
        bf_task_has(step, setup) && bf_task_check_file(step, setup, "") == 0;
}

static void read_step(struct bf_section root, struct bf_section section,
                      const struct bf_overrides *overrides, const struct bf_draft *whole,
                      struct bf_draft *step)
{
    root.problems = section.problems = &step->problems;
    bf_task_read_step_config(&root, &section, overrides, step);
    step->task.min_reward = read_min_reward(&section);
    if (step->task.separate_verifier) {
        find_verifier(&root, &section, step);
        bf_task_read_verifier_compose(overrides, step);
        bf_task_choose_verifier_image(overrides->image, &whole->task, step);
    }
    bf_task_apply_overrides(overrides, &step->task);
    if (bf_task_has(step, step->step_folder))
        read_files(overrides, step);
    else
        bf_section_fault(&section, "name", "\"%s\" has no folder; add %s/instruction.md",
                         step->task.name, step->step_folder);
}

/* A fault in what steps inherit is found once for each. */
static void take_new_problems(struct bf_problems *all, struct bf_problems *more)
{
    for (size_t at = 0; at < more->count; at++) {
        const struct bf_problem *found = &more->items[at];
        bool is_new = true;
        for (size_t i = 0; i < all->count && is_new; i++)
            is_new = !bf_same(all->items[i].text, found->text);
        if (is_new && found->warning)
            bf_problems_warn(all, NULL, 0, "%s", found->text);
        else if (is_new)
            bf_problems_fault(all, NULL, 0, "%s", found->text);
    }
    bf_problems_free(more);
}

void bf_task_read_steps(const struct bf_section *root, const struct bf_overrides *overrides,
                        struct bf_draft *draft)
{
    const struct bf_node *list = bf_section_list(root, "steps");
    draft->has_steps = list->count > 0;
    if (list->count > BF_MAX_TASK_STEPS) {
        bf_section_fault(root, "steps", "is past the limit of %d steps; split the task",
                         BF_MAX_TASK_STEPS);
        return;
    }
    BF_STRINGS taken = {0};
    for (size_t i = 0; i < list->count; i++) {
        struct bf_section section = bf_section_item(root, list, i);
        const char *name = read_name(&section, &taken);
        if (name == NULL)
            continue;
        struct bf_draft *step = BF_APPEND(draft->steps, draft->step_count);
        *step = (struct bf_draft){.task.name = bf_strdup(name),
                                  .folder = bf_strdup(draft->folder),
                                  .config_path = bf_strdup(draft->config_path),
                                  .step_folder = bf_path_join("steps", name),
                                  .tests_folder = bf_format("steps/%s/tests", name),
                                  .step_line = bf_section_line(&section, "name")};
        read_step(*root, section, overrides, draft, step);
        take_new_problems(&draft->problems, &step->problems);
    }
    if (draft->has_steps) {
        draft->task.separate_verifier = false;
        bf_record_free(&bf_environment_shape, &draft->task.verifier_environment);
    }
}

void bf_task_sum_steps(struct bf_draft *draft)
{
    struct bf_task *task = &draft->task;
    if (draft->step_count == 0)
        return;
    task->instruction = bf_strdup(draft->steps[0].task.instruction);
    bf_replace(&task->agent.user, draft->steps[0].task.agent.user);
    task->agent.network = false;
    task->verifier.timeout_seconds = 0;
    task->separate_verifier = draft->has_solution = true;
    double agent_seconds = 0;
    for (size_t i = 0; i < draft->step_count; i++) {
        const struct bf_task *step = &draft->steps[i].task;
        agent_seconds += step->agent.timeout_seconds > 0 ? step->agent.timeout_seconds : INFINITY;
        task->agent.network |= step->agent.network;
        task->verifier.timeout_seconds += step->verifier.timeout_seconds;
        task->separate_verifier &= step->separate_verifier;
        draft->has_solution &= draft->steps[i].has_solution;
    }
    task->agent.timeout_seconds = isfinite(agent_seconds) ? agent_seconds : 0;
}
