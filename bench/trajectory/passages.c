#include "bench/trajectory/passages.h"

#include "base/buffer.h"
#include "base/text.h"
#include "bench/trajectory/deeds.h"

#include <stdlib.h>
#include <string.h>

const char *const bf_passage_kind_names[] = {"prompt", "error", "reasoning", "message", "command",
                                             "edit",   "tool",  "output",    NULL};

void bf_passages_free(struct bf_passages *passages)
{
    for (size_t i = 0; i < passages->count; i++) {
        free(passages->items[i].title);
        free(passages->items[i].text);
    }
    free(passages->items);
    *passages = (struct bf_passages){0};
}

static void add(struct bf_passages *passages, enum bf_passage_kind kind, const char *title,
                const char *text)
{
    text = text != NULL ? text : "";
    if (title != NULL || text[0] != '\0')
        *BF_APPEND(passages->items, passages->count) =
            (struct bf_passage){kind, bf_strdup(title), bf_strdup(text)};
}

static void add_line(struct bf_buffer *text, const char *label, const char *value)
{
    bf_buffer_printf(text, "%s%s%s%s", label != NULL ? label : "", label != NULL ? ": " : "", value,
                     bf_ends_with(value, "\n") ? "" : "\n");
}

/* With its text as it is, and not as JSON would escape it. */
static void add_member(struct bf_buffer *text, const cJSON *member)
{
    BF_FREE char *json = cJSON_IsString(member) ? NULL : bf_json_print(member);
    add_line(text, member->string, json != NULL ? json : member->valuestring);
}

/* Some harnesses report a command as {"returncode": 1, "output": "..."}. */
static char *unwrap_output(const char *output)
{
    struct bf_err not_json;
    BF_JSON *json = output[0] == '{' ? bf_json_parse(output, strlen(output), &not_json) : NULL;
    if (bf_json_get(json, "returncode") == NULL &&
        bf_json_get(bf_json_get(json, "metadata"), "exit_code") == NULL)
        return bf_strdup(output);
    BF_BUFFER text = {0};
    const cJSON *member;
    cJSON_ArrayForEach(member, json) {
        if (cJSON_IsString(member) && member->valuestring[0] == '\0')
            continue;
        if (cJSON_IsString(member) && bf_starts_with(member->string, "output"))
            add_line(&text, NULL, member->valuestring);
        else if (!cJSON_IsNull(member) && !(cJSON_IsNumber(member) && member->valuedouble == 0))
            add_member(&text, member);
    }
    return bf_buffer_take(&text);
}

static void add_marked(struct bf_buffer *diff, char mark, const char *text, size_t length)
{
    for (const char *end = text + length; text < end;) {
        const char *line_end = memchr(text, '\n', (size_t)(end - text));
        line_end = line_end != NULL ? line_end : end;
        bf_buffer_printf(diff, "%c%.*s\n", mark, (int)(line_end - text), text);
        text = line_end + (line_end < end);
    }
}

/* The whole lines with which both texts start and end are the context. */
static char *diff_of(const char *before, const char *after)
{
    size_t old_length = strlen(before), new_length = strlen(after), head = 0, tail = 0;
    size_t shorter = old_length < new_length ? old_length : new_length;
    for (size_t i = 0; i < shorter && before[i] == after[i]; i++)
        head = before[i] == '\n' ? i + 1 : head;
    for (size_t i = 1; head + i <= shorter && before[old_length - i] == after[new_length - i]; i++)
        tail = before[old_length - i] == '\n' ? i - 1 : tail;
    BF_BUFFER diff = {0};
    add_marked(&diff, ' ', before, head);
    add_marked(&diff, '-', before + head, old_length - head - tail);
    add_marked(&diff, '+', after + head, new_length - head - tail);
    add_marked(&diff, ' ', before + old_length - tail, tail);
    return bf_buffer_take(&diff);
}

static const char *or_nothing(const char *text)
{
    return text != NULL ? text : "";
}

static void add_edit(struct bf_passages *passages, const struct bf_deed *deed)
{
    BF_FREE char *title =
        bf_format("%s %s", bf_deed_kind_names[deed->kind], or_nothing(deed->path));
    BF_FREE char *diff = deed->patch != NULL
                             ? bf_strdup(deed->patch)
                             : diff_of(or_nothing(deed->old_text), or_nothing(deed->new_text));
    add(passages, BF_PASSAGE_EDIT, title, diff);
}

