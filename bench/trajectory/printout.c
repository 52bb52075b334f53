#include "bench/trajectory/printout.h"

#include "base/buffer.h"
#include "base/columns.h"
#include "base/table.h"
#include "base/text.h"
#include "base/units.h"
#include "bench/trajectory/passages.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BOLD "1"
#define FAINT "2"
#define RED "31"
#define GREEN "32"
#define CYAN "36"

enum { MAX_COLUMNS = 400 };

struct bf_turn_progress {
    bool asked;    /* all but its output is printed */
    bool answered; /* and that too */
};

static const struct look {
    const char *first_margin;
    const char *margin;
    const char *style;
    size_t max_lines; /* unless it is printed in full */
} looks[] = {
    [BF_PASSAGE_PROMPT] = {"  > ", "  > ", FAINT, 8},
    [BF_PASSAGE_ERROR] = {"  ! ", "  ! ", RED, 8},
    [BF_PASSAGE_REASONING] = {"  ~ ", "  ~ ", FAINT, 6},
    [BF_PASSAGE_MESSAGE] = {"    ", "    ", NULL, 40},
    [BF_PASSAGE_COMMAND] = {"  $ ", "    ", CYAN, 24},
    [BF_PASSAGE_EDIT] = {"    ", "    ", NULL, 24},
    [BF_PASSAGE_TOOL] = {"    ", "    ", CYAN, 12},
    [BF_PASSAGE_OUTPUT] = {"  | ", "  | ", NULL, 12},
};

void bf_printout_free(struct bf_printout *printout)
{
    free(BF_TAKE(printout->turns));
    free(BF_TAKE(printout->began));
    printout->turn_count = 0;
}

static void print_line(struct bf_printout *printout, const char *style, const char *margin,
                       const char *bytes, size_t length)
{
    BF_FREE char *text = bf_text_printable(bytes, length);
    size_t shown = printout->full ? strlen(text) : bf_text_fitting(text, MAX_COLUMNS);
    printout->shortened |= text[shown] != '\0';
    bool styled = style != NULL && bf_use_colour(printout->out);
    (void)fprintf(printout->out, "%s%s%s%s%.*s%s%s\n", styled ? "\033[" : "", styled ? style : "",
                  styled ? "m" : "", margin, (int)shown, text, text[shown] != '\0' ? "…" : "",
                  styled ? "\033[0m" : "");
}

static void print_title(struct bf_printout *printout, const char *style, const char *margin,
                        const char *title)
{
    BF_FREE char *line = bf_text_line(title);
    print_line(printout, style, margin, line, strlen(line));
}

/* The blank lines that end a captured screen would take the place of the output's real end. */
static size_t count_lines(const char *text, bool with_blank_end)
{
    size_t count = 0, with_text = 0;
    for (; *text != '\0'; text += *text == '\n') {
        const char *end = strchrnul(text, '\n');
        count++;
        if (text + strspn(text, " \t\r") < end)
            with_text = count;
        text = end;
    }
    return with_blank_end ? count : with_text;
}

static const char *style_of(const struct bf_passage *passage, const char *line)
{
    if (passage->kind == BF_PASSAGE_EDIT)
        return line[0] == '+' ? GREEN : line[0] == '-' ? RED : NULL;
    return looks[passage->kind].style;
}

static void print_passage(struct bf_printout *printout, const struct bf_passage *passage)
{
    const struct look *look = &looks[passage->kind];
    if (passage->title != NULL)
        print_title(printout, look->style != NULL ? look->style : CYAN, "  ", passage->title);
    size_t count = count_lines(passage->text, printout->full), kept = look->max_lines / 2;
    bool cut = !printout->full && count > look->max_lines + 1;
    printout->shortened |= cut;
    const char *line = passage->text;
    for (size_t i = 0; i < count; i++) {
        const char *end = strchrnul(line, '\n');
        size_t length = (size_t)(end - line) - (end > line && end[-1] == '\r');
        if (!cut || i < kept || i >= count - kept)
            print_line(printout, style_of(passage, line),
                       i == 0 ? look->first_margin : look->margin, line, length);
        else if (i == kept)
            (void)fprintf(printout->out, "  … %zu more lines\n", count - 2 * kept);
        line = end + (*end == '\n');
    }
}

