/* The actions that go to the cache and the engine: from a box's assets to its removal. */
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "worker/host/space.h"
#include "worker/link/secrets.h"
#include "worker/runner/checkpoint.h"
#include "worker/runner/parts.h"

#include <stdlib.h>

enum { EXIT_PATIENCE_SECONDS = 5 };

int bf_make_attempt_folder(struct bf_runner *runner, BF_UNUSED struct bf_runner_task *task,
                           struct bf_err *err)
{
    return bf_make_folders(runner->folder, 0700, err);
}

static struct bf_needs needs_of(const struct bf_runner *runner)
{
    return (struct bf_needs){.group = runner->record.order.group,
                             .template = &runner->record.template,
                             .inputs = runner->record.order.inputs,
                             .secrets = runner->box.secrets};
}

/* Changes to a project are found far sooner in its overlay's upper folder than by a walk. */
static void take_assets(struct bf_runner *runner)
{
    const struct bf_template *template = &runner->record.template;
    bf_runner_set_up_sidecars(runner);
    runner->attempt.has_entrypoint = bf_box_must_boot(&runner->box);
    for (size_t i = 0; i < template->mount_count; i++) {
        const struct bf_mount *mount = &template->mounts[i];
        if (mount->mode != BF_MOUNT_COPY || !bf_same(mount->path, template->dir))
            continue;
        free(runner->workdir.upper);
        runner->workdir.upper = bf_format("%s/writable/%zu/upper", runner->folder, i);
        runner->workdir.lower = bf_json_text(runner->record.assets.originals, mount->path);
    }
}

void bf_look_at_disks(struct bf_runner *runner, BF_UNUSED struct bf_runner_task *task)
{
    bf_machine_read_disks(&runner->all->machine, runner->all->host);
}

static void on_fetched(void *context, const struct bf_err *err)
{
    struct bf_runner *runner = context;
    take_assets(runner);
    bf_look_at_disks(runner, NULL);
    bf_runner_answer(runner, BF_DO_FETCH, (struct bf_attempt_event){.err = err});
}

void bf_fetch_assets(struct bf_runner *runner, BF_UNUSED struct bf_runner_task *task)
{
    if (runner->record.template.errand != NULL) {
        bf_start_errand(runner);
        return;
    }
    if (runner->workdir.lease != NULL) {
        bf_cache_doubt_image(runner->workdir.lease);
        bf_cache_release(runner->workdir.lease);
        bf_record_free(&bf_assets_shape, &runner->record.assets);
    }
    struct bf_needs needs = needs_of(runner);
    runner->workdir.lease = bf_cache_acquire(runner->all->parts.cache, &needs,
                                             &runner->record.assets, on_fetched, runner);
}

/* Each is tried, even after a failure. */
static int remove_sandboxes(struct bf_runner *runner, bool have_quit, struct bf_err *err)
{
    int status = 0;
    for (size_t number = 0; number <= runner->sidecar_count; number++) {
        const char *id = bf_container_id(bf_runner_container(runner, number));
        struct bf_err ignored;
        if (id != NULL && have_quit)
            runner->engine->wait(runner->engine, id, EXIT_PATIENCE_SECONDS, &ignored);
        if (id != NULL && runner->engine->remove(runner->engine, id, err) < 0)
            status = -1;
    }
    return status;
}

static bool is_cured_by_fetching(const struct bf_err *err)
{
    return err->code == BF_EMISSING || err->code == BF_BLOB_CORRUPT;
}

/* The main container comes last, so the record that is written then names them all. `lacked_image`
 * is set if nothing is left of the try. */
