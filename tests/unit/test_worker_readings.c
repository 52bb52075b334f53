/* How often a box that sleeps in its turn is read. */
#include "check.h"

#include "base/units.h"
#include "worker/attempt/attempt.h"

enum { TICK_MS = 200, MINUTE_MS = 60000, TICKS = MINUTE_MS / TICK_MS };

struct sleeper {
    double host_cpus;
    int64_t host_bytes;
    bool crowded;
    bool works;
};

/* In its second minute. It declares two CPUs and 2 GiB. */
static int count_readings(struct sleeper sleeper)
{
    struct bf_admission *admission = bf_admission_new((struct bf_budget){
        .cpus = sleeper.host_cpus, .memory_bytes = sleeper.host_bytes, .measured = true});
    struct bf_host_signs signs = {0};
    struct bf_attempt attempt = {
        .admission = admission, .host = &signs, .claim = {.cpus = 2, .memory_bytes = 2 * BF_GIB}};
    bf_admission_add(admission, &attempt.claim);
    bf_claim_set_activity(&attempt.claim, BF_ACTS, 1);
    int count = 0;
    for (int64_t now = TICK_MS; now < (int64_t)2 * MINUTE_MS; now += TICK_MS) {
        bf_admission_see_host(admission, (struct bf_host_load){.now = now});
        signs.crowded_at = sleeper.crowded ? now : 0;
        if (!bf_attempt_wants_reading(&attempt, now))
            continue;
        attempt.use.read_at = now;
        attempt.use.active_at = sleeper.works ? now : 0;
        count += now >= MINUTE_MS;
    }
    bf_admission_remove(admission, &attempt.claim, BF_CLAIM_CUT_SHORT, 0);
    bf_admission_free(admission);
    return count;
}

static void only_a_still_box_on_a_quiet_host_is_read_seldom(BF_UNUSED void **state)
{
    assert_int_equal(count_readings((struct sleeper){2, 2 * BF_GIB, .works = false}), 20);
    assert_int_equal(count_readings((struct sleeper){2, 2 * BF_GIB, .works = true}), TICKS);
    assert_int_equal(count_readings((struct sleeper){2, 2 * BF_GIB, .crowded = true}), TICKS);
    assert_int_equal(count_readings((struct sleeper){.host_cpus = 1, 2 * BF_GIB}), TICKS);
    assert_int_equal(count_readings((struct sleeper){2, .host_bytes = BF_GIB}), TICKS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_still_box_on_a_quiet_host_is_read_seldom),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
