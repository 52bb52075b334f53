#include "proto/template.h"

#include "base/text.h"

static const char *const mount_modes[] = {"read_only", "copy", "through", NULL};
static const char *const step_kinds[] = {"run", "put", "collect", "start", "stop", NULL};
static const char *const conditions[] = {"started", "healthy", "completed", NULL};
static const char *const restarts[] = {"", "on_failure", "always", NULL};

static const struct bf_field image_fields[] = {
    BF_FIELD(bf_image, name, BF_TEXT),       BF_FIELD(bf_image, context, BF_TEXT),
    BF_FIELD(bf_image, dockerfile, BF_TEXT), BF_FIELD(bf_image, timeout_seconds, BF_NUMBER),
    BF_FIELD(bf_image, config, BF_TEXT),     BF_FIELD(bf_image, layers, BF_TEXTS),
    BF_FIELD(bf_image, build, BF_FLAG),
};
const struct bf_shape bf_image_shape = BF_SHAPE(bf_image, image_fields);

static const struct bf_field ulimit_fields[] = {
    BF_FIELD(bf_ulimit, name, BF_TEXT),
    BF_FIELD(bf_ulimit, soft, BF_INTEGER),
    BF_FIELD(bf_ulimit, hard, BF_INTEGER),
};
static const struct bf_shape ulimit_shape = BF_SHAPE(bf_ulimit, ulimit_fields);

static const struct bf_field limits_fields[] = {
    BF_FIELD(bf_limits, cpus, BF_NUMBER),
    BF_FIELD(bf_limits, memory_bytes, BF_INTEGER),
    BF_FIELD(bf_limits, disk_bytes, BF_INTEGER),
    BF_FIELD(bf_limits, processes, BF_INTEGER),
    BF_FIELD(bf_limits, gpus, BF_INTEGER),
    BF_FIELD(bf_limits, gpu_types, BF_TEXTS),
    BF_FIELD_LIST(bf_limits, ulimits, ulimit_count, &ulimit_shape),
    BF_FIELD(bf_limits, cap_add, BF_TEXTS),
    BF_FIELD(bf_limits, cap_drop, BF_TEXTS),
};
const struct bf_shape bf_limits_shape = BF_SHAPE(bf_limits, limits_fields);

static const struct bf_field mount_fields[] = {
    BF_FIELD(bf_mount, blob, BF_TEXT),
    BF_FIELD(bf_mount, host_path, BF_TEXT),
    BF_FIELD(bf_mount, path, BF_TEXT),
    BF_FIELD_OF(bf_mount, mode, BF_CHOICE, mount_modes),
};
const struct bf_shape bf_mount_shape = BF_SHAPE(bf_mount, mount_fields);

static const struct bf_field retry_fields[] = {
    BF_FIELD(bf_retry, tries, BF_INTEGER),
    BF_FIELD(bf_retry, interval_seconds, BF_NUMBER),
    BF_FIELD(bf_retry, start_period_seconds, BF_NUMBER),
    BF_FIELD(bf_retry, start_interval_seconds, BF_NUMBER),
};
const struct bf_shape bf_retry_shape = BF_SHAPE(bf_retry, retry_fields);

static const struct bf_field volume_fields[] = {
    BF_FIELD(bf_volume, name, BF_TEXT),
    BF_FIELD(bf_volume, path, BF_TEXT),
    BF_FIELD(bf_volume, read_only, BF_FLAG),
    BF_FIELD(bf_volume, bytes, BF_INTEGER),
};
const struct bf_shape bf_volume_shape = BF_SHAPE(bf_volume, volume_fields);

static const struct bf_field dependency_fields[] = {
    BF_FIELD(bf_awaited, service, BF_TEXT),
    BF_FIELD_OF(bf_awaited, condition, BF_CHOICE, conditions),
};
const struct bf_shape bf_awaited_shape = BF_SHAPE(bf_awaited, dependency_fields);