static int start_sandboxes(struct bf_runner *runner, bool *lacked_image, struct bf_err *err)
{
    struct bf_attempt_record *record = &runner->record;
    BF_WIRING wiring = {.template = &record->template};
    int status = 0;
    bool made = false;
    for (size_t i = 0; i < runner->sidecar_count && status == 0; i++) {
        BF_FREE char *id = NULL;
        status = bf_container_start(&runner->sidecars[i].container, &wiring, &id, err);
        made = id != NULL;
        if (made)
            bf_strings_add(&record->sidecars, id);
        if (status < 0)
            bf_err_wrap(err, "the sidecar %s", runner->sidecars[i].service->name);
    }
    if (status == 0) {
        status = bf_container_start(&runner->main, runner->sidecar_count > 0 ? &wiring : NULL,
                                    &record->container, err);
        made = record->container != NULL;
    }
    struct bf_err ignored;
    *lacked_image = status < 0 && !made && is_cured_by_fetching(err) &&
                    remove_sandboxes(runner, false, &ignored) == 0;
    if (*lacked_image)
        bf_strings_free(&record->sidecars);
    return status;
}

/* With links of its own, no eviction or collection can take a blob from under a box. Each is
 * checked now, as a step that met a corrupt one might come after the agent had been paid for. */
static int link_blobs(const struct bf_runner *runner, struct bf_err *err)
{
    const char *cached = runner->all->host->blobs;
    const struct bf_template *template = &runner->record.template;
    if (bf_make_folders(runner->box.blobs, 0700, err) < 0)
        return -1;
    for (size_t i = 0; i < template->step_count; i++) {
        const char *blob = bf_step_blob(&template->steps[i], runner->record.order.inputs);
        if (blob != NULL && (bf_blob_verify(cached, blob, err) < 0 ||
                             bf_blob_link(cached, runner->box.blobs, blob, err) < 0))
            return -1;
    }
    return 0;
}

static int listen_for_inits(struct bf_runner *runner, struct bf_err *err)
{
    for (size_t number = 0; number <= runner->sidecar_count; number++) {
        struct bf_container *container = bf_runner_container(runner, number);
        BF_FREE char *link = bf_container_link_folder(container);
        if (container->listener < 0)
            container->listener = bf_link_listen(link, err);
        if (container->listener < 0)
            return -1;
    }
    return 0;
}

static void find_cgroups(struct bf_runner *runner)
{
    for (size_t number = 0; number <= runner->sidecar_count; number++) {
        struct bf_container *container = bf_runner_container(runner, number);
        if (bf_container_id(container) != NULL)
            runner->engine->find_cgroup(runner->engine, bf_container_id(container),
                                        &container->cgroup);
    }
}

void bf_begin_creating(struct bf_runner *runner, struct bf_runner_task *task)
{
    runner->record.started_at = bf_wall_ms();
    bf_copy_checkpoint(runner, task);
}

int bf_create_sandbox(struct bf_runner *runner, struct bf_runner_task *task, struct bf_err *err)
{
    if (listen_for_inits(runner, err) < 0 || bf_save_checkpoint(runner, task, err) < 0 ||
        link_blobs(runner, err) < 0) {
        task->answer.flag = is_cured_by_fetching(err);
        return -1;
    }
    if (start_sandboxes(runner, &task->answer.flag, err) < 0)
        return -1;
    find_cgroups(runner);
    bf_engine_warn_of_dropped_limits(runner->engine, &runner->main.cgroup);
    return 0;
}

void bf_expect_new_init(struct bf_runner *runner, BF_UNUSED struct bf_runner_task *task)
{
    bf_link_forget_boot(runner->box.link);
}

int bf_recreate_sandbox(struct bf_runner *runner, BF_UNUSED struct bf_runner_task *task,
                        struct bf_err *err)
{
    if (runner->engine->remove(runner->engine, runner->record.container, err) < 0)
        return -1;
    BF_FREE char *old = BF_TAKE(runner->record.container);
    int status = bf_container_start(&runner->main, NULL, &runner->record.container, err);
    if (runner->record.container == NULL)
        runner->record.container = BF_TAKE(old);
    return status;
}

