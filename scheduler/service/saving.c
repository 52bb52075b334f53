/* The core's changes on their way to the store, and the notices that follow them. */
#include "scheduler/service/private.h"

#include "base/log.h"

struct group_notice {
    struct bf_write write;
    struct bf_service *service;
    char *group;
    bool drop_secrets;
    bool measures; /* what its owner stores */
    int64_t stored_bytes;
    UT_hash_handle hh;
};

static void run_notice(struct bf_write *write, struct bf_store *store)
{
    struct group_notice *notice = BF_OWNER(write, struct group_notice, write);
    if (notice->drop_secrets)
        bf_store_drop_secrets(store, notice->group);
    if (notice->measures)
        notice->stored_bytes = bf_store_stored_bytes(store, bf_owner_of(notice->group).name);
}

static void end_notice(struct bf_write *write, const struct bf_err *err)
{
    struct group_notice *notice = BF_OWNER(write, struct group_notice, write);
    struct bf_service *service = notice->service;
    if (err == NULL && notice->measures)
        bf_core_set_stored_bytes(service->core, bf_owner_of(notice->group).name,
                                 notice->stored_bytes);
    if (err != NULL && !service->closing)
        bf_service_notice(service, notice->group);
    else if (service->group_changed != NULL && !service->closing)
        service->group_changed(service->context, notice->group);
    free(notice->group);
    free(notice);
}

void bf_service_notice(struct bf_service *service, const char *group)
{
    struct group_notice *notice;
    HASH_FIND_STR(service->notices, group, notice);
    if (notice != NULL)
        return;
    notice = BF_NEW(struct group_notice);
    notice->write = (struct bf_write){.run = run_notice, .done = end_notice};
    notice->service = service;
    notice->group = bf_strdup(group);
    HASH_ADD_KEYPTR(hh, service->notices, notice->group, strlen(group), notice);
}

void bf_service_gather_notices(struct bf_service *service)
{
    struct group_notice *notice = service->notices;
    HASH_CLEAR(hh, service->notices);
    for (; notice != NULL; notice = notice->hh.next) {
        notice->drop_secrets = !bf_core_group_needs_secrets(service->core, notice->group) &&
                               !bf_service_submitting(service, notice->group);
        notice->measures = bf_core_caps_storage(service->core, bf_owner_of(notice->group).name);
        bf_writer_add(service->writer, &notice->write);
    }
}

/* One change, with copies of the strings that it points to. */
struct saving {
    struct bf_write write;
    struct bf_pool *pool;
    size_t bytes;
    struct bf_printed_result printed;
    struct bf_strings outputs; /* after their owner */
    union {
        struct bf_job_change job;
        struct bf_group_change group;
        const char *host;
        struct bf_saved_build *build;
        struct {
            int64_t group;
            size_t place;
            struct bf_spending spending;
        } meter;
    };
    char texts[];
};

static struct saving *saving_of(struct bf_write *write)
{
    return BF_OWNER(write, struct saving, write);
}

static void end_saving(struct bf_write *write, BF_UNUSED const struct bf_err *err)
{
    struct saving *saving = saving_of(write);
    bf_strings_free(&saving->outputs);
    bf_pool_give(saving->pool, saving, saving->bytes);
}

enum { TEXTS = 3 };

/* Each of the texts may be NULL, and is replaced by the saving's copy of it. */
static struct saving *add_saving(struct bf_service *service,
                                 void (*run)(struct bf_write *, struct bf_store *),
                                 const char *texts[static TEXTS])
{
    size_t sizes[TEXTS], bytes = sizeof(struct saving);
    for (size_t i = 0; i < TEXTS; i++)
        bytes += sizes[i] = texts[i] != NULL ? strlen(texts[i]) + 1 : 0;
    struct saving *saving = bf_pool_take(&service->savings, bytes);
    saving->write = (struct bf_write){.run = run, .done = end_saving, .vital = true};
    saving->pool = &service->savings;
    saving->bytes = bytes;
    for (size_t i = 0, at = 0; i < TEXTS; at += sizes[i++])
        if (texts[i] != NULL)
            texts[i] = memcpy(saving->texts + at, texts[i], sizes[i]);
    bf_writer_add(service->writer, &saving->write);
    return saving;
}

static void write_job(struct bf_write *write, struct bf_store *store)
{
    const struct saving *saving = saving_of(write);
    for (size_t i = 1; i < saving->outputs.count; i++)
        bf_store_output(store, saving->job.group, saving->outputs.items[0],
                        saving->outputs.items[i]);
    bf_store_job(store, &saving->job, &saving->printed);
}

