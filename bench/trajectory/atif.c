/* Writes each thread as a trajectory: for each call, what was new in its request, then its reply.
 */
#include "base/text.h"
#include "bench/trajectory/calls.h"
#include "bench/trajectory/deeds.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A recording has a message once, and a trajectory as often as it was sent anew. As there, what the
 * model said has more room. */
#define MAX_INPUT_BYTES ((size_t)(96 * BF_MIB))
#define MAX_BYTES ((size_t)(128 * BF_MIB))
#define STEP_BYTES 512
#define MAX_SEARCHED_CALLS 1000     /* of a step; the result of a later one is a step of its own */
#define LATEST_TIME 253402300799000 /* the end of the year 9999 */
/* Claude Code starts its prompt with a line for its maker, which is no part of the conversation. */
#define BILLING_LINE "x-anthropic-billing-header:"

struct written_thread {
    cJSON *json, *steps;
    double step_count;
};

struct atif_writer {
    struct bf_recorded_calls *calls;
    const char *agent;
    struct written_thread *threads;
    size_t bytes;
    int64_t last_turn;
};

static bool take_room(struct atif_writer *writer, size_t bytes, size_t limit)
{
    if (writer->bytes + bytes + STEP_BYTES > limit) {
        bf_recorded_calls_note_gap(
            writer->calls, "Some messages are left out, since the total would exceed 96 MiB.");
        return false;
    }
    writer->bytes += bytes + STEP_BYTES;
    return true;
}

static cJSON *member(cJSON *object, const char *key, cJSON *(*create)(void))
{
    cJSON *value = bf_json_get(object, key);
    return value != NULL ? value : bf_json_set(object, key, create());
}

static cJSON *extra_of(cJSON *object)
{
    return member(object, "extra", cJSON_CreateObject);
}

static cJSON *add_object(cJSON *list)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(list, object);
    return object;
}

static const char *text_at(const cJSON *object, const char *key)
{
    const char *text = bf_json_text(object, key);
    return text != NULL ? text : "";
}

static void copy_text(cJSON *to, const char *key, const cJSON *from, const char *from_key)
{
    if (bf_json_text(from, from_key) != NULL)
        bf_json_set_text(to, key, bf_json_text(from, from_key));
}

static void copy_number(cJSON *to, const char *key, const cJSON *from, const char *from_key)
{
    if (isfinite(bf_json_number(from, from_key, NAN)))
        bf_json_set_number(to, key, bf_json_number(from, from_key, NAN));
}

static cJSON *add_step(struct atif_writer *writer, const struct bf_recorded_call *call,
                       const char *source, const char *text)
{
    struct written_thread *thread = &writer->threads[call->thread];
    cJSON *step = add_object(thread->steps);
    int64_t time = bf_json_integer(call->request != NULL ? call->request : call->reply, "time", 0);
    bf_json_set_number(step, "step_id", ++thread->step_count);
    if (time > 0 && time < LATEST_TIME)
        bf_json_set_text(step, "timestamp", bf_show_time(time).text);
    bf_json_set_text(step, "source", source);
    bf_json_set_text(step, "message", text);
    return step;
}

static void add_tool_calls(cJSON *step, const struct bf_recorded_message *message)
{
    cJSON *list = message->calls != NULL ? cJSON_AddArrayToObject(step, "tool_calls") : NULL;
    for (const cJSON *use = message->calls; use != NULL; use = use->next) {
        cJSON *call = add_object(list);
        bf_json_set_text(call, "tool_call_id", text_at(use, "id"));
        bf_json_set_text(call, "function_name", text_at(use, "name"));
        bf_json_set(call, "arguments", bf_tool_arguments(bf_json_text(use, "arguments")));
    }
}

static cJSON *find_by(const cJSON *list, const char *key, const char *id)
{
    cJSON *item = NULL;
    size_t count = 0;
    cJSON_ArrayForEach(item, list) {
        if (id == NULL || count++ > MAX_SEARCHED_CALLS)
            break;
        if (bf_same(bf_json_text(item, key), id))
            return item;
    }
    return NULL;
}

static cJSON *results_of(cJSON *step)
{
    return member(member(step, "observation", cJSON_CreateObject), "results", cJSON_CreateArray);
}