static void describe_turn(const struct bf_turn *turn, struct bf_buffer *words)
{
    const cJSON *metrics = bf_json_get(turn->step, "metrics");
    const cJSON *extra = bf_json_get(turn->step, "extra");
    double context = bf_json_number(metrics, "prompt_tokens", NAN);
    double cost = bf_json_number(metrics, "cost_usd", NAN);
    double seconds = bf_json_number(extra, "seconds", NAN);
    if (!bf_same(turn->kind, "main"))
        bf_buffer_printf(words, " (%s)", turn->kind);
    if (!isnan(context))
        bf_buffer_printf(words, ", context %.0f", context);
    if (seconds >= 0 && seconds < 1e9)
        bf_buffer_printf(words, ", %s", bf_show_duration(seconds).text);
    if (!isnan(cost))
        bf_buffer_printf(words, ", $%.4f", cost);
    if (bf_json_number(extra, "tries", 1) > 1)
        bf_buffer_printf(words, ", sent %.0f times", bf_json_number(extra, "tries", 1));
    if (bf_json_flag(extra, "discarded"))
        bf_buffer_add_text(words, ", not used by the harness");
    if (bf_json_text(extra, "cut") != NULL)
        bf_buffer_printf(words, ", cut: %s", bf_json_text(extra, "cut"));
}

static void print_heading(struct bf_printout *printout, const struct bf_turn *turn, bool continued)
{
    BF_BUFFER words = {0};
    bf_buffer_printf(&words, "turn %lld%s", (long long)turn->number,
                     continued ? ", continued" : "");
    if (!continued)
        describe_turn(turn, &words);
    (void)fputc('\n', printout->out);
    print_title(printout, BOLD, "", words.data);
    printout->latest = turn->number;
}

static void print_turn(struct bf_printout *printout, const struct bf_turn *turn,
                       struct bf_turn_progress *progress)
{
    BF_PASSAGES passages = bf_turn_passages(turn);
    if (!progress->asked)
        print_heading(printout, turn, false);
    for (size_t i = 0; i < passages.count; i++) {
        bool is_output = passages.items[i].kind == BF_PASSAGE_OUTPUT;
        if (progress->asked && !is_output)
            continue;
        if (printout->latest != turn->number)
            print_heading(printout, turn, true);
        print_passage(printout, &passages.items[i]);
        progress->answered |= is_output;
    }
    progress->asked = true;
}

static void notice_new_attempt(struct bf_printout *printout, const struct bf_turn *first)
{
    const char *began = bf_json_text(first->step, "timestamp");
    if (printout->turn_count > 0 && !bf_same(began, printout->began)) {
        (void)fputs("\nThat attempt was discarded, and a new attempt has started.\n",
                    printout->out);
        bf_printout_free(printout);
    }
    bf_replace(&printout->began, began);
}

void bf_printout_update(struct bf_printout *printout, const cJSON *trajectory)
{
    BF_TURNS turns = bf_trajectory_turns(trajectory);
    if (turns.count > 0)
        notice_new_attempt(printout, &turns.items[0]);
    for (size_t i = 0; i < turns.count; i++) {
        const struct bf_turn *turn = &turns.items[i];
        if (i == printout->turn_count)
            (void)BF_APPEND(printout->turns, printout->turn_count);
        if (!printout->turns[i].answered && turn->number >= printout->first_turn &&
            (printout->last_turn == 0 || turn->number <= printout->last_turn))
            print_turn(printout, turn, &printout->turns[i]);
    }
    (void)fflush(printout->out);
}

void bf_printout_finish(struct bf_printout *printout, const cJSON *trajectory)
{
    bf_printout_update(printout, trajectory);
    BF_PASSAGES passages = bf_closing_passages(trajectory);
    bool reaches_end =
        printout->last_turn == 0 || printout->last_turn >= (int64_t)printout->turn_count;
    for (size_t i = 0; reaches_end && i < passages.count; i++) {
        if (i == 0)
            print_title(printout, BOLD, "\n", "after the last turn");
        print_passage(printout, &passages.items[i]);
    }
    const cJSON *gap;
    cJSON_ArrayForEach(gap, bf_json_get(bf_json_get(trajectory, "extra"), "cut"))
        if (cJSON_IsString(gap))
            print_title(printout, RED, "\nThe recording is incomplete. ", gap->valuestring);
    (void)fflush(printout->out);
}
