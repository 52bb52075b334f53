#include "cli/results/trial_table.h"

#include "base/columns.h"
#include "base/text.h"
#include "base/units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define HEADING "trial|task|arm|#|outcome|turns|time|cost"
#define ALIGN "lllrlrrr"

enum { WIDTH = 100, GAP = 2, NOTE_INDENT = 4, TASK = 1, ARM = 2, COLUMNS = sizeof ALIGN - 1 };
enum { LEAST_FOR_NAMES = 8 }; /* so that the headings of both still fit */

void bf_trial_table_free(struct bf_trial_table *trials)
{
    bf_table_free(&trials->table);
    bf_strings_free(&trials->notes);
}

static void note_the_work(const struct bf_trial *trial, struct bf_strings *notes)
{
    if (trial->reason != NULL)
        bf_strings_add(notes, trial->reason);
    if (!isnan(trial->reward) && trial->reward != (trial->outcome == BF_PASS))
        bf_strings_addf(notes, "reward %.4g", trial->reward);
    if (trial->agent_exit_code > 0)
        bf_strings_addf(notes, "agent exited %.0f", trial->agent_exit_code);
    else if (trial->agent_end != NULL && !bf_same(trial->agent_end, "exited"))
        bf_strings_addf(notes, "agent: %s", trial->agent_end);
    if (trial->patch_bytes == 0 && trial->outcome == BF_FAIL)
        bf_strings_add(notes, "empty patch");
}

static void note_the_steps(const struct bf_trial *trial, struct bf_strings *notes)
{
    for (size_t i = 0; i < trial->step_count; i++) {
        const struct bf_trial *step = &trial->steps[i];
        if (!isnan(step->reward))
            bf_strings_addf(notes, "step %s: %.4g", step->name, step->reward);
        else if (step->outcome != BF_CANCELLED && step->outcome != BF_QUEUED)
            bf_strings_addf(notes, "step %s: %s", step->name, bf_outcome_names[step->outcome]);
    }
}

static void note_the_diagnosis(const struct bf_trial *trial, struct bf_strings *notes)
{
    for (size_t i = 0; i < trial->flag_count; i++)
        if (trial->flags[i].flag != NULL)
            bf_strings_add(notes, trial->flags[i].flag);
    if (trial->failed_test_count > 0)
        bf_strings_addf(notes, "%.0f failed test%s", trial->failed_test_count,
                        trial->failed_test_count == 1 ? "" : "s");
}

static void note_the_box(const struct bf_trial *trial, struct bf_strings *notes)
{
    if (bf_trial_was_starved(trial))
        bf_strings_addf(notes, "waited %s for CPU", bf_show_duration(trial->cpu_wait_seconds).text);
    if (trial->frozen_seconds > 0)
        bf_strings_addf(notes, "frozen %s", bf_show_duration(trial->frozen_seconds).text);
    if (trial->detail != NULL &&
        (trial->outcome == BF_PASS || bf_same(trial->reason, "too_large") ||
         bf_same(trial->reason, "tampered")))
        bf_strings_add(notes, trial->detail);
}

static void add_number(struct bf_table *table, double value, const char *text)
{
    bf_table_cell(table, "%s", isnan(value) ? "-" : text);
}

void bf_trial_table_add(struct bf_trial_table *trials, const struct bf_trial *trial)
{
    struct bf_table *table = &trials->table;
    if (trials->notes.count == 0) {
        table->align = ALIGN;
        bf_table_heading(table, HEADING);
        bf_strings_add(&trials->notes, "");
    }
    BF_FREE char *cost = bf_format(trial->cost_usd < 1e6 ? "$%.2f" : "$%.2g", trial->cost_usd);
    BF_FREE char *turns = bf_format("%.6g", trial->turns);
    bf_table_cell(table, "%s", trial->id);
    bf_table_cell(table, "%s", trial->task);
    bf_table_cell(table, "%s", trial->arm);
    bf_table_cell(table, "%d", (int)trial->repeat);
    bf_table_cell(table, "%s", bf_outcome_names[trial->outcome]);
    add_number(table, trial->turns, turns);
    add_number(table, trial->agent_seconds, bf_show_duration(trial->agent_seconds).text);
    add_number(table, trial->cost_usd, cost);

    BF_STRINGS notes = {0};
    note_the_work(trial, &notes);
    note_the_steps(trial, &notes);
    note_the_diagnosis(trial, &notes);
    note_the_box(trial, &notes);
    BF_FREE char *joined = bf_strings_join(&notes, ", ");
    BF_FREE char *printable = bf_text_line(joined);
    bf_strings_add(&trials->notes, printable);
}

/* Takes from the wider of the two columns of names until the table fits. */
static void fit_names(struct bf_strings *cells)
{
    size_t widths[COLUMNS] = {0}, total = (size_t)GAP * (COLUMNS - 1);
    for (size_t i = 0; i < cells->count; i++)
        if (bf_text_width(cells->items[i]) > widths[i % COLUMNS])
            widths[i % COLUMNS] = bf_text_width(cells->items[i]);
    for (size_t i = 0; i < COLUMNS; i++)
        total += widths[i];
    for (; total > WIDTH && widths[TASK] + widths[ARM] > LEAST_FOR_NAMES; total--)
        widths[widths[TASK] > widths[ARM] ? TASK : ARM]--;
    for (size_t i = 0; i < cells->count; i++) {
        BF_FREE char *whole = cells->items[i];
        cells->items[i] = bf_text_shortened(whole, widths[i % COLUMNS]);
    }
}

static void print_wrapped(const char *text, FILE *out)
{
    while (*text != '\0') {
        size_t length = bf_text_fitting(text, WIDTH - NOTE_INDENT);
        const char *space = text[length] != '\0' ? memrchr(text, ' ', length + 1) : NULL;
        if (space != NULL && space > text)
            length = (size_t)(space - text);
        (void)fprintf(out, "%*s%.*s\n", NOTE_INDENT, "", (int)length, text);
        text += length + strspn(text + length, " ");
    }
}

void bf_trial_table_print(struct bf_trial_table *trials, FILE *out)
{
    fit_names(&trials->table.cells);
    BF_STRINGS rows = {0};
    bf_table_rows(&trials->table, &rows);
    for (size_t i = 0; i < rows.count; i++) {
        const char *row = rows.items[i], *notes = trials->notes.items[i];
        if (notes[0] != '\0' && bf_text_width(row) + GAP + bf_text_width(notes) <= WIDTH) {
            (void)fprintf(out, "%s%*s%s\n", row, GAP, "", notes);
            continue;
        }
        (void)fprintf(out, i == 0 && bf_use_colour(out) ? "\033[1m%s\033[0m\n" : "%s\n", row);
        print_wrapped(notes, out);
    }
}
