#include "bench/task/services.h"

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/user_text.h"
#include "bench/compose/compose.h"
#include "bench/run/template_parts.h"
#include "bench/task/parts.h"
#include "bench/task/scripts.h"

#include <errno.h>
#include <sys/stat.h>

static bool has_in(const struct bf_draft *draft, const char *folder, const char *name)
{
    BF_FREE char *path = bf_path_join(folder, name);
    return bf_task_has(draft, path);
}

/* As Harbor merges them: the file's limits win over the task's, and the task's variables and folder
 * over the file's. */
static void move_main(struct bf_sidecar *main, struct bf_environment *environment)
{
    struct bf_limits of_task = environment->limits;
    struct bf_limits *limits = &environment->limits;
    *limits = main->limits;
    main->limits = (struct bf_limits){0};
    limits->cpus = limits->cpus > 0 ? limits->cpus : of_task.cpus;
    limits->memory_bytes = limits->memory_bytes > 0 ? limits->memory_bytes : of_task.memory_bytes;
    limits->gpus = limits->gpus > 0 ? limits->gpus : of_task.gpus;
    limits->disk_bytes = of_task.disk_bytes;
    bf_strings_extend(&limits->gpu_types, &of_task.gpu_types);
    bf_record_free(&bf_limits_shape, &of_task);

    bf_variables_apply(&environment->env, &main->env, &main->secret_env);
    bf_variables_free(&environment->env);
    environment->env = (struct bf_variables){BF_TAKE(main->env), BF_TAKE(main->secret_env)};
    if (environment->workdir == NULL)
        environment->workdir = bf_strdup(main->dir);
    bf_replace(&main->dir, NULL);
}

static void read_file(const char *folder, const struct bf_overrides *overrides,
                      struct bf_draft *draft, struct bf_environment *environment,
                      struct bf_problems *problems)
{
    static const struct bf_strings none = {0};
    if (!has_in(draft, folder, BF_COMPOSE_FILE))
        return;
    const struct bf_size_lines *size =
        environment == &draft->task.environment ? &draft->agent_lines : &draft->verifier_lines;
    double cpus = size->states_cpus ? environment->limits.cpus : 0;
    int64_t memory_bytes = size->states_memory ? environment->limits.memory_bytes : 0;
    const struct bf_compose_request request = {
        .task = draft->folder,
        .folder = folder,
        .passed = overrides->passed != NULL ? overrides->passed : &none,
        .env = &environment->env,
        .prebuilt = environment->image.name,
        .cpus = overrides->cpus > 0 ? overrides->cpus : cpus,
        .memory_bytes = overrides->memory_bytes > 0 ? overrides->memory_bytes : memory_bytes,
    };
    struct bf_compose *compose = &environment->compose;
    bf_compose_read(&request, compose, &draft->compose_sums, problems);
    move_main(&compose->main, environment);
    for (size_t i = 0; i < compose->sidecar_count; i++)
        compose->sidecars[i].image.timeout_seconds =
            environment->image.timeout_seconds *
            (overrides->multiplier > 0 ? overrides->multiplier : 1);

    /* Where Harbor builds main, `image` only names the result. */
    char **name = &compose->main.image.name;
    if (*name != NULL && (environment->image.name != NULL || !has_in(draft, folder, "Dockerfile")))
        bf_replace(&environment->image.name, *name);
    bf_replace(name, NULL);
}

void bf_task_read_verifier_compose(const struct bf_overrides *overrides, struct bf_draft *draft)
{
    struct bf_environment *environment = &draft->task.verifier_environment;
    if (!draft->task.separate_verifier)
        return;
    if (environment->image.name != NULL || bf_task_defines_box(draft, draft->tests_folder)) {
        read_file(draft->tests_folder, overrides, draft, environment, &draft->problems);
        return;
    }
    BF_PROBLEMS told_already = {0};
    read_file("environment", overrides, draft, environment, &told_already);
    bf_replace(&environment->image.name, NULL);
    bf_record_free(&bf_image_shape, &environment->compose.main.image);
}

static void check_list(const struct bf_section *root, const struct bf_node *list,
                       const struct bf_compose *compose)
{
    for (size_t i = 0; list != NULL && i < list->count; i++) {
        const struct bf_node *service = bf_node_get(&list->items[i], "service");
        const char *source = bf_node_text(&list->items[i], "source");
        if (service == NULL || service->text == NULL || bf_same(service->text, BF_MAIN_SERVICE))
            continue;
        if (bf_compose_find(compose, service->text) == NULL)
            bf_problems_fault(root->problems, root->file, service->line,
                              "the service \"%s\" is not in environment/" BF_COMPOSE_FILE
                              "; add it there, or correct the name",
                              service->text);
        else if (source != NULL && *source != '/')
            bf_problems_fault(root->problems, root->file, service->line,
                              "an artifact of a sidecar needs an absolute source; write /%s",
                              source);
    }
}

static void check_table(const struct bf_section *root, const struct bf_node *table,
                        const struct bf_compose *compose)
{
    check_list(root, bf_node_get(table, "artifacts"), compose);
    check_list(root, bf_node_get(bf_node_get(table, "verifier"), "collect"), compose);
}

