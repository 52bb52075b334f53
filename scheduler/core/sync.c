/* The scheduler's end of proto/sync.h. */
#include "scheduler/core/model.h"

#include "base/hash.h"
#include "base/text.h"
#include "base/version.h"

#include <math.h>

#define MAX_UNANSWERED_OFFERS 256
#define REFUSAL_PAUSE_MS 1000
/* How soon a host is asked again while it uses more of a share than it was granted. */
#define SHARE_RECHECK_MS 250

static int check_report(const struct bf_attempt_report *report, struct bf_err *err)
{
    if (report->job == NULL)
        return bf_fail(err, BF_EINPUT, "a report names no job");
    for (size_t i = 0; i < report->result.output_count; i++) {
        const struct bf_output *output = &report->result.outputs[i];
        if (output->name == NULL || output->blob == NULL || !bf_is_digest(output->blob))
            return bf_fail(err, BF_EINPUT, "an output of %s lacks its name or blob", report->job);
    }
    return 0;
}

static int check_request(const struct bf_sync_request *request, struct bf_err *err)
{
    if (request->host == NULL || !bf_is_id(request->host))
        return bf_fail(err, BF_EINPUT,
                       "a host's name is a letter or digit, then up to 99 of those or \". _ -\"");
    if (request->identity == NULL || request->session == NULL)
        return bf_fail(err, BF_EINPUT, "a sync needs an identity and a session");
    if (request->report_count > BF_SYNC_MAX_REPORTS)
        return bf_fail(err, BF_ELIMIT, "a sync takes at most %d reports", BF_SYNC_MAX_REPORTS);
    if (request->inventory && (request->offer.cpus <= 0 || request->offer.memory_bytes <= 0))
        return bf_fail(err, BF_EINPUT, "a host must offer some CPU and some memory");
    if (request->offer.gpus.count > BF_MAX_GPUS)
        return bf_fail(err, BF_ELIMIT, "a host offers at most %d GPUs", BF_MAX_GPUS);
    for (size_t i = 0; i < request->attempt_count; i++)
        if (request->attempts[i].job == NULL)
            return bf_fail(err, BF_EINPUT, "an attempt in the inventory names no job");
    for (size_t i = 0; i < request->report_count; i++)
        if (check_report(&request->reports[i], err) < 0)
            return -1;
    return 0;
}

/* Settles each attempt that the host was thought to have and does not list. */
static void settle_unlisted(struct bf_core *core, struct host *host, bool same_records)
{
    struct attempt *attempt, *next;
    DL_FOREACH_SAFE(host->attempts, attempt, next) {
        if (attempt->listed)
            continue;
        /* A worker records an attempt before it begins one, and keeps it until acknowledged. */
        if (same_records && attempt->status.steps < 0)
            bf_attempt_withdraw(core, attempt, "the offer never reached the host");
        else
            bf_attempt_write_off(core, attempt, "its host reconnected without the attempt");
    }
}

static void describe(struct bf_core *core, struct host *host, const struct bf_sync_request *request,
                     const char *identity)
{
    bf_replace(&host->saved.identity, identity);
    bf_replace(&host->saved.version, request->version);
    bf_record_free(&bf_host_offer_shape, &host->saved.offer);
    bf_record_copy(&bf_host_offer_shape, &request->offer, &host->saved.offer);
    host->budget = bf_size_of(request->offer.cpus, request->offer.memory_bytes);
    bf_host_save(core, host);
}

static void start_link(struct bf_core *core, struct host *host, const char *session)
{
    bf_host_unlink(core, host);
    if (host->session != NULL && !bf_same(host->session, session))
        bf_builds_release(core, host);
    bf_replace(&host->session, session);
    host->link = host->next_link++;
    host->lost = false;
    host->orders_made = host->orders_done = host->refuses_until = 0;
    host->last_request = INT64_MIN;
    EACH(group, core->groups)
        bf_group_reconsider(core, group);
}

