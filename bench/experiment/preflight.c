#include "bench/experiment/preflight.h"

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "bench/run/agent.h"
#include "bench/run/layout.h"
#include "bench/run/order.h"
#include "bench/run/template_parts.h"
#include "bench/run/templates.h"
#include "bench/secrets/secrets.h"

#include <math.h>

enum {
    MAX_IMAGES = 3,
    MAX_VERIFIER_IMAGES = 32,
    VERIFY_SECONDS = 120,
    MAX_MEMORY_BYTES = 512 * 1024 * 1024
};

/* For the template that was added last. Returns the job's tag. */
static cJSON *add_job(const char *about, const struct bf_task *task, const cJSON *labels,
                      struct bf_submission *submission)
{
    size_t index = submission->job_count;
    struct bf_job *job = BF_APPEND(submission->jobs, submission->job_count);
    *job = (struct bf_job){.id = bf_format("%s-%zu", submission->group, index),
                           .template = (int64_t)index,
                           .order = (int64_t)index,
                           .labels = cJSON_Duplicate(labels, true)};
    bf_map_set(&job->tag, "about", about);
    bf_map_set(&job->tag, "task", task->name);
    return job->tag;
}

/* With no job before it, the verifier gets no changes. */
static void add_verify_job(const struct bf_task *task, const struct bf_settings *settings,
                           struct bf_submission *submission)
{
    struct bf_task hurried = *task;
    hurried.verifier.timeout_seconds = fmin(task->verifier.timeout_seconds, VERIFY_SECONDS);
    bf_template_for_verifier(&hurried, settings,
                             BF_APPEND(submission->templates, submission->template_count));
    add_job("a preflight run of --verify", task, settings->labels, submission);
}

static void add_kit_job(const struct bf_task *task, const struct bf_arm *arm,
                        const struct bf_settings *settings, struct bf_submission *submission)
{
    struct bf_template *template = BF_APPEND(submission->templates, submission->template_count);
    bf_template_start(task, &task->environment, template);
    bf_strings_extend(&template->allow, &settings->allow);
    template->entrypoint = false;
    bf_strings_free(&template->limits.cap_drop);
    template->limits.cpus = fmin(template->limits.cpus, 1);
    template->limits.gpus = 0;
    if (template->limits.memory_bytes > MAX_MEMORY_BYTES)
        template->limits.memory_bytes = MAX_MEMORY_BYTES;
    bf_template_add_logs(template);
    bf_template_add_environment_files(&task->environment, template);
    if (task->step_count > 0)
        bf_template_add_workdir(task->steps[0].environment.files, template);
    /* A user or a folder that the image lacks is the task's fault, so the job ends before the kit.
     */
    struct bf_step *step = bf_template_add_run(template, "task-probe", task->agent.user);
    bf_strings_add(&step->argv, "sh");
    step->probe = step->required = true;
    bf_agent_prepare(arm, task->instruction, task->agent.user, template);
    bf_secrets_add_if_set(&task->environment.env, submission->secrets);
    bf_secrets_add_if_set(&arm->env, submission->secrets);
    bf_json_set_text(add_job("a kit's probe", task, settings->labels, submission), "arm",
                     arm->name);
}

/* Returns the job's tag, or NULL if the image is in `tried` or that is full. */
static cJSON *add_image_job(const struct bf_task *task, const struct bf_image *image,
                            const struct bf_image *base, const struct bf_settings *settings,
                            struct bf_strings *tried, struct bf_submission *submission)
{
    BF_FREE char *text = bf_record_print(&bf_image_shape, image);
    if (tried->count == MAX_VERIFIER_IMAGES || bf_strings_has(tried, text))
        return NULL;
    bf_strings_add(tried, text);
    struct bf_template *template = BF_APPEND(submission->templates, submission->template_count);
    bf_record_copy(&bf_image_shape, image, &template->image);
    bf_record_copy(&bf_image_shape, base, &template->base_image);
    template->limits = (struct bf_limits){.cpus = 0.1, .memory_bytes = 64 * BF_MIB};
    bf_strings_extend(&template->allow, &settings->allow);
    bf_template_add_logs(template);
    cJSON *tag = add_job("a verifier's image", task, settings->labels, submission);
    bf_json_set_text(tag, "image", "verifier");
    return tag;
}

