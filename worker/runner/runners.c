/* The table of attempts, as the scheduler's orders and the worker's reports see it. */
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/blanked.h"
#include "proto/owner.h"
#include "worker/runner/parts.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Then jobs are taken and fail, so that a run says what is wrong rather than wait for ever. */
    ENGINE_GRACE_MS = 120000,
    REMOVAL_PATIENCE_MS = 10000,
    RESULTS_IN_A_REQUEST = 32,
};

static void refuse(struct bf_runner *runner, const char *reason)
{
    bf_runner_tell(runner, (struct bf_attempt_event){.kind = BF_ON_REFUSE, .text = reason});
}

static int restore(struct bf_runner *runner, struct bf_err *err)
{
    struct bf_result result;
    if (bf_runner_read_result(runner, &result, err) == 0) {
        bf_runner_tell(runner, (struct bf_attempt_event){.kind = BF_ON_RESTORE, .result = &result});
    } else if (err->code != BF_ECONFLICT && bf_runner_read_record(runner, err) == 0) {
        bf_log(BF_INFO, "adopting the box of %s", runner->key);
        const struct bf_err *failure = bf_runner_take_over(runner, err) < 0 ? err : NULL;
        bf_runner_tell(runner, (struct bf_attempt_event){.kind = BF_ON_ADOPT, .err = failure});
    } else if (err->code == ENOENT) {
        refuse(runner, "its worker was restarted before the box was made");
    } else if (err->code != BF_ECONFLICT) {
        bf_err_wrap(err, "its record was damaged");
        bf_runner_fail(runner, BF_FAULT_HOST_LOST, err->msg);
    } else {
        return -1;
    }
    return 0;
}

static int restore_all(struct bf_runners *all, struct bf_err *err)
{
    BF_FREE char *folder = bf_path_join(all->host->folder, "attempts");
    BF_STRINGS keys = {0};
    if (bf_list_folder(folder, &keys, err) < 0)
        return -1;
    for (size_t i = 0; i < keys.count; i++) {
        char *dot = strrchr(keys.items[i], '.');
        int64_t attempt = 0;
        if (dot == NULL || bf_parse_integer(dot + 1, 0, INT32_MAX, &attempt, err) < 0)
            continue;
        *dot = '\0';
        if (bf_is_worker_job_id(keys.items[i]) &&
            restore(bf_runner_new(all, keys.items[i], attempt), err) < 0)
            return -1;
    }
    return 0;
}

struct bf_runners *bf_runners_open(const struct bf_runners_setup *setup, struct bf_err *err)
{
    struct bf_runners *all = BF_NEW(struct bf_runners);
    all->parts = *setup;
    all->host = setup->host;
    all->plans = bf_action_plans;
    bf_machine_open(&all->machine, all->host);
    all->doubted_gpus = ((int64_t)1 << all->host->config->gpus.uuids.count) - 1;
    all->tick = bf_timer_new(all->host->loop, bf_runners_tick, all);
    all->sweep_timer = bf_timer_new(all->host->loop, bf_runners_sweep, all);
    bf_runners_load_sizes(all);
    bf_runners_tick(all);
    if (restore_all(all, err) < 0)
        return NULL;
    bf_runners_sweep(all);
    return all;
}

void bf_runners_close(struct bf_runners *all)
{
    while (all->table != NULL) {
        bf_runner_free_sidecars(all->table);
        bf_runner_free(all->table);
    }
    bf_runners_save_last_sizes(all);
    bf_timer_free(all->tick);
    bf_timer_free(all->sweep_timer);
    bf_machine_free(&all->machine);
    free(all);
}

/* A step that silently lacked its network would fail, and be scored for it. */
static int check_open_network(const struct bf_worker_host *host, struct bf_err *err)
{
    if (!host->config->open_network)
        return bf_fail(err, BF_EINPUT, "this worker does not offer the open network");
    if (host->engine->facts.networkless != NULL)
        return bf_fail(err, BF_EINPUT, "the job needs the open network, and %s",
                       host->engine->facts.networkless);
    return 0;
}

