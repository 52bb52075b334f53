#include "base/log.h"
#include "base/text.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/run/follow.h"
#include "cli/run/launch.h"
#include "cli/run/leaks.h"

#include <math.h>
#include <stdio.h>

static const struct bf_option options[] = {
    {.name = "oracle",
     .help = "run each task to check that its solution passes, that doing nothing fails, and that "
             "the image does not leak the solution"},
    {0},
};

static size_t count_sound(const struct bf_experiment *experiment)
{
    size_t sound = 0;
    for (size_t i = 0; i < experiment->draft_count; i++)
        sound += experiment->drafts[i].problems.faults == 0;
    return sound;
}

static void judge_trial(void *context, const struct bf_trial *trial)
{
    struct bf_draft *draft = bf_experiment_draft(context, trial->task);
    bool oracle = bf_same(trial->arm, "oracle");
    bool as_it_should = oracle ? trial->outcome == BF_PASS : trial->outcome == BF_FAIL;
    if (draft == NULL || as_it_should)
        return;
    const char *what = trial->outcome == BF_PASS   ? "passes"
                       : trial->outcome == BF_FAIL ? "fails"
                                                   : "gets neither a pass nor a fail";
    const char *log = trial->outcome == BF_PASS || trial->outcome == BF_FAIL ? " --verifier" : "";
    BF_FREE char *why = trial->reason == NULL ? bf_strdup("")
                        : trial->detail == NULL
                            ? bf_format(" (%s)", trial->reason)
                            : bf_format(" (%s: %s)", trial->reason, trial->detail);
    bf_problems_fault(&draft->problems, draft->folder, 0, "%s %s%s; see `boxfleet logs %s%s`",
                      oracle ? "the solution (oracle)" : "doing nothing (nop)", what, why,
                      trial->id, log);
}

/* The run is kept only where its logs explain a fault. */
static int prove(const struct bf_arguments *arguments, struct bf_experiment *experiment,
                 struct bf_err *err)
{
    if (count_sound(experiment) == 0)
        return 0;
    BF_CLIENT *client = bf_launch_connect(arguments, experiment, err);
    if (client == NULL)
        return -1;
    if (count_sound(experiment) == 0)
        return 0;
    experiment->skip_broken = true;
    experiment->manifest.settings.repeats = 1;
    experiment->manifest.settings.sample = 0;
    experiment->manifest.settings.stop_when_decided = false;
    experiment->manifest.settings.race = false;
    bf_replace(&experiment->manifest.name, NULL);
    if (bf_launch_submit(arguments, client, experiment, err) < 0)
        return -1;
    const char *name = experiment->manifest.name;
    if (bf_runs_follow(client, name, err) < 0 ||
        bf_runs_trials(client, name, judge_trial, experiment, err) < 0 ||
        bf_find_leaks(client, experiment, err) < 0)
        return -1;
    if (count_sound(experiment) < experiment->manifest.task_count)
        return 0;
    if (bf_runs_remove(client, name, err) < 0)
        bf_log(BF_WARNING, "the run %s was not removed: %s", name, err->msg);
    return 0;
}

static cJSON *texts_of(const struct bf_problems *problems, bool warnings)
{
    cJSON *texts = cJSON_CreateArray();
    for (size_t i = 0; i < problems->count; i++) {
        if (problems->items[i].warning == warnings)
            cJSON_AddItemToArray(texts, cJSON_CreateString(problems->items[i].text));
    }
    return texts;
}

static void set_if_known(cJSON *json, const char *key, double number)
{
    bf_json_set_number(json, key, number > 0 ? number : NAN);
}

static cJSON *draft_json(const struct bf_draft *draft)
{
    const struct bf_task *task = &draft->task;
    cJSON *json = cJSON_CreateObject();
    bf_json_set_text(json, "name", task->name);
    bf_json_set_flag(json, "ok", draft->problems.faults == 0);
    bf_json_set(json, "problems", texts_of(&draft->problems, false));
    bf_json_set(json, "warnings", texts_of(&draft->problems, true));
    bf_json_set_flag(json, "leaks", draft->leaks);
    set_if_known(json, "cpus", task->environment.limits.cpus);
    set_if_known(json, "memory_bytes", (double)task->environment.limits.memory_bytes);
    set_if_known(json, "agent_timeout", task->agent.timeout_seconds);
    set_if_known(json, "verifier_timeout", task->verifier.timeout_seconds);
    bf_json_set(json, "network",
                draft->config_read ? cJSON_CreateBool(task->agent.network) : cJSON_CreateNull());
    bf_json_set(json, "separate_verifier",
                draft->config_read ? cJSON_CreateBool(task->separate_verifier)
                                   : cJSON_CreateNull());
    bf_json_set_text(json, "image", task->environment.image.name);
    return json;
}

static void print_json(const struct bf_experiment *experiment)
{
    BF_JSON *json = cJSON_CreateObject();
    cJSON *tasks = bf_json_set(json, "tasks", cJSON_CreateArray());
    for (size_t i = 0; i < experiment->draft_count; i++)
        cJSON_AddItemToArray(tasks, draft_json(&experiment->drafts[i]));
    bf_cli_print_json(json);
}

static void print_text(const struct bf_experiment *experiment, bool proved)
{
    for (size_t i = 0; i < experiment->draft_count; i++) {
        const struct bf_draft *draft = &experiment->drafts[i];
        BF_FREE char *name = bf_text_line(draft->task.name);
        printf("%-6s  %s\n", draft->problems.faults == 0 ? "ok" : "FAULTY", name);
        for (size_t j = 0; j < draft->problems.count; j++) {
            BF_FREE char *text = bf_text_line(draft->problems.items[j].text);
            printf("        %s%s\n", draft->problems.items[j].warning ? "warning: " : "", text);
        }
    }
    size_t count = experiment->draft_count, sound = count_sound(experiment);
    printf("%zu of %zu task%s ok%s\n", sound, count, bf_plural(count),
           proved && sound > 0 ? ": the solution passes, and doing nothing fails" : "");
    size_t leaking = 0;
    for (size_t i = 0; i < count; i++)
        leaking += experiment->drafts[i].leaks;
    if (leaking > 0)
        printf("But in %zu of them, an agent may be able to find the solution; see the warnings\n",
               leaking);
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    bool oracle = bf_arguments_has(arguments, "oracle");
    BF_EXPERIMENT experiment = {0};
    bf_experiment_read(arguments, oracle ? BF_TO_PROVE : BF_TO_CHECK, &experiment);
    if (!oracle)
        bf_launch_estimate_fit(arguments, &experiment, true);
    if (bf_problems_show(&experiment.problems, err) < 0 ||
        (oracle && prove(arguments, &experiment, err) < 0))
        return -1;
    if (bf_cli_wants_json(arguments))
        print_json(&experiment);
    else
        print_text(&experiment, oracle);
    return count_sound(&experiment) == experiment.draft_count ? BF_EXIT_DONE : BF_EXIT_LOOK;
}

const struct bf_command bf_command_check = {
    .name = "check",
    .topic = BF_TOPIC_RUNS,
    .usage = "TASKS... [--oracle] [options]",
    .summary = "find errors in tasks before you run them",
    .details =
        "Lists every error with its file and line, and exits with 1 if there is any. Without\n"
        "--oracle it only reads files: it needs no Docker, and pulls and builds nothing.",
    .examples = "boxfleet check tasks/\n"
                "boxfleet check tasks/ --oracle --task 'django-*' --memory 4g",
    .options = {options, bf_task_options},
    .min_words = 1,
    .max_words = BF_ANY_WORDS,
    .run = run,
};
