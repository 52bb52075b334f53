#include "base/units.h"

#include "base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Reads plain decimal digits, which strtod alone would not insist on, and skips spaces after. */
static const char *read_amount(const char *text, double *amount)
{
    char *end = NULL;
    *amount = strtod(text, &end);
    if (end == text || end != text + strspn(text, "0123456789."))
        return NULL;
    return end + strspn(end, " ");
}

int bf_parse_size(const char *text, int64_t *bytes, struct bf_err *err)
{
    static const char prefixes[] = "kmgt";
    double amount = 0;
    const char *unit = read_amount(text, &amount);
    const char *prefix =
        unit != NULL && *unit != '\0' ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    if (prefix != NULL) {
        amount = ldexp(amount, 10 * (int)(prefix - prefixes + 1));
        unit += tolower((unsigned char)unit[1]) == 'i' ? 2 : 1;
    }
    if (unit == NULL || (*unit != '\0' && strcasecmp(unit, "b") != 0) || amount > 1e15)
        return bf_fail(err, BF_EINPUT, "\"%s\" is not a size; write it like 512m, 4g or 4GiB",
                       text);
    *bytes = (int64_t)amount;
    return 0;
}

int bf_parse_duration(const char *text, double *seconds, struct bf_err *err)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1},     {"ms", 0.001}, {"s", 1},    {"m", 60},
                 {"min", 60}, {"h", 3600},   {"d", 86400}};
    double amount = 0;
    const char *unit = read_amount(text, &amount);
    for (size_t i = 0; unit != NULL && i < BF_COUNT(units); i++) {
        if (strcasecmp(unit, units[i].name) == 0 && amount * units[i].seconds <= 1e9) {
            *seconds = amount * units[i].seconds;
            return 0;
        }
    }
    return bf_fail(err, BF_EINPUT, "\"%s\" is not a time; write it like 90, 90s, 30m or 2h", text);
}

int bf_parse_integer(const char *text, int64_t min, int64_t max, int64_t *out, struct bf_err *err)
{
    char *end = NULL;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *end != '\0' || errno != 0 || value < min || value > max)
        return bf_fail(err, BF_EINPUT, "\"%s\" is not a whole number from %" PRId64 " to %" PRId64,
                       text, min, max);
    *out = value;
    return 0;
}

int bf_parse_number(const char *text, double min, double max, double *out, struct bf_err *err)
{
    char *end = NULL;
    double value = strtod(text, &end);
    if (end == text || *end != '\0' || !(value >= min && value <= max))
        return bf_fail(err, BF_EINPUT, "\"%s\" is not a number from %.10g to %.10g", text, min,
                       max);
    *out = value;
    return 0;
}

int bf_parse_time(const char *text, int64_t *unix_ms, struct bf_err *err)
{
    struct tm parts = {0};
    struct tm zone = {0};
    double fraction = 0;
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    rest = rest != NULL && *rest != '\0' ? strptime(rest + 1, "%H:%M:%S", &parts) : NULL;
    if (rest != NULL && *rest == '.')
        rest = read_amount(rest, &fraction);
    if (rest != NULL && *rest != '\0')
        rest = strptime(rest, "%z", &zone);
    if (rest == NULL || *rest != '\0')
        return bf_fail(err, BF_EINPUT, "\"%s\" is not a time like 2026-01-31T12:00:00Z", text);
    *unix_ms =
        ((int64_t)timegm(&parts) - zone.tm_gmtoff) * 1000 + (int64_t)(fraction * 1000 + 1e-6);
    return 0;
}

static BF_PRINTF(1) struct bf_shown shown(const char *fmt, ...)
{
    struct bf_shown out;
    va_list args;
    va_start(args, fmt);
    (void)vsnprintf(out.text, sizeof out.text, fmt, args);
    va_end(args);
    return out;
}

struct bf_shown bf_show_size(int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; fabs(amount) >= 1024; unit++)
        amount /= 1024;
    bool whole = amount >= 100 || fmod(round(amount * 10), 10) == 0;
    return shown("%.*f %s", whole ? 0 : 1, amount, units[unit]);
}

struct bf_shown bf_show_duration(double seconds)
{
    if (!isfinite(seconds))
        return shown("unknown");
    if (seconds < 9.95 && fmod(seconds, 1) != 0)
        return shown("%.1fs", seconds);
    long long whole = llround(seconds);
    if (whole < 60)
        return shown("%llds", whole);
    if (whole < 3600)
        return shown("%lldm%02llds", whole / 60, whole % 60);
    return shown("%lldh%02lldm", whole / 3600, whole / 60 % 60);
}

struct bf_shown bf_show_time(int64_t unix_ms)
{
    int milliseconds = (int)((unix_ms % 1000 + 1000) % 1000);
    time_t seconds = (unix_ms - milliseconds) / 1000;
    struct tm parts = {0};
    char whole[32] = "";
    if (gmtime_r(&seconds, &parts) != NULL)
        (void)strftime(whole, sizeof whole, "%Y-%m-%dT%H:%M:%S", &parts);
    return shown("%s.%03dZ", whole, milliseconds);
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    (void)clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t bf_wall_ms(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t bf_monotonic_ms(void)
{
    return read_clock(CLOCK_MONOTONIC);
}