/* The one for that call of the step, made if need be; NULL if the step has no such call. */
static cJSON *result_for(cJSON *step, const char *id)
{
    if (find_by(bf_json_get(step, "tool_calls"), "tool_call_id", id) == NULL)
        return NULL;
    cJSON *result = find_by(results_of(step), "source_call_id", id);
    result = result != NULL ? result : add_object(results_of(step));
    bf_json_set_text(result, "source_call_id", id);
    return result;
}

static void fill_result(cJSON *result, const struct bf_recorded_message *message)
{
    bf_json_set_text(result, "content", message->text);
    if (bf_json_flag(message->line, "is_error"))
        bf_json_set_flag(extra_of(result), "is_error", true);
}

/* False if it answers nothing in that step. A branch repeats the results that its sibling has. */
static bool add_result(cJSON *step, const struct bf_recorded_message *message, bool overrides)
{
    cJSON *result = result_for(step, bf_json_text(message->line, "call_id"));
    if (result != NULL && (overrides || bf_json_get(result, "content") == NULL))
        fill_result(result, message);
    return result != NULL;
}

/* What follows a command in plain text is its output. */
static bool add_plain_result(const struct bf_recorded_call *call, size_t at)
{
    const struct bf_recorded_call *parent = call->parent;
    const struct bf_recorded_message *message = call->messages.items[at];
    if (parent == NULL || parent->step == NULL || parent->said->calls != NULL || at == 0 ||
        at != call->new_from || !bf_message_is(call->messages.items[at - 1], "assistant") ||
        !bf_message_is(message, "user"))
        return false;
    const cJSON *known = bf_json_get(bf_json_get(parent->step, "observation"), "results");
    if (known != NULL)
        return bf_same(bf_json_text(known->child, "content"), message->text);
    BF_FREE char *command = bf_text_command(parent->said->text);
    if (command != NULL)
        fill_result(add_object(results_of(parent->step)), message);
    return command != NULL;
}

static cJSON *add_input_step(struct atif_writer *writer, const struct bf_recorded_call *call,
                             const struct bf_recorded_message *message)
{
    if (bf_message_is(message, "assistant")) {
        cJSON *step = add_step(writer, call, "agent", message->text);
        add_tool_calls(step, message);
        bf_json_set_flag(step, "is_copied_context", true);
        return step;
    }
    return add_step(writer, call, bf_message_is(message, "system") ? "system" : "user",
                    message->text);
}

static void add_inputs(struct atif_writer *writer, const struct bf_recorded_call *call)
{
    const struct bf_recorded_call *parent = call->parent;
    cJSON *asking = parent != NULL ? parent->step : NULL;
    /* Without its last reply, a compacted request is new only where it was never seen. */
    bool only_unseen = call->summary != NULL && call->new_from == 0;
    for (size_t at = call->new_from; at < call->messages.count; at++) {
        const struct bf_recorded_message *message = call->messages.items[at];
        if (message == call->summary || (only_unseen && message->first_use != call))
            continue;
        if (!take_room(writer, message->bytes, MAX_INPUT_BYTES))
            return;
        bool is_heir = parent != NULL && parent->heir == call && call->summary == NULL;
        if (add_result(asking, message, is_heir) || add_plain_result(call, at))
            continue;
        cJSON *step = add_input_step(writer, call, message);
        asking = bf_message_is(message, "assistant") ? step : asking;
    }
}

/* All of it where a thread starts, and later what has changed. */
static void add_setup(struct atif_writer *writer, const struct bf_recorded_call *call,
                      bool is_first)
{
    cJSON *agent = bf_json_get(writer->threads[call->thread].json, "agent");
    bool has_tools = bf_json_get(agent, "tool_definitions") != NULL;
    for (size_t i = 0; i < call->setup.count; i++) {
        const struct bf_recorded_message *message = call->setup.items[i];
        bool is_tools = bf_message_is(message, BF_ROLE_OF_TOOLS);
        bool is_wanted = is_tools ? !has_tools : is_first || message->first_use == call;
        if (!is_wanted || bf_starts_with(message->text, BILLING_LINE) ||
            !take_room(writer, message->bytes, MAX_INPUT_BYTES))
            continue;
        if (is_tools)
            bf_tool_definitions_add(member(agent, "tool_definitions", cJSON_CreateArray),
                                    message->text);
        else
            add_step(writer, call, "system", message->text);
    }
}