static void add_tool(struct bf_passages *passages, const struct bf_deed *deed)
{
    BF_BUFFER text = {0};
    const cJSON *argument;
    cJSON_ArrayForEach(argument, deed->arguments)
        add_member(&text, argument);
    add(passages, BF_PASSAGE_TOOL, or_nothing(deed->tool), bf_buffer_text(&text));
}

static void add_output(struct bf_passages *passages, const char *output, bool failed)
{
    BF_FREE char *text = unwrap_output(output);
    add(passages, BF_PASSAGE_OUTPUT, failed ? "failed" : NULL, text);
}

static void add_deeds(struct bf_passages *passages, const cJSON *step)
{
    BF_DEEDS deeds = bf_step_deeds(step);
    for (const struct bf_deed *deed = deeds.items; deed < BF_PAST(deeds.items, deeds.count);
         deed++) {
        if (deed->kind == BF_DEED_COMMAND)
            add(passages, BF_PASSAGE_COMMAND, NULL, deed->command);
        else if (deed->kind == BF_DEED_EDIT || deed->kind == BF_DEED_WRITE)
            add_edit(passages, deed);
        else
            add_tool(passages, deed);
        if (deed->output != NULL)
            add_output(passages, deed->output, deed->failed);
    }
    if (deeds.count > 0)
        return;
    const cJSON *result;
    cJSON_ArrayForEach(result, bf_json_get(bf_json_get(step, "observation"), "results")) {
        BF_FREE char *text = bf_trajectory_text(bf_json_get(result, "content"));
        add_output(passages, text, false);
    }
}

static bool is_turn(const cJSON *step)
{
    return bf_same(bf_json_text(step, "source"), "agent") &&
           !bf_json_flag(step, "is_copied_context");
}

static void add_input(struct bf_passages *passages, const cJSON *step)
{
    const char *kind = bf_json_text(bf_json_get(step, "extra"), "kind");
    const char *source = bf_json_text(step, "source");
    BF_FREE char *text = bf_trajectory_text(bf_json_get(step, "message"));
    if (bf_same(kind, "error"))
        add(passages, BF_PASSAGE_ERROR, "no reply", text);
    else if (bf_same(kind, "summary"))
        add(passages, BF_PASSAGE_PROMPT, "after a compaction", text);
    else if (text[0] != '\0')
        add(passages, BF_PASSAGE_PROMPT, bf_same(source, "agent") ? "agent, repeated" : source,
            text);
}

/* Adds the steps between `end`, which is NULL past the last, and the turn before it. */
static void add_inputs(struct bf_passages *passages, const cJSON *trajectory, const cJSON *end)
{
    const cJSON *steps = bf_json_get(trajectory, "steps"), *step = end;
    if (steps == NULL || steps->child == NULL)
        return;
    /* In cJSON, the last item comes before the first. */
    while (step != steps->child && !is_turn((step != NULL ? step : steps->child)->prev))
        step = (step != NULL ? step : steps->child)->prev;
    for (; step != NULL && step != end; step = step->next)
        add_input(passages, step);
}

struct bf_passages bf_turn_passages(const struct bf_turn *turn)
{
    struct bf_passages passages = {0};
    BF_FREE char *message = bf_trajectory_text(bf_json_get(turn->step, "message"));
    add_inputs(&passages, turn->trajectory, turn->step);
    add(&passages, BF_PASSAGE_REASONING, NULL, bf_json_text(turn->step, "reasoning_content"));
    add(&passages, BF_PASSAGE_MESSAGE, NULL, message);
    add_deeds(&passages, turn->step);
    return passages;
}

struct bf_passages bf_closing_passages(const cJSON *trajectory)
{
    struct bf_passages passages = {0};
    const cJSON *inner;
    cJSON_ArrayForEach(inner, bf_json_get(trajectory, "subagent_trajectories"))
        add_inputs(&passages, inner, NULL);
    add_inputs(&passages, trajectory, NULL);
    return passages;
}
