/* Admission, on a simulated host that shares its CPUs fairly and whose boxes follow a script. */
#include "check.h"

#include "base/hash.h"
#include "base/units.h"
#include "worker/admit/admit.h"

#include <stdio.h>

#define TICK 0.2
#define MB 1e6
#define CORES 2.0
#define BYTES_A_CPU_SECOND (600 * MB)

struct box {
    struct bf_claim claim;
    bool running;
    double began;
    double progress; /* seconds of its script */
    double cpu_seconds;
    double wait_seconds;
    double bytes;
    double burst_at;
};

struct world {
    bool measured;
    int64_t budget;
    double busy_share; /* of a core, between bursts */
    bool bursts_together;
    size_t classes;
    size_t jobs;

    struct bf_admission *admission;
    struct box boxes[64];
    char class_names[200][8];
    uint64_t seed;
    double now;
    size_t started, done, evicted_waiting, evictions, freezes;
    double trial_seconds, most_bytes;
};

static const double script_seconds = 120;

static double wanted_bytes(const struct box *box)
{
    bool bursting = box->progress >= box->burst_at && box->progress < box->burst_at + 10;
    return bursting ? 1500 * MB : 300 * MB;
}

static double wanted_cpus(const struct world *world, const struct box *box)
{
    if (!box->running || box->claim.frozen_at != 0)
        return 0;
    return box->bytes < wanted_bytes(box) ? 1 : world->busy_share;
}

/* As the scheduler does it: by the class's need if there is one, and else by the declared size. */
static bool is_offered(const struct world *world, const struct bf_claim *claim)
{
    struct bf_sync_request request = {0};
    bf_admission_needs(world->admission, 0, &request);
    double cpus = claim->cpus;
    int64_t bytes = claim->memory_bytes;
    for (size_t i = 0; i < request.need_count && !claim->whole; i++) {
        const struct bf_class_need *need = &request.needs[i];
        if (need->class == NULL) {
            cpus *= need->cpus;
        } else if (strcmp(need->class, claim->class_name) == 0) {
            cpus = need->cpus;
            bytes = need->memory_bytes;
        }
    }
    bf_record_free(&bf_sync_request_shape, &request);
    struct bf_room room = {0};
    bf_admission_room(world->admission, &room);
    bool host_is_empty = world->started == world->done + world->evicted_waiting;
    return host_is_empty || (cpus <= room.cpus && bytes <= room.memory_bytes);
}

static void start_next(struct world *world)
{
    bool retry = world->evicted_waiting > 0;
    struct bf_claim claim = {.class_name = world->class_names[world->started % world->classes],
                             .cpus = 2,
                             .memory_bytes = 8 * BF_GIB,
                             .whole = retry};
    if ((!retry && world->started == world->jobs) || !is_offered(world, &claim) ||
        !bf_admission_fits(world->admission, &claim))
        return;
    struct box *box = world->boxes;
    while (box->running)
        box++;
    double burst_at = world->bursts_together ? 100 - fmod(world->now, 100)
                                             : 5 + (double)bf_seeded_below(&world->seed, 100);
    *box = (struct box){.claim = claim, .running = true, .began = world->now, .burst_at = burst_at};
    bf_admission_add(world->admission, &box->claim);
    world->evicted_waiting -= retry;
    world->started += !retry;
}

static void end_box(struct world *world, struct box *box, enum bf_claim_end end)
{
    bf_admission_remove(world->admission, &box->claim, end, box->wait_seconds);
    box->running = false;
    if (end == BF_CLAIM_EVICTED) {
        assert_false(box->claim.whole);
        world->evictions++;
        world->evicted_waiting++;
    } else {
        world->done++;
        world->trial_seconds += world->now - box->began;
    }
}

static void run_box(struct world *world, struct box *box, double speed)
{
    double cpu_seconds = wanted_cpus(world, box) * speed * TICK;
    if (box->claim.frozen_at == 0) {
        box->progress += speed * TICK;
        box->wait_seconds += (1 - speed) * TICK;
        box->bytes = fmin(wanted_bytes(box), box->bytes + cpu_seconds * BYTES_A_CPU_SECOND);
    }
    box->cpu_seconds += cpu_seconds;
    bf_admission_see_box(world->admission, &box->claim, (int64_t)(world->now * 1000),
                         box->cpu_seconds, (int64_t)box->bytes);
    if (box->progress >= script_seconds)
        end_box(world, box, BF_CLAIM_COMPLETE);
}

