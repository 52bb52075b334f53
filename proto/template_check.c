/* What makes a template impossible, found at submission and not on a host. */
#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/confinement.h"
#include "proto/gpus.h"
#include "proto/job.h"
#include "proto/link.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_STEPS = 2500,
    MAX_MOUNTS = 64,
    MAX_ROUTES = 256,
    MAX_NAME = 128,
    MAX_ERRAND_BYTES = 16384
};
#define MAX_SECONDS 1e9
#define MAX_MEMORY (INT64_MAX / (BF_MAX_SERVICES + 1))
#define MIN_MEMORY (6 * BF_MIB) /* the engine's own floor */

static bool is_duration(double seconds)
{
    return seconds >= 0 && seconds <= MAX_SECONDS;
}

static bool is_absolute(const char *path)
{
    return path != NULL && path[0] == '/';
}

static int check_blob(const char *blob, struct bf_err *err)
{
    if (blob != NULL && !bf_is_digest(blob))
        return bf_fail(err, BF_EINPUT, "a blob's name is 64 hex digits, not \"%.70s\"", blob);
    return 0;
}

static int check_times(const struct bf_step *step, struct bf_err *err)
{
    if (!is_duration(step->timeout_seconds) || !is_duration(step->retry.interval_seconds) ||
        !is_duration(step->retry.start_period_seconds) ||
        !is_duration(step->retry.start_interval_seconds) || step->retry.tries < 0)
        return bf_fail(err, BF_EINPUT, "its times and retry count must be from 0 to %.0f",
                       MAX_SECONDS);
    return 0;
}

static int check_run(const struct bf_step *step, struct bf_err *err)
{
    if ((step->argv.count > 0) == (step->shell != NULL))
        return bf_fail(err, BF_EINPUT, "a run step needs either argv or shell");
    if (step->guard && (step->path == NULL || step->only.count > BF_MAX_GUARDED_FILES))
        return bf_fail(err, BF_EINPUT, "guard needs a path, and takes up to %d names in only",
                       BF_MAX_GUARDED_FILES);
    return check_blob(step->blob, err) < 0 ? -1 : check_times(step, err);
}

int bf_step_check(const struct bf_step *step, struct bf_err *err)
{
    if (!bf_is_id(step->name))
        return bf_fail(err, BF_EINPUT, "a step needs a name of letters, digits and \". _ -\"");
    if (step->kind == BF_STEP_RUN)
        return check_run(step, err);
    if (step->kind == BF_STEP_START || step->kind == BF_STEP_STOP)
        return check_times(step, err);
    if (step->path == NULL || step->path[0] == '\0')
        return bf_fail(err, BF_EINPUT, "a put or collect step needs a path");
    if (step->files != NULL && (step->blob != NULL || step->input != NULL))
        return bf_fail(err, BF_EINPUT, "a put step with files takes no blob and no input");
    return check_blob(step->blob, err);
}

static bool has_route(const struct bf_template *template, const char *name)
{
    for (size_t i = 0; i < template->route_count; i++)
        if (bf_same(template->routes[i].name, name))
            return true;
    return false;
}

static bool has_copy_mount(const struct bf_template *template, const char *path)
{
    for (size_t i = 0; i < template->mount_count; i++)
        if (template->mounts[i].mode == BF_MOUNT_COPY && bf_same(template->mounts[i].path, path))
            return true;
    return false;
}

static int check_sidecar_name(const struct bf_template *template, const char *name,
                              struct bf_err *err)
{
    if (bf_template_find_service(template, name) < 0)
        return bf_fail(err, BF_EINPUT, "no sidecar is named \"%.100s\"", name != NULL ? name : "");
    return 0;
}

static int check_services_of_step(const struct bf_template *template, const struct bf_step *step,
                                  struct bf_err *err)
{
    for (size_t i = 0; i < step->await_count; i++)
        if (check_sidecar_name(template, step->awaits[i].service, err) < 0)
            return -1;
    if (step->service == NULL || bf_same(step->service, BF_MAIN_SERVICE))
        return 0;
    if (step->kind > BF_STEP_COLLECT || step->attach || step->watch || step->guard ||
        step->changes || step->commits)
        return bf_fail(err, BF_EINPUT, "only a plain run, put or collect can work in a sidecar");
    return check_sidecar_name(template, step->service, err);
}

