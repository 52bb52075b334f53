/* No API says which conversation a request belongs to, so that is read from its messages. Each call
 * gets a parent, and the tree that results is cut into threads. Harnesses rewrite and drop old
 * messages, so only the end of a request is trusted: the last reply that it repeats. */
#include "base/text.h"
#include "bench/trajectory/calls.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* How many calls back a request's kin are looked for. These bound the time that reading takes. */
enum { FAR = 2000, NEAR = 64 };
/* A quotation is a line of at least so many bytes, near the start of one of a few messages. */
enum { SHORTEST_QUOTE = 12, LONGEST_QUOTE = 200, SEARCHED_BYTES = 65536, SEARCHED_MESSAGES = 8 };

/* The calls before one, the latest first. */
#define FOR_EARLIER(earlier, calls, place, most)                                                   \
    for (size_t back = 1;                                                                          \
         back <= MIN(place, (size_t)(most)) && ((earlier) = (calls)->items[(place)-back]) != NULL; \
         back++)

static const struct bf_recorded_message *last_of(const struct bf_message_list *list)
{
    return list->count > 0 ? list->items[list->count - 1] : NULL;
}

/* The start of a system prompt may change with each request. */
static bool has_same_prompt(const struct bf_recorded_call *a, const struct bf_recorded_call *b)
{
    return last_of(&a->setup) == last_of(&b->setup);
}

/* Just after its last assistant's message, or 0. */
static size_t after_last_reply(const struct bf_message_list *list)
{
    size_t end = list->count;
    while (end > 0 && !bf_message_is(list->items[end - 1], "assistant"))
        end--;
    return end;
}

/* A retry, or a request that adds to one whose reply the harness did not keep. */
static bool link_to_same_start(const struct bf_recorded_calls *calls, size_t place, size_t anchor)
{
    struct bf_recorded_call *call = calls->items[place], *earlier;
    FOR_EARLIER(earlier, calls, place, NEAR)
    {
        size_t count = earlier->messages.count;
        bool is_over = earlier->ended < call->began || earlier->reply == NULL;
        if (!is_over || count == 0 || count < anchor || count > call->messages.count ||
            (anchor == 0 && !has_same_prompt(earlier, call)) ||
            last_of(&earlier->messages) != call->messages.items[count - 1] ||
            memcmp(earlier->messages.items, call->messages.items, count * sizeof(void *)) != 0)
            continue;
        /* One whose reply was used is no first try: this is a branch beside that reply. */
        if (earlier->has_child)
            return false;
        call->parent = earlier;
        call->new_from = count;
        call->repeats = count == call->messages.count;
        return true;
    }
    return false;
}

static bool is_echo_of(const struct bf_recorded_message *echo,
                       const struct bf_recorded_message *said)
{
    if (echo == said || said == NULL)
        return echo == said;
    const char *id = bf_json_text(echo->calls, "id");
    return id != NULL && id[0] != '\0' && bf_same(id, bf_json_text(said->calls, "id"));
}

/* Models repeat themselves, and harnesses reword them. So the best sign is that both the reply and
 * the message before it fit, and the next best that one does. */
static void link_to_reply(const struct bf_recorded_calls *calls, size_t place, size_t anchor)
{
    struct bf_recorded_call *call = calls->items[place], *earlier;
    const struct bf_recorded_message *echo = call->messages.items[anchor - 1];
    const struct bf_recorded_message *before = anchor > 1 ? call->messages.items[anchor - 2] : NULL;
    int best = 0;
    FOR_EARLIER(earlier, calls, place, FAR)
    {
        if (earlier->said == NULL || earlier->began > call->began)
            continue;
        int fit = 4 * is_echo_of(echo, earlier->said) +
                  2 * (before != NULL && before == last_of(&earlier->messages));
        fit += fit > 0 && has_same_prompt(earlier, call);
        if (fit > MAX(best, 2)) {
            best = fit;
            call->parent = earlier;
            call->new_from = anchor;
        }
        if (best == 7)
            return;
    }
}

/* The start of its last line that is long enough. Harnesses trim a summary, and drop its preface.
 */