/* The scheduler checks all this too, but this host has the last word on what is done to it. */
static int read_template(struct bf_runner *runner, const cJSON *json, struct bf_err *err)
{
    const struct bf_worker_config *config = runner->all->host->config;
    struct bf_template *template = &runner->record.template;
    if (bf_record_read(&bf_template_shape, json, template, err) < 0 ||
        bf_template_check(template, err) < 0)
        return bf_wrap(err, "this worker cannot follow the job's template");
    for (size_t i = 0; i < template->mount_count; i++) {
        if (template->mounts[i].host_path != NULL && !config->local)
            return bf_fail(err, BF_EINPUT, "only the local worker mounts a path of its host");
    }
    return bf_template_needs_open_network(template) ? check_open_network(runner->all->host, err)
                                                    : 0;
}

void bf_runners_refuse(struct bf_runners *all, const struct bf_order *order, const char *reason)
{
    if (bf_runners_find(all, order->job, order->attempt) == NULL)
        refuse(bf_runner_new(all, order->job, order->attempt), reason);
}

void bf_runners_start(struct bf_runners *all, const struct bf_order *order, const cJSON *template,
                      const cJSON *secrets)
{
    if (bf_runners_find(all, order->job, order->attempt) != NULL)
        return;
    struct bf_runner *runner = bf_runner_new(all, order->job, order->attempt);
    bf_record_free(&bf_order_shape, &runner->record.order);
    bf_record_copy(&bf_order_shape, order, &runner->record.order);
    bf_runner_give_secrets(runner, secrets);
    bf_runner_allow(runner, order->allowance);
    struct bf_err err;
    const struct bf_err *unusable = read_template(runner, template, &err) < 0 ? &err : NULL;
    if (unusable == NULL)
        bf_inputs_add_blanked(&runner->record.template, &runner->record.order.inputs);
    if (unusable == NULL && !bf_runner_take_gpus(runner))
        refuse(runner, "its GPUs are not free");
    else
        bf_runner_tell(runner, (struct bf_attempt_event){.kind = BF_ON_ORDER, .err = unusable});
}

void bf_runner_give_secrets(struct bf_runner *runner, const cJSON *secrets)
{
    const struct bf_attempt *attempt = &runner->attempt;
    if ((attempt->has_secrets && secrets == NULL) || attempt->state >= BF_ATTEMPT_CLOSING)
        return;
    if (!attempt->has_secrets)
        bf_json_merge(runner->box.secrets, secrets);
    if (runner->session != NULL)
        bf_session_set_secrets(runner->session, secrets);
    bf_runner_tell(runner, (struct bf_attempt_event){.kind = BF_ON_SECRETS});
}

void bf_runner_allow(struct bf_runner *runner, double allowance)
{
    runner->allowance = allowance;
    if (runner->session != NULL)
        bf_session_allow(runner->session, allowance);
}

void bf_runner_serve(struct bf_runner *runner, const cJSON *request, int fd)
{
    if (runner != NULL)
        bf_live_serve(runner->live, request, fd);
    else
        bf_stream_turn_away(fd, NULL);
}

void bf_runners_abandon(struct bf_runners *all)
{
    for (struct bf_runner *runner = all->table; runner != NULL; runner = runner->hh.next) {
        if (!bf_attempt_has_begun(&runner->attempt))
            refuse(runner, "its scheduler had gone");
        else if (runner->record.order.ends == BF_ENDS_WITH_CLIENT)
            bf_runner_fail(runner, BF_FAULT_CANCELLED, "its scheduler has gone");
    }
}

void bf_runners_give_back(struct bf_runners *all)
{
    const struct bf_attempt_event event = {.kind = BF_ON_RECLAIM, .text = "its host was reclaimed"};
    for (struct bf_runner *runner = all->table; runner != NULL; runner = runner->hh.next)
        bf_runner_tell(runner, event);
}

bool bf_runners_accepting(const struct bf_runners *all)
{
    for (struct bf_runner *runner = all->table; runner != NULL; runner = runner->hh.next) {
        if (runner->attempt.state == BF_ATTEMPT_ACCEPTING)
            return true;
    }
    return false;
}

/* Removal is off the path of all but a group's last result here. That one waits for it, so no
 * container is left when a run or a box is seen to be over. */