static bool verifier_has_own_image(const struct bf_task *task, const struct bf_task *part)
{
    if (!part->separate_verifier || part->verify != NULL)
        return false;
    BF_FREE char *agents = bf_record_print(&bf_image_shape, &task->environment.image);
    BF_FREE char *own = bf_record_print(&bf_image_shape, &part->verifier_environment.image);
    return !bf_same(agents, own);
}

/* The agent's own image and sidecars need no try, since its box does not start without them. */
static void add_image_jobs(const struct bf_task *task, const struct bf_settings *settings,
                           struct bf_strings *tried, struct bf_submission *submission)
{
    const struct bf_task *part;
    for (size_t i = 0; (part = bf_task_part(task, i)) != NULL; i++) {
        if (verifier_has_own_image(task, part)) {
            struct bf_template box;
            bf_template_for_verifier(part, settings, &box);
            add_image_job(task, &box.image, &box.base_image, settings, tried, submission);
            bf_record_free(&bf_template_shape, &box);
        }
        const struct bf_compose *compose = &part->verifier_environment.compose;
        for (size_t k = 0; k < compose->sidecar_count; k++) {
            const struct bf_sidecar *sidecar = &compose->sidecars[k];
            cJSON *tag = add_image_job(task, &sidecar->image, &sidecar->base_image, settings, tried,
                                       submission);
            if (tag != NULL)
                bf_json_set_text(tag, "sidecar", sidecar->name);
        }
    }
}

bool bf_preflight_tries_images(const struct bf_manifest *manifest)
{
    bool pays = false;
    for (size_t i = 0; i < manifest->arm_count; i++)
        pays |= manifest->arms[i].api != NULL;
    const struct bf_task *part;
    for (size_t i = 0; pays && i < manifest->task_count; i++)
        for (size_t k = 0; (part = bf_task_part(&manifest->tasks[i], k)) != NULL; k++)
            if (part->verifier_environment.compose.sidecar_count > 0 ||
                verifier_has_own_image(&manifest->tasks[i], part))
                return true;
    return false;
}

bool bf_preflight_tries(const struct bf_arm *arm)
{
    return arm->probe.count > 0 || arm->file_count > 0;
}

void bf_preflight_plan(const struct bf_manifest *manifest, struct bf_submission *submission)
{
    BF_FREE struct bf_slot *slots = NULL;
    size_t count = bf_order_draw(manifest, &slots);
    BF_STRINGS images = {0};
    for (size_t i = 0; i < count && images.count < MAX_IMAGES; i++) {
        const struct bf_task *task = &manifest->tasks[slots[i].task];
        BF_JSON *json = bf_record_json(&bf_image_shape, &task->environment.image);
        BF_FREE char *image = bf_json_print(json);
        if (bf_strings_has(&images, image))
            continue;
        bf_strings_add(&images, image);
        for (size_t arm = 0; arm < manifest->arm_count; arm++)
            if (bf_preflight_tries(&manifest->arms[arm]))
                add_kit_job(task, &manifest->arms[arm], &manifest->settings, submission);
    }
    BF_FREE bool *tried = bf_calloc(manifest->task_count, sizeof *tried);
    bool tries_images = bf_preflight_tries_images(manifest);
    BF_STRINGS of_verifiers = {0};
    for (size_t i = 0; i < count; i++) {
        const struct bf_task *task = &manifest->tasks[slots[i].task];
        if (task->verify != NULL && !tried[slots[i].task])
            add_verify_job(task, &manifest->settings, submission);
        if (tries_images && !tried[slots[i].task])
            add_image_jobs(task, &manifest->settings, &of_verifiers, submission);
        tried[slots[i].task] = true;
    }
}

/* A want of time or memory may be due to our small limits, and so proves nothing. */
static bool ended_badly(const struct bf_step_result *step)
{
    return step->oom_kills == 0 && (step->end == BF_END_CANNOT_START ||
                                    (step->end == BF_END_EXITED && step->exit_code != 0));
}

