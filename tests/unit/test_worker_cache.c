#include "check.h"

#include "worker/cache/item.h"

static void evicts_what_is_needed_last(BF_UNUSED void **state)
{
    static const struct bf_standing in_order[] = {
        {.used_at = 5},
        {.used_at = 9},
        {.of_a_run_at_work = true, .used_at = 8},
        {.of_a_run_at_work = true, .used_at = 2},
        {.needed_soon = true, .used_at = 3},
        {.needed_soon = true, .of_a_run_at_work = true, .used_at = 1},
        {.needed_soon = true, .of_a_run_at_work = true, .used_at = 7},
    };
    for (size_t i = 0; i < BF_COUNT(in_order); i++) {
        for (size_t k = 0; k < BF_COUNT(in_order); k++)
            assert_int_equal(bf_evict_before(in_order[i], in_order[k]), i < k);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(evicts_what_is_needed_last)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