static void relieve(struct world *world)
{
    struct bf_claim *claim = NULL;
    enum bf_relief relief = BF_RELIEF_NONE;
    while ((relief = bf_admission_relieve(world->admission, &claim)) != BF_RELIEF_NONE) {
        bool is_oldest = claim->prev->next == NULL;
        assert_true(relief == BF_RELIEF_THAW || !is_oldest);
        world->freezes += relief == BF_RELIEF_FREEZE;
        if (relief == BF_RELIEF_EVICT)
            end_box(world, BF_OWNER(claim, struct box, claim), BF_CLAIM_EVICTED);
    }
}

static void tick(struct world *world)
{
    world->now += TICK;
    double demand = 0;
    for (size_t i = 0; i < BF_COUNT(world->boxes); i++)
        demand += wanted_cpus(world, &world->boxes[i]);
    /* Those that want little get it, and the rest share what is left. */
    double bytes = 0;
    for (size_t i = 0; i < BF_COUNT(world->boxes); i++) {
        struct box *box = &world->boxes[i];
        bool slowed = demand > CORES && wanted_cpus(world, box) > 0.2;
        if (box->running)
            run_box(world, box, slowed ? CORES / demand : 1);
        bytes += box->running ? box->bytes : 0;
    }
    world->most_bytes = fmax(world->most_bytes, bytes);
    bf_admission_see_host(
        world->admission,
        (struct bf_host_load){.now = (int64_t)(world->now * 1000),
                              .memory_available = world->budget + BF_GIB - (int64_t)bytes,
                              .idle_cpus = fmax(0, CORES - demand)});
    relieve(world);
    start_next(world);
}

/* Returns the trials an hour. */
static double simulate(struct world *world)
{
    for (size_t i = 0; i < world->classes; i++)
        snprintf(world->class_names[i], sizeof world->class_names[i], "c%u", (unsigned)i % 1000);
    world->admission = bf_admission_new((struct bf_budget){
        .cpus = CORES, .memory_bytes = world->budget, .starts = 6, .measured = world->measured});
    while (world->done < world->jobs) {
        assert_true(world->now < 3 * script_seconds * (double)world->jobs);
        tick(world);
    }
    bf_admission_free(world->admission);
    double rate = (double)world->jobs / world->now * 3600;
    print_message("%.0f an hour, %.0f s each, at most %.1f GB, %zu freezes, %zu evictions\n", rate,
                  world->trial_seconds / (double)world->jobs, world->most_bytes / 1e9,
                  world->freezes, world->evictions);
    return rate;
}

static struct world agents(void)
{
    return (struct world){
        .measured = true, .budget = 22 * BF_GIB, .busy_share = 0.08, .classes = 1, .jobs = 150};
}

static void waiting_agents_run_twelve_times_as_dense(BF_UNUSED void **state)
{
    struct world declared = agents();
    declared.measured = false;
    declared.jobs = 3;
    struct world measured = agents();
    assert_true(simulate(&measured) > 12 * simulate(&declared));
    assert_true(declared.most_bytes <= 1500 * MB);
    assert_true(measured.trial_seconds / (double)measured.jobs < 1.05 * script_seconds);
    assert_int_equal(measured.evictions, 0);
}

static void so_nearly_do_agents_of_which_no_two_are_alike(BF_UNUSED void **state)
{
    struct world world = agents();
    world.classes = world.jobs;
    assert_true(simulate(&world) > 9 * 3600 / script_seconds);
    assert_int_equal(world.evictions, 0);
}

static void busy_boxes_get_their_cpus(BF_UNUSED void **state)
{
    struct world world = agents();
    world.busy_share = 2;
    world.jobs = 20;
    simulate(&world);
    assert_true(world.trial_seconds / (double)world.jobs < 1.15 * script_seconds);
}

static void bursts_at_once_stay_in_the_budget_and_all_finish(BF_UNUSED void **state)
{
    for (int64_t gib = 8; gib <= 20; gib += 3) {
        struct world world = agents();
        world.budget = gib * BF_GIB;
        world.bursts_together = true;
        world.jobs = 60;
        simulate(&world);
        assert_true(world.most_bytes <= (double)world.budget);
    }
}

static struct bf_admission *host_with(struct bf_claim *claims, size_t count, int64_t now)
{
    struct bf_admission *admission = bf_admission_new(
        (struct bf_budget){.cpus = 4, .memory_bytes = 16 * BF_GIB, .starts = 4, .measured = true});
    for (size_t i = 0; i < count; i++) {
        claims[i].cpus = 1;
        claims[i].memory_bytes = 8 * BF_GIB;
        bf_admission_add(admission, &claims[i]);
        bf_admission_see_box(admission, &claims[i], now - 200, 0, BF_GIB);
    }
    return admission;
}

