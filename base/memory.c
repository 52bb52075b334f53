#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *checked(void *memory)
{
    if (memory != NULL)
        return memory;
    (void)fputs("boxfleet: out of memory\n", stderr);
    abort();
}

void *bf_calloc(size_t count, size_t size)
{
    return checked(calloc(count > 0 ? count : 1, size > 0 ? size : 1));
}

void *bf_realloc(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, count > 0 ? count : 1, size));
}

/* The capacity is never stored: it is the count, rounded up to a power of two. */
void *bf_grow(void *items, size_t count, size_t size)
{
    if ((count & (count - 1)) == 0)
        items = bf_realloc(items, count * 2, size);
    memset((char *)items + count * size, 0, size);
    return items;
}

char *bf_strdup(const char *text)
{
    return text != NULL ? checked(strdup(text)) : NULL;
}

char *bf_strndup(const char *text, size_t length)
{
    return checked(strndup(text, length));
}

char *bf_vformat(const char *fmt, va_list args)
{
    char *text = NULL;
    return checked(vasprintf(&text, fmt, args) < 0 ? NULL : text);
}

char *bf_format(const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    char *text = bf_vformat(fmt, args);
    va_end(args);
    return text;
}

void bf_replace(char **slot, const char *text)
{
    char *copy = bf_strdup(text);
    free(*slot);
    *slot = copy;
}

void *bf_take(void *slot)
{
    void *pointer = *(void **)slot;
    *(void **)slot = NULL;
    return pointer;
}

void bf_drop_pointer(void *slot)
{
    free(*(void **)slot);
}

void bf_drop_fd(const int *fd)
{
    if (*fd >= 0)
        (void)close(*fd);
}
