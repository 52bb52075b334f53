/* The service's start, end and clock, and what operators ask of it. */
#include "scheduler/service/private.h"

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <math.h>

#define DEFAULT_LEASE_SECONDS 60
#define TICK_MS 500
/* A worker tries a refused upload again well within this time. */
#define UNSTORED_MS 120000

struct bf_core *bf_service_core(struct bf_service *service)
{
    bf_core_set_time(service->core, bf_monotonic_ms());
    return service->core;
}

/* Also while a batch is being written, so that the disk need not wait for it afterwards. */
static void place(void *context)
{
    struct bf_service *service = context;
    if (!service->closing)
        bf_core_place(bf_service_core(service));
}

static void gather(void *context)
{
    struct bf_service *service = context;
    place(service);
    bf_service_gather_replies(service);
    bf_service_gather_notices(service);
    service->changes_in_batch = bf_core_changes(service->core);
}

static void committed(void *context)
{
    struct bf_service *service = context;
    bf_core_committed(service->core, service->changes_in_batch);
}

static void tick(void *context)
{
    struct bf_service *service = context;
    if (bf_writer_trouble(service->writer) == NULL)
        bf_core_tick(bf_service_core(service));
}

struct loading {
    struct bf_service *service;
    struct bf_store *store;
};

static void load_user(void *context, const struct bf_user *user, const char *token_hash)
{
    const struct loading *loading = context;
    bf_service_take_user(loading->service, user, token_hash,
                         bf_store_stored_bytes(loading->store, user->name));
}

static void load_host(void *context, const struct bf_saved_host *host)
{
    bf_core_take_host(((struct loading *)context)->service->core, host);
}

static void load_group(void *context, const struct bf_saved_group *group)
{
    const struct loading *loading = context;
    struct bf_core *core = loading->service->core;
    bf_core_take_group(core, group);
    if (bf_core_group_needs_secrets(core, group->id) &&
        bf_store_lacks_secrets(loading->store, group->id))
        bf_core_set_group_state(core, group->id, BF_GROUP_CANCELLED, "interrupted",
                                "its secrets are not in the state folder, as after a restore");
    bf_service_notice(loading->service, group->id);
}

struct bf_service *bf_service_open(uv_loop_t *loop, const struct bf_service_options *options,
                                   struct bf_err *err)
{
    BF_FREE char *database = bf_path_join(options->home, BF_DATABASE_NAME);
    struct bf_store *store = bf_store_open(database, options->blobs, err);
    if (store == NULL)
        return NULL;
    struct bf_service *service = BF_NEW(struct bf_service);
    *service = (struct bf_service){.loop = loop,
                                   .database = BF_TAKE(database),
                                   .blobs = bf_strdup(options->blobs),
                                   .local = options->local,
                                   .group_changed = options->group_changed,
                                   .context = options->context,
                                   .tick = bf_timer_new(loop, tick, service)};
    struct bf_effects effects = bf_service_effects(service);
    double lease = options->lease_seconds > 0 ? options->lease_seconds : DEFAULT_LEASE_SECONDS;
    /* Drawn, not counted: a start then writes nothing, and a restored backup repeats no link. */
    int64_t start = strtoll(bf_random_hex(7).hex, NULL, 16);
    service->core = bf_core_new(&effects, start, llround(lease * 1000), bf_monotonic_ms());
    /* The writer's thread leaves the store alone until the loop runs. */
    service->writer =
        bf_writer_start(loop, store, &(struct bf_writer_hooks){service, gather, committed, place});
    bf_store_begin(store);
    bf_store_load(store, &(struct bf_store_loader){&(struct loading){service, store}, load_user,
                                                   load_host, load_group});
    if (bf_store_commit(store, err) < 0) {
        bf_service_close(service);
        return NULL;
    }
    if (options->local)
        bf_core_interrupt(service->core);
    bf_timer_repeat(service->tick, TICK_MS);
    return service;
}

void bf_service_close(struct bf_service *service)
{
    service->closing = true;
    bf_timer_free(service->tick);
    bf_service_wake_all(service);
    bf_writer_stop(service->writer);
    bf_service_free_users(service);
    bf_core_free(service->core);
    bf_pool_free(&service->savings);
    free(service->database);
    free(service->blobs);
    free(service->unstored_blob);
    free(service);
}

const char *bf_service_database(const struct bf_service *service)
{
    return service->database;
}

bool bf_service_find_job(const struct bf_service *service, const char *job,
                         struct bf_job_place *place)
{
    struct bf_job_view view;
    if (!bf_core_view_job(service->core, job, &view))
        return false;
    *place = (struct bf_job_place){view.state, view.ends, view.group, view.host, view.attempt};
    return true;
}

