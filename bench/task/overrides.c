#include "bench/task/parts.h"

#include "base/image_name.h"
#include "base/text.h"
#include "proto/gpus.h"

static int set_memory(struct bf_overrides *overrides, const char *value, struct bf_err *err)
{
    int64_t bytes;
    if (bf_parse_size(value, &bytes, err) < 0)
        return -1;
    if (bytes < 6 * BF_MIB)
        return bf_fail(err, BF_EINPUT,
                       "%s is below Docker's minimum of 6m; give a unit, as in 512m",
                       bf_show_size(bytes).text);
    overrides->memory_bytes = bytes;
    return 0;
}

static int set_timeout(struct bf_overrides *overrides, const char *value, struct bf_err *err)
{
    if (bf_parse_duration(value, &overrides->timeout_seconds, err) < 0)
        return -1;
    if (overrides->timeout_seconds <= 0)
        return bf_fail(err, BF_EINPUT, "the agent would have no time; give one such as 30m");
    return 0;
}

bool bf_is_override(const char *flag)
{
    return bf_same(flag, "image") || bf_same(flag, "build") || bf_same(flag, "cpus") ||
           bf_same(flag, "memory") || bf_same(flag, "gpus") || bf_same(flag, "gpu-types") ||
           bf_same(flag, "timeout") || bf_same(flag, "timeout-multiplier");
}

int bf_overrides_set(struct bf_overrides *overrides, const char *flag, const char *value,
                     struct bf_err *err)
{
    overrides->build |= bf_same(flag, "build");
    if (overrides->build && (overrides->image != NULL || bf_same(flag, "image")))
        return bf_fail(err, BF_EINPUT, "--build and --image both choose the image; give only one");
    if (bf_same(flag, "build"))
        return 0;
    if (bf_same(flag, "cpus"))
        return bf_parse_number(value, 0.01, 1e6, &overrides->cpus, err);
    if (bf_same(flag, "memory"))
        return set_memory(overrides, value, err);
    if (bf_same(flag, "gpus")) {
        overrides->sets_gpus = true;
        return bf_parse_integer(value, 0, BF_MAX_GPUS, &overrides->gpus, err);
    }
    if (bf_same(flag, "gpu-types")) {
        overrides->gpu_types = value;
        return 0;
    }
    if (bf_same(flag, "timeout"))
        return set_timeout(overrides, value, err);
    if (bf_same(flag, "timeout-multiplier"))
        return bf_parse_number(value, 0.001, 1000, &overrides->multiplier, err);
    if (!bf_same(flag, "image"))
        return bf_fail(err, BF_EINPUT, "--%s overrides nothing", flag);
    if (!bf_is_image_name(value))
        return bf_fail(err, BF_EINPUT,
                       "\"%s\" is not a valid image name; write one such as debian:12", value);
    overrides->image = value;
    return 0;
}

int bf_overrides_of(const struct bf_manifest *manifest, struct bf_overrides *out,
                    struct bf_err *err)
{
    *out = (struct bf_overrides){.passed = &manifest->settings.env};
    for (size_t i = 0; i < manifest->arm_count; i++)
        out->needs_solution |= manifest->arms[i].oracle;
    const cJSON *given;
    cJSON_ArrayForEach(given, manifest->settings.overrides) {
        if (cJSON_IsString(given) &&
            bf_overrides_set(out, given->string, given->valuestring, err) < 0)
            return bf_wrap(err, "the run's --%s", given->string);
    }
    return 0;
}

static void override_environment(const struct bf_overrides *overrides, double multiplier,
                                 struct bf_environment *environment)
{
    if (overrides->cpus > 0)
        environment->limits.cpus = overrides->cpus;
    if (overrides->memory_bytes > 0)
        environment->limits.memory_bytes = overrides->memory_bytes;
    if (overrides->sets_gpus)
        environment->limits.gpus = overrides->gpus;
    if (overrides->gpu_types != NULL)
        bf_gpus_set_types(overrides->gpu_types, &environment->limits.gpu_types);
    environment->image.build = overrides->build;
    environment->image.timeout_seconds *= multiplier;
}

void bf_task_apply_overrides(const struct bf_overrides *overrides, struct bf_task *task)
{
    double multiplier = overrides->multiplier > 0 ? overrides->multiplier : 1;
    if (overrides->timeout_seconds > 0)
        task->agent.timeout_seconds = overrides->timeout_seconds;
    task->agent.timeout_seconds *= multiplier;
    task->verifier.timeout_seconds *= multiplier;
    task->setup.timeout_seconds *= multiplier;
    for (size_t i = 0; i < task->collect_count; i++)
        task->collect[i].timeout_seconds *= multiplier;
    override_environment(overrides, multiplier, &task->environment);
    if (task->separate_verifier)
        override_environment(overrides, multiplier, &task->verifier_environment);
}
