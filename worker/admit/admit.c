#include "base/units.h"
#include "worker/admit/state.h"

#include <math.h>
#include <utlist.h>

#define FIRST_NEW_SHARE 0.5
/* What a box of a new class takes falls by half in this time, towards what it is seen to use. */
#define DOUBT_HALF_LIFE_SECONDS 1.5
/* It may be busy later, so it never takes less than these shares of what it declares. */
#define LEAST_CPU_SHARE 0.05
#define LEAST_MEMORY_SHARE 0.125
#define RATE_WINDOW_SECONDS 5.0
#define TEACHES_AFTER_SECONDS 10.0
#define MAX_MEMORY_STALL 0.1
#define STEADY_WINDOW_SECONDS 1.0
#define SHORTEST_SAMPLE_SECONDS 0.1
#define BUSY_SHARE 0.1 /* of one CPU, or of its limit if that is less */
/* A longer wait for a turn means that the host has all the boxes that it can serve. */
#define FULL_AFTER_WAIT_MS 3000
#define CPU_ROUNDING 1e-6

struct amount {
    double cpus;
    double bytes;
};

struct bf_admission *bf_admission_new(struct bf_budget budget)
{
    struct bf_admission *admission = BF_NEW(struct bf_admission);
    *admission = (struct bf_admission){
        .budget = budget,
        .load = {.memory_available = budget.memory_bytes, .idle_cpus = budget.cpus},
        .new_share = FIRST_NEW_SHARE,
        .new_peak_share = 1,
        .share_changed_in = 1,
        .step = 1,
    };
    return admission;
}

void bf_admission_free(struct bf_admission *admission)
{
    bf_classes_free(admission);
    free(admission);
}

struct bf_budget bf_admission_budget(const struct bf_admission *admission)
{
    return admission->budget;
}

int64_t bf_admission_cushion(const struct bf_admission *admission)
{
    const struct bf_budget *budget = &admission->budget;
    bool overstated = budget->machine_bytes > 0 && budget->machine_bytes < budget->memory_bytes;
    int64_t sixteenth = (overstated ? budget->machine_bytes : budget->memory_bytes) / 16;
    return sixteenth < 64 * BF_MIB ? 64 * BF_MIB : sixteenth;
}

static struct amount expected_of_new(const struct bf_admission *admission,
                                     const struct bf_claim *claim)
{
    double age = claim->first_seen_at == 0
                     ? 0
                     : fmax(0, (double)(admission->load.now - claim->first_seen_at) / 1000);
    double doubt = exp2(-age / DOUBT_HALF_LIFE_SECONDS);
    /* With no class there will never be anything to go by but its own use. */
    double floor_weight = claim->class_name != NULL ? 1 : 0.02;
    double cpu_share = fmax(admission->new_share * doubt, LEAST_CPU_SHARE * floor_weight);
    double memory_share =
        claim->takes_turns ? BF_NEW_MEMORY_SHARE : fmax(doubt, LEAST_MEMORY_SHARE * floor_weight);
    double seen = claim->takes_turns
                      ? bf_usual_bytes(bf_claim_mean_bytes(claim), (double)claim->peak)
                      : (double)(claim->peak + claim->used) / 2;
    return (struct amount){
        .cpus = fmax(cpu_share * claim->cpus, bf_claim_mean_cpus(claim) * (1 - doubt)),
        .bytes = fmax(memory_share * (double)claim->memory_bytes, seen),
    };
}

static struct amount expected_of(const struct bf_admission *admission, const struct bf_claim *claim,
                                 const struct bf_class *class)
{
    struct amount amount = class != NULL && class->known
                               ? (struct amount){class->need.cpus, (double)class->need.memory_bytes}
                               : expected_of_new(admission, claim);
    amount.cpus = claim->reserved ? claim->cpus
                  : claim->paused ? 0
                                  : fmin(amount.cpus, claim->cpus);
    amount.bytes = claim->whole
                       ? (double)claim->memory_bytes
                       : fmin(fmax(amount.bytes, (double)claim->used), (double)claim->memory_bytes);
    return amount;
}

struct totals {
    struct amount declared;
    struct amount expected;
    struct amount used;
    double largest_burst; /* what one box may take beyond what is expected, and so stays free */
    int64_t starting;
    bool any_frozen;
};

