/* Sizes, durations, counts and moments, as people write and read them. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define BF_KIB ((int64_t)1024)
#define BF_MIB (1024 * BF_KIB)
#define BF_GIB (1024 * BF_MIB)

/* Each fails with BF_EINPUT and the forms that it takes. */
int bf_parse_size(const char *text, int64_t *bytes, struct bf_err *err);      /* 512m, 4GiB */
int bf_parse_duration(const char *text, double *seconds, struct bf_err *err); /* 90, 90s, 30m, 2h */
int bf_parse_integer(const char *text, int64_t min, int64_t max, int64_t *out, struct bf_err *err);
int bf_parse_number(const char *text, double min, double max, double *out, struct bf_err *err);
/* RFC 3339 to milliseconds since 1970; no zone means UTC. */
int bf_parse_time(const char *text, int64_t *unix_ms, struct bf_err *err);

/* A short string by value, for use as an argument: bf_show_size(n).text. */
struct bf_shown {
    char text[40];
};
struct bf_shown bf_show_size(int64_t bytes);      /* 1.5 GiB */
struct bf_shown bf_show_duration(double seconds); /* 4.2s, 3m05s, 2h10m */
struct bf_shown bf_show_time(int64_t unix_ms);    /* RFC 3339 with milliseconds, in UTC */

int64_t bf_wall_ms(void);      /* since 1970; may jump, so only for showing */
int64_t bf_monotonic_ms(void); /* for deadlines and durations */
