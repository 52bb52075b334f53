#include "scheduler/api/box_errand.h"

#include "base/files.h"
#include "base/text.h"
#include "scheduler/store/reader.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_REPLY_BYTES = 16 << 20, LEAST_KEEP_MS = 100, MOST_KEEP_MS = 60 * 1000 };

struct bf_errand *bf_errand_new(struct bf_http_api *api, struct bf_request *request)
{
    struct bf_errand *errand = BF_NEW(struct bf_errand);
    const char *key = bf_request_header(request, "Idempotency-Key");
    BF_FREE char *whole = bf_format("%s %s", bf_request_path(request), key != NULL ? key : "");
    errand->api = api;
    errand->request = request;
    errand->key = key != NULL ? bf_sha256(whole, strlen(whole)) : bf_random_hex(20);
    errand->key.hex[20] = '\0';
    return errand;
}

void bf_errand_free(struct bf_errand *errand)
{
    bf_watch_stop(errand->api, &errand->watch);
    bf_timer_free(errand->keep_timer);
    bf_dial_cancel(errand->keep_dial);
    bf_record_free(&bf_submission_shape, &errand->submission);
    bf_strings_free(&errand->new_blobs);
    cJSON_Delete(errand->document);
    cJSON_Delete(errand->reply);
    cJSON_Delete(errand->answer);
    free(errand->nonce);
    free(errand->job);
    free(errand);
}

void bf_errand_end(struct bf_errand *errand, const struct bf_err *err)
{
    if (err != NULL)
        bf_answer_error(errand->request, err);
    else
        bf_answer_json(errand->request, 200, errand->answer);
    bf_errand_free(errand);
}

void bf_errand_answer(struct bf_errand *errand)
{
    bf_errand_end(errand, NULL);
}

static void give_up(void *errand)
{
    bf_errand_end(errand, &(struct bf_err){BF_EUNREACHABLE, "the client disconnected"});
}

static void go_on(void *context, const struct bf_err *err)
{
    struct bf_errand *errand = context;
    if (err != NULL)
        bf_errand_end(errand, err);
    else if (bf_api_refuse_if_closed(errand->api, errand->request))
        bf_errand_free(errand);
    else if (bf_request_is_gone(errand->request))
        give_up(errand);
    else
        errand->next(errand);
}

static void work_on_pool(void *context)
{
    struct bf_errand *errand = context;
    struct bf_err err;
    if (errand->work(errand, &err) < 0)
        errand->err = err;
}

static void after_work(void *context)
{
    struct bf_errand *errand = context;
    go_on(errand, errand->err.code != 0 ? &errand->err : NULL);
}

void bf_errand_work_then(struct bf_errand *errand, bf_errand_work *work, bf_errand_step *next)
{
    errand->work = work;
    errand->next = next;
    bf_work(errand->api->loop, work_on_pool, after_work, errand);
}

static void keep_nonce(void *nonce, const struct bf_group_row *row)
{
    bf_replace(nonce, row->nonce);
}

int bf_errand_read(struct bf_errand *errand, const char *kind, const char *group,
                   struct bf_err *err)
{
    BF_READER *reader = bf_reader_open(errand->api->database, err);
    if (reader == NULL ||
        bf_reader_groups(reader, kind, group, keep_nonce, &errand->nonce, err) < 0)
        return -1;
    if (errand->nonce == NULL)
        return bf_fail(err, BF_EMISSING, "%.140s is not a live box", bf_name_of(group));
    BF_FREE char *text = bf_reader_document(reader, group, err);
    errand->document = text != NULL ? bf_json_parse(text, strlen(text), err) : NULL;
    return errand->document != NULL ? 0 : -1;
}

int bf_errand_read_box(struct bf_errand *errand, struct bf_err *err)
{
    return bf_errand_read(errand, BF_LIVE_BOX_KIND, bf_request_param(errand->request, "box"), err);
}

static void keep_reply(struct bf_box_call *call, const struct bf_frame *frame)
{
    if (call->out.length < MAX_REPLY_BYTES)
        bf_buffer_add(&call->out, frame->data, frame->length);
}