int bf_service_dial(struct bf_service *service, const char *job, const char *stream,
                    const cJSON *request, struct bf_err *err)
{
    return bf_core_dial(bf_service_core(service), job, stream, request, err);
}

static bool is_full_disk(const struct bf_err *err)
{
    return err != NULL && (err->code == ENOSPC || err->code == EDQUOT);
}

void bf_service_see_upload(struct bf_service *service, const char *blob, const struct bf_err *err)
{
    if (is_full_disk(err)) {
        bf_replace(&service->unstored_blob, blob);
        service->unstored_at = uv_now(service->loop);
    } else if (err == NULL && bf_same(blob, service->unstored_blob)) {
        bf_replace(&service->unstored_blob, NULL);
    }
}

char *bf_service_trouble(const struct bf_service *service)
{
    const struct bf_err *failure = bf_writer_trouble(service->writer);
    if (is_full_disk(failure) || (service->unstored_blob != NULL &&
                                  uv_now(service->loop) - service->unstored_at < UNSTORED_MS))
        return bf_strdup("the scheduler's disk is full, so results wait on their hosts; "
                         "`boxfleet rm RUN` and then `boxfleet gc` free space");
    return failure != NULL
               ? bf_format("the scheduler cannot write to its database: %s", failure->msg)
               : NULL;
}

cJSON *bf_service_hosts(const struct bf_service *service)
{
    cJSON *json = bf_core_view_hosts(service->core);
    BF_FREE char *trouble = bf_service_trouble(service);
    bf_json_set_text(json, "trouble", trouble);
    return json;
}

void bf_service_drain(struct bf_service *service, const char *host, bool drain, bf_verb_done *done,
                      void *context)
{
    struct bf_err err;
    int status = bf_core_drain(bf_service_core(service), host, drain, &err);
    bf_service_answer(service, status < 0 ? &err : NULL, done, context);
}

size_t bf_service_running(const struct bf_service *service)
{
    return (size_t)bf_core_count(service->core).jobs[BF_JOB_RUNNING];
}

bool bf_service_idle(const struct bf_service *service)
{
    return bf_core_count(service->core).busy_groups == 0 && service->notices == NULL &&
           bf_writer_idle(service->writer);
}

void bf_service_metrics(const struct bf_service *service, bf_metric_visit *visit, void *context)
{
    struct bf_core_counts counts = bf_core_count(service->core);
    const struct {
        const char *name;
        const char *help;
        int64_t value;
    } metrics[] = {
        {"boxfleet_jobs_waiting", "Jobs that wait for another.", counts.jobs[BF_JOB_WAITING]},
        {"boxfleet_jobs_queued", "Jobs that wait for a host.", counts.jobs[BF_JOB_QUEUED]},
        {"boxfleet_jobs_running", "Jobs that are on a host.", counts.jobs[BF_JOB_RUNNING]},
        {"boxfleet_groups_busy", "Runs and other groups with work to do.", counts.busy_groups},
        {"boxfleet_hosts_up", "Hosts that hold a lease.", counts.hosts_up},
        {"boxfleet_hosts_lost", "Hosts that left, or whose lease ran out.", counts.hosts_lost},
        {"boxfleet_hosts_wanted", "Hosts that the running and queued jobs need.",
         bf_core_hosts_wanted(service->core)},
        {"boxfleet_store_failing", "1 while changes cannot be written to the database.",
         bf_writer_trouble(service->writer) != NULL},
        {"boxfleet_offers_total", "Jobs offered to hosts.", counts.events[BF_EVENT_OFFERED]},
        {"boxfleet_refusals_total", "Offers that were not taken.", counts.events[BF_EVENT_REFUSED]},
        {"boxfleet_results_total", "Attempts that ended.", counts.events[BF_EVENT_ENDED]},
        {"boxfleet_faults_total", "Attempts that the infrastructure failed.", counts.faults},
        {"boxfleet_attempts_lost_total", "Attempts lost with their host.",
         counts.events[BF_EVENT_LOST]},
        {"boxfleet_attempts_reinstated_total", "Lost attempts that came back in time.",
         counts.events[BF_EVENT_REINSTATED]},
        {"boxfleet_attempts_fenced_total", "Lost attempts that came back too late.",
         counts.events[BF_EVENT_FENCED]},
        {"boxfleet_syncs_total", "Calls from workers.", service->syncs},
        {"boxfleet_commits_total", "Transactions.", bf_writer_commits(service->writer)},
    };
    for (size_t i = 0; i < BF_COUNT(metrics); i++)
        visit(context, metrics[i].name, metrics[i].help, bf_ends_with(metrics[i].name, "_total"),
              (double)metrics[i].value);
}
