/* The scheduler's policies, each as a short story on a fleet where nothing else goes wrong. */
#include "../unit/check.h"

#include "world.h"

#include "base/units.h"

#include <stdlib.h>

#define HOUR_MS ((int64_t)3600 * 1000)

static struct world *world;

static int make_world(BF_UNUSED void **state)
{
    world = world_new(1, 400);
    return 0;
}

static int drop_world(BF_UNUSED void **state)
{
    world_free(world);
    return 0;
}

static struct sim_group *add_jobs(int count, int cpus, int64_t duration_ms)
{
    struct sim_group *group = add_group(world);
    for (int i = 0; i < count; i++)
        add_job(world, group, cpus, duration_ms + draw(world, 0, duration_ms / 2));
    return group;
}

/* Submits the groups once the hosts have joined. */
static void start(void)
{
    world_start(world);
    world_wait(world, 500);
    for (size_t i = 0; i < world->group_count; i++)
        submit_wave(world, &world->groups[i], 0);
}

static void run_through(void)
{
    start();
    assert_true(world_run(world, HOUR_MS));
}

static int count(const struct sim_group *group, enum bf_job_state state)
{
    int found = 0;
    for (size_t i = 0; i < world->job_count; i++)
        found += world->jobs[i].group == group && world->jobs[i].status.state == state;
    return found;
}

static void assert_waits_because(const struct sim_group *group, const char *reason)
{
    BF_FREE char *why = bf_core_why_waiting(world->core, group->id);
    assert_contains(why, reason);
}

static void jobs_start_in_their_order_whatever_their_size(BF_UNUSED void **state)
{
    add_worker(world, 4);
    add_jobs(40, 1, 1000);
    for (size_t i = 0; i < world->job_count; i++)
        world->jobs[i].cpus = (int)draw(world, 1, 4);
    run_through();
    for (size_t i = 1; i < world->job_count; i++)
        assert_true(world->jobs[i - 1].boxes->started_at <= world->jobs[i].boxes->started_at);
}

static void a_late_group_gets_its_half(BF_UNUSED void **state)
{
    add_worker(world, 8);
    struct sim_group *early = add_jobs(100, 1, 2000);
    start();
    world_wait(world, 1000);
    assert_int_equal(count(early, BF_JOB_RUNNING), 8);
    struct sim_group *late = add_jobs(100, 2, 2000);
    submit_wave(world, late, 0);
    world_wait(world, 5000);
    int early_cpus = 0, late_cpus = 0;
    for (int i = 0; i < 100; i++, world_wait(world, 250)) {
        early_cpus += count(early, BF_JOB_RUNNING);
        late_cpus += 2 * count(late, BF_JOB_RUNNING);
    }
    assert_near((double)late_cpus / (early_cpus + late_cpus), 0.5, 0.08);
}

static void a_higher_priority_takes_all_that_frees_up(BF_UNUSED void **state)
{
    add_worker(world, 4);
    struct sim_group *low = add_jobs(50, 1, 2000), *high = add_jobs(50, 1, 2000);
    high->priority = 1;
    start();
    world_wait(world, 6000);
    assert_int_equal(count(low, BF_JOB_RUNNING), 0);
    assert_waits_because(low, "no host has free capacity for 1 CPU and");
}

static void small_jobs_do_not_starve_a_large_one(BF_UNUSED void **state)
{
    add_worker(world, 4);
    add_worker(world, 4);
    struct sim_group *small = add_jobs(200, 1, 2000);
    start();
    world_wait(world, 3000);
    struct sim_group *large = add_jobs(1, 4, 10000);
    submit_wave(world, large, 0);
    world_wait(world, 3500);
    assert_int_equal(count(large, BF_JOB_RUNNING), 1);
    assert_true(count(small, BF_JOB_RUNNING) >= 3);
}

static struct sim_group *add_gpu_jobs(int count, int gpus, const char *type)
{
    struct sim_group *group = add_jobs(count, 1, 2000);
    for (struct sim_job *job = world->jobs + world->job_count; count-- > 0;) {
        (--job)->gpus = gpus;
        job->gpu_type = type;
    }
    return group;
}

static void jobs_with_one_gpu_do_not_starve_one_with_four(BF_UNUSED void **state)
{
    add_worker(world, 16)->gpus = "HHHH";
    struct sim_group *small = add_gpu_jobs(200, 1, NULL);
    start();
    world_wait(world, 3000);
    assert_in_range(count(small, BF_JOB_RUNNING), 3, 4);
    struct sim_group *large = add_gpu_jobs(1, 4, NULL);
    submit_wave(world, large, 0);
    world_wait(world, 6500); /* the older group may have one more turn */
    assert_non_null(world->jobs[200].boxes);
}

