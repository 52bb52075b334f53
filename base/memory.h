/* Allocation that exits when memory runs out, and cleanup at the end of a scope. */
#pragma once

#include "base/error.h"

#include <stdarg.h>
#include <stddef.h>

#define BF_AUTO(drop) __attribute__((cleanup(drop)))
#define BF_FREE BF_AUTO(bf_drop_pointer) /* any pointer from malloc */
#define BF_CLOSE BF_AUTO(bf_drop_fd)     /* a descriptor, or -1 */
#define BF_COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* The end of a list. An empty one is NULL, to which C11 does not let us add even 0. */
#define BF_PAST(items, count) ((count) > 0 ? (items) + (count) : (items))
#define BF_UNUSED __attribute__((unused))
#define BF_NEW(type) ((type *)bf_calloc(1, sizeof(type)))
#define BF_OWNER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Hands a pointer on, so that its cleanup does nothing. */
#define BF_TAKE(pointer) ((__typeof__(pointer))bf_take(&(pointer)))

/* Adds a zeroed item to an array that only BF_APPEND has grown, and yields the item's address. */
#define BF_APPEND(items, count)                                                                    \
    ((items) = bf_grow((items), (count), sizeof *(items)), &(items)[(count)++])

void *bf_calloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *bf_realloc(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
void *bf_grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));
char *bf_strdup(const char *text); /* NULL gives NULL */
char *bf_strndup(const char *text, size_t length) __attribute__((returns_nonnull));
char *bf_format(const char *fmt, ...) BF_PRINTF(1) __attribute__((returns_nonnull));
char *bf_vformat(const char *fmt, va_list args) __attribute__((returns_nonnull));
/* Frees *slot and stores a copy of text there. */
void bf_replace(char **slot, const char *text);

void *bf_take(void *slot);
void bf_drop_pointer(void *slot);
void bf_drop_fd(const int *fd);
