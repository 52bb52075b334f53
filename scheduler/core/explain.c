/* What the core tells people: why a job waits, why one can never run, and how the hosts are. */
#include "scheduler/core/model.h"

#include "base/buffer.h"
#include "base/units.h"

#include <inttypes.h>

#define HOSTS_NAMED 3

static char *describe_needs(const struct bf_job_needs *needs)
{
    BF_BUFFER text = {0};
    bf_buffer_printf(&text, "%g CPU%s and %s", needs->cpus, needs->cpus == 1 ? "" : "s",
                     bf_show_size(needs->memory_bytes).text);
    BF_FREE char *gpus = bf_gpus_describe(needs->gpus, &needs->gpu_types);
    if (needs->gpus > 0)
        bf_buffer_printf(&text, ", with %s", gpus);
    const cJSON *label;
    cJSON_ArrayForEach(label, needs->labels)
        bf_buffer_printf(&text, ", the label %s=%s", label->string, label->valuestring);
    if (needs->network)
        bf_buffer_add_text(&text, ", with the open network");
    return bf_buffer_take(&text);
}

int bf_core_check_fit(const struct bf_core *core, const struct bf_job_needs *needs,
                      struct bf_err *err)
{
    struct size size = bf_size_of(needs->cpus, needs->memory_bytes);
    const struct host *largest = NULL;
    bool labels_match = false;
    bool lacks_gpus = false;
    EACH(host, core->hosts) {
        enum misfit misfit = bf_misfit(host, needs, size);
        if (misfit == FITS)
            return 0;
        labels_match |= misfit != WRONG_LABELS;
        lacks_gpus |= misfit == TOO_FEW_GPUS;
        if (misfit == TOO_SMALL &&
            (largest == NULL || host->budget.memory > largest->budget.memory))
            largest = host;
    }
    if (core->hosts == NULL)
        return 0;
    BF_FREE char *wanted = describe_needs(needs);
    if (largest != NULL)
        return bf_fail(err, BF_EINPUT,
                       "it needs %s, and no host has that: the largest, %s, has %g CPUs and %s. "
                       "Ask for less with --cpus or --memory, or give a worker a larger budget",
                       wanted, largest->saved.name, largest->saved.offer.cpus,
                       bf_show_size(largest->budget.memory).text);
    if (lacks_gpus)
        return bf_fail(
            err, BF_EINPUT,
            "it needs %s, and no host has those GPUs. Ask for fewer or for another type, "
            "or add a worker that has them; `boxfleet hosts` lists each host's",
            wanted);
    return bf_fail(err, BF_EINPUT, "it needs %s, and no host %s", wanted,
                   labels_match ? "offers the open network" : "has those labels");
}

static const char *host_reason(const struct bf_core *core, const struct host *host,
                               const struct job *job)
{
    static const char *const misfits[] = {[TOO_SMALL] = "is too small",
                                          [WRONG_LABELS] = "lacks a required label",
                                          [TOO_FEW_GPUS] = "lacks the required GPUs",
                                          [NO_NETWORK] = "does not offer the open network"};
    const char *reason = misfits[bf_misfit(host, &job->kind->needs, job->kind->size)];
    if (reason == NULL)
        reason = bf_host_excuse(core, host);
    return reason != NULL ? reason : bf_host_objection(core, host, job);
}

static void explain_share(const struct bf_core *core, const struct tenant *own,
                          struct bf_buffer *out)
{
    size_t others = 0;
    EACH(user, core->users)
        others += user != own && (user->running > 0 || user->node.place != 0);
    if (others > 0)
        bf_buffer_printf(out,
                         "; %zu users each get a fair share of the hosts, and %s has %" PRId64
                         " of the %" PRId64 " running boxes",
                         others + 1, own->owner.name, own->running,
                         core->counts.jobs[BF_JOB_RUNNING]);
}

/* NULL unless a cap of the job's owner keeps it from starting. */
static char *explain_caps(const struct tenant *user, const struct job *job)
{
    if (bf_user_stores_too_much(user) && !job->kind->needs.after)
        return bf_format("%s stores %s, which is past their cap of %s; `boxfleet rm` frees space",
                         user->owner.name, bf_show_size(user->stored_bytes).text,
                         bf_show_size(user->max_stored_bytes).text);
    if (bf_user_has_all_boxes(user))
        return bf_format("%s has reached their cap of %" PRId64 " box%s at once", user->owner.name,
                         user->max_boxes, user->max_boxes == 1 ? "" : "es");
    return NULL;
}

