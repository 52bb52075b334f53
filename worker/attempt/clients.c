/* What clients do to an attempt, and how long its box lasts without any. */
#include "base/text.h"
#include "worker/attempt/parts.h"

#include <math.h>
#include <string.h>

/* A job that ends with its client waits so long for the client's stream. */
#define CLIENT_PATIENCE_SECONDS 30.0
/* A pause stops the time to live, but a client that has gone must not hold memory for ever. */
#define LONGEST_PAUSE_SECONDS (24 * 3600.0)

void bf_clients_restart_time(struct bf_attempt *attempt)
{
    double ttl =
        fmax(attempt->order->ttl_seconds, attempt->claim.paused ? LONGEST_PAUSE_SECONDS : 0);
    double seconds = bf_attempt_is_live(attempt) ? ttl : CLIENT_PATIENCE_SECONDS;
    bool is_idle = attempt->order->ends != BF_ENDS_WITH_STEPS && attempt->clients.streams == 0;
    attempt->clients.leave_at = is_idle ? attempt->now + (int64_t)(seconds * 1000) : 0;
}

void bf_on_streams(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    attempt->clients.streams = (size_t)event->number;
    bf_clients_restart_time(attempt);
}

void bf_on_attach(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    attempt->clients.attached = event->flag;
    if (!event->flag)
        bf_attempt_interrupt(attempt, "the connection to its client was lost");
}

void bf_on_pause(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    if (attempt->state != BF_ATTEMPT_LIVE)
        return;
    attempt->checkpoint.paused = attempt->claim.paused = event->flag;
    bf_clients_restart_time(attempt);
    bf_act(attempt, BF_DO_SAVE);
    bf_act(attempt, BF_DO_NOTIFY);
}

/* An output is NAME or NAME.patch, and a text NAME/FILE. */
static bool is_of_step(const char *name, const char *step)
{
    const char *rest = bf_starts_with(name, step) ? name + strlen(step) : "other";
    return *rest == '\0' || *rest == '/' || bf_same(rest, ".patch");
}

static void forget_last_step(struct bf_attempt *attempt)
{
    struct bf_result *result = &attempt->checkpoint.result;
    const struct bf_step *step = &attempt->template->steps[--attempt->checkpoint.step];
    bf_record_free(&bf_step_result_shape, &result->steps[--result->step_count]);
    while (result->output_count > 0 &&
           is_of_step(result->outputs[result->output_count - 1].name, step->name))
        bf_record_free(&bf_output_shape, &result->outputs[--result->output_count]);
    for (cJSON *text = result->texts != NULL ? result->texts->child : NULL, *next; text != NULL;
         text = next) {
        next = text->next;
        if (is_of_step(text->string, step->name))
            cJSON_Delete(cJSON_DetachItemViaPointer(result->texts, text));
    }
    bf_act_with(attempt, (struct bf_action){.kind = BF_DO_DELETE_LOG, .step = step});
}

size_t bf_attempt_latest_wait(const struct bf_attempt *attempt)
{
    size_t passed = attempt->checkpoint.requests.count;
    return bf_template_on_request(attempt->template,
                                  passed == 0 || bf_awaits_request(attempt) ? passed : passed - 1);
}

static bool can_play_again(const struct bf_template *template)
{
    size_t waits = 0;
    for (size_t i = 0; i < template->step_count; i++) {
        if (template->steps[i].guard)
            return false;
        waits += template->steps[i].on_request;
    }
    return waits == 1;
}

bool bf_attempt_can_play(const struct bf_attempt *attempt)
{
    return bf_awaits_request(attempt) || can_play_again(attempt->template);
}

/* The kills so far were of the client's commands, and must not count against a later step. */
static void settle_oom_kills(struct bf_result *result, int64_t kills)
{
    for (size_t i = 0; i < result->step_count; i++)
        kills -= result->steps[i].oom_kills;
    if (kills > 0 && result->step_count > 0)
        result->steps[result->step_count - 1].oom_kills += kills;
}

void bf_on_request(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    struct bf_checkpoint *checkpoint = &attempt->checkpoint;
    if (attempt->state != BF_ATTEMPT_LIVE || !attempt->link.up || checkpoint->paused ||
        !bf_attempt_can_play(attempt))
        return;
    if (!bf_awaits_request(attempt)) {
        while ((size_t)checkpoint->step > bf_template_on_request(attempt->template, 0))
            forget_last_step(attempt);
        bf_strings_free(&checkpoint->requests);
    }
    settle_oom_kills(&checkpoint->result, event->number);
    bf_strings_add(&checkpoint->requests, event->text);
    checkpoint->finished = checkpoint->result.complete = false;
}

void bf_on_use(struct bf_attempt *attempt, const struct bf_attempt_event *event)
{
    if (event->number > attempt->checkpoint.last_command)
        attempt->checkpoint.last_command = event->number;
    attempt->checkpoint.result.touched = !bf_attempt_is_live(attempt);
}
