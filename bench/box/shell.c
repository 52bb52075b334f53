#include "bench/box/shell.h"

#include "base/text.h"
#include "bench/run/agent.h"
#include "bench/run/reward.h"
#include "bench/run/services.h"
#include "bench/run/template_parts.h"
#include "bench/run/templates.h"

#include <math.h>
#include <string.h>

bool bf_names_test_script(const struct bf_strings *command)
{
    for (size_t i = 0; i < command->count; i++)
        if (strstr(command->items[i], BF_TEST_SCRIPT) != NULL)
            return true;
    return false;
}

static const char *kept_blob(const struct bf_trial *trial, const char *name)
{
    return bf_json_text(bf_json_get(trial->files, name), "blob");
}

/* The blob that was the output of this step of the agent's box, or NULL. */
static const char *agents_output(const struct bf_shell_request *shell, const char *step)
{
    if (bf_same(step, BF_STEP_CHANGES))
        return kept_blob(shell->trial, "changes");
    if (bf_same(step, BF_STEP_ARTIFACTS))
        return kept_blob(shell->trial, "artifacts/logs/artifacts");
    struct bf_tag tag = {0};
    bf_tag_artifacts(shell->task, &tag);
    const char *blob = NULL;
    for (size_t i = 0; i < tag.artifact_count; i++) {
        BF_FREE char *collector = bf_format(BF_STEP_ARTIFACT, i);
        BF_FREE char *name = bf_format("artifacts/%s", tag.artifacts[i].path);
        if (bf_same(step, collector))
            blob = kept_blob(shell->trial, name);
    }
    bf_record_free(&bf_tag_shape, &tag);
    return blob;
}

/* Returns the verifier's step, without its command. */
static struct bf_step *make_verifiers_box(const struct bf_shell_request *shell,
                                          struct bf_template *out)
{
    struct bf_settings settings = shell->manifest->settings;
    settings.max_cost_usd = 0; /* a judge that it calls cannot draw on the run's meter */
    if (shell->task->separate_verifier) {
        bf_template_for_verifier(shell->task, &settings, out);
    } else {
        bf_template_for_shared_verifier(shell->task, shell->workdir_files, &settings, out);
    }
    for (struct bf_step *put = out->steps; put < BF_PAST(out->steps, out->step_count); put++)
        if (put->input != NULL)
            put->blob = bf_strdup(agents_output(shell, put->input));

    struct bf_step *step = &out->steps[bf_template_find_step(out, BF_STEP_VERIFIER)];
    bf_strings_free(&step->argv);
    bf_replace(&step->shell, NULL);
    /* A verifier that ran out of time must do so again, but a person may stay. */
    if (shell->command->count != 1 || !bf_same(shell->command->items[0], BF_TEST_SCRIPT))
        step->timeout_seconds = 0;
    return step;
}

/* Here the script would also grade work that never reached its own box, such as what was not
 * committed. */
static void replace_test_script(const struct bf_trial *trial, struct bf_template *template)
{
    struct bf_step *step = bf_template_add_run(template, "no-grading", "0");
    step->shell = bf_strdup("printf '%s\\n' '#!/bin/sh' 'echo \"'\"$NOTICE\"'\" >&2' 'exit 2' "
                            "> " BF_TEST_SCRIPT);
    BF_FREE char *notice = bf_format(
        "This task is graded in a box of its own. Open that: boxfleet shell %s --verifier",
        trial->id);
    bf_map_set(&step->env, "NOTICE", notice);
}

/* Returns the user's step, without its command. */
static struct bf_step *make_agents_box(const struct bf_shell_request *shell,
                                       struct bf_template *out)
{
    const struct bf_manifest *manifest = shell->manifest;
    const struct bf_task *task = shell->task;
    bf_template_start(task, &task->environment, out);
    bf_strings_extend(&out->allow, &manifest->settings.allow);
    bf_template_add_services(task, &manifest->settings, out);
    bf_template_add_logs(out);
    bf_template_add_environment_files(&task->environment, out);
    bf_template_add_workdir(shell->workdir_files, out);
    struct bf_arm only_kit = {0}; /* a shell must open even where the kit's probe fails */
    for (size_t i = 0; i < manifest->arm_count; i++)
        if (bf_same(manifest->arms[i].name, shell->trial->arm))
            only_kit.kit = manifest->arms[i].kit;
    bf_agent_prepare(&only_kit, task->instruction, NULL, out);
    if (task->tests != NULL)
        bf_template_add_put(out, "tests", "/tests")->blob = bf_strdup(task->tests);
    if (task->tests != NULL && task->separate_verifier)
        replace_test_script(shell->trial, out);
    const char *changes = agents_output(shell, BF_STEP_CHANGES);
    if (changes != NULL) {
        struct bf_step *put = bf_template_add_put(out, BF_STEP_CHANGES, ".");
        put->blob = bf_strdup(changes);
        put->changes = true;
    }
    bf_agent_add_step("shell", &(struct bf_strings){0}, &task->agent.env, task->agent.user, out)
        ->network = task->agent.network;
    bf_template_add_rewards(out);
    return &out->steps[bf_template_find_step(out, "shell")];
}

void bf_template_for_shell(const struct bf_shell_request *shell, struct bf_template *out)
{
    struct bf_step *step =
        shell->as_verifier ? make_verifiers_box(shell, out) : make_agents_box(shell, out);
    bf_strings_extend(&step->argv, shell->command);
    if (step->argv.count == 0)
        step->shell = bf_strdup("exec \"${BASH:-sh}\"");
    if (shell->user != NULL)
        bf_replace(&step->user, shell->user);
    step->network |= shell->network;
    step->attach = true;
}

char *bf_shell_other_reward(const struct bf_shell_request *shell, const struct bf_result *box)
{
    const struct bf_trial *trial = shell->trial;
    struct bf_reward reward =
        bf_reward_read(bf_json_text(box->texts, BF_STEP_VERIFIER_LOGS "/reward.txt"),
                       bf_json_text(box->texts, BF_STEP_VERIFIER_LOGS "/reward.json"),
                       shell->manifest->settings.reward_key, true);
    cJSON_Delete(reward.all);
    if (reward.state != BF_REWARD_GIVEN || reward.value == trial->reward ||
        shell->task->verify != NULL)
        return NULL;
    BF_FREE char *then = isnan(trial->reward)
                             ? bf_format("none (%s)", trial->reason != NULL ? trial->reason : "?")
                             : bf_format("%g", trial->reward);
    return bf_format("The reward here is %g, but the trial's was %s. %s", reward.value, then,
                     shell->task->separate_verifier
                         ? "Unless you changed something, the verifier is not deterministic."
                         : "Its verifier shared the agent's box, of which only the working "
                           "directory and the artifacts were kept: no commits, processes or other "
                           "files.");
}