static const struct bf_field prerequisite_fields[] = {
    BF_FIELD(bf_prerequisite, step, BF_TEXT),  BF_FIELD(bf_prerequisite, succeeded, BF_FLAG),
    BF_FIELD(bf_prerequisite, input, BF_TEXT), BF_FIELD(bf_prerequisite, texts, BF_TEXTS),
    BF_FIELD(bf_prerequisite, key, BF_TEXT),   BF_FIELD(bf_prerequisite, least, BF_NUMBER),
};
static const struct bf_shape prerequisite_shape = BF_SHAPE(bf_prerequisite, prerequisite_fields);

static const struct bf_field step_fields[] = {
    BF_FIELD(bf_step, name, BF_TEXT),
    BF_FIELD_OF(bf_step, kind, BF_CHOICE, step_kinds),
    BF_FIELD(bf_step, required, BF_FLAG),
    BF_FIELD(bf_step, service, BF_TEXT),
    BF_FIELD_LIST(bf_step, awaits, await_count, &bf_awaited_shape),
    BF_FIELD(bf_step, argv, BF_TEXTS),
    BF_FIELD(bf_step, shell, BF_TEXT),
    BF_FIELD(bf_step, user, BF_TEXT),
    BF_FIELD(bf_step, dir, BF_TEXT),
    BF_FIELD(bf_step, env, BF_MAP),
    BF_FIELD(bf_step, secret_env, BF_MAP),
    BF_FIELD(bf_step, timeout_seconds, BF_NUMBER),
    BF_FIELD(bf_step, network, BF_FLAG),
    BF_FIELD(bf_step, routes, BF_TEXTS),
    BF_FIELD(bf_step, keep_processes, BF_FLAG),
    BF_FIELD(bf_step, probe, BF_FLAG),
    BF_FIELD(bf_step, attach, BF_FLAG),
    BF_FIELD(bf_step, terminal, BF_FLAG),
    BF_FIELD(bf_step, watch, BF_FLAG),
    BF_FIELD(bf_step, unprivileged, BF_FLAG),
    BF_FIELD(bf_step, guard, BF_FLAG),
    BF_FIELD_OF(bf_step, retry, BF_RECORD, &bf_retry_shape),
    BF_FIELD(bf_step, path, BF_TEXT),
    BF_FIELD(bf_step, exclude, BF_TEXTS),
    BF_FIELD(bf_step, changes, BF_FLAG),
    BF_FIELD(bf_step, keep_ignored, BF_FLAG),
    BF_FIELD(bf_step, against, BF_TEXT),
    BF_FIELD(bf_step, include, BF_TEXTS),
    BF_FIELD(bf_step, also, BF_TEXTS),
    BF_FIELD(bf_step, commits, BF_FLAG),
    BF_FIELD(bf_step, blob, BF_TEXT),
    BF_FIELD(bf_step, input, BF_TEXT),
    BF_FIELD(bf_step, contained, BF_FLAG),
    BF_FIELD(bf_step, files, BF_MAP),
    BF_FIELD(bf_step, replace, BF_TEXTS),
    BF_FIELD(bf_step, folders, BF_TEXTS),
    BF_FIELD(bf_step, only, BF_TEXTS),
    BF_FIELD(bf_step, texts, BF_TEXTS),
    BF_FIELD(bf_step, tally, BF_FLAG),
    BF_FIELD_LIST(bf_step, needs, need_count, &prerequisite_shape),
    BF_FIELD(bf_step, pause, BF_FLAG),
    BF_FIELD(bf_step, conceal, BF_TEXT),
    BF_FIELD(bf_step, distrusted, BF_FLAG),
    BF_FIELD(bf_step, on_request, BF_FLAG),
    BF_FIELD(bf_step, blanked, BF_TEXTS),
};
const struct bf_shape bf_step_shape = BF_SHAPE(bf_step, step_fields);

