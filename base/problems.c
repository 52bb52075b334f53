#include "base/problems.h"

#include "base/log.h"
#include "base/text.h"

#include <stdlib.h>

static void add(struct bf_problems *problems, bool warning, const char *file, int line,
                const char *fmt, va_list args)
{
    if ((warning ? ++problems->warnings : ++problems->faults) > BF_MAX_PROBLEMS)
        return;
    BF_FREE char *what = bf_vformat(fmt, args);
    char *text = file == NULL ? BF_TAKE(what)
                 : line > 0   ? bf_format("%s:%d: %s", file, line, what)
                              : bf_format("%s: %s", file, what);
    *BF_APPEND(problems->items, problems->count) = (struct bf_problem){warning, text};
}

int bf_problems_fault(struct bf_problems *problems, const char *file, int line, const char *fmt,
                      ...)
{
    va_list args;
    va_start(args, fmt);
    add(problems, false, file, line, fmt, args);
    va_end(args);
    return -1;
}

void bf_problems_warn(struct bf_problems *problems, const char *file, int line, const char *fmt,
                      ...)
{
    va_list args;
    va_start(args, fmt);
    add(problems, true, file, line, fmt, args);
    va_end(args);
}

void bf_problems_extend(struct bf_problems *problems, const struct bf_problems *more)
{
    size_t faults = problems->faults + more->faults;
    size_t warnings = problems->warnings + more->warnings;
    for (size_t i = 0; i < more->count; i++) {
        if (more->items[i].warning)
            bf_problems_warn(problems, NULL, 0, "%s", more->items[i].text);
        else
            bf_problems_fault(problems, NULL, 0, "%s", more->items[i].text);
    }
    problems->faults = faults;
    problems->warnings = warnings;
}

int bf_problems_show(const struct bf_problems *problems, struct bf_err *err)
{
    for (size_t i = 0; i < problems->count; i++)
        bf_log(problems->items[i].warning ? BF_WARNING : BF_ERROR, "%s", problems->items[i].text);
    size_t unlisted = problems->faults + problems->warnings - problems->count;
    if (unlisted > 0)
        bf_log(BF_WARNING, "and %zu more; only the first %d are listed", unlisted, BF_MAX_PROBLEMS);
    if (problems->faults == 0)
        return 0;
    return bf_fail(err, BF_EINPUT, "%zu error%s above; nothing was started", problems->faults,
                   bf_plural(problems->faults));
}

void bf_problems_free(struct bf_problems *problems)
{
    for (size_t i = 0; i < problems->count; i++)
        free(problems->items[i].text);
    free(problems->items);
    *problems = (struct bf_problems){0};
}
