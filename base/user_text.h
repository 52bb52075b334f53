/* The one place that knows how editors save text: byte-order marks, line ends and UTF-16. The
 * boxes' init is built with it, so it needs only the C library. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

/* Follows a file's name in an error. */
#define BF_NOT_UTF8 "is not UTF-8 text (is it UTF-16?); save it as UTF-8"

/* Makes saved bytes plain text, in place: a byte-order mark goes, and CRLF becomes LF, as does CR
 * where there is no LF. */
void bf_user_text(struct bf_buffer *bytes);
/* The same for a patch or a script, in which a CR may be data. It is a line end if `crlf`. */
void bf_user_text_exact(struct bf_buffer *bytes, bool crlf);
/* Makes each no-break space, which text gains when it is copied from a page, a plain one. */
void bf_user_text_spaces(char *text);
/* Whether the bytes start with the byte-order mark of UTF-16, as Windows PowerShell writes it. */
bool bf_is_utf16(const char *bytes, size_t length);
/* Fails with BF_EINPUT, the name and the cure if there is a NUL byte, as in UTF-16. */
int bf_user_text_check(const struct bf_buffer *bytes, const char *name, struct bf_err *err);

/* How a file starts. All is zero for one that cannot be read. */
struct bf_opening {
    char text[4096]; /* past any byte-order mark */
    bool readable;
    bool marked; /* it has such a mark */
    bool crlf;   /* its first line ends in CRLF */
    bool binary; /* it has a NUL byte among its first 256, as a shell would judge */
};

struct bf_opening bf_read_opening(const char *path);