static char *quote_of(const char *text)
{
    for (const char *end = text + strlen(text); end > text;) {
        const char *start = end;
        while (start > text && strchr("\n<>", start[-1]) == NULL)
            start--;
        BF_FREE char *line = bf_strndup(start, MIN((size_t)(end - start), (size_t)LONGEST_QUOTE));
        const char *words = bf_trim(line);
        if (strlen(words) >= SHORTEST_QUOTE)
            return bf_strdup(words);
        end = start > text ? start - 1 : text;
    }
    return NULL;
}

static bool quotes(const struct bf_recorded_message *message, const char *quote)
{
    return quote != NULL &&
           memmem(message->text, strnlen(message->text, SEARCHED_BYTES), quote, strlen(quote));
}

/* Those of its messages before `end` that no call had before. */
static size_t find_unseen(const struct bf_recorded_call *call, size_t end,
                          const struct bf_recorded_message *found[SEARCHED_MESSAGES])
{
    size_t count = 0;
    for (size_t i = 0; i < end && count < SEARCHED_MESSAGES; i++) {
        const struct bf_recorded_message *message = call->messages.items[i];
        if (message->first_use == call && !bf_message_is(message, "tool"))
            found[count++] = message;
    }
    return count;
}

static struct bf_recorded_call *last_with_prompt(const struct bf_recorded_calls *calls,
                                                 size_t place)
{
    struct bf_recorded_call *earlier;
    FOR_EARLIER(earlier, calls, place, NEAR)
    if (has_same_prompt(earlier, calls->items[place]) && !earlier->is_compaction)
        return earlier;
    return NULL;
}

/* A sub-agent's last words may be quoted too, but they follow the result of a tool. */
static bool may_be_summary(const struct bf_recorded_call *call)
{
    const struct bf_recorded_message *last = last_of(&call->messages);
    return call->said != NULL && call->said->calls == NULL && !call->is_compaction &&
           !call->has_child && last != NULL &&
           (!bf_message_is(last, "tool") || bf_json_flag(call->request, "compacts"));
}

/* A compaction is a reply without tool calls whose words come back in place of the history. */
static void link_to_summary(const struct bf_recorded_calls *calls, size_t place)
{
    struct bf_recorded_call *call = calls->items[place], *earlier;
    const struct bf_recorded_message *unseen[SEARCHED_MESSAGES];
    size_t end = call->parent != NULL ? call->new_from - 1 : call->messages.count;
    size_t count = find_unseen(call, end, unseen);
    FOR_EARLIER(earlier, calls, place, count > 0 ? SEARCHED_MESSAGES : 0)
    {
        if (!may_be_summary(earlier) || earlier == call->parent || earlier->ended > call->began)
            continue;
        bool by_provider = bf_json_flag(earlier->request, "compacts");
        /* A first request that quotes another, such as a plan or a title, replaces no history. */
        struct bf_recorded_call *before = earlier->parent != NULL ? earlier
                                          : call->parent != NULL  ? call->parent
                                                                  : last_with_prompt(calls, place);
        if (before == NULL || (before == earlier && earlier->parent == NULL && !by_provider))
            continue;
        for (size_t i = 0; i < count && call->summary == NULL; i++)
            if (by_provider ? i == count - 1 : quotes(unseen[i], earlier->quote))
                call->summary = unseen[i];
        if (call->summary == NULL)
            continue;
        earlier->is_compaction = true;
        call->parent = call->parent != NULL ? call->parent : before;
        return;
    }
}

/* A tool call that may have started a sub-agent. */
struct errand {
    struct bf_recorded_call *call;
    const char *id;
    char *quote; /* NULL once a sub-agent has been found for it */
};

struct errands {
    struct errand latest[NEAR];
    size_t count;
};

static bool may_delegate(const char *tool)
{
    static const char *const words[] = {"agent", "task", "spawn", "delegate"};
    for (size_t i = 0; tool != NULL && i < BF_COUNT(words); i++)
        if (strcasestr(tool, words[i]) != NULL)
            return true;
    return false;
}