static char *say_how(const struct bf_step_result *step)
{
    return step->end == BF_END_EXITED
               ? bf_format("exited with %d", (int)step->exit_code)
               : bf_format("cannot start: %s", step->detail != NULL ? step->detail : "");
}

static int judge_kit(const struct bf_step_result *step, const cJSON *tag, const char *image,
                     struct bf_err *err)
{
    if (!ended_badly(step))
        return 0;
    if (bf_same(step->name, BF_STEP_ARM_FILES))
        return bf_fail(err, BF_EINPUT,
                       "the files of the arm %s cannot be put into the task %s, so no trial was "
                       "started",
                       bf_json_text(tag, "arm"), bf_json_text(tag, "task"));
    BF_FREE char *how = say_how(step);
    return bf_fail(err, BF_EINPUT,
                   "the kit of %s cannot run on the image %s of task %s (is it musl, or another "
                   "architecture?): its probe %s. Use another image, or leave out that task or "
                   "that harness; no trial was started",
                   bf_json_text(tag, "arm"), image != NULL ? image : "(built)",
                   bf_json_text(tag, "task"), how);
}

static int judge_verify(const struct bf_step_result *step, const char *task, struct bf_err *err)
{
    if (step->end == BF_END_TIMEOUT)
        bf_log(BF_INFO, "--verify had not ended on the untouched %s after %s; continuing", task,
               bf_show_duration(step->seconds).text);
    if (step->end == BF_END_EXITED && step->exit_code == 0)
        bf_log(BF_WARNING,
               "--verify already passes on the untouched %s, so an agent that does nothing passes "
               "too; give a command that fails until the work is done",
               task);
    /* 126 and 127 are a shell's way to say that it could not execute something. */
    if (!ended_badly(step) ||
        (step->end == BF_END_EXITED && step->exit_code != 126 && step->exit_code != 127))
        return 0;
    BF_FREE char *how = say_how(step);
    return bf_fail(err, BF_EINPUT,
                   "--verify cannot start on the untouched %s: it %s. Fix the command, or install "
                   "its program with --setup or --image. If the agent is to make that program, "
                   "write `test -x ./PROGRAM && ./PROGRAM`. No trial was started",
                   task, how);
}

const char *bf_preflight_step(const struct bf_job *job, const struct bf_result *result)
{
    if (bf_result_step(result, BF_STEP_ARM_FILES) != NULL)
        return BF_STEP_ARM_FILES;
    return bf_json_text(job->tag, "arm") != NULL ? BF_STEP_KIT_PROBE : BF_STEP_VERIFIER;
}

int bf_preflight_judge(const struct bf_submission *submission, const struct bf_job *job,
                       const struct bf_result *result, struct bf_err *err)
{
    const char *sidecar = bf_json_text(job->tag, "sidecar");
    if (sidecar != NULL && result->fault.kind == BF_FAULT_IMAGE)
        return bf_fail(err, BF_EINPUT,
                       "the verifier of %s has no image for its sidecar %s: %s. Correct its "
                       "docker-compose.yaml, or leave the task out with --exclude-task; no trial "
                       "was started",
                       bf_json_text(job->tag, "task"), sidecar,
                       result->fault.evidence != NULL ? result->fault.evidence : "");
    if (bf_json_text(job->tag, "image") != NULL && result->fault.kind == BF_FAULT_IMAGE)
        return bf_fail(
            err, BF_EINPUT,
            "cannot get the image for the verifier of %s: %s. Fix the image, or skip the "
            "task with --exclude-task. No trial was started",
            bf_json_text(job->tag, "task"),
            result->fault.evidence != NULL ? result->fault.evidence : "");
    const struct bf_step_result *step = bf_result_step(result, bf_preflight_step(job, result));
    if (result->fault.kind != BF_FAULT_NONE || step == NULL)
        return 0;
    return bf_json_text(job->tag, "arm") != NULL
               ? judge_kit(step, job->tag, submission->templates[job->template].image.name, err)
               : judge_verify(step, bf_json_text(job->tag, "task"), err);
}