static const struct bf_field program_fields[] = {
    BF_FIELD(bf_command_line, own_entrypoint, BF_FLAG),
    BF_FIELD(bf_command_line, entrypoint, BF_TEXTS),
    BF_FIELD(bf_command_line, command, BF_TEXTS),
};
static const struct bf_shape program_shape = BF_SHAPE(bf_command_line, program_fields);

static const struct bf_field health_fields[] = {
    BF_FIELD(bf_step, argv, BF_TEXTS),
    BF_FIELD(bf_step, env, BF_MAP),
    BF_FIELD(bf_step, timeout_seconds, BF_NUMBER),
    BF_FIELD_OF(bf_step, retry, BF_RECORD, &bf_retry_shape),
};
static const struct bf_shape health_shape = BF_SHAPE(bf_step, health_fields);

static const struct bf_field service_fields[] = {
    BF_FIELD(bf_sidecar, name, BF_TEXT),
    BF_FIELD(bf_sidecar, aliases, BF_TEXTS),
    BF_FIELD(bf_sidecar, networks, BF_TEXTS),
    BF_FIELD(bf_sidecar, extra_hosts, BF_MAP),
    BF_FIELD(bf_sidecar, offline, BF_FLAG),
    BF_FIELD_OF(bf_sidecar, image, BF_RECORD, &bf_image_shape),
    BF_FIELD_OF(bf_sidecar, base_image, BF_RECORD, &bf_image_shape),
    BF_FIELD_OF(bf_sidecar, limits, BF_RECORD, &bf_limits_shape),
    BF_FIELD_LIST(bf_sidecar, volumes, volume_count, &bf_volume_shape),
    BF_FIELD_OF(bf_sidecar, program, BF_RECORD, &program_shape),
    BF_FIELD(bf_sidecar, user, BF_TEXT),
    BF_FIELD(bf_sidecar, dir, BF_TEXT),
    BF_FIELD(bf_sidecar, env, BF_MAP),
    BF_FIELD(bf_sidecar, secret_env, BF_MAP),
    BF_FIELD(bf_sidecar, terminal, BF_FLAG),
    BF_FIELD_LIST(bf_sidecar, depends_on, dependency_count, &bf_awaited_shape),
    BF_FIELD_OF(bf_sidecar, health, BF_RECORD, &health_shape),
    BF_FIELD(bf_sidecar, no_health, BF_FLAG),
    BF_FIELD_OF(bf_sidecar, restart, BF_CHOICE, restarts),
    BF_FIELD(bf_sidecar, max_restarts, BF_INTEGER),
    BF_FIELD(bf_sidecar, standby, BF_FLAG),
};
const struct bf_shape bf_sidecar_shape = BF_SHAPE(bf_sidecar, service_fields);

static const struct bf_field template_fields[] = {
    BF_FIELD_OF(bf_template, image, BF_RECORD, &bf_image_shape),
    BF_FIELD_OF(bf_template, base_image, BF_RECORD, &bf_image_shape),
    BF_FIELD_OF(bf_template, origin_image, BF_RECORD, &bf_image_shape),
    BF_FIELD_OF(bf_template, limits, BF_RECORD, &bf_limits_shape),
    BF_FIELD(bf_template, user, BF_TEXT),
    BF_FIELD(bf_template, dir, BF_TEXT),
    BF_FIELD(bf_template, env, BF_MAP),
    BF_FIELD(bf_template, secret_env, BF_MAP),
    BF_FIELD(bf_template, entrypoint, BF_FLAG),
    BF_FIELD(bf_template, allow, BF_TEXTS),
    BF_FIELD_LIST(bf_template, mounts, mount_count, &bf_mount_shape),
    BF_FIELD_LIST(bf_template, routes, route_count, &bf_route_shape),
    BF_FIELD_LIST(bf_template, steps, step_count, &bf_step_shape),
    BF_FIELD_OF(bf_template, program, BF_RECORD, &program_shape),
    BF_FIELD(bf_template, no_health, BF_FLAG),
    BF_FIELD_LIST(bf_template, services, service_count, &bf_sidecar_shape),
    BF_FIELD(bf_template, aliases, BF_TEXTS),
    BF_FIELD(bf_template, networks, BF_TEXTS),
    BF_FIELD(bf_template, extra_hosts, BF_MAP),
    BF_FIELD_LIST(bf_template, volumes, volume_count, &bf_volume_shape),
    BF_FIELD(bf_template, errand, BF_ANY),
};
const struct bf_shape bf_template_shape = BF_SHAPE(bf_template, template_fields);