static void note_errands(struct errands *errands, struct bf_recorded_call *call)
{
    static const char *const keys[] = {"prompt", "message", "task", "instructions"};
    size_t looked_at = 0;
    for (const cJSON *use = call->said->calls; use != NULL && looked_at++ < NEAR; use = use->next) {
        const char *text = bf_json_text(use, "arguments"), *words = NULL;
        bool is_short = text != NULL && strnlen(text, SEARCHED_BYTES) < SEARCHED_BYTES;
        BF_JSON *arguments = bf_tool_arguments(is_short ? text : NULL);
        for (size_t i = 0; i < BF_COUNT(keys) && words == NULL; i++)
            words = bf_json_text(arguments, keys[i]);
        if (words == NULL || !may_delegate(bf_json_text(use, "name")))
            continue;
        struct errand *errand = &errands->latest[errands->count++ % NEAR];
        free(errand->quote);
        *errand = (struct errand){call, bf_json_text(use, "id"), NULL};
        if (strlen(words) >= SHORTEST_QUOTE)
            errand->quote = bf_strndup(words, strnlen(words, SEARCHED_BYTES / 2));
    }
}

static void link_to_errand(struct errands *errands, struct bf_recorded_call *call)
{
    const struct bf_message_list *list = &call->messages;
    size_t start = MAX(call->new_from, list->count - MIN(list->count, (size_t)SEARCHED_MESSAGES));
    for (size_t i = errands->count - MIN(errands->count, (size_t)NEAR); i < errands->count; i++) {
        struct errand *errand = &errands->latest[i % NEAR];
        for (size_t at = start; at < list->count && errand->call->ended < call->began; at++) {
            if (!bf_message_is(list->items[at], "user") || !quotes(list->items[at], errand->quote))
                continue;
            call->spawner = errand->call;
            call->spawning_id = errand->id;
            free(BF_TAKE(errand->quote));
            return;
        }
    }
}

static void link_call(const struct bf_recorded_calls *calls, size_t place, struct errands *errands)
{
    struct bf_recorded_call *call = calls->items[place];
    size_t anchor = after_last_reply(&call->messages);
    if (!link_to_same_start(calls, place, anchor)) {
        if (anchor > 0)
            link_to_reply(calls, place, anchor);
        link_to_summary(calls, place);
    }
    if (call->summary == NULL)
        link_to_errand(errands, call);
    /* Two sub-agents may be given the same words. */
    if (call->spawner != NULL && anchor == 0) {
        call->parent = NULL;
        call->new_from = 0;
        call->repeats = false;
    }
    if (call->parent != NULL)
        call->parent->has_child = true;
    if (call->repeats)
        call->parent->is_discarded = true;
    if (call->said != NULL && call->said->calls == NULL)
        call->quote = quote_of(call->said->text);
    else if (call->said != NULL)
        note_errands(errands, call);
}

static void choose_heirs(const struct bf_recorded_calls *calls)
{
    for (size_t i = calls->count; i > 0; i--) {
        struct bf_recorded_call *call = calls->items[i - 1], *parent = call->parent;
        call->last_in_line = MAX(call->last_in_line, call->began);
        if (parent == NULL || call->spawner != NULL)
            continue;
        if (call->last_in_line > parent->last_in_line) {
            parent->last_in_line = call->last_in_line;
            parent->heir = call;
        }
    }
}

static bool stays_with_parent(const struct bf_recorded_call *call)
{
    return call->parent != NULL && call->spawner == NULL &&
           (call->parent->heir == call || call->is_compaction || call->said == NULL ||
            call->is_discarded);
}

static bool offers_tools(const struct bf_recorded_call *call)
{
    for (size_t i = 0; i < call->setup.count; i++)
        if (bf_message_is(call->setup.items[i], BF_ROLE_OF_TOOLS))
            return true;
    return false;
}