static void take_inventory(struct bf_core *core, struct host *host,
                           const struct bf_sync_request *request, const char *identity)
{
    bool same_records = bf_same(host->saved.identity, identity);
    describe(core, host, request, identity);
    for (size_t i = 0; same_records && i < request->attempt_count; i++) {
        const struct bf_attempt_name *name = &request->attempts[i];
        struct attempt *attempt = bf_attempt_find(core, host, name->job, name->attempt);
        if (attempt != NULL)
            attempt->listed = true;
    }
    settle_unlisted(core, host, same_records);
    start_link(core, host, request->session);
    for (size_t i = 0; i < request->attempt_count; i++) {
        const struct bf_attempt_name *name = &request->attempts[i];
        struct attempt *attempt = bf_attempt_find(core, host, name->job, name->attempt);
        if (attempt != NULL) {
            attempt->listed = false;
            bf_attempt_found(core, attempt);
        } else {
            bf_host_order(core, host,
                          (struct bf_order){
                              .kind = BF_ORDER_CANCEL, .job = name->job, .attempt = name->attempt});
        }
    }
    bf_shares_inventory(core, host, request);
}

static void take_wait(struct attempt *attempt, const char *waiting_for)
{
    struct part *part = attempt->job->kind->part;
    if (part == NULL || attempt->status.lost)
        return;
    part->waiting += (waiting_for != NULL) - attempt->waits;
    attempt->waits = waiting_for != NULL;
    if (attempt->waits)
        bf_replace(&part->waiting_for, waiting_for);
}

static void take_progress(struct bf_core *core, struct attempt *attempt,
                          const struct bf_attempt_report *report, int64_t request)
{
    if (request < attempt->request)
        return;
    attempt->request = request;
    int64_t steps = (int64_t)report->result.step_count;
    bool new_step = steps > 0 && steps > attempt->status.steps && !attempt->status.lost;
    attempt->status.steps = steps;
    take_wait(attempt, report->result.traffic.waiting);
    struct meter *spend = attempt->job->kind->spend;
    if (spend != NULL)
        bf_spend_progress(core, attempt, bf_charge(&report->result.traffic), report->starved);
    bf_attempt_note(core, attempt, new_step ? BF_EVENT_PROGRESS : BF_EVENT_NONE, &report->result);
    if (spend != NULL)
        bf_spend_check_cap(core, spend);
}

/* A report on an attempt that is not this host's, or has ended, is a repeat and changes nothing. */
static void take_report(struct bf_core *core, struct host *host,
                        const struct bf_attempt_report *report, int64_t request)
{
    struct attempt *attempt = bf_attempt_find(core, host, report->job, report->attempt);
    if (attempt == NULL)
        return;
    switch (report->kind) {
    case BF_REPORT_PROGRESS:
        take_progress(core, attempt, report, request);
        break;
    case BF_REPORT_RESULT:
        bf_attempt_end(core, attempt, &report->result);
        break;
    case BF_REPORT_REFUSED:
        host->refuses_until = core->now + REFUSAL_PAUSE_MS;
        bf_replace(&host->refusal, report->reason);
        bf_attempt_withdraw(core, attempt, report->reason);
        break;
    }
}

static void take_room(struct bf_core *core, struct host *host, const struct bf_room *room)
{
    host->free = bf_size_of(room->cpus, room->memory_bytes > 0 ? room->memory_bytes : 0);
    host->starts = room->starts > 0 && room->starts < MAX_UNANSWERED_OFFERS ? room->starts
                                                                            : MAX_UNANSWERED_OFFERS;
    host->busy_gpus = room->busy_gpus;
    const struct sent_order *sent;
    DL_FOREACH(host->outbox, sent) {
        host->free.millicpus -= sent->takes.millicpus;
        host->free.memory -= sent->takes.memory;
        host->busy_gpus |= sent->order.gpus;
        host->starts -= sent->order.kind == BF_ORDER_START;
    }
    host->ends_at = room->seconds > 0 ? core->now + llround(fmin(room->seconds, 1e9) * 1000) : 0;
    host->leaving = room->draining;
    bf_replace(&host->closed, room->closed);
}

static void take_hints(struct bf_core *core, struct host *host,
                       const struct bf_sync_request *request)
{
    for (size_t i = 0; i < request->dropped.count; i++)
        bf_host_drop(core, host, bf_key_of(request->dropped.items[i]));
    for (size_t i = 0; i < request->gained.count; i++)
        bf_host_gain(core, host, bf_key_of(request->gained.items[i]));
    for (size_t i = 0; i < request->need_count; i++)
        bf_host_learn(host, &request->needs[i]);
}