static int check_step_at(const struct bf_template *template, size_t index, struct bf_err *err)
{
    const struct bf_step *step = &template->steps[index];
    if (bf_step_check(step, err) < 0 || check_services_of_step(template, step, err) < 0)
        return -1;
    for (size_t i = 0; i < index; i++)
        if (strcmp(template->steps[i].name, step->name) == 0)
            return bf_fail(err, BF_EINPUT, "another step is named \"%s\"", step->name);
    for (size_t i = 0; i < step->routes.count; i++)
        if (!has_route(template, step->routes.items[i]))
            return bf_fail(err, BF_EINPUT, "no route is named \"%s\"", step->routes.items[i]);
    if (step->against != NULL && !has_copy_mount(template, step->against))
        return bf_fail(err, BF_EINPUT, "against: no copy mount is at \"%s\"", step->against);
    return 0;
}

static int check_mount(const struct bf_mount *mount, struct bf_err *err)
{
    if (!is_absolute(mount->path) || strcmp(mount->path, "/") == 0)
        return bf_fail(err, BF_EINPUT, "its path must be absolute, and not /");
    if (mount->blob != NULL ? mount->host_path != NULL : !is_absolute(mount->host_path))
        return bf_fail(err, BF_EINPUT, "it needs either a blob or an absolute host_path");
    if (mount->mode == (mount->blob != NULL ? BF_MOUNT_THROUGH : BF_MOUNT_COPY))
        return bf_fail(err, BF_EINPUT, "\"through\" needs a host_path, and \"copy\" a blob");
    return check_blob(mount->blob, err);
}

static int check_allowed(const struct bf_strings *allow, struct bf_err *err)
{
    struct bf_allowed entry;
    for (size_t i = 0; i < allow->count; i++)
        if (bf_allowed_parse(allow->items[i], &entry, err) < 0)
            return -1;
    return 0;
}

static bool has_sound_headers(const struct bf_route *route)
{
    bool sound = route->key_header == NULL || bf_is_header_name(route->key_header);
    const cJSON *header;
    cJSON_ArrayForEach(header, route->headers)
        sound &= bf_is_header_name(header->string) && bf_is_header_value(header->valuestring);
    cJSON_ArrayForEach(header, route->secret_headers)
        sound &= bf_is_header_name(header->string);
    return sound;
}

static int check_route_at(const struct bf_template *template, size_t index, struct bf_err *err)
{
    const struct bf_route *route = &template->routes[index];
    if (!bf_is_id(route->name) || route->port < 1 || route->port > 65535)
        return bf_fail(err, BF_EINPUT, "it needs a name, and a port from 1 to 65535");
    for (size_t i = 0; i < index; i++)
        if (template->routes[i].port == route->port ||
            bf_same(template->routes[i].name, route->name))
            return bf_fail(err, BF_EINPUT, "another route has its name or its port");
    if (!has_sound_headers(route))
        return bf_fail(err, BF_EINPUT,
                       "one of its headers has a name or a value that cannot be sent");
    if (check_allowed(&route->allow, err) < 0)
        return -1;
    for (size_t i = 0; i < route->ecosystems.count; i++) {
        const char *name = route->ecosystems.items[i];
        if (!bf_same(name, "pypi") && !bf_same(name, "npm"))
            return bf_fail(err, BF_EINPUT, "unknown index \"%.100s\"; choose pypi or npm", name);
    }
    return 0;
}

static int check_image(const struct bf_image *image, struct bf_err *err)
{
    if (!is_duration(image->timeout_seconds))
        return bf_fail(err, BF_EINPUT, "its timeout must be from 0 to %.0f", MAX_SECONDS);
    for (size_t i = 0; i < image->layers.count; i++)
        if (check_blob(image->layers.items[i], err) < 0)
            return -1;
    return check_blob(image->context, err);
}

static int check_confinement(const struct bf_limits *limits, struct bf_err *err)
{
    for (size_t i = 0; i < limits->cap_add.count; i++)
        if (!bf_capability_may_be_added(limits->cap_add.items[i]))
            return bf_fail(err, BF_EINPUT, "limits: cap_add cannot have \"%.40s\"",
                           limits->cap_add.items[i]);
    for (size_t i = 0; i < limits->cap_drop.count; i++)
        if (bf_default_capability(limits->cap_drop.items[i]) < 0)
            return bf_fail(err, BF_EINPUT, "limits: a box has no capability \"%.40s\" to drop",
                           limits->cap_drop.items[i]);
    for (size_t i = 0; i < limits->ulimit_count; i++) {
        const struct bf_ulimit *limit = &limits->ulimits[i];
        if (!bf_ulimit_may_be_set(limit->name) || limit->soft < -1 || limit->hard < -1 ||
            (uint64_t)limit->soft > (uint64_t)limit->hard)
            return bf_fail(err, BF_EINPUT,
                           "limits: ulimit %zu needs a known name, and a soft limit that is not "
                           "above its hard one",
                           i + 1);
    }
    return 0;
}