static const char *kind_of_thread(const struct bf_recorded_calls *calls, size_t index)
{
    const struct bf_thread *thread = &calls->threads[index];
    if (index == calls->main_thread)
        return "main";
    return thread->first->spawner != NULL || thread->calls_tools ? "subagent" : "side";
}

static void add_metrics(cJSON *step, const cJSON *reply)
{
    const cJSON *tokens = bf_json_get(reply, "tokens");
    if (tokens == NULL)
        return;
    cJSON *metrics = cJSON_AddObjectToObject(step, "metrics");
    bf_json_set_number(metrics, "prompt_tokens", (double)bf_json_integer(tokens, "input", 0));
    bf_json_set_number(metrics, "completion_tokens", (double)bf_json_integer(tokens, "output", 0));
    bf_json_set_number(metrics, "cached_tokens", (double)bf_json_integer(tokens, "cached", 0));
    copy_number(metrics, "cost_usd", reply, "cost_usd");
    if (bf_json_get(tokens, "cache_write") != NULL)
        copy_number(extra_of(metrics), "cache_write_tokens", tokens, "cache_write");
}

static const char *why_it_ended(const cJSON *reply)
{
    const char *outcome = bf_json_text(reply, "outcome"), *detail = bf_json_text(reply, "detail");
    if (reply == NULL)
        return "its worker was stopped before the reply was recorded";
    if (detail != NULL)
        return detail;
    return bf_same(outcome, "abandoned") ? "the harness did not wait for all of the reply"
                                         : "the agent was stopped before the reply was complete";
}

static void add_turn(struct atif_writer *writer, struct bf_recorded_call *call)
{
    const cJSON *reply = call->reply;
    bool fits = take_room(writer, call->said->bytes, MAX_BYTES);
    cJSON *step = call->step = add_step(writer, call, "agent", fits ? call->said->text : "");
    copy_text(step, "model_name", call->request, "model");
    copy_text(step, "reasoning_effort", call->request, "effort");
    copy_text(step, "reasoning_content", reply, "reasoning");
    if (fits)
        add_tool_calls(step, call->said);
    add_metrics(step, reply);

    cJSON *extra = extra_of(step);
    writer->last_turn = call->turn;
    bf_json_set_number(extra, "turn", (double)call->turn);
    bf_json_set_text(extra, "kind",
                     call->is_compaction ? "compaction"
                                         : kind_of_thread(writer->calls, call->thread));
    copy_number(extra, "seconds", reply, "seconds");
    copy_number(extra, "tries", reply, "tries");
    copy_text(extra, "stop_reason", reply, "stop_reason");
    copy_text(extra, "cut", reply, "cut");
    if (!fits || !bf_same(bf_json_text(reply, "outcome"), "ok"))
        bf_json_set_text(extra, "cut", fits ? why_it_ended(reply) : "the trajectory is too long");
    if (call->is_discarded)
        bf_json_set_flag(extra, "discarded", true);
}

static void add_error(struct atif_writer *writer, const struct bf_recorded_call *call)
{
    cJSON *extra = extra_of(add_step(writer, call, "system", why_it_ended(call->reply)));
    bf_json_set_text(extra, "kind", "error");
    copy_number(extra, "status", call->reply, "status");
}

static void describe_branch(const struct atif_writer *writer, const struct bf_recorded_call *call,
                            cJSON *json)
{
    const struct bf_recorded_call *spawner = call->spawner;
    bf_json_set_text(extra_of(json), "kind", kind_of_thread(writer->calls, call->thread));
    bf_json_set_number(extra_of(json), "parent_turn",
                       (double)(spawner != NULL ? spawner->turn : writer->last_turn));
    cJSON *result = spawner != NULL ? result_for(spawner->step, call->spawning_id) : NULL;
    if (result != NULL)
        copy_text(add_object(member(result, "subagent_trajectory_ref", cJSON_CreateArray)),
                  "trajectory_id", json, "trajectory_id");
}