static void take_leave(struct bf_core *core, struct host *host)
{
    struct attempt *attempt, *next;
    DL_FOREACH_SAFE(host->attempts, attempt, next)
        if (attempt->offer > host->orders_done)
            bf_attempt_withdraw(core, attempt, "the host left");
    bf_host_lose(core, host, "its host left before the attempt finished");
}

static void take_request(struct bf_core *core, struct host *host,
                         const struct bf_sync_request *request, struct bf_sync_answer *answer)
{
    *answer = (struct bf_sync_answer){.link = host->link,
                                      .current = request->number > host->last_request};
    host->heard_at = core->now;
    core->placement_due = true;
    for (size_t i = 0; i < request->report_count; i++)
        take_report(core, host, &request->reports[i], request->number);
    take_hints(core, host, request);
    if (!answer->current)
        return;

    host->last_request = request->number;
    host->use = request->use;
    bf_host_orders_done(core, host, request->last_order);
    take_room(core, host, &request->room);
    bool above_share = bf_shares_report(core, host, request);
    if (request->leaving)
        take_leave(core, host);
    else if (request->report_count == 0 && !request->inventory)
        answer->wait_ms = above_share ? SHARE_RECHECK_MS : bf_poll_ms(core);
}

int bf_core_sync(struct bf_core *core, const struct bf_sync_request *request,
                 struct bf_sync_answer *answer, struct bf_err *err)
{
    if (check_request(request, err) < 0)
        return -1;
    struct host *host = bf_host_find(core, request->host);
    /* A session is as secret as the identity that it began with. */
    if (host != NULL && host->link != 0 && host->link == request->link &&
        bf_same(host->session, request->session)) {
        if (request->last_order > host->orders_made)
            return bf_fail(err, BF_EINPUT, "last_order names an order that was never made");
        take_request(core, host, request, answer);
        return 0;
    }

    struct bf_digest identity = bf_sha256(request->identity, strlen(request->identity));
    if (host != NULL && !bf_same(host->saved.identity, identity.hex) && !host->lost &&
        (host->link != 0 || host->running > 0))
        return bf_fail(err, BF_ECONFLICT,
                       "another worker has the name %s; give this one another with --name, or wait "
                       "until the other's lease has run out",
                       request->host);
    int64_t link = host != NULL ? host->next_link : core->first_link;
    if (!request->inventory || request->link != link || request->last_order != 0) {
        *answer = (struct bf_sync_answer){.link = link, .send_inventory = true};
        return 0;
    }
    if (host == NULL)
        host = bf_host_add(core, request->host);
    take_inventory(core, host, request, identity.hex);
    take_request(core, host, request, answer);
    return 0;
}

bool bf_core_has_orders(const struct bf_core *core, const char *host)
{
    const struct host *found = bf_host_find(core, host);
    return found != NULL && found->outbox != NULL;
}

static struct bf_order copy_order(struct bf_order order)
{
    char **texts[] = TEXTS_OF(order);
    for (size_t i = 0; i < BF_COUNT(texts); i++)
        *texts[i] = bf_strdup(*texts[i]);
    order.request = cJSON_Duplicate(order.request, true);
    return order;
}

void bf_core_reply(const struct bf_core *core, const char *host,
                   const struct bf_sync_answer *answer, struct bf_sync_reply *reply)
{
    *reply = (struct bf_sync_reply){.protocol = BF_SYNC_PROTOCOL,
                                    .version = bf_strdup(BF_VERSION),
                                    .link = answer->link,
                                    .send_inventory = answer->send_inventory,
                                    .poll_seconds = (double)bf_poll_ms(core) / 1000,
                                    .lease_seconds = (double)core->lease_ms / 1000};
    const struct host *found = bf_host_find(core, host);
    if (found == NULL || !answer->current || found->link != answer->link)
        return;
    const struct sent_order *sent;
    size_t count;
    DL_COUNT(found->outbox, sent, count);
    reply->orders = bf_realloc(NULL, count, sizeof *reply->orders);
    DL_FOREACH(found->outbox, sent)
        reply->orders[reply->order_count++] = copy_order(sent->order);
}