static int check_limits(const struct bf_limits *limits, struct bf_err *err)
{
    if (limits->cpus < 0.01 || limits->cpus > 4096 || limits->memory_bytes < MIN_MEMORY ||
        limits->memory_bytes > MAX_MEMORY || limits->disk_bytes < 0 || limits->processes < 0)
        return bf_fail(err, BF_EINPUT,
                       "limits: a box needs 0.01 to 4096 CPUs, and at least %s of memory",
                       bf_show_size(MIN_MEMORY).text);
    return 0;
}

static int check_container(const struct bf_image *image, const struct bf_limits *limits,
                           const char *dir, struct bf_err *err)
{
    if (image->name == NULL && image->context == NULL && image->config == NULL)
        return bf_fail(err, BF_EINPUT, "image: it needs a name or a context");
    if (check_image(image, err) < 0)
        return bf_wrap(err, "image");
    if (check_limits(limits, err) < 0)
        return -1;
    if (dir != NULL && !is_absolute(dir))
        return bf_fail(err, BF_EINPUT, "dir: it must be absolute");
    return check_confinement(limits, err);
}

/* It may be a file's name, and a word in /etc/hosts. */
static bool is_plain_name(const char *name)
{
    static const char others[] = "_.-";
    size_t length = 0;
    while (name != NULL && name[length] != '\0' &&
           (isalnum((unsigned char)name[length]) || (length > 0 && strchr(others, name[length]))))
        length++;
    return length > 0 && length <= MAX_NAME && name[length] == '\0';
}

static int check_name(const char *name, struct bf_err *err)
{
    if (is_plain_name(name))
        return 0;
    return bf_fail(err, BF_EINPUT,
                   "\"%.100s\" is not a valid name: use up to %d letters, digits and \". _ -\"",
                   name != NULL ? name : "", MAX_NAME);
}

static int check_hosts(const cJSON *hosts, struct bf_err *err)
{
    const cJSON *host = NULL;
    cJSON_ArrayForEach(host, hosts)
        if (!is_plain_name(host->string) || !bf_is_ip_address(host->valuestring))
            return bf_fail(err, BF_EINPUT, "extra_hosts: each needs a host name and an IP address");
    return 0;
}

static int check_aliases_and_volumes(const struct bf_strings *aliases,
                                     const struct bf_volume *volumes, size_t volume_count,
                                     struct bf_err *err)
{
    for (size_t i = 0; i < aliases->count; i++)
        if (check_name(aliases->items[i], err) < 0)
            return -1;
    if (volume_count > BF_MAX_VOLUMES)
        return bf_fail(err, BF_EINPUT, "a service has at most %d volumes", BF_MAX_VOLUMES);
    for (const struct bf_volume *volume = volumes; volume_count-- > 0; volume++) {
        if (!is_absolute(volume->path) || bf_same(volume->path, "/") || volume->bytes < 0)
            return bf_fail(err, BF_EINPUT, "a volume needs an absolute path other than /");
        if (volume->name != NULL && check_name(volume->name, err) < 0)
            return -1;
    }
    return 0;
}

static int check_service_at(const struct bf_template *template, size_t index, struct bf_err *err)
{
    const struct bf_sidecar *service = &template->services[index];
    if (check_name(service->name, err) < 0)
        return -1;
    if (bf_same(service->name, BF_MAIN_SERVICE) ||
        bf_template_find_service(template, service->name) != (int64_t)index)
        return bf_fail(err, BF_EINPUT, "another service is named \"%s\"", service->name);
    for (size_t i = 0; i < service->dependency_count; i++)
        if (check_sidecar_name(template, service->depends_on[i].service, err) < 0)
            return -1;
    struct bf_limits limits = service->limits; /* it may leave out either of these */
    limits.cpus = limits.cpus != 0 ? limits.cpus : 1;
    limits.memory_bytes = limits.memory_bytes != 0 ? limits.memory_bytes : MIN_MEMORY;
    if (check_container(&service->image, &limits, service->dir, err) < 0 ||
        check_hosts(service->extra_hosts, err) < 0 || check_image(&service->base_image, err) < 0 ||
        check_times(&service->health, err) < 0)
        return -1;
    return check_aliases_and_volumes(&service->aliases, service->volumes, service->volume_count,
                                     err);
}