static void take_reply(struct bf_box_call *call, BF_UNUSED const struct bf_stream_end *end)
{
    struct bf_errand *errand = call->context;
    struct bf_err err;
    bf_request_on_gone(errand->request, NULL, NULL);
    cJSON_Delete(errand->reply);
    errand->reply = bf_json_parse(bf_buffer_text(&call->out), call->out.length, &err);
    go_on(errand, errand->reply == NULL ? &err : NULL);
}

static bool take_failure(struct bf_box_call *call, struct bf_dial_refusal *refusal)
{
    struct bf_errand *errand = call->context;
    if (errand->if_ended == NULL || !bf_same(refusal->code, "ended")) {
        bf_errand_free(errand);
        return false;
    }
    bf_request_on_gone(errand->request, NULL, NULL);
    errand->next = errand->if_ended;
    go_on(errand, NULL);
    return true;
}

void bf_errand_ask(struct bf_errand *errand, cJSON *asked, bf_errand_step *next,
                   bf_errand_step *if_ended)
{
    static const struct bf_box_call_kind kind = {
        .output = keep_reply, .ended = take_reply, .failed = take_failure};
    errand->next = next;
    errand->if_ended = if_ended;
    const char *box = bf_request_param(errand->request, "box");
    bf_box_call_start(errand->api, errand->request, box, asked, &kind)->context = errand;
}

static void note_next_blob(void *context, const struct bf_err *failure)
{
    struct bf_errand *errand = context;
    const struct bf_http_api *api = errand->api;
    struct bf_owner owner = bf_owner_of(errand->submission.group);
    struct bf_err err;
    if (failure != NULL || api->service == NULL)
        go_on(errand, failure);
    else if (errand->noted < errand->new_blobs.count && !bf_is_admin(owner.name))
        bf_service_note_upload(api->service, owner.name, errand->new_blobs.items[errand->noted++],
                               note_next_blob, errand);
    else if (bf_submission_own(&errand->submission, owner.name, &err) < 0)
        go_on(errand, &err);
    else
        api->verbs.submit(api->verbs.scheduler, &errand->submission, go_on, errand);
}

void bf_errand_submit(struct bf_errand *errand, bf_errand_step *next)
{
    errand->next = next;
    note_next_blob(errand, NULL);
}

static void on_box_kept(void *context, int fd, BF_UNUSED const struct bf_dial_refusal *refusal)
{
    ((struct bf_errand *)context)->keep_dial = NULL;
    bf_drop_fd(&fd);
}

/* Not while the job is queued: idle boxes may hold the very capacity that it waits for. */
static void keep_box(void *context)
{
    struct bf_errand *errand = context;
    struct bf_job_place place;
    if (errand->keep_dial != NULL || errand->api->service == NULL ||
        !bf_service_find_job(errand->api->service, errand->job, &place) ||
        place.state != BF_JOB_RUNNING)
        return;
    BF_JSON *asked = bf_box_ask(BF_STREAM_READY);
    errand->keep_dial = bf_dial_start(errand->api, bf_request_param(errand->request, "box"), asked,
                                      on_box_kept, errand);
}

static void start_keeping_box(struct bf_errand *errand)
{
    const cJSON *ttl = bf_json_get(bf_json_get(errand->document, "body"), "ttl_seconds");
    double interval = fmin(cJSON_GetNumberValue(ttl) * 1000 / 4, MOST_KEEP_MS); /* ignores a NaN */
    errand->keep_timer = bf_timer_new(errand->api->loop, keep_box, errand);
    bf_timer_repeat(errand->keep_timer, (uint64_t)fmax(interval, LEAST_KEEP_MS));
}

static void look_at_job(void *context)
{
    struct bf_errand *errand = context;
    struct bf_job_place place;
    if (bf_service_find_job(errand->api->service, errand->job, &place)) {
        bf_watch_start(errand->api, &errand->watch, place.group, look_at_job, errand);
        return;
    }
    bf_timer_free(BF_TAKE(errand->keep_timer));
    bf_request_on_gone(errand->request, NULL, NULL);
    go_on(errand, NULL);
}

void bf_errand_await(struct bf_errand *errand, bf_errand_step *next)
{
    errand->next = next;
    bf_request_on_gone(errand->request, give_up, errand);
    start_keeping_box(errand);
    look_at_job(errand);
}
