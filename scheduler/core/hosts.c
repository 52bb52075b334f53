/* Hosts: their outboxes, their leases, and their rests. */
#include "scheduler/core/model.h"

#include "base/units.h"

#define MAX_POLL_MS 15000
#define FAULTS_BEFORE_REST 3
#define FIRST_REST_MS 15000
#define MAX_REST_DOUBLINGS 5
#define FORGET_AFTER_MS ((int64_t)7 * 24 * 3600 * 1000)
/* Ticks further apart than this mean that the scheduler itself stood still. */
#define STALL_MS 3000

int64_t bf_poll_ms(const struct bf_core *core)
{
    return core->lease_ms / 4 < MAX_POLL_MS ? core->lease_ms / 4 : MAX_POLL_MS;
}

struct host *bf_host_find(const struct bf_core *core, const char *name)
{
    struct host *host;
    HASH_FIND_STR(core->hosts, name, host);
    return host;
}

struct host *bf_host_add(struct bf_core *core, const char *name)
{
    struct host *host = BF_NEW(struct host);
    host->saved.name = bf_strdup(name);
    host->heard_at = core->now;
    host->next_link = core->first_link;
    HASH_ADD_KEYPTR(hh, core->hosts, host->saved.name, strlen(name), host);
    return host;
}

void bf_core_take_host(struct bf_core *core, const struct bf_saved_host *saved)
{
    struct host *host = bf_host_add(core, saved->name);
    host->saved.identity = bf_strdup(saved->identity);
    host->saved.version = bf_strdup(saved->version);
    host->saved.drained = saved->drained;
    bf_record_copy(&bf_host_offer_shape, &saved->offer, &host->saved.offer);
    host->budget = bf_size_of(saved->offer.cpus, saved->offer.memory_bytes);
}

void bf_host_save(struct bf_core *core, struct host *host)
{
    core->changes++;
    core->effects.save_host(core->effects.context, &host->saved, false);
}

int bf_core_drain(struct bf_core *core, const char *host, bool drain, struct bf_err *err)
{
    struct host *found = bf_host_find(core, host);
    if (found == NULL)
        return bf_fail(err, BF_EMISSING, "there is no host named %s; `boxfleet hosts` lists them",
                       host);
    found->saved.drained = drain;
    found->faults = found->rests_until = 0;
    bf_host_save(core, found);
    core->placement_due = true;
    return 0;
}

/* An order for a host with no link is dropped when it joins, and made again from its inventory. */
struct sent_order *bf_host_order(struct bf_core *core, struct host *host, struct bf_order order)
{
    char **texts[] = TEXTS_OF(order);
    size_t bytes = sizeof(struct sent_order);
    for (size_t i = 0; i < BF_COUNT(texts); i++)
        bytes += *texts[i] != NULL ? strlen(*texts[i]) + 1 : 0;
    struct sent_order *sent = bf_pool_take(&core->pool, bytes);
    char *end = sent->texts;
    for (size_t i = 0; i < BF_COUNT(texts); i++) {
        size_t size = *texts[i] != NULL ? strlen(*texts[i]) + 1 : 0;
        if (size > 0)
            *texts[i] = memcpy(end, *texts[i], size);
        end += size;
    }
    sent->bytes = bytes;
    sent->order = order;
    sent->order.number = ++host->orders_made;
    if (host->outbox == NULL && host->link != 0)
        core->effects.wake_host(core->effects.context, host->saved.name);
    DL_APPEND(host->outbox, sent);
    return sent;
}

static void drop_orders(struct bf_core *core, struct host *host, int64_t last)
{
    while (host->outbox != NULL && host->outbox->order.number <= last) {
        struct sent_order *sent = host->outbox;
        DL_DELETE(host->outbox, sent);
        cJSON_Delete(sent->order.request);
        bf_pool_give(&core->pool, sent, sent->bytes);
    }
}

void bf_host_orders_done(struct bf_core *core, struct host *host, int64_t last)
{
    drop_orders(core, host, last);
    if (last > host->orders_done)
        host->orders_done = last;
}