static void begin_thread(struct atif_writer *writer, const struct bf_recorded_call *call)
{
    const struct bf_recorded_calls *calls = writer->calls;
    bool is_main = call->thread == calls->main_thread;
    cJSON *json = cJSON_CreateObject();
    BF_FREE char *id = bf_format("%s-%zu", kind_of_thread(calls, call->thread), call->thread + 1);
    bf_json_set_text(json, "schema_version", "ATIF-v1.8");
    bf_json_set_text(json, "trajectory_id", is_main ? "main" : id);
    cJSON *agent = cJSON_AddObjectToObject(json, "agent");
    bf_json_set_text(agent, "name", writer->agent != NULL ? writer->agent : "unknown");
    bf_json_set_text(agent, "version", "unknown");
    copy_text(agent, "model_name", calls->threads[call->thread].first->request, "model");
    writer->threads[call->thread] =
        (struct written_thread){.json = json, .steps = cJSON_AddArrayToObject(json, "steps")};
    if (!is_main)
        describe_branch(writer, call, json);
}

static void add_call(struct atif_writer *writer, struct bf_recorded_call *call)
{
    if (writer->threads[call->thread].json == NULL)
        begin_thread(writer, call);
    add_setup(writer, call, call == writer->calls->threads[call->thread].first);
    if (call->summary != NULL && take_room(writer, call->summary->bytes, MAX_INPUT_BYTES))
        bf_json_set_text(extra_of(add_step(writer, call, "user", call->summary->text)), "kind",
                         "summary");
    add_inputs(writer, call);
    if (call->said != NULL)
        add_turn(writer, call);
    else if (call->reply != NULL || call->has_child) /* otherwise it may still be under way */
        add_error(writer, call);
}

static void add_to_total(cJSON *totals, const char *key, double part)
{
    if (isfinite(part))
        bf_json_set_number(totals, key, bf_json_number(totals, key, 0) + part);
}

static void add_totals(const struct atif_writer *writer, cJSON *root)
{
    const struct bf_recorded_calls *calls = writer->calls;
    cJSON *totals = cJSON_AddObjectToObject(root, "final_metrics");
    double turns = 0, peak = 0, compactions = 0;
    for (size_t i = 0; i < calls->count; i++) {
        const cJSON *metrics = bf_json_get(calls->items[i]->step, "metrics");
        add_to_total(totals, "total_prompt_tokens", bf_json_number(metrics, "prompt_tokens", NAN));
        add_to_total(totals, "total_completion_tokens",
                     bf_json_number(metrics, "completion_tokens", NAN));
        add_to_total(totals, "total_cached_tokens", bf_json_number(metrics, "cached_tokens", NAN));
        add_to_total(totals, "total_cost_usd", bf_json_number(metrics, "cost_usd", NAN));
        peak = MAX(peak, bf_json_number(metrics, "prompt_tokens", 0));
        turns += calls->items[i]->step != NULL;
        compactions += calls->items[i]->is_compaction;
    }
    bf_json_set_number(totals, "total_steps", writer->threads[calls->main_thread].step_count);
    bf_json_set_number(extra_of(root), "turns", turns);
    bf_json_set_number(extra_of(root), "peak_context_tokens", peak > 0 ? peak : NAN);
    bf_json_set_number(extra_of(root), "compactions", compactions);
}

cJSON *bf_recorded_calls_atif(struct bf_recorded_calls *calls, const char *agent)
{
    BF_FREE struct written_thread *threads = bf_calloc(calls->thread_count, sizeof *threads);
    struct atif_writer writer = {.calls = calls, .agent = agent, .threads = threads};
    for (size_t i = 0; i < calls->count; i++)
        add_call(&writer, calls->items[i]);
    cJSON *root = threads[calls->main_thread].json;
    for (size_t i = 0; i < calls->thread_count; i++) {
        if (threads[i].step_count == 0) /* ATIF wants one */
            add_step(&writer, calls->threads[i].first, "system", "");
        if (i != calls->main_thread)
            cJSON_AddItemToArray(member(root, "subagent_trajectories", cJSON_CreateArray),
                                 threads[i].json);
    }
    add_totals(&writer, root);
    return root;
}
