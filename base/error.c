#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct bf_err *err, const char *text)
{
    strncat(err->msg, ": ", sizeof err->msg - 1 - strlen(err->msg));
    strncat(err->msg, text, sizeof err->msg - 1 - strlen(err->msg));
}

void bf_err_set(struct bf_err *err, int code, const char *fmt, ...)
{
    /* Built apart, since an argument may be the old message. */
    struct bf_err made = {.code = code};
    va_list args;
    va_start(args, fmt);
    (void)vsnprintf(made.msg, sizeof made.msg, fmt, args);
    va_end(args);
    if (code > 0)
        append(&made, strerror(code));
    *err = made;
}

void bf_err_wrap(struct bf_err *err, const char *fmt, ...)
{
    struct bf_err made = {.code = err->code};
    va_list args;
    va_start(args, fmt);
    (void)vsnprintf(made.msg, sizeof made.msg, fmt, args);
    va_end(args);
    append(&made, err->msg);
    *err = made;
}