int bf_core_dial(struct bf_core *core, const char *job, const char *stream, const cJSON *request,
                 struct bf_err *err)
{
    const struct job *found = bf_job_find(core, job);
    struct attempt *attempt = found != NULL ? bf_job_running(found) : NULL;
    if (attempt == NULL)
        return bf_fail(err, BF_EMISSING, "%s is not running", job);
    if (attempt->host->link == 0)
        return bf_fail(err, BF_EUNREACHABLE, "the host of %s, %s, has not joined again yet", job,
                       attempt->host->saved.name);
    bf_attempt_order(core, attempt,
                     (struct bf_order){.kind = BF_ORDER_DIAL,
                                       .stream = (char *)stream,
                                       .request = cJSON_Duplicate(request, true)});
    return 0;
}

void bf_host_unlink(struct bf_core *core, struct host *host)
{
    host->link = 0;
    drop_orders(core, host, INT64_MAX);
    while (host->holds != NULL)
        bf_host_drop(core, host, host->holds->key);
    FREE_TABLE(host->needs);
    host->unknown_cpu_share = host->unknown_memory_share = 0;
    host->use.cpus_used = 0;
    host->use.memory_used_bytes = 0;
}

void bf_host_lose(struct bf_core *core, struct host *host, const char *why)
{
    host->lost = true;
    bf_builds_release(core, host);
    bf_host_unlink(core, host);
    struct attempt *attempt;
    DL_FOREACH(host->attempts, attempt)
        bf_attempt_lose(core, attempt, why);
    while (host->shares != NULL)
        bf_share_free(core, host->shares);
}

void bf_host_free(struct bf_core *core, struct host *host)
{
    bf_host_unlink(core, host);
    while (host->shares != NULL)
        bf_share_free(core, host->shares);
    HASH_DEL(core->hosts, host);
    bf_record_free(&bf_saved_host_shape, &host->saved);
    free(host->session);
    free(host->closed);
    free(host->refusal);
    free(host);
}

static void forget(struct bf_core *core, struct host *host)
{
    while (host->attempts != NULL)
        bf_attempt_write_off(core, host->attempts, NULL);
    core->changes++;
    core->effects.save_host(core->effects.context, &host->saved, true);
    bf_host_free(core, host);
}

void bf_core_tick(struct bf_core *core)
{
    int64_t since = core->now - core->ticked_at;
    core->ticked_at = core->now;
    struct host *host, *next;
    HASH_ITER(hh, core->hosts, host, next) {
        if (since > STALL_MS && !host->lost)
            host->heard_at = core->now;
        int64_t silence = core->now - host->heard_at;
        if (!host->lost && silence > core->lease_ms) {
            BF_FREE char *why = bf_format("host %s did not respond for %s", host->saved.name,
                                          bf_show_duration((double)silence / 1000).text);
            bf_host_lose(core, host, why);
        } else if (host->lost && silence > FORGET_AFTER_MS) {
            forget(core, host);
        }
    }
    core->placement_due = core->shares_due = true;
}

void bf_host_judge(struct bf_core *core, struct host *host, enum bf_fault_kind fault)
{
    host->refuses_until = 0;
    if (fault == BF_FAULT_NONE)
        host->faults = host->rests_until = 0;
    if ((fault != BF_FAULT_IMAGE && fault != BF_FAULT_ENGINE) || core->now < host->rests_until)
        return;
    int64_t doublings = ++host->faults - FAULTS_BEFORE_REST;
    if (doublings > MAX_REST_DOUBLINGS)
        doublings = MAX_REST_DOUBLINGS;
    if (doublings >= 0)
        host->rests_until = core->now + ((int64_t)FIRST_REST_MS << doublings);
}

static const char *absence(const struct bf_core *core, const struct host *host)
{
    if (host->lost)
        return "is lost";
    if (host->link == 0)
        return "has not joined yet";
    if (core->now - host->heard_at > core->lease_ms / 2)
        return "is not responding";
    if (host->saved.drained || host->leaving)
        return "is draining";
    return host->closed != NULL ? "is not accepting jobs" : NULL;
}

/* Where every host fails, the jobs are the likelier cause, and their faults had better be seen. */
static bool any_host_is_well(const struct bf_core *core)
{
    EACH(host, core->hosts)
        if (host->faults < FAULTS_BEFORE_REST && absence(core, host) == NULL)
            return true;
    return false;
}

const char *bf_host_excuse(const struct bf_core *core, const struct host *host)
{
    const char *absent = absence(core, host);
    if (absent != NULL)
        return absent;
    /* After a rest it gets one job at a time, until one ends well. */
    if (host->faults >= FAULTS_BEFORE_REST &&
        (core->now < host->rests_until || host->running > 0) && any_host_is_well(core))
        return "is backing off after repeated box failures";
    return NULL;
}