int bf_runner_take_over(struct bf_runner *runner, struct bf_err *err)
{
    struct bf_needs needs = needs_of(runner);
    runner->workdir.lease =
        bf_cache_reacquire(runner->all->parts.cache, &needs, &runner->record.assets);
    take_assets(runner);
    BF_BLANKER *blanker = bf_template_blanker(&runner->record.template, runner->record.order.inputs,
                                              runner->box.secrets);
    runner->attempt.blanks_secrets = blanker == NULL;
    find_cgroups(runner);
    if (bf_checkpoint_load(runner->box.folder, &runner->attempt.checkpoint, err) < 0 ||
        bf_live_restore(runner->live, err) < 0)
        return -1;
    return listen_for_inits(runner, err);
}

/* A dead sidecar needs no network. Why it died is found out when its link closes. */
static bool is_dead(struct bf_engine *engine, const char *id)
{
    struct bf_sandbox_state state;
    struct bf_err err;
    return engine->inspect(engine, id, false, &state, &err) < 0 ? err.code == BF_EMISSING
                                                                : !state.running;
}

int bf_set_sandbox_network(struct bf_runner *runner, struct bf_runner_task *task,
                           struct bf_err *err)
{
    struct bf_engine *engine = runner->engine;
    const struct bf_strings *sidecars = &runner->record.sidecars;
    for (size_t i = 0; i < sidecars->count; i++)
        if (!runner->record.template.services[i].offline &&
            engine->set_network(engine, sidecars->items[i], task->action.flag, err) < 0 &&
            !is_dead(engine, sidecars->items[i]))
            return -1;
    return engine->set_network(engine, runner->record.container, task->action.flag, err);
}

int bf_inspect_sandbox(struct bf_runner *runner, struct bf_runner_task *task, struct bf_err *err)
{
    const char *id = bf_container_id(bf_runner_container(runner, task->action.container));
    return runner->engine->inspect(runner->engine, id, false, &task->answer.sandbox, err);
}

int bf_measure_sandboxes(struct bf_runner *runner, struct bf_runner_task *task, struct bf_err *err)
{
    for (size_t number = 0; number <= runner->sidecar_count; number++) {
        const char *id = bf_container_id(bf_runner_container(runner, number));
        struct bf_sandbox_state state;
        if (runner->engine->inspect(runner->engine, id, true, &state, err) < 0)
            return -1;
        task->answer.sandbox.written_bytes += state.written_bytes;
    }
    BF_FREE char *writable = bf_runner_path(runner, "writable");
    task->answer.sandbox.written_bytes += bf_tree_bytes(writable);
    return 0;
}

/* An init that exits by itself spares the engine a run of its runtime's `kill`. */
void bf_leave_box(struct bf_runner *runner, struct bf_runner_task *task)
{
    const struct bf_attempt *attempt = &runner->attempt;
    task->action.flag = attempt->checkpoint.result.complete && attempt->link.up;
    for (size_t number = 0; number <= runner->sidecar_count && task->action.flag; number++)
        bf_link_order(bf_runner_container(runner, number)->box->link, BF_LINK_QUIT,
                      &(struct bf_buffer){0});
    bf_live_close(runner->live);
    bf_workdir_close(&runner->workdir);
    for (size_t number = 0; number <= runner->sidecar_count; number++) {
        struct bf_container *container = bf_runner_container(runner, number);
        bf_link_close(BF_TAKE(container->box->link));
        bf_drop_fd(&container->listener);
        container->listener = -1;
    }
}

int bf_remove_sandbox(struct bf_runner *runner, struct bf_runner_task *task, struct bf_err *err)
{
    if (remove_sandboxes(runner, task->action.flag, err) < 0)
        return -1;
    BF_FREE char *writable = bf_runner_path(runner, "writable");
    struct bf_err left_for_the_trash;
    if (runner->record.container != NULL)
        bf_remove_tree(writable, &left_for_the_trash);
    return 0;
}

void bf_release_assets(struct bf_runner *runner, struct bf_runner_task *task)
{
    bf_cache_release(BF_TAKE(runner->workdir.lease));
    if (task->answer.err == NULL)
        return;
    bf_log(BF_WARNING, "%s; it will be retried", task->err.msg);
    runner->all->doubted_gpus |= bf_runner_gpus(runner);
    bf_runners_sweep_soon(runner->all);
}
