#include "base/user_text.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static size_t mark_length(const char *text)
{
    static const char mark[] = "\uFEFF";
    return strncmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}

void bf_user_text_exact(struct bf_buffer *bytes, bool crlf)
{
    bf_buffer_consume(bytes, mark_length(bf_buffer_text(bytes)));
    if (!crlf || bytes->length == 0)
        return;
    size_t kept = 0;
    for (size_t at = 0; at < bytes->length; at++)
        if (bytes->data[at] != '\r' || bytes->data[at + 1] != '\n')
            bytes->data[kept++] = bytes->data[at];
    bytes->data[bytes->length = kept] = '\0';
}

void bf_user_text(struct bf_buffer *bytes)
{
    bf_user_text_exact(bytes, true);
    if (bytes->length > 0 && strchr(bytes->data, '\n') == NULL)
        for (char *end = bytes->data; (end = strchr(end, '\r')) != NULL;)
            *end = '\n';
}

void bf_user_text_spaces(char *text)
{
    char *to = text;
    for (; *text != '\0'; text++) {
        bool is_space = text[0] == '\xc2' && text[1] == '\xa0';
        *to++ = (char)(is_space ? ' ' : *text);
        text += is_space;
    }
    *to = '\0';
}

bool bf_is_utf16(const char *bytes, size_t length)
{
    return length >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
}

int bf_user_text_check(const struct bf_buffer *bytes, const char *name, struct bf_err *err)
{
    if (strlen(bf_buffer_text(bytes)) == bytes->length)
        return 0;
    return bf_fail(err, BF_EINPUT, "%s " BF_NOT_UTF8, name);
}

struct bf_opening bf_read_opening(const char *path)
{
    struct bf_opening opening = {0};
    BF_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t length = fd >= 0 ? read(fd, opening.text, sizeof opening.text - 1) : -1;
    if (length < 0)
        return opening;
    opening.readable = true;
    opening.binary = memchr(opening.text, '\0', length < 256 ? (size_t)length : 256) != NULL;
    size_t mark = mark_length(opening.text);
    memmove(opening.text, opening.text + mark, (size_t)length - mark + 1);
    const char *end = strchr(opening.text, '\n');
    opening.marked = mark > 0;
    opening.crlf = end != NULL && end > opening.text && end[-1] == '\r';
    return opening;
}