static bool waits_for_removals(const struct bf_runner *runner)
{
    const struct bf_attempt *attempt = &runner->attempt;
    if (attempt->state != BF_ATTEMPT_REPORTING || attempt->refusal != NULL ||
        bf_monotonic_ms() >= attempt->report.stored_at + REMOVAL_PATIENCE_MS)
        return false;
    bool removing = false;
    for (struct bf_runner *other = runner->all->table; other != NULL; other = other->hh.next) {
        if (!bf_same(other->record.order.group, runner->record.order.group))
            continue;
        if (other->attempt.state <= BF_ATTEMPT_STORING)
            return false;
        removing |= bf_attempt_owns_sandbox(&other->attempt);
    }
    return removing;
}

static bool has_report(const struct bf_runner *runner)
{
    return bf_attempt_has_report(&runner->attempt) && !waits_for_removals(runner);
}

bool bf_runners_have_reports(const struct bf_runners *all)
{
    for (struct bf_runner *runner = all->table; runner != NULL; runner = runner->hh.next) {
        if (has_report(runner))
            return true;
    }
    return false;
}

static void add_report(struct bf_runner *runner, struct bf_sync_request *request)
{
    struct bf_attempt_report *report = BF_APPEND(request->reports, request->report_count);
    bf_attempt_report(&runner->attempt, request->number, bf_monotonic_ms(), report);
    if (report->kind != BF_REPORT_PROGRESS)
        return;
    bf_runner_describe(runner, &report->result);
    if (runner->session != NULL) {
        bf_record_copy(&bf_traffic_shape, bf_session_traffic(runner->session),
                       &report->result.traffic);
        report->starved = bf_session_starved(runner->session);
    }
}

void bf_runners_report(struct bf_runners *all, struct bf_sync_request *request)
{
    /* Refusals first, since an offer that is passed without one counts as accepted. */
    for (struct bf_runner *runner = all->table; runner != NULL; runner = runner->hh.next) {
        if (runner->attempt.state == BF_ATTEMPT_REPORTING && runner->attempt.refusal != NULL &&
            request->report_count < BF_SYNC_MAX_REPORTS)
            add_report(runner, request);
    }
    size_t results = 0;
    for (struct bf_runner *runner = all->table; runner != NULL; runner = runner->hh.next) {
        const struct bf_attempt *attempt = &runner->attempt;
        if (request->inventory && attempt->state <= BF_ATTEMPT_REPORTING)
            *BF_APPEND(request->attempts, request->attempt_count) =
                (struct bf_attempt_name){bf_strdup(attempt->order->job), attempt->order->attempt};
        /* A scheduler that has restarted must hear again of who waits for an allowance. */
        if (request->inventory && runner->session != NULL)
            bf_runner_tell(runner, (struct bf_attempt_event){.kind = BF_ON_NEWS});
        if (attempt->refusal == NULL && request->report_count < BF_SYNC_MAX_REPORTS &&
            has_report(runner) &&
            (attempt->state != BF_ATTEMPT_REPORTING || results++ < RESULTS_IN_A_REQUEST))
            add_report(runner, request);
    }
}

void bf_runners_acknowledge(struct bf_runners *all, int64_t number)
{
    for (struct bf_runner *runner = all->table; runner != NULL; runner = runner->hh.next) {
        if (bf_attempt_has_report(&runner->attempt))
            bf_runner_tell(runner,
                           (struct bf_attempt_event){.kind = BF_ON_ACKNOWLEDGED, .number = number});
    }
}

const char *bf_runners_obstacle(const struct bf_runners *all)
{
    if (all->engine_down_at != 0 && bf_monotonic_ms() < all->engine_down_at + ENGINE_GRACE_MS)
        return "Docker is not answering";
    return bf_machine_lacks_disk(&all->machine) ? "its disk is full" : NULL;
}

size_t bf_runners_count(const struct bf_runners *all)
{
    return HASH_COUNT(all->table);
}

bool bf_runners_busy(const struct bf_runners *all)
{
    for (struct bf_runner *runner = all->table; runner != NULL; runner = runner->hh.next) {
        if (!bf_attempt_is_at_rest(&runner->attempt) || runner->box.disk.running > 0)
            return true;
    }
    return all->sweeping || all->unsaved_sizes != NULL;
}