static void assert_relief(struct bf_admission *admission, int64_t now, int64_t available,
                          enum bf_relief want, const struct bf_claim *on)
{
    bf_admission_see_host(admission,
                          (struct bf_host_load){.now = now, .memory_available = available});
    struct bf_claim *claim = NULL;
    assert_int_equal(bf_admission_relieve(admission, &claim), want);
    if (want != BF_RELIEF_NONE)
        assert_ptr_equal(claim, on);
}

static void freezes_the_youngest_that_grow_then_evicts_after_a_wait(BF_UNUSED void **state)
{
    struct bf_claim claims[5] = {[4].whole = true};
    struct bf_admission *admission = host_with(claims, 5, 1000);
    for (size_t i = 0; i < 5; i++)
        bf_admission_see_box(admission, &claims[i], 1000, 0, BF_GIB + (i == 3 ? 0 : 2 * BF_MIB));

    /* Another program has taken most of the machine. */
    int64_t little = 900 * BF_MIB;
    assert_relief(admission, 1000, little, BF_RELIEF_FREEZE, &claims[2]);
    assert_relief(admission, 1000, little, BF_RELIEF_FREEZE, &claims[1]);
    assert_relief(admission, 1000, little, BF_RELIEF_NONE, NULL);
    struct bf_room room = {0};
    bf_admission_room(admission, &room);
    assert_int_equal(room.memory_bytes, 0);

    assert_relief(admission, 60000, little, BF_RELIEF_NONE, NULL);
    assert_relief(admission, 61000, little, BF_RELIEF_EVICT, &claims[2]);
    bf_admission_remove(admission, &claims[2], BF_CLAIM_EVICTED, NAN);
    assert_relief(admission, 62000, 4 * BF_GIB, BF_RELIEF_THAW, &claims[1]);
    assert_near(bf_claim_frozen_seconds(&claims[1], 99000), 61, 1e-9);

    assert_relief(admission, 70000, 100 * BF_MIB, BF_RELIEF_EVICT, &claims[3]);
    bf_admission_free(admission);
}

static void declared_sizes_fill_the_budget_exactly(BF_UNUSED void **state)
{
    struct bf_admission *admission =
        bf_admission_new((struct bf_budget){.cpus = 1, .memory_bytes = 100 * BF_GIB});
    struct bf_claim claims[11];
    for (size_t i = 0; i < BF_COUNT(claims); i++) {
        claims[i] = (struct bf_claim){.cpus = 0.1, .memory_bytes = BF_GIB};
        assert_int_equal(bf_admission_fits(admission, &claims[i]), i < 10);
        if (i < 10)
            bf_admission_add(admission, &claims[i]);
    }
    claims[0].paused = true;
    assert_true(bf_admission_fits(admission, &claims[10]));
    struct bf_room room = {0};
    bf_admission_room(admission, &room);
    assert_int_equal(room.memory_bytes, 90 * BF_GIB);
    assert_relief(admission, 1000, 0, BF_RELIEF_NONE, NULL);
    bf_admission_free(admission);
}

static void a_budget_beyond_the_machine_still_admits(BF_UNUSED void **state)
{
    struct bf_admission *admission =
        bf_admission_new((struct bf_budget){.cpus = 4,
                                            .memory_bytes = 1024 * BF_GIB,
                                            .machine_bytes = 16 * BF_GIB,
                                            .starts = 4,
                                            .measured = true});
    assert_relief(admission, 1000, 9 * BF_GIB, BF_RELIEF_NONE, NULL);
    struct bf_room room = {0};
    bf_admission_room(admission, &room);
    assert_int_equal(room.memory_bytes, 8 * BF_GIB);
    bf_admission_free(admission);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(declared_sizes_fill_the_budget_exactly),
        cmocka_unit_test(a_budget_beyond_the_machine_still_admits),
        cmocka_unit_test(waiting_agents_run_twelve_times_as_dense),
        cmocka_unit_test(so_nearly_do_agents_of_which_no_two_are_alike),
        cmocka_unit_test(busy_boxes_get_their_cpus),
        cmocka_unit_test(bursts_at_once_stay_in_the_budget_and_all_finish),
        cmocka_unit_test(freezes_the_youngest_that_grow_then_evicts_after_a_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