static void a_job_that_waits_for_a_gpu_holds_up_none_without(BF_UNUSED void **state)
{
    add_worker(world, 8)->gpus = "HT";
    struct sim_group *with = add_gpu_jobs(3, 1, "H100");
    struct sim_group *without = add_jobs(50, 1, 2000);
    with->priority = 1;
    start();
    world_wait(world, 1000);
    assert_int_equal(count(with, BF_JOB_RUNNING), 1);
    assert_int_equal(count(without, BF_JOB_RUNNING), 7);
    assert_waits_because(with, "with 1 GPU of type H100");
    assert_true(world_run(world, HOUR_MS));
}

static void a_job_after_another_goes_first_even_in_a_held_group(BF_UNUSED void **state)
{
    add_worker(world, 4);
    struct sim_group *group = add_jobs(5, 1, 2000);
    group->limits[SLOTS] = 1;
    for (size_t i = 0; i < 2; i++)
        add_job(world, group, 1, 1000)->after = &world->jobs[i];
    start();
    world_wait(world, 500);
    assert_waits_because(group, "concurrency limit of 1 (");
    while (world->jobs[1].boxes == NULL)
        world_wait(world, 100);
    assert_int_equal(world->jobs[5].status.state, BF_JOB_DONE);
    set_group_state(world, group, BF_GROUP_HELD);
    world_wait(world, 60000);
    assert_int_equal(world->jobs[6].status.state, BF_JOB_DONE);
    assert_int_equal(count(group, BF_JOB_QUEUED), 3);
    assert_waits_because(group, "held (user)");
}

static void a_job_for_an_absent_host_holds_up_no_other(BF_UNUSED void **state)
{
    add_worker(world, 2);
    struct sim_group *group = add_jobs(5, 1, 1000);
    world->jobs[0].labelled = true;
    start();
    world_wait(world, 10000);
    assert_int_equal(count(group, BF_JOB_DONE), 4);
    assert_waits_because(group, "special=yes; h0 lacks a required label");

    struct bf_err err;
    struct bf_job_needs needs = {.cpus = 1, .memory_bytes = 64 * BF_GIB};
    assert_int_equal(bf_core_check_fit(world->core, &needs, &err), -1);
    assert_contains(err.msg, "--memory");
    needs = (struct bf_job_needs){.cpus = 1, .network = true};
    assert_int_equal(bf_core_check_fit(world->core, &needs, &err), -1);
    assert_contains(err.msg, "no host offers the open network");

    struct worker *special = add_worker(world, 1);
    special->labelled = true;
    start_worker(world, special, 0);
    assert_true(world_run(world, HOUR_MS));
    assert_ptr_equal(world->jobs[0].boxes->worker, special);
}

static void a_host_takes_no_job_that_would_outlast_it(BF_UNUSED void **state)
{
    add_worker(world, 1)->ends_at = 25000;
    struct sim_group *group = add_group(world);
    for (int i = 0; i < 3; i++)
        add_job(world, group, 1, 10000);
    start();
    world_wait(world, 22000);
    assert_int_equal(count(group, BF_JOB_QUEUED), 1);
    assert_waits_because(group, "h0 will shut down before");
    assert_waits_because(group, "timeouts add up to 10");
}

/* 40 images, each for two arms side by side, in four rounds. By chance alone, each image would come
 * to 5.3 of the 8 hosts. */
static void images_stay_on_few_hosts(BF_UNUSED void **state)
{
    for (int i = 0; i < MAX_HOSTS; i++)
        add_worker(world, 2);
    add_jobs(320, 1, 4000);
    for (int i = 0; i < 320; i++)
        world->jobs[i].image = (i / 2 * (2 * (i / 80) * 5 + 1)) % 40;
    world->checked = false;
    run_through();
    int fetches = 0;
    for (int i = 0; i < MAX_HOSTS; i++)
        fetches += world->workers[i].fetches;
    print_message("%.1f hosts for each image\n", fetches / 40.0);
    assert_in_range(fetches, 40, 100);
    for (size_t i = 100; i < world->job_count; i++)
        assert_true(world->jobs[i - 100].boxes->started_at < world->jobs[i].boxes->started_at);
}