static void take_final_result(struct saving *saving, const struct bf_job_change *change)
{
    const struct bf_result *result = change->result;
    if (result->started_at > 0 && result->finished_at > result->started_at)
        saving->printed.box_ms = result->finished_at - result->started_at;
    if (result->traffic.cost_usd > 0)
        saving->printed.spent = result->traffic.cost_usd;
    if (result->traffic.judging.cost_usd > 0)
        saving->printed.spent += result->traffic.judging.cost_usd;
    if (result->output_count > 0)
        bf_strings_add(&saving->outputs, bf_owner_of(change->group_id).name);
    for (size_t i = 0; i < result->output_count; i++)
        bf_strings_add(&saving->outputs, result->outputs[i].blob);
}

static void save_job(void *service, const struct bf_job_change *change)
{
    BF_FREE char *result =
        change->result != NULL ? bf_record_print(&bf_result_shape, change->result) : NULL;
    const char *texts[TEXTS] = {change->host, change->detail, result};
    struct saving *saving = add_saving(service, write_job, texts);
    saving->job = *change;
    saving->job.group_id = NULL;
    saving->job.result = NULL;
    saving->job.host = texts[0];
    saving->job.detail = texts[1];
    saving->printed.json = texts[2];
    if (change->event == BF_EVENT_ENDED || change->event == BF_EVENT_FENCED)
        take_final_result(saving, change);
    if (change->event == BF_EVENT_LOST)
        bf_log(BF_WARNING, "an attempt of %s is lost: %s", change->group_id, change->detail);
    bf_service_notice(service, change->group_id);
}

static void write_group(struct bf_write *write, struct bf_store *store)
{
    bf_store_group(store, &saving_of(write)->group);
}

static void save_group(void *service, const struct bf_group_change *change)
{
    const char *texts[TEXTS] = {change->reason, change->detail};
    struct saving *saving = add_saving(service, write_group, texts);
    saving->group = (struct bf_group_change){
        .group = change->group, .state = change->state, .reason = texts[0], .detail = texts[1]};
    bf_log(BF_INFO, "%s is %s%s%s", change->group_id, bf_group_state_names[change->state],
           change->reason != NULL ? ": " : "", change->reason != NULL ? change->reason : "");
    bf_service_notice(service, change->group_id);
}

static void write_spending(struct bf_write *write, struct bf_store *store)
{
    const struct saving *saving = saving_of(write);
    bf_store_spending(store, saving->meter.group, saving->meter.place, &saving->meter.spending);
}

static void save_spending(void *service, int64_t group, size_t meter,
                          const struct bf_spending *spending)
{
    struct saving *saving = add_saving(service, write_spending, (const char *[TEXTS]){0});
    saving->meter.group = group;
    saving->meter.place = meter;
    saving->meter.spending = *spending;
}

static void write_host(struct bf_write *write, struct bf_store *store)
{
    bf_store_host(store, saving_of(write)->host, saving_of(write)->printed.json);
}

static void save_host(void *service, const struct bf_saved_host *host, bool forgotten)
{
    BF_FREE char *json = forgotten ? NULL : bf_record_print(&bf_saved_host_shape, host);
    const char *texts[TEXTS] = {host->name, json};
    struct saving *saving = add_saving(service, write_host, texts);
    saving->host = texts[0];
    saving->printed.json = texts[1];
    bf_log(BF_INFO, "host %s %s", host->name,
           forgotten       ? "is forgotten"
           : host->drained ? "is drained"
                           : "accepts jobs");
}

static void write_build(struct bf_write *write, struct bf_store *store)
{
    bf_store_build(store, saving_of(write)->build);
}

static void end_build_saving(struct bf_write *write, const struct bf_err *err)
{
    BF_FREE struct bf_saved_build *build = saving_of(write)->build;
    bf_record_free(&bf_saved_build_shape, build);
    end_saving(write, err);
}

static void save_build(void *service, const struct bf_saved_build *build)
{
    struct saving *saving = add_saving(service, write_build, (const char *[TEXTS]){0});
    saving->write.done = end_build_saving;
    saving->build = BF_NEW(struct bf_saved_build);
    bf_record_copy(&bf_saved_build_shape, build, saving->build);
}

struct bf_effects bf_service_effects(struct bf_service *service)
{
    return (struct bf_effects){service,   save_job,   save_group,          save_spending,
                               save_host, save_build, bf_service_wake_host};
}

struct verb_answer {
    struct bf_write write;
    bf_verb_done *done;
    void *context;
    struct bf_err refusal; /* its code is 0 if there is none */
};

static void give_answer(struct bf_write *write, const struct bf_err *err)
{
    BF_FREE struct verb_answer *answer = BF_OWNER(write, struct verb_answer, write);
    answer->done(answer->context, answer->refusal.code != 0 ? &answer->refusal : err);
}

void bf_service_answer(struct bf_service *service, const struct bf_err *err, bf_verb_done *done,
                       void *context)
{
    if (done == NULL)
        return;
    struct verb_answer *answer = BF_NEW(struct verb_answer);
    *answer = (struct verb_answer){.write.done = give_answer, .done = done, .context = context};
    if (err != NULL)
        answer->refusal = *err;
    bf_writer_add(service->writer, &answer->write);
}
