/* Placement. A round serves the group with the best claim, one job at a time. A job that finds no
 * room claims the host that is nearest to having it, and nothing behind it may go there. So that
 * host empties until the job fits, and small jobs cannot starve a large one. While it waits
 * for GPUs it claims only those, since other jobs do not keep it from them. */
#include "scheduler/core/model.h"

#include "base/text.h"

#include <math.h>

/* How far down a queue a host may look for a job whose image it has. */
#define LOOKAHEAD_PER_HOST 4
#define MAX_LOOKAHEAD 64

struct round {
    struct bf_core *core;
    struct host **hosts; /* that take jobs, and that no waiting job has claimed */
    size_t host_count;
    struct job_queue **queues; /* these and the groups are set aside */
    size_t queue_count;
    struct group **groups;
    size_t group_count;
};

struct meter *bf_meter_in_the_way(const struct kind *kind)
{
    const struct group *group = kind->queue->group;
    for (size_t i = 0; i < group->meter_count; i++) {
        struct meter *meter = group->meters[i];
        if (meter->kind == BF_METER_SLOTS && draws_on(kind, meter) &&
            (double)(meter->running + meter->promised + 1) > meter->limit)
            return meter;
    }
    return kind->spend != NULL && bf_spend_opening(kind) == 0 ? kind->spend : NULL;
}

static bool another_host_would_do(const struct bf_core *core, const struct kind *kind)
{
    EACH(host, core->hosts)
        if (host->faults == 0 && bf_host_excuse(core, host) == NULL &&
            bf_misfit(host, &kind->needs, kind->size) == FITS)
            return true;
    return false;
}

bool bf_host_can_build(const struct host *host)
{
    return !bf_same(bf_json_text(host->saved.offer.labels, "builds"), "no");
}

/* Once one host holds the image, the others load its layers. With no host that can build it, the
 * job goes anywhere, so that it ends in an error that says what to install. */
static bool awaits_a_builder(const struct bf_core *core, const struct kind *kind)
{
    if (!kind->needs.builds || bf_holds(core->cached, kind->image))
        return false;
    EACH(host, core->hosts)
        if (bf_host_can_build(host) && bf_host_excuse(core, host) == NULL &&
            bf_misfit(host, &kind->needs, kind->size) == FITS)
            return true;
    return false;
}

bool bf_host_ends_too_soon(const struct bf_core *core, const struct host *host,
                           const struct kind *kind)
{
    return host->ends_at != 0 && (double)(host->ends_at - core->now) < kind->needs.seconds * 1000;
}

const char *bf_host_objection(const struct bf_core *core, const struct host *host,
                              const struct job *job)
{
    const struct kind *kind = job->kind;
    if (bf_host_ends_too_soon(core, host, kind))
        return "will shut down before the job could finish";
    if (host->faults > 0 && job->failed_on == bf_key_of(host->saved.name) &&
        another_host_would_do(core, kind))
        return "already failed this job";
    if (!bf_host_can_build(host) && awaits_a_builder(core, kind))
        return "cannot build the job's image";
    const struct group *group = kind->queue->group;
    for (size_t i = 0; i < group->meter_count; i++) {
        const struct meter *meter = group->meters[i];
        if (meter->kind == BF_METER_SHARE && draws_on(kind, meter) &&
            !bf_share_open_to(meter, host))
            return "cannot get a share of the run's request limit";
    }
    return NULL;
}

/* How many such jobs the host has free GPUs for. */
static double gpu_room_for(const struct host *host, const struct job *job)
{
    const struct bf_job_needs *needs = &job->kind->needs;
    if (needs->gpus == 0)
        return INFINITY;
    return (double)bf_gpus_count(bf_free_gpus(host, needs)) / (double)needs->gpus;
}

/* How many such jobs the host has room for. */
static double room_for(const struct host *host, const struct job *job)
{
    struct size takes = bf_room_taken(host, job);
    double by_cpu =
        takes.millicpus > 0 ? (double)host->free.millicpus / (double)takes.millicpus : 1e9;
    double by_memory = takes.memory > 0 ? (double)host->free.memory / (double)takes.memory : 1e9;
    double room = by_cpu < by_memory ? by_cpu : by_memory;
    room = host->attempts == NULL && room < 1 ? 1 : room;
    double by_gpus = gpu_room_for(host, job);
    return by_gpus < room ? by_gpus : room;
}