/* A harness may start afresh, or put all of its history into one message for each request. */
static const struct bf_recorded_call *ended_before(const struct bf_recorded_calls *calls,
                                                   size_t place)
{
    const struct bf_recorded_call *call = calls->items[place], *earlier;
    if (call->parent != NULL || call->spawner != NULL || call->is_compaction)
        return NULL;
    FOR_EARLIER(earlier, calls, place, NEAR)
    {
        if (earlier->request == NULL) /* it has no thread yet */
            continue;
        const struct bf_thread *thread = &calls->threads[earlier->thread];
        if (has_same_prompt(earlier, call) && thread->first->spawner == NULL &&
            thread->last_began < call->began && offers_tools(earlier) == offers_tools(call))
            return earlier;
    }
    return NULL;
}

static void assign_thread(struct bf_recorded_calls *calls, size_t place)
{
    struct bf_recorded_call *call = calls->items[place];
    const struct bf_recorded_call *kin =
        stays_with_parent(call) ? call->parent : ended_before(calls, place);
    call->thread = kin != NULL ? kin->thread : calls->thread_count;
    if (call->thread == calls->thread_count) /* also after a first call that lacks its request */
        *BF_APPEND(calls->threads, calls->thread_count) = (struct bf_thread){.first = call};
    struct bf_thread *thread = &calls->threads[call->thread];
    thread->calls++;
    thread->last_began = MAX(thread->last_began, call->last_in_line);
    thread->offers_tools |= offers_tools(call);
    thread->calls_tools |= call->said != NULL && call->said->calls != NULL;
}

/* The first that uses tools or, if none does, the longest. */
static bool is_more_central(const struct bf_thread *thread, const struct bf_thread *other)
{
    if (thread->first->spawner != NULL || thread->first->parent != NULL || other->calls_tools)
        return false;
    if (thread->calls_tools || thread->offers_tools != other->offers_tools)
        return thread->calls_tools || thread->offers_tools;
    return thread->calls >= other->calls;
}

static void thread_one_agent(struct bf_recorded_calls *calls)
{
    struct errands errands = {0};
    for (size_t i = 0; i < calls->count; i++)
        link_call(calls, i, &errands);
    for (size_t i = 0; i < NEAR; i++)
        free(errands.latest[i].quote);
    choose_heirs(calls);
    for (size_t i = 0; i < calls->count; i++)
        if (calls->items[i]->request != NULL)
            assign_thread(calls, i);
    if (calls->thread_count == 0)
        *BF_APPEND(calls->threads, calls->thread_count) =
            (struct bf_thread){.first = calls->items[0]};
    for (size_t i = 1; i < calls->thread_count; i++)
        if (is_more_central(&calls->threads[i], &calls->threads[calls->main_thread]))
            calls->main_thread = i;
    for (size_t i = 0; i < calls->count; i++)
        if (calls->items[i]->request == NULL)
            calls->items[i]->thread = calls->main_thread;
}

static void join(const struct bf_recorded_calls *part, struct bf_recorded_calls *all)
{
    bool is_first = all->thread_count == 0;
    BF_FREE size_t *places = bf_calloc(part->thread_count, sizeof *places);
    for (size_t i = 0; i < part->thread_count; i++) {
        bool goes_on = !is_first && i == part->main_thread;
        places[i] = goes_on ? all->main_thread : all->thread_count;
        if (!goes_on)
            *BF_APPEND(all->threads, all->thread_count) = part->threads[i];
    }
    all->main_thread = places[part->main_thread];
    for (size_t i = 0; i < part->count; i++)
        part->items[i]->thread = places[part->items[i]->thread];
}

void bf_recorded_calls_thread(struct bf_recorded_calls *calls, const cJSON *ends)
{
    const cJSON *end = cJSON_IsArray(ends) ? ends->child : NULL;
    for (size_t at = 0; at < calls->count; end = end != NULL ? end->next : NULL) {
        struct bf_recorded_calls part = {.items = calls->items + at, .messages = calls->messages};
        for (; at < calls->count &&
               (end == NULL || (double)calls->items[at]->number <= end->valuedouble);
             at++)
            part.count++;
        if (part.count == 0)
            continue;
        thread_one_agent(&part);
        join(&part, calls);
        free(part.threads);
    }
}
