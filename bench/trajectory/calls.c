#include "bench/trajectory/calls.h"

#include "base/hash.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* A few bytes can repeat a list, so the sum of all lists needs a bound of its own. */
#define MAX_LISTED 25000000
#define MAX_CALLS 50000
#define MAX_GAPS 20

struct calls_reading {
    struct bf_recorded_calls *calls;
    struct bf_recorded_message **by_id;
    size_t line, listed;
    int64_t turns;
};

bool bf_message_is(const struct bf_recorded_message *message, const char *role)
{
    return strcmp(message->role, role) == 0;
}

void bf_recorded_calls_note_gap(struct bf_recorded_calls *calls, const char *sentence)
{
    if (calls->gaps.count < MAX_GAPS && !bf_strings_has(&calls->gaps, sentence))
        bf_strings_add(&calls->gaps, sentence);
}

static void note_damage(const struct calls_reading *reading)
{
    bf_recorded_calls_note_gap(reading->calls, "Some lines of the recording are damaged.");
}

static bool is_id(double number)
{
    return number >= 0 && number < BF_RECORDING_MAX_MESSAGES;
}

/* Parsed, a value of two bytes takes forty times as many. */
static size_t weight_of(const char *text, bool holds_json)
{
    size_t bytes = strlen(text);
    for (; holds_json && (text = strpbrk(text, ",[{")) != NULL; text++)
        bytes += sizeof(cJSON);
    return bytes;
}

static void read_message(struct calls_reading *reading, cJSON **line)
{
    double id = bf_json_number(*line, "id", -1);
    const char *role = bf_json_text(*line, "role"), *text = bf_json_text(*line, "text");
    const cJSON *calls = bf_json_get(*line, "calls");
    if (!is_id(id) || role == NULL || (calls != NULL && !cJSON_IsArray(calls))) {
        note_damage(reading);
        return;
    }
    cJSON_DeleteItemFromObjectCaseSensitive(*line, "id");
    BF_FREE char *printed = cJSON_PrintUnformatted(*line);
    struct bf_digest key = bf_sha256(printed, strlen(printed));
    struct bf_recorded_message *message = NULL;
    HASH_FIND_STR(reading->calls->messages, key.hex, message);
    if (message == NULL) {
        message = BF_NEW(struct bf_recorded_message);
        *message = (struct bf_recorded_message){
            .line = BF_TAKE(*line),
            .key = bf_strdup(key.hex),
            .role = role,
            .text = text != NULL ? text : "",
            .calls = calls != NULL ? calls->child : NULL,
            .bytes = weight_of(printed, calls != NULL || bf_same(role, BF_ROLE_OF_TOOLS))};
        HASH_ADD_STR(reading->calls->messages, key, message);
    }
    reading->by_id[(size_t)id] = message;
}

/* NULL if there is none. */
static const struct bf_recorded_message *use_message(const struct calls_reading *reading,
                                                     const cJSON *id,
                                                     const struct bf_recorded_call *call)
{
    bool is_valid = cJSON_IsNumber(id) && is_id(id->valuedouble);
    struct bf_recorded_message *message = is_valid ? reading->by_id[(size_t)id->valuedouble] : NULL;
    if (message == NULL)
        note_damage(reading);
    else if (message->first_use == NULL)
        message->first_use = call;
    return message;
}

static void add_to_list(struct calls_reading *reading, struct bf_message_list *list,
                        const struct bf_recorded_message *message)
{
    if (message != NULL && reading->listed++ < MAX_LISTED)
        *BF_APPEND(list->items, list->count) = message;
    if (reading->listed == MAX_LISTED + 1)
        bf_recorded_calls_note_gap(reading->calls,
                                   "The last requests are left out: together the requests contain "
                                   "more than 25 million messages.");
}

static void add_ids(struct calls_reading *reading, struct bf_message_list *list, const cJSON *ids,
                    const struct bf_recorded_call *call)
{
    const cJSON *id = NULL;
    cJSON_ArrayForEach(id, ids)
        add_to_list(reading, list, use_message(reading, id, call));
}

static void add_range(struct calls_reading *reading, struct bf_message_list *list,
                      const struct bf_message_list *from, size_t start, size_t count)
{
    for (size_t i = start; i < from->count && i - start < count && reading->listed <= MAX_LISTED;
         i++)
        add_to_list(reading, list, from->items[i]);
}

/* The latest, since a restarted worker may use a number again. */
static struct bf_recorded_call *find_call(const struct bf_recorded_calls *calls, int64_t number)
{
    for (size_t i = calls->count; i > 0; i--)
        if (calls->items[i - 1]->request != NULL && calls->items[i - 1]->number == number)
            return calls->items[i - 1];
    return NULL;
}

static struct bf_recorded_call *add_call(const struct calls_reading *reading, const cJSON *line)
{
    struct bf_recorded_call *call = BF_NEW(struct bf_recorded_call);
    *call = (struct bf_recorded_call){
        .number = bf_json_integer(line, "call", 0), .began = reading->line, .ended = SIZE_MAX};
    *BF_APPEND(reading->calls->items, reading->calls->count) = call;
    return call;
}

