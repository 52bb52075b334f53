#include "base/problems.h"

#include "base/log.h"
#include "base/text.h"

#include <stdlib.h>

static void add(struct bf_problems *problems, bool warning, char *owned_text)
{
    *BF_APPEND(problems->items, problems->count) = (struct bf_problem){warning, owned_text};
    problems->faults += !warning;
}

static char *placed(const char *file, int line, const char *fmt, va_list args)
{
    BF_FREE char *what = bf_vformat(fmt, args);
    if (file == NULL)
        return BF_TAKE(what);
    return line > 0 ? bf_format("%s:%d: %s", file, line, what) : bf_format("%s: %s", file, what);
}

int bf_problems_fault(struct bf_problems *problems, const char *file, int line, const char *fmt,
                      ...)
{
    va_list args;
    va_start(args, fmt);
    add(problems, false, placed(file, line, fmt, args));
    va_end(args);
    return -1;
}

void bf_problems_warn(struct bf_problems *problems, const char *file, int line, const char *fmt,
                      ...)
{
    va_list args;
    va_start(args, fmt);
    add(problems, true, placed(file, line, fmt, args));
    va_end(args);
}

void bf_problems_extend(struct bf_problems *problems, const struct bf_problems *more)
{
    for (size_t i = 0; i < more->count; i++)
        add(problems, more->items[i].warning, bf_strdup(more->items[i].text));
}

int bf_problems_show(const struct bf_problems *problems, struct bf_err *err)
{
    for (size_t i = 0; i < problems->count; i++)
        bf_log(problems->items[i].warning ? BF_WARNING : BF_ERROR, "%s", problems->items[i].text);
    if (problems->faults == 0)
        return 0;
    return bf_fail(err, BF_EINPUT, "%zu fault%s above; nothing was started", problems->faults,
                   bf_plural(problems->faults));
}

void bf_problems_free(struct bf_problems *problems)
{
    for (size_t i = 0; i < problems->count; i++)
        free(problems->items[i].text);
    free(problems->items);
    *problems = (struct bf_problems){0};
}