static void add_blob(struct bf_strings *blobs, const char *blob)
{
    if (blob != NULL)
        bf_strings_add(blobs, blob);
}

void bf_image_blobs(const struct bf_image *image, struct bf_strings *blobs)
{
    add_blob(blobs, image->context);
    bf_strings_extend(blobs, &image->layers);
}

void bf_template_blobs(const struct bf_template *template, struct bf_strings *blobs)
{
    bf_image_blobs(&template->image, blobs);
    bf_image_blobs(&template->base_image, blobs);
    bf_image_blobs(&template->origin_image, blobs);
    for (size_t i = 0; i < template->service_count; i++) {
        bf_image_blobs(&template->services[i].image, blobs);
        bf_image_blobs(&template->services[i].base_image, blobs);
    }
    for (size_t i = 0; i < template->mount_count; i++)
        add_blob(blobs, template->mounts[i].blob);
    for (size_t i = 0; i < template->step_count; i++)
        add_blob(blobs, template->steps[i].blob);
}

static bool allows_a_network(const char *text)
{
    struct bf_allowed entry;
    struct bf_err ignored;
    if (bf_allowed_parse(text, &entry, &ignored) < 0)
        return false;
    return entry.name[0] != '\0' ? bf_same(entry.name, "*") : entry.prefix_bits < 128;
}

bool bf_template_uses_network(const struct bf_template *template)
{
    for (size_t i = 0; i < template->step_count; i++)
        if (template->steps[i].network)
            return true;
    return false;
}

int64_t bf_template_find_step(const struct bf_template *template, const char *name)
{
    for (size_t i = 0; i < template->step_count; i++)
        if (name != NULL ? bf_same(template->steps[i].name, name) : template->steps[i].attach)
            return (int64_t)i;
    return -1;
}

size_t bf_template_on_request(const struct bf_template *template, size_t earlier)
{
    for (size_t i = 0; i < template->step_count; i++)
        if (template->steps[i].on_request && earlier-- == 0)
            return i;
    return template->step_count;
}

int64_t bf_template_find_service(const struct bf_template *template, const char *name)
{
    for (size_t i = 0; name != NULL && i < template->service_count; i++)
        if (bf_same(template->services[i].name, name))
            return (int64_t)i;
    return -1;
}

/* A guess at a sidecar that states none. Its worker counts more once it uses more. */
enum { UNSTATED_MEMORY = 128 << 20 };

struct bf_limits bf_template_total_limits(const struct bf_template *template)
{
    struct bf_limits total = template->limits;
    for (size_t i = 0; i < template->service_count; i++) {
        const struct bf_sidecar *service = &template->services[i];
        int64_t stated = service->limits.memory_bytes;
        total.memory_bytes += service->standby ? 0 : stated > 0 ? stated : UNSTATED_MEMORY;
    }
    for (size_t i = 0; i < template->service_count; i++) {
        const struct bf_limits *own = &template->services[i].limits;
        total.cpus = own->cpus > total.cpus ? own->cpus : total.cpus;
        total.memory_bytes =
            own->memory_bytes > total.memory_bytes ? own->memory_bytes : total.memory_bytes;
    }
    return total;
}

bool bf_template_needs_open_network(const struct bf_template *template)
{
    bool needs = bf_template_uses_network(template);
    for (size_t i = 0; i < template->route_count; i++)
        for (size_t k = 0; k < template->routes[i].allow.count; k++)
            needs |= allows_a_network(template->routes[i].allow.items[k]);
    return needs;
}