static char *explain_hosts(const struct bf_core *core, const struct job *job)
{
    if (core->hosts == NULL)
        return bf_strdup("no worker has joined");
    BF_BUFFER others = {0};
    size_t full = 0;
    size_t unfit = 0;
    bool lacks_time = false;
    EACH(host, core->hosts) {
        const char *reason = host_reason(core, host, job);
        lacks_time |=
            bf_host_excuse(core, host) == NULL && bf_host_ends_too_soon(core, host, job->kind);
        full += reason == NULL;
        if (reason == NULL && full == 1 && core->now < host->refuses_until && host->refusal != NULL)
            bf_buffer_printf(&others, "; %s refused a job (%s)", host->saved.name, host->refusal);
        if (reason == NULL || ++unfit > HOSTS_NAMED)
            continue;
        bf_buffer_printf(&others, "; %s %s", host->saved.name, reason);
        if (host->closed != NULL && host->link != 0)
            bf_buffer_printf(&others, " (%s)", host->closed);
    }
    if (unfit > HOSTS_NAMED)
        bf_buffer_printf(&others, "; %zu more hosts cannot run the job", unfit - HOSTS_NAMED);
    if (lacks_time)
        bf_buffer_printf(&others, "; the job's timeouts add up to %s",
                         bf_show_duration(job->kind->needs.seconds).text);
    if (full > 0)
        explain_share(core, group_of(job)->user, &others);
    BF_FREE char *wanted = describe_needs(&job->kind->needs);
    return bf_format("%s %s%s",
                     full > 0 ? "no host has free capacity for"
                              : "no host can currently run a box with",
                     wanted, bf_buffer_text(&others));
}

char *bf_core_why_waiting(const struct bf_core *core, const char *group)
{
    const struct group *found = bf_group_find(core, group);
    if (found == NULL || found->queued == 0)
        return NULL;
    const struct job *job =
        bf_job_queue_first(BF_OWNER(bf_heap_first(&found->ready), struct job_queue, node));
    if (found->state == BF_GROUP_CANCELLED ||
        (found->state == BF_GROUP_HELD && !job->kind->needs.after))
        return bf_format("new jobs are %s (%s)", bf_group_state_names[found->state],
                         found->reason != NULL ? found->reason : "no reason was given");
    char *cap = explain_caps(found->user, job);
    if (cap != NULL)
        return cap;
    const struct meter *meter = bf_meter_in_the_way(job->kind);
    if (meter == NULL)
        return explain_hosts(core, job);
    if (meter->kind == BF_METER_SLOTS)
        return bf_format("the concurrency limit of %g (%s) is reached", meter->limit, meter->name);
    return bf_format("the rest of the $%.2f cost cap is reserved for running jobs", meter->limit);
}

bool bf_core_view_job(const struct bf_core *core, const char *job, struct bf_job_view *view)
{
    const struct job *found = bf_job_find(core, job);
    if (found == NULL || bf_is_finished(found->status.state))
        return false;
    const struct attempt *attempt = bf_job_running(found);
    *view = (struct bf_job_view){.state = found->status.state,
                                 .ends = found->kind->needs.ends,
                                 .group = group_of(found)->id,
                                 .host = attempt != NULL ? attempt->host->saved.name : NULL,
                                 .attempt = attempt != NULL ? attempt->number : 0};
    return true;
}

static cJSON *view_host(const struct bf_core *core, const struct host *host)
{
    const struct bf_saved_host *saved = &host->saved;
    bool draining = saved->drained || host->leaving;
    cJSON *json = cJSON_CreateObject();
    bf_json_set_text(json, "name", saved->name);
    bf_json_set_text(json, "state", host->lost ? "lost" : draining ? "draining" : "up");
    bf_json_set_number(json, "boxes", (double)host->running);
    bf_json_set_number(json, "cpus", saved->offer.cpus);
    bf_json_set_number(json, "cpus_reserved", (double)host->reserved.millicpus / 1000);
    bf_json_set_number(json, "cpus_used", host->use.cpus_used);
    bf_json_set_number(json, "memory_bytes", (double)saved->offer.memory_bytes);
    bf_json_set_number(json, "memory_reserved_bytes", (double)host->reserved.memory);
    bf_json_set_number(json, "memory_used_bytes", (double)host->use.memory_used_bytes);
    bf_json_set_number(json, "gpus", (double)saved->offer.gpus.count);
    bf_json_set_number(json, "gpus_reserved", (double)host->gpus_reserved);
    bf_json_set(json, "gpu_names", bf_strings_json(&saved->offer.gpus));
    bf_json_set_number(json, "blob_bytes_fetched", (double)host->use.blob_bytes_fetched);
    bf_json_set_flag(json, "joined", host->link != 0);
    bf_json_set_flag(json, "open_network", saved->offer.open_network);
    bf_json_set_text(json, "version", saved->version);
    bf_json_merge(bf_json_set(json, "labels", cJSON_CreateObject()), saved->offer.labels);
    bool closed = host->closed != NULL && host->link != 0;
    bf_json_set_text(json, "note", closed ? host->closed : bf_host_excuse(core, host));
    return json;
}

cJSON *bf_core_view_hosts(const struct bf_core *core)
{
    cJSON *json = cJSON_CreateObject();
    cJSON *hosts = bf_json_set(json, "hosts", cJSON_CreateArray());
    EACH(host, core->hosts)
        cJSON_AddItemToArray(hosts, view_host(core, host));
    return json;
}