static bool takes_now(const struct bf_core *core, const struct host *host, double room)
{
    return room >= 1 && host->starts > 0 && core->now >= host->refuses_until;
}

static bool may_go_to(const struct bf_core *core, const struct host *host, const struct job *job)
{
    return !(host->gpus_claimed && job->kind->needs.gpus > 0) &&
           bf_misfit(host, &job->kind->needs, job->kind->size) == FITS &&
           bf_host_objection(core, host, job) == NULL;
}

enum { WARMEST = 3 };

/* Having the image counts for more than having all the mounts. */
static int warmth(const struct host *host, const struct kind *kind)
{
    bool mounts = true;
    for (size_t i = 0; mounts && i < kind->needs.mounts.count; i++)
        mounts = bf_holds(host->holds, bf_key_of(kind->needs.mounts.items[i]));
    return 2 * bf_holds(host->holds, kind->image) + mounts;
}

struct host_choice {
    struct host *host; /* NULL if the job may go to none */
    int warmth;        /* -1 if it cannot take the job now */
    double room;
};

/* The warmest host that can take it now, and then the emptiest; or else the nearest to room. */
static struct host_choice choose_host(const struct round *round, const struct job *job)
{
    struct host_choice best = {.warmth = -1, .room = -INFINITY};
    for (size_t i = 0; i < round->host_count; i++) {
        struct host_choice next = {round->hosts[i], -1, room_for(round->hosts[i], job)};
        if (best.warmth == WARMEST && next.room <= best.room)
            continue;
        if (takes_now(round->core, next.host, next.room))
            next.warmth = warmth(next.host, job->kind);
        bool better =
            next.warmth != best.warmth ? next.warmth > best.warmth : next.room > best.room;
        if (better && may_go_to(round->core, next.host, job))
            best = next;
    }
    return best;
}

static bool would_fetch_again(const struct bf_core *core, const struct host *host,
                              const struct job *job)
{
    return !bf_holds(host->holds, job->kind->image) && bf_holds(core->cached, job->kind->image);
}

/* In a full fleet, room comes up on one host at a time, and strict order would bring every image to
 * every host. So a job a little further down may go first, a bounded number of times. */
static struct job *choose_job(struct bf_core *core, struct job_queue *queue,
                              const struct host *host)
{
    struct job *first = bf_job_queue_first(queue);
    size_t window = LOOKAHEAD_PER_HOST * (size_t)HASH_COUNT(core->hosts);
    window = window < MAX_LOOKAHEAD ? window : MAX_LOOKAHEAD;
    struct job *passed[MAX_LOOKAHEAD];
    size_t passed_count = 0;
    struct job *job = first;
    if (queue->overtaken < (int64_t)window && would_fetch_again(core, host, first)) {
        do {
            bf_heap_remove(&queue->jobs, &job->node);
            passed[passed_count++] = job;
            job = passed_count < window ? bf_job_queue_first(queue) : NULL;
        } while (job != NULL && (would_fetch_again(core, host, job) || room_for(host, job) < 1 ||
                                 bf_host_objection(core, host, job) != NULL ||
                                 bf_meter_in_the_way(job->kind) != NULL));
    }
    for (size_t i = 0; i < passed_count; i++)
        bf_heap_add(&queue->jobs, &passed[i]->node);
    job = job != NULL ? job : first;
    queue->overtaken = job == first ? 0 : queue->overtaken + 1;
    return job;
}

static void fetch_ahead(struct bf_core *core, struct host *host, const struct job *job)
{
    if (host == NULL || bf_holds(core->cached, job->kind->image))
        return;
    bf_host_order(core, host,
                  (struct bf_order){.kind = BF_ORDER_PREPARE,
                                    .group = group_of(job)->id,
                                    .template = job->kind->needs.template});
    bf_host_gain(core, host, job->kind->image);
}

static void withdraw_host(struct round *round, const struct host *host)
{
    for (size_t i = 0; i < round->host_count; i++)
        if (round->hosts[i] == host)
            round->hosts[i] = round->hosts[--round->host_count];
}