static void a_failing_host_is_rested_and_costs_no_job_its_result(BF_UNUSED void **state)
{
    add_worker(world, 2);
    add_worker(world, 4)->broken = true;
    add_jobs(100, 1, 2000);
    run_through();
    int faults = 0;
    for (size_t i = 0; i < world->job_count; i++) {
        assert_true(world->jobs[i].status.complete);
        faults += (int)world->jobs[i].status.used;
    }
    assert_in_range(faults, 3, 12);
}

static void faults_show_at_once_where_no_host_is_well(BF_UNUSED void **state)
{
    add_worker(world, 2)->broken = true;
    add_jobs(10, 1, 2000);
    start();
    assert_true(world_run(world, 5000));
}

static void a_measured_host_takes_more_than_is_declared(BF_UNUSED void **state)
{
    add_worker(world, 8)->measured = true;
    struct sim_group *group = add_jobs(100, 4, 10000);
    start();
    world_wait(world, 5000);
    assert_int_equal(count(group, BF_JOB_RUNNING), 2);
    world_wait(world, 13000);
    assert_int_equal(count(group, BF_JOB_RUNNING), 8);
}

static void an_evicted_job_returns_with_all_that_it_declares(BF_UNUSED void **state)
{
    struct worker *worker = add_worker(world, 4);
    worker->measured = true;
    worker->memory = 6;
    struct sim_group *group = add_group(world);
    for (int i = 0; i < 8; i++)
        add_job(world, group, 4, i == 0 ? 1000 : 60000)->memory = 4;
    start();
    world_wait(world, 3000);
    assert_int_equal(count(group, BF_JOB_RUNNING), 4);
    press_worker(world, worker, 4);
    world_wait(world, 3000);
    assert_int_equal(world->evictions, 2);
    assert_int_equal(count(group, BF_JOB_RUNNING), 2);
    press_worker(world, worker, 0);
    world_wait(world, 3000);
    /* There is memory for it, but it needs every CPU. */
    assert_int_equal(count(group, BF_JOB_RUNNING), 2);
    world_wait(world, 60000);
    assert_int_equal(count(group, BF_JOB_RUNNING), 1);
    assert_true(world->jobs[3].boxes->whole);
    assert_int_equal(cpus_in_use(worker), 4);
    assert_int_equal(memory_in_use(worker), 4);
    assert_true(world_run(world, HOUR_MS));
}

static struct sim_group *add_paid_jobs(double cap)
{
    add_worker(world, 50);
    add_worker(world, 50);
    struct sim_group *group = add_jobs(200, 1, 10000);
    group->limits[SPEND] = cap;
    for (size_t i = 0; i < world->job_count; i++) {
        world->jobs[i].requests = 10;
        world->jobs[i].request_cost = draw(world, 200000, 800000);
    }
    world->checked = false;
    return group;
}

static void near_a_cap_the_money_goes_to_jobs_that_finish(BF_UNUSED void **state)
{
    struct sim_group *group = add_paid_jobs(300);
    start();
    assert_false(world_run(world, 600000));
    check_step(world);
    assert_string_equal(group->reason, "max_cost");
    int cut_short = 0;
    for (size_t i = 0; i < world->job_count; i++)
        cut_short += world->jobs[i].boxes != NULL && !world->jobs[i].status.complete;
    assert_in_range(cut_short, 0, 2);
    assert_in_range(group->spending.settled, 270e6, 302e6);
}

static void a_cap_of_two_jobs_is_not_spread_over_four(BF_UNUSED void **state)
{
    struct sim_group *group = add_paid_jobs(12);
    start();
    assert_false(world_run(world, 600000));
    assert_int_equal(world->seen[BF_EVENT_OFFERED], 4);
    assert_in_range(count(group, BF_JOB_DONE), 1, 2);
}

static void a_cap_that_is_far_off_slows_nothing(BF_UNUSED void **state)
{
    struct sim_group *group = add_paid_jobs(6000);
    start();
    world_wait(world, 2000);
    assert_int_equal(count(group, BF_JOB_RUNNING), 100);
    assert_true(world_run(world, 40000));
}

static void a_cap_on_each_job_lets_all_start_that_it_guarantees(BF_UNUSED void **state)
{
    struct sim_group *group = add_paid_jobs(800);
    group->max_job_cost = 8;
    start();
    world_wait(world, 2000);
    assert_int_equal(count(group, BF_JOB_RUNNING), 100);
    world_wait(world, 7000);
    for (size_t i = 0; i < 100; i++)
        assert_true(world->jobs[i].boxes->requests >= 6);
}

