/* Counts each task's failed tests by arm, and finds those that separate the arms. */
#include "bench/report/model.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_TESTS_OF_TASK = 1000, SHOWN_OF_TASK = 3, SHOWN = 20 };
/* The least difference between two arms' shares of failures that separates them. */
#define LEAST_GAP 0.5

struct bf_failed_test {
    char *name;
    struct bf_test_record *records; /* of the arms that failed it; their trials are not filled in */
    size_t record_count;
    UT_hash_handle hh;
};

static struct bf_test_record *record_of(const struct bf_failed_test *test, int32_t arm)
{
    for (size_t i = 0; i < test->record_count; i++)
        if (test->records[i].arm == arm)
            return &test->records[i];
    return NULL;
}

static void add_failure(struct bf_row *row, int32_t arm, const char *name)
{
    struct bf_failed_test *test = NULL;
    HASH_FIND_STR(row->failed_tests, name, test);
    if (test == NULL && HASH_COUNT(row->failed_tests) >= MAX_TESTS_OF_TASK)
        return;
    if (test == NULL) {
        test = BF_NEW(struct bf_failed_test);
        test->name = bf_strdup(name);
        HASH_ADD_STR(row->failed_tests, name, test);
    }
    struct bf_test_record *record = record_of(test, arm);
    if (record == NULL)
        record = BF_APPEND(test->records, test->record_count);
    record->arm = arm;
    record->failed++;
}

void bf_row_add_failed_tests(struct bf_row *row, struct bf_cell *cell, const struct bf_trial *trial)
{
    /* A list is sorted before it is cut, so it still tells about every test up to its last name.
     * That keeps in the trials that broke a whole suite. Steps are sorted one by one. */
    size_t listed = trial->failed_tests.count;
    if (trial->failed_test_count == (double)listed)
        cell->tested++;
    else if (listed > 0 && trial->step_count == 0)
        bf_strings_add(&cell->tested_up_to, trial->failed_tests.items[listed - 1]);
    else
        return;
    for (size_t i = 0; i < listed; i++)
        add_failure(row, cell->arm, trial->failed_tests.items[i]);
}

void bf_row_free_failed_tests(struct bf_row *row)
{
    for (size_t i = 0; i < row->cell_count; i++)
        bf_strings_free(&row->cells[i].tested_up_to);
    struct bf_failed_test *test = row->failed_tests;
    HASH_CLEAR(hh, row->failed_tests);
    while (test != NULL) {
        struct bf_failed_test *next = test->hh.next;
        free(test->name);
        free(test->records);
        free(test);
        test = next;
    }
}

static double failing_share(struct bf_test_record record)
{
    return (double)record.failed / record.trials;
}

static double gap_of(const struct bf_separating_test *test)
{
    return failing_share(test->worse) - failing_share(test->better);
}

static int32_t trials_that_tell(const struct bf_cell *cell, const char *test)
{
    int32_t trials = cell->tested;
    for (size_t i = 0; i < cell->tested_up_to.count; i++)
        trials += strcmp(test, cell->tested_up_to.items[i]) <= 0;
    return trials;
}

static struct bf_separating_test extremes_of(const struct bf_row *row,
                                             const struct bf_failed_test *test)
{
    struct bf_separating_test found = {.task = row->task, .test = test->name};
    for (const struct bf_cell *cell = row->cells; cell < BF_PAST(row->cells, row->cell_count);
         cell++) {
        int32_t trials = trials_that_tell(cell, test->name);
        if (trials == 0)
            continue;
        const struct bf_test_record *counted = record_of(test, cell->arm);
        struct bf_test_record record = {cell->arm, counted != NULL ? counted->failed : 0, trials};
        if (found.worse.trials == 0 || failing_share(record) > failing_share(found.worse))
            found.worse = record;
        if (found.better.trials == 0 || failing_share(record) < failing_share(found.better))
            found.better = record;
    }
    return found;
}

static int widest_first(const void *left, const void *right)
{
    const struct bf_separating_test *a = left, *b = right;
    int more_trials = (b->worse.trials + b->better.trials) - (a->worse.trials + a->better.trials);
    if (gap_of(a) != gap_of(b))
        return gap_of(a) > gap_of(b) ? -1 : 1;
    if (more_trials != 0)
        return more_trials;
    return a->task != b->task ? strcmp(a->task, b->task) : strcmp(a->test, b->test);
}

/* Returns how many are kept. */
static size_t keep_widest(struct bf_separating_test *tests, size_t count, size_t most)
{
    if (count > 0)
        qsort(tests, count, sizeof *tests, widest_first);
    return count < most ? count : most;
}

static void add_tests_of_task(struct bf_report *report, const struct bf_row *row)
{
    BF_FREE struct bf_separating_test *tests = NULL;
    size_t count = 0;
    for (const struct bf_failed_test *test = row->failed_tests; test != NULL;
         test = test->hh.next) {
        struct bf_separating_test found = extremes_of(row, test);
        if (found.worse.trials > 0 && gap_of(&found) >= LEAST_GAP - 1e-9)
            *BF_APPEND(tests, count) = found;
    }
    count = keep_widest(tests, count, SHOWN_OF_TASK);
    for (size_t i = 0; i < count; i++)
        *BF_APPEND(report->separating_tests, report->separating_test_count) = tests[i];
}

void bf_report_find_separating_tests(struct bf_report *report)
{
    for (const struct bf_row *row = report->rows; row != NULL; row = row->hh.next)
        add_tests_of_task(report, row);
    report->separating_test_count =
        keep_widest(report->separating_tests, report->separating_test_count, SHOWN);
}
