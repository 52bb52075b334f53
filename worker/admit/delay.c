#include "worker/admit/delay.h"

#include <math.h>

/* The kernel counts a stall as it passes and throttling as it ends, up to a period later. */
#define SKEW_SECONDS 0.2

double bf_delay_see(struct bf_delay *delay, int64_t now, struct bf_cpu_counters counters,
                    double limit_cpus)
{
    double seconds = delay->seen_at != 0 ? (double)(now - delay->seen_at) / 1000 : 0;
    /* The kernel averages this over CPUs, so it understates the waits of many short processes. */
    double stalled = counters.stalled_seconds - delay->seen.stalled_seconds;
    double throttled = counters.throttled_seconds - delay->seen.throttled_seconds;
    double used = counters.seconds - delay->seen.seconds;
    delay->seen_at = now;
    delay->seen = counters;
    if (seconds <= 0 || isnan(stalled))
        return 0;

    /* A box that got what its limit allows has lost nothing, however many of its threads waited. */
    double unexplained = stalled - throttled - delay->early_throttling;
    double lost = fmax(0, fmin(unexplained, seconds - used / limit_cpus));
    delay->early_throttling = fmin(fmax(0, -unexplained), SKEW_SECONDS);
    delay->lost_seconds += lost;
    delay->excess_seconds = fmax(0, delay->excess_seconds + lost - (seconds - lost));
    return lost;
}