static void claim(struct round *round, struct host *host, const struct job *job)
{
    fetch_ahead(round->core, host, job);
    if (gpu_room_for(host, job) < 1) {
        host->gpus_claimed = true;
        return;
    }
    struct group *group = group_of(job);
    for (size_t i = 0; i < group->meter_count; i++)
        group->meters[i]->promised += draws_on(job->kind, group->meters[i]);
    withdraw_host(round, host);
}

bool bf_any_host_fits(const struct bf_core *core, const struct kind *kind)
{
    EACH(host, core->hosts)
        if (!host->lost && bf_misfit(host, &kind->needs, kind->size) == FITS)
            return true;
    return false;
}

static void set_group_aside(struct round *round, struct group *group)
{
    group->aside = true;
    bf_group_reconsider(round->core, group);
    *BF_APPEND(round->groups, round->group_count) = group;
}

static void set_queue_aside(struct round *round, struct job_queue *queue)
{
    queue->aside = true;
    bf_job_queue_rank(queue);
    *BF_APPEND(round->queues, round->queue_count) = queue;
}

/* Starts one job of the queue, or sets aside what cannot go on in this round. */
static void serve_queue(struct round *round, struct job_queue *queue)
{
    struct bf_core *core = round->core;
    struct job *first = bf_job_queue_first(queue);
    struct meter *meter = bf_meter_in_the_way(first->kind);
    if (meter != NULL && meter->kind == BF_METER_SPEND) {
        /* The whole group waits, or its free jobs would run ahead of its paid ones. */
        set_group_aside(round, queue->group);
        /* A hold would leave a job that is after another waiting to start, for ever. */
        bool cancel = first->kind->needs.after && queue->group->running == 0;
        if (meter->running == 0)
            bf_spend_stop(core, meter, cancel ? BF_GROUP_CANCELLED : BF_GROUP_HELD);
        return;
    }
    struct host_choice choice = choose_host(round, first);
    if (meter != NULL) {
        fetch_ahead(core, choice.host, first);
    } else if (choice.warmth >= 0) {
        bf_attempt_offer(core, choose_job(core, queue, choice.host), choice.host);
        if (bf_host_excuse(core, choice.host) != NULL)
            withdraw_host(round, choice.host);
        return;
    } else if (choice.host != NULL) {
        claim(round, choice.host, first);
    }
    queue->group->wants_room |= meter == NULL && bf_any_host_fits(core, first->kind);
    set_queue_aside(round, queue);
}

static void serve_group(struct round *round, struct group *group)
{
    struct bf_heap_node *first = bf_heap_first(&group->ready);
    struct job_queue *queue = first != NULL ? BF_OWNER(first, struct job_queue, node) : NULL;
    bool open = group->state == BF_GROUP_OPEN && !bf_user_stores_too_much(group->user);
    if (queue != NULL && (open || bf_job_queue_first(queue)->kind->needs.after))
        serve_queue(round, queue);
    else
        set_group_aside(round, group);
}

/* A group that waits only for its meters, or for a host of another sort, stays out of the heap
 * until one of its own events or a new host has it reconsidered. */
static void end_round(struct round *round)
{
    for (size_t i = 0; i < round->queue_count; i++) {
        struct job_queue *queue = round->queues[i];
        queue->aside = false;
        bf_job_queue_rank(queue);
        for (size_t k = 0; k < queue->group->meter_count; k++)
            queue->group->meters[k]->promised = 0;
    }
    for (size_t i = 0; i < round->group_count; i++) {
        struct group *group = round->groups[i];
        group->aside = false;
        if (group->wants_room)
            bf_group_reconsider(round->core, group);
        group->wants_room = false;
    }
    free(round->hosts);
    free(round->queues);
    free(round->groups);
}

void bf_core_place(struct bf_core *core)
{
    if (core->placement_due && core->ready.count > 0) {
        struct round round = {.core = core};
        EACH(host, core->hosts) {
            host->gpus_claimed = false;
            if (bf_host_excuse(core, host) == NULL)
                *BF_APPEND(round.hosts, round.host_count) = host;
        }
        while (round.host_count > 0 && core->ready.count > 0)
            serve_group(&round, bf_users_next_group(core));
        end_round(&round);
    }
    core->placement_due = false;
    if (core->shares_due)
        bf_shares_even_out(core);
}