static struct totals add_up(const struct bf_admission *admission)
{
    struct totals totals = {0};
    const struct bf_claim *claim = NULL;
    DL_FOREACH(admission->claims, claim) {
        totals.declared.cpus += claim->paused ? 0 : claim->cpus;
        totals.declared.bytes += (double)claim->memory_bytes;
        totals.used.cpus += claim->cpu_rate;
        totals.used.bytes += (double)claim->used;
        totals.starting += claim->starting;
        totals.any_frozen |= claim->frozen_at != 0;
        if (!admission->budget.measured)
            continue;
        struct amount expected = expected_of(admission, claim, claim->class);
        totals.expected.cpus += expected.cpus;
        totals.expected.bytes += expected.bytes;
        double peak = claim->takes_turns     ? (double)claim->memory_bytes
                      : claim->class != NULL ? claim->class->peak_bytes
                                             : 0;
        totals.largest_burst = fmax(totals.largest_burst, peak - expected.bytes);
    }
    return totals;
}

/* Never less than declared admission would give, unless the machine really lacks the memory. */
static void measure_room(const struct bf_admission *admission, const struct totals *totals,
                         struct amount *room, int64_t *starts)
{
    const struct bf_budget *budget = &admission->budget;
    const struct bf_host_load *load = &admission->load;
    double cushion = (double)bf_admission_cushion(admission);
    double cpus =
        fmin(budget->cpus - fmax(totals->expected.cpus, totals->used.cpus), load->idle_cpus);
    double really_free =
        (double)load->memory_available - (totals->expected.bytes - totals->used.bytes) - cushion;
    double bytes =
        fmin((double)budget->memory_bytes - totals->expected.bytes - cushion, really_free) -
        totals->largest_burst;

    *starts = budget->starts - totals->starting;
    /* Many boxes of a small class would fit in the room that is meant for one. */
    if (room->cpus > cpus && totals->declared.cpus > 0 && *starts > 1)
        *starts = 1;
    room->cpus = fmax(room->cpus, cpus);
    room->bytes = fmin(fmax(room->bytes, bytes), really_free);
    if (totals->any_frozen || load->memory_stall > MAX_MEMORY_STALL)
        room->bytes = 0;
    if (*starts <= 0 || bf_longest_wait_ms(admission) > FULL_AFTER_WAIT_MS) {
        room->cpus = 0;
        *starts = 1;
    }
}

void bf_admission_room(const struct bf_admission *admission, struct bf_room *room)
{
    struct totals totals = add_up(admission);
    struct amount left = {admission->budget.cpus - totals.declared.cpus,
                          (double)admission->budget.memory_bytes - totals.declared.bytes};
    room->starts = 0;
    if (admission->budget.measured)
        measure_room(admission, &totals, &left, &room->starts);
    room->cpus = fmax(0, round(left.cpus / CPU_ROUNDING) * CPU_ROUNDING);
    room->memory_bytes = (int64_t)fmax(0, left.bytes);
}

void bf_admission_use(const struct bf_admission *admission, struct bf_host_use *use)
{
    struct totals totals = add_up(admission);
    use->cpus_used = totals.used.cpus;
    use->memory_used_bytes = (int64_t)totals.used.bytes;
}

bool bf_admission_fits(const struct bf_admission *admission, const struct bf_claim *claim)
{
    const struct bf_budget *budget = &admission->budget;
    if (claim->cpus > budget->cpus + CPU_ROUNDING || claim->memory_bytes > budget->memory_bytes)
        return false;
    if (admission->claims == NULL)
        return true;
    struct bf_room room;
    bf_admission_room(admission, &room);
    if (!budget->measured)
        return claim->cpus <= room.cpus + 2 * CPU_ROUNDING &&
               claim->memory_bytes <= room.memory_bytes;
    /* The offer was made on a room that moves all the time. Too many boxes for the CPUs only wait
     * for their turns, so just memory is worth a refusal. */
    const struct bf_class *class = bf_class_known(admission, claim->class_name);
    double bytes = expected_of(admission, claim, class).bytes;
    return bytes * (claim->whole ? 1 : 0.5) <= (double)room.memory_bytes;
}