/* The provider kept the conversation, and the request has only what is new. */
static void add_followed(struct calls_reading *reading, struct bf_recorded_call *call,
                         const char *id)
{
    for (size_t i = id != NULL ? reading->calls->count : 0; i > 0; i--) {
        const struct bf_recorded_call *earlier = reading->calls->items[i - 1];
        if (!bf_same(earlier->reply_id, id))
            continue;
        add_range(reading, &call->messages, &earlier->messages, 0, SIZE_MAX);
        add_to_list(reading, &call->messages, earlier->said);
        call->followed = call->messages.count;
        return;
    }
}

static void read_request(struct calls_reading *reading, cJSON *line)
{
    const struct bf_recorded_call *base =
        bf_json_get(line, "base") != NULL
            ? find_call(reading->calls, bf_json_integer(line, "base", 0))
            : NULL;
    struct bf_recorded_call *call = add_call(reading, line);
    call->request = line;
    add_ids(reading, &call->setup, bf_json_get(line, "setup"), call);
    add_followed(reading, call, bf_json_text(line, "follows"));
    if (base != NULL)
        add_range(reading, &call->messages, &base->messages, base->followed,
                  (size_t)bf_json_integer(line, "keep", 0));
    add_ids(reading, &call->messages, bf_json_get(line, "add"), call);
    cJSON_DeleteItemFromObjectCaseSensitive(line, "setup");
    cJSON_DeleteItemFromObjectCaseSensitive(line, "add");
}

static void read_reply(struct calls_reading *reading, cJSON *line)
{
    struct bf_recorded_call *call = find_call(reading->calls, bf_json_integer(line, "call", 0));
    if (call == NULL || call->reply != NULL)
        call = add_call(reading, line);
    call->reply = line;
    call->reply_id = bf_json_text(line, "id");
    call->ended = reading->line;
    if (bf_json_get(line, "message") != NULL)
        call->said = use_message(reading, bf_json_get(line, "message"), call);
    if (call->said != NULL)
        call->turn = ++reading->turns;
}

static void read_line(struct calls_reading *reading, const char *text, size_t length)
{
    struct bf_err ignored;
    BF_JSON *line = bf_json_parse(text, length, &ignored);
    const char *kind = bf_json_text(line, "kind");
    reading->line++;
    if (kind == NULL)
        note_damage(reading);
    else if (reading->calls->count >= MAX_CALLS)
        bf_recorded_calls_note_gap(reading->calls, "Only the first 50,000 calls are read.");
    else if (bf_same(kind, "message"))
        read_message(reading, &line);
    else if (bf_same(kind, "request"))
        read_request(reading, BF_TAKE(line));
    else if (bf_same(kind, "reply"))
        read_reply(reading, BF_TAKE(line));
    else if (bf_same(kind, "gap") && bf_json_text(line, "detail") != NULL)
        bf_recorded_calls_note_gap(reading->calls, bf_json_text(line, "detail"));
}

void bf_recorded_calls_read(const char *text, size_t length, struct bf_recorded_calls *calls)
{
    BF_FREE struct bf_recorded_message **by_id =
        bf_calloc(BF_RECORDING_MAX_MESSAGES, sizeof(struct bf_recorded_message *));
    struct calls_reading reading = {.calls = calls, .by_id = by_id};
    for (const char *end = text + length, *newline; text < end; text = newline + 1) {
        newline = memchr(text, '\n', end - text);
        if (newline == NULL) {
            bf_recorded_calls_note_gap(calls, "The recording's last line is incomplete.");
            return;
        }
        read_line(&reading, text, newline - text);
    }
}

static void free_call(struct bf_recorded_call *call)
{
    cJSON_Delete(call->request);
    cJSON_Delete(call->reply);
    free(call->quote);
    free(call->setup.items);
    free(call->messages.items);
    free(call);
}

void bf_recorded_calls_keep(struct bf_recorded_calls *calls, int64_t first, int64_t last)
{
    size_t kept = 0;
    int64_t turns_before = 0;
    for (size_t i = 0; i < calls->count; i++) {
        struct bf_recorded_call *call = calls->items[i];
        turns_before += call->number < first && call->turn > 0;
        if (call->number >= first && call->number <= last)
            calls->items[kept++] = call;
        else
            free_call(call);
    }
    calls->count = kept;
    for (size_t i = 0; i < kept; i++)
        calls->items[i]->turn -= calls->items[i]->turn > turns_before ? turns_before : 0;
}

void bf_recorded_calls_free(struct bf_recorded_calls *calls)
{
    for (size_t i = 0; i < calls->count; i++)
        free_call(calls->items[i]);
    struct bf_recorded_message *message = calls->messages;
    HASH_CLEAR(hh, calls->messages);
    for (struct bf_recorded_message *next; message != NULL; message = next) {
        next = message->hh.next;
        cJSON_Delete(message->line);
        free(message->key);
        free(message);
    }
    free(calls->items);
    free(calls->threads);
    bf_strings_free(&calls->gaps);
}