/* The guess is a quarter of the cap, and the jobs cost 40% of it. */
static void when_money_is_short_the_oldest_finish(BF_UNUSED void **state)
{
    struct sim_group *group = add_paid_jobs(100);
    for (size_t i = 0; i < world->job_count; i++) {
        world->jobs[i].requests = 40;
        world->jobs[i].request_cost = 1000000;
    }
    start();
    assert_false(world_run(world, 600000));
    assert_string_equal(group->reason, "max_cost");
    assert_true(world->jobs[0].status.complete);
    assert_false(bf_core_group_busy(world->core, group->id));
    assert_in_range(world->jobs[3].boxes->spent, 1e6, 15e6);
}

static void a_request_limit_is_shared_out_whole(BF_UNUSED void **state)
{
    add_worker(world, 6);
    add_worker(world, 2);
    struct sim_group *group = add_jobs(8, 1, 20000);
    group->limits[SHARE] = 18;
    for (size_t i = 0; i < world->job_count; i++)
        world->jobs[i].requests = 1;
    start();
    world_wait(world, 3000);
    assert_int_equal(world->workers[0].shares[0], 13);
    assert_int_equal(world->workers[1].shares[0], 5);
}

static void a_host_that_is_back_before_its_successor_starts_keeps_its_job(BF_UNUSED void **state)
{
    add_worker(world, 1);
    add_jobs(1, 1, 4000);
    after(world, 2000, cut_off_worker, &world->workers[0], 3 * LEASE_MS);
    run_through();
    assert_int_equal(world->seen[BF_EVENT_REINSTATED], 1);
    assert_int_equal(world->jobs[0].attempt_count, 1);
    assert_int_equal(world->jobs[0].status.used, 0);
}

static void a_host_that_is_back_too_late_is_fenced_though_it_finished_first(BF_UNUSED void **state)
{
    add_worker(world, 2);
    add_worker(world, 1);
    add_job(world, add_group(world), 1, 15000);
    after(world, 2000, cut_off_worker, &world->workers[0], 2 * LEASE_MS);
    run_through();
    assert_int_equal(world->jobs[0].boxes->earlier->fault, BF_FAULT_NONE);
    assert_int_equal(world->jobs[0].attempts[0].last, BF_EVENT_FENCED);
    assert_int_equal(world->jobs[0].final_attempt, 2);
}

static void a_scheduler_that_was_down_for_long_loses_no_host(BF_UNUSED void **state)
{
    add_worker(world, 4);
    add_jobs(4, 1, 4000);
    after(world, 2000, crash_scheduler, NULL, 10 * LEASE_MS);
    run_through();
    assert_int_equal(world->seen[BF_EVENT_OFFERED], 4);
    assert_int_equal(world->seen[BF_EVENT_LOST], 0);
}

#define story(test) cmocka_unit_test_setup_teardown(test, make_world, drop_world)

int main(void)
{
    const struct CMUnitTest tests[] = {
        story(jobs_start_in_their_order_whatever_their_size),
        story(a_late_group_gets_its_half),
        story(a_higher_priority_takes_all_that_frees_up),
        story(small_jobs_do_not_starve_a_large_one),
        story(jobs_with_one_gpu_do_not_starve_one_with_four),
        story(a_job_that_waits_for_a_gpu_holds_up_none_without),
        story(a_job_after_another_goes_first_even_in_a_held_group),
        story(a_job_for_an_absent_host_holds_up_no_other),
        story(a_host_takes_no_job_that_would_outlast_it),
        story(images_stay_on_few_hosts),
        story(a_failing_host_is_rested_and_costs_no_job_its_result),
        story(faults_show_at_once_where_no_host_is_well),
        story(a_measured_host_takes_more_than_is_declared),
        story(an_evicted_job_returns_with_all_that_it_declares),
        story(near_a_cap_the_money_goes_to_jobs_that_finish),
        story(a_cap_of_two_jobs_is_not_spread_over_four),
        story(a_cap_that_is_far_off_slows_nothing),
        story(a_cap_on_each_job_lets_all_start_that_it_guarantees),
        story(when_money_is_short_the_oldest_finish),
        story(a_request_limit_is_shared_out_whole),
        story(a_host_that_is_back_before_its_successor_starts_keeps_its_job),
        story(a_host_that_is_back_too_late_is_fenced_though_it_finished_first),
        story(a_scheduler_that_was_down_for_long_loses_no_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
