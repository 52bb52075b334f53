/* Token ids become raw JSON: every turn repeats its whole prompt, and as values those would take
 * gigabytes. */
#include "base/blanker.h"
#include "bench/trajectory/calls.h"

#include <stdlib.h>
#include <string.h>

#define MAX_BYTES ((size_t)(512 * BF_MIB))

static bool is_number(const char *start, const char *end, bool whole)
{
    static const char digits[] = "0123456789";
    start += !whole && *start == '-';
    size_t length = strspn(start, digits);
    if (length == 0 || (length > 1 && *start == '0'))
        return false;
    start += length;
    if (!whole && *start == '.' && strspn(start + 1, digits) > 0)
        start += 1 + strspn(start + 1, digits);
    if (!whole && (*start == 'e' || *start == 'E')) {
        start += 1 + (start[1] == '-' || start[1] == '+');
        return start < end && start + strspn(start, digits) == end;
    }
    return start == end;
}

/* Only numbers, each with its comma, may pass into JSON unread. */
static bool set_list(cJSON *metrics, const char *key, const char *list, bool whole)
{
    if (list == NULL || list[0] == '\0')
        return false;
    for (const char *at = list, *comma; *at != '\0'; at = comma + 1)
        if ((comma = strchr(at, ',')) == NULL || !is_number(at, comma, whole))
            return false;
    BF_FREE char *json = bf_format("[%.*s]", (int)strlen(list) - 1, list);
    bf_json_set(metrics, key, cJSON_CreateRaw(json));
    return true;
}

struct prompt {
    int64_t call;
    char *ids;
};

static char *prompt_ids(const cJSON *reply, const struct prompt *earlier, size_t count)
{
    const cJSON *ids = bf_json_get(reply, "prompt_ids");
    const char *added = bf_json_text(ids, "add");
    int64_t keep = bf_json_integer(ids, "keep", 0), base = bf_json_integer(ids, "base", 0);
    if (added == NULL || keep <= 0 || keep > (int64_t)MAX_BYTES)
        return keep == 0 ? bf_strdup(added) : NULL;
    while (count > 0 && earlier[count - 1].call != base)
        count--;
    const char *start = count > 0 ? earlier[count - 1].ids : NULL;
    return start != NULL ? bf_format("%.*s%s", (int)keep, start, added) : NULL;
}

static bool had_secrets(const struct bf_recorded_calls *calls)
{
    for (const struct bf_recorded_message *it = calls->messages; it != NULL; it = it->hh.next) {
        BF_FREE char *text = cJSON_PrintUnformatted(it->line);
        if (strstr(text, BF_BLANK_MARK) != NULL)
            return true;
    }
    return false;
}

static int by_end(const void *a, const void *b)
{
    size_t first = (*(struct bf_recorded_call *const *)a)->ended;
    size_t second = (*(struct bf_recorded_call *const *)b)->ended;
    return (first > second) - (first < second);
}

static bool add_lists(const struct bf_recorded_call *call, const char *prompt)
{
    cJSON *metrics = bf_json_get(call->step, "metrics");
    metrics = metrics != NULL ? metrics : cJSON_AddObjectToObject(call->step, "metrics");
    bool has_prompt = set_list(metrics, "prompt_token_ids", prompt, true);
    set_list(metrics, "logprobs", bf_json_text(call->reply, "logprobs"), false);
    return set_list(metrics, "completion_token_ids", bf_json_text(call->reply, "completion_ids"),
                    true) &&
           has_prompt;
}

void bf_recorded_calls_add_token_ids(struct bf_recorded_calls *calls)
{
    bool was_asked = false;
    for (size_t i = 0; i < calls->count; i++)
        was_asked |= bf_json_flag(calls->items[i]->request, "token_ids");
    if (!was_asked)
        return;
    if (had_secrets(calls)) {
        bf_recorded_calls_note_gap(calls, "Token ids are left out: they would reveal a secret.");
        return;
    }
    qsort(calls->items, calls->count, sizeof(struct bf_recorded_call *), by_end);
    BF_FREE struct prompt *prompts = bf_calloc(calls->count, sizeof *prompts);
    size_t bytes = 0;
    for (size_t i = 0; i < calls->count && bytes <= MAX_BYTES; i++) {
        const struct bf_recorded_call *call = calls->items[i];
        prompts[i] = (struct prompt){call->number, prompt_ids(call->reply, prompts, i)};
        bytes += prompts[i].ids != NULL ? strlen(prompts[i].ids) : 0;
        if (call->step != NULL && !add_lists(call, prompts[i].ids))
            bf_recorded_calls_note_gap(calls, "The server gave no token ids for some turns.");
    }
    if (bytes > MAX_BYTES)
        bf_recorded_calls_note_gap(calls,
                                   "The last turns have no token ids: the total exceeds 512 MiB.");
    for (size_t i = 0; i < calls->count; i++)
        free(prompts[i].ids);
}