void bf_task_read_compose(const struct bf_section *root, const struct bf_overrides *overrides,
                          struct bf_draft *draft)
{
    read_file("environment", overrides, draft, &draft->task.environment, &draft->problems);
    const struct bf_compose *compose = &draft->task.environment.compose;
    check_table(root, root->map, compose);
    const struct bf_node *steps = bf_node_get(root->map, "steps");
    for (size_t i = 0; steps != NULL && i < steps->count; i++)
        check_table(root, &steps->items[i], compose);
}

/* Returns whether that takes anything away. */
static bool close_network(const struct bf_environment *environment, struct bf_phase *phase)
{
    bool had_any = phase->network || phase->allowed_hosts.count > 0;
    if (!environment->compose.main.offline)
        return false;
    phase->network = false;
    bf_strings_free(&phase->allowed_hosts);
    return had_any;
}

void bf_task_close_networks(struct bf_draft *draft)
{
    const struct bf_environment *agents = &draft->task.environment;
    bool closed = false;
    for (size_t i = 0; i <= draft->step_count; i++) {
        struct bf_task *part = i < draft->step_count ? &draft->steps[i].task : &draft->task;
        closed |= close_network(agents, &part->agent);
        close_network(agents, &part->setup);
        close_network(part->separate_verifier ? &part->verifier_environment : agents,
                      &part->verifier);
    }
    BF_FREE char *file = bf_path_join(draft->folder, "environment/" BF_COMPOSE_FILE);
    for (size_t i = 0; closed && i < agents->compose.sidecar_count; i++)
        if (!agents->compose.sidecars[i].offline)
            bf_problems_warn(&draft->problems, file, 0,
                             "main has no network access, so in boxfleet %s cannot either; if it "
                             "must, use network_mode = \"allowlist\" in task.toml instead",
                             agents->compose.sidecars[i].name);
}

/* Packing */

struct service_packer {
    struct bf_draft *draft;
    const char *blobs;
    cJSON *packed; /* folder -> its blob */
};

/* As for environment/, scripts are mended only where the Dockerfile shows a checkout with CRLF. */
static int pack_folder(struct service_packer *packer, char **slot, struct bf_err *err)
{
    if (bf_json_text(packer->packed, *slot) == NULL) {
        BF_FREE char *folder = bf_path_join(packer->draft->folder, *slot);
        BF_FREE char *dockerfile = bf_path_join(folder, "Dockerfile");
        const struct bf_mending mending = {.line_ends = bf_read_opening(dockerfile).crlf};
        BF_FREE char *blob = NULL;
        if (bf_pack_mended(packer->blobs, folder, &mending, &blob, err) < 0)
            return -1;
        bf_json_set_text(packer->packed, *slot, blob);
    }
    bf_replace(slot, bf_json_text(packer->packed, *slot));
    bf_strings_add(&packer->draft->compose_sums, *slot);
    return 0;
}

static int pack_file(struct service_packer *packer, struct bf_bind *bind, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(packer->draft->folder, bind->blob);
    struct stat status;
    if (stat(path, &status) < 0)
        return bf_fail(err, errno, "pack %s", path);
    const struct bf_entry entry = {.name = bf_path_name(bind->path),
                                   .type = BF_ENTRY_FILE,
                                   .mode = status.st_mode & 0755,
                                   .size = status.st_size};
    BF_BLOB_WRITER *writer = bf_blob_writer_new(packer->blobs, NULL);
    struct bf_blob blob;
    if (bf_blob_add_entry(writer, &entry, path, err) < 0 || bf_blob_finish(writer, &blob, err) < 0)
        return bf_wrap(err, "pack %s", path);
    bf_replace(&bind->blob, blob.name.hex);
    bf_strings_add(&packer->draft->compose_sums, bind->blob);
    return 0;
}

static int pack_paths(struct service_packer *packer, struct bf_compose *compose, struct bf_err *err)
{
    for (size_t i = 0; i <= compose->sidecar_count; i++) {
        char **context = &bf_compose_service(compose, i)->image.context;
        if (*context != NULL && pack_folder(packer, context, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < compose->bind_count; i++) {
        struct bf_bind *bind = &compose->binds[i];
        if ((bind->is_file ? pack_file(packer, bind, err) : pack_folder(packer, &bind->blob, err)) <
            0)
            return -1;
    }
    return 0;
}

int bf_task_pack_services(struct bf_draft *draft, struct bf_environment *environment, bool builds,
                          const char *blobs, char **hash, struct bf_err *err)
{
    struct bf_compose *compose = &environment->compose;
    if (compose->main.name == NULL)
        return 0;
    BF_JSON *packed = cJSON_CreateObject();
    if (pack_paths(&(struct service_packer){draft, blobs, packed}, compose, err) < 0)
        return -1;
    if (builds && compose->main.image.context != NULL)
        bf_replace(&environment->image.context, compose->main.image.context);
    bf_record_free(&bf_image_shape, &compose->main.image);
    /* One that names no image has main's. */
    for (size_t i = 0; i < compose->sidecar_count; i++) {
        struct bf_image *image = &compose->sidecars[i].image;
        if (image->name == NULL && image->context == NULL)
            bf_record_copy(&bf_image_shape, &environment->image, image);
    }
    BF_FREE char *sums = bf_strings_join(&draft->compose_sums, " ");
    BF_FREE char *so_far = *hash;
    *hash = bf_hash_texts((const char *[]){so_far, sums}, 2);
    return 0;
}