static int check_order_of_services(const struct bf_template *template, struct bf_err *err)
{
    bool can_start[BF_MAX_SERVICES] = {0};
    for (size_t round = 0; round < template->service_count; round++) {
        for (size_t i = 0; i < template->service_count; i++) {
            const struct bf_sidecar *service = &template->services[i];
            bool ready = true;
            for (size_t k = 0; k < service->dependency_count; k++)
                ready &=
                    can_start[bf_template_find_service(template, service->depends_on[k].service)];
            can_start[i] = ready;
        }
    }
    for (size_t i = 0; i < template->service_count; i++)
        if (!can_start[i])
            return bf_fail(err, BF_EINPUT, "the depends_on of service \"%s\" forms a cycle",
                           template->services[i].name);
    return 0;
}

static int check_services(const struct bf_template *template, struct bf_err *err)
{
    if (template->service_count > BF_MAX_SERVICES)
        return bf_fail(err, BF_EINPUT, "a box has at most %d sidecars", BF_MAX_SERVICES);
    for (size_t i = 0; i < template->service_count; i++)
        if (check_service_at(template, i, err) < 0)
            return bf_wrap(err, "service %zu", i + 1);
    return check_order_of_services(template, err);
}

static int check_box(const struct bf_template *template, struct bf_err *err)
{
    if (check_container(&template->image, &template->limits, template->dir, err) < 0 ||
        check_hosts(template->extra_hosts, err) < 0 ||
        check_aliases_and_volumes(&template->aliases, template->volumes, template->volume_count,
                                  err) < 0)
        return -1;
    if (check_image(&template->base_image, err) < 0 ||
        check_image(&template->origin_image, err) < 0)
        return bf_wrap(err, "image");
    if (template->limits.gpus < 0 || template->limits.gpus > BF_MAX_GPUS)
        return bf_fail(err, BF_EINPUT, "limits: a box has 0 to %d GPUs", BF_MAX_GPUS);
    if (template->limits.cap_drop.count > 0 && !template->entrypoint)
        return bf_fail(err, BF_EINPUT, "limits: cap_drop is only for a box with entrypoint");
    if (check_allowed(&template->allow, err) < 0)
        return bf_wrap(err, "allow");
    if (template->step_count > MAX_STEPS || template->mount_count > MAX_MOUNTS ||
        template->route_count > MAX_ROUTES)
        return bf_fail(err, BF_EINPUT, "a box has at most %d steps, %d mounts and %d routes",
                       MAX_STEPS, MAX_MOUNTS, MAX_ROUTES);
    return 0;
}

static int check_errand(const struct bf_template *template, struct bf_err *err)
{
    const struct bf_route *route = template->routes;
    if (template->step_count + template->service_count + template->mount_count > 0 ||
        template->limits.gpus != 0 || template->route_count != 1 || route->kind != BF_ROUTE_MODEL ||
        route->judge_secret != NULL || cJSON_GetArraySize(route->upstreams) != 1)
        return bf_fail(err, BF_EINPUT, "an errand has one model route with one API, and no box");
    BF_FREE char *body = bf_json_print(template->errand);
    if (strlen(body) > MAX_ERRAND_BYTES)
        return bf_fail(err, BF_EINPUT, "an errand has at most %d bytes", MAX_ERRAND_BYTES);
    return check_limits(&template->limits, err);
}

int bf_template_check(const struct bf_template *template, struct bf_err *err)
{
    if ((template->errand != NULL ? check_errand : check_box)(template, err) < 0 ||
        check_services(template, err) < 0)
        return -1;
    for (size_t i = 0; i < template->mount_count; i++)
        if (check_mount(&template->mounts[i], err) < 0)
            return bf_wrap(err, "mount %zu", i + 1);
    for (size_t i = 0; i < template->route_count; i++)
        if (check_route_at(template, i, err) < 0)
            return bf_wrap(err, "route %zu", i + 1);
    for (size_t i = 0; i < template->step_count; i++)
        if (check_step_at(template, i, err) < 0)
            return bf_wrap(err, "step %zu", i + 1);
    return 0;
}