void bf_admission_add(struct bf_admission *admission, struct bf_claim *claim)
{
    claim->class = bf_class_join(admission, claim->class_name);
    DL_APPEND(admission->claims, claim);
}

void bf_admission_remove(struct bf_admission *admission, struct bf_claim *claim,
                         enum bf_claim_end end, double wait_seconds)
{
    DL_DELETE(admission->claims, claim);
    bf_class_learn(admission, claim, end, wait_seconds);
    if (claim->class != NULL)
        claim->class->claims--;
    claim->class = NULL;
}

static double smooth(double old, double seen, double seconds, double window)
{
    return old + (1 - exp(-seconds / window)) * (seen - old);
}

static bool limits_pass_budget(const struct bf_admission *admission)
{
    double cpus = 0, bytes = 0;
    const struct bf_claim *claim = NULL;
    DL_FOREACH(admission->claims, claim) {
        cpus += claim->cpus;
        bytes += (double)claim->memory_bytes;
    }
    return cpus > admission->budget.cpus || bytes > (double)admission->budget.memory_bytes;
}

void bf_admission_see_host(struct bf_admission *admission, struct bf_host_load load)
{
    double seconds = (double)(load.now - admission->load.now) / 1000;
    if (seconds > 0) {
        admission->box_cpus = smooth(admission->box_cpus, admission->box_cpu_seconds / seconds,
                                     seconds, BF_LOAD_WINDOW_SECONDS);
        admission->box_cpu_seconds = 0;
    }
    admission->load = load;
    admission->overbooked = limits_pass_budget(admission);
}

bool bf_admission_is_overbooked(const struct bf_admission *admission)
{
    return admission->overbooked;
}

static void see_demand(struct bf_claim *claim, struct bf_box_load load, double used, double seconds)
{
    if (claim->class != NULL)
        claim->class->cpu_seconds += used;
    if (seconds < SHORTEST_SAMPLE_SECONDS)
        return;
    double own_seconds = fmax(seconds - load.lost_seconds, seconds / 10);
    claim->demand = fmin(used / own_seconds, claim->cpus);
    claim->steady_demand =
        smooth(claim->steady_demand, claim->demand, seconds, STEADY_WINDOW_SECONDS);
    if (claim->demand > BUSY_SHARE * fmin(claim->cpus, 1))
        claim->busy_at = load.now;
    if (claim->class != NULL)
        claim->class->width = fmax(claim->class->width, claim->steady_demand);
}

void bf_admission_see_box(struct bf_admission *admission, struct bf_claim *claim,
                          struct bf_box_load load)
{
    /* A box that we adopt has used CPU before we first see it. */
    if (claim->first_seen_at == 0) {
        claim->first_seen_at = claim->seen_at = load.now;
        claim->cpu_before = load.cpu_seconds;
        claim->used = load.used;
    }
    double seconds = (double)(load.now - claim->seen_at) / 1000;
    double cpu_used = load.cpu_seconds - claim->cpu_before - claim->cpu_seconds;
    if (seconds > 0) {
        claim->cpu_rate = smooth(claim->cpu_rate, cpu_used / seconds, seconds, RATE_WINDOW_SECONDS);
        see_demand(claim, load, cpu_used, seconds);
        claim->used_byte_seconds += seconds * (double)(claim->used + load.used) / 2;
        /* It may have been still for most of a long gap between two looks. */
        claim->growth = fmax(0, (double)(load.used - claim->used) / fmin(fmax(seconds, 0.1), 0.5));
    }
    admission->widest_share = fmax(admission->widest_share, claim->steady_demand / claim->cpus);
    admission->box_cpu_seconds += cpu_used;
    claim->seen_at = load.now;
    claim->cpu_seconds += cpu_used;
    claim->used = load.used;
    claim->peak = load.used > claim->peak ? load.used : claim->peak;
    if ((double)(load.now - claim->first_seen_at) / 1000 - bf_claim_held_seconds(claim, load.now) >=
        TEACHES_AFTER_SECONDS)
        bf_learn_new_share(admission, claim);
}

double bf_claim_frozen_seconds(const struct bf_claim *claim, int64_t now)
{
    int64_t spell = claim->frozen_at != 0 && now > claim->frozen_at ? now - claim->frozen_at : 0;
    return (double)(claim->frozen_ms + spell) / 1000;
}
