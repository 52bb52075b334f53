/* How much more a host can take, which box may act next, and what to do when memory runs short.
 * This only decides: it has no clock and reads nothing, and times are monotonic milliseconds.
 *
 * By declared size, each box takes its limits. By measured use, it takes what boxes of its class
 * use on average, and boxes of a new class take much at first and less as they prove idle. Averages
 * are safe only because boxes then take turns at their peaks (turns.c). */
#pragma once

#include "proto/sync.h"

struct bf_admission;
struct bf_class;

enum bf_activity {
    BF_BETWEEN_STEPS,
    BF_AWAITS_MODEL,
    BF_AWAITS_TURN,
    BF_ACTS,
};

/* What a box wants a turn for. */
enum bf_turn_kind {
    BF_TURN_FOR_AGENT,   /* to start a step that calls a model */
    BF_TURN_FOR_REPLY,   /* to act on its model's reply */
    BF_TURN_FOR_PROGRAM, /* to start any other step, such as a verifier, which has no later turn */
};

/* One box's part of the budget. The owner sets the first two groups; the rest is ours. */
struct bf_claim {
    const char *class_name; /* may be NULL */
    double cpus;
    int64_t memory_bytes;
    bool whole;       /* it takes all the memory that it declares, and is never evicted */
    bool reserved;    /* it takes all its CPUs too, and never waits for a turn */
    bool takes_turns; /* no client drives it, so it can be kept waiting; it is never frozen */
    bool precious;    /* a client holds state in it, so it is evicted last */

    bool starting; /* its container is being made */
    bool paused;

    struct bf_class *class;
    int64_t first_seen_at; /* 0 until it has been observed */
    int64_t seen_at;
    double cpu_before;
    double cpu_seconds; /* since it was first seen */
    double cpu_rate;
    double demand;        /* the CPUs that it used or waited for, when it was last seen */
    double steady_demand; /* the same over about a second */
    int64_t busy_at;      /* when it last had a demand to speak of, or was given a turn */
    int64_t used;
    int64_t peak;
    double used_byte_seconds;
    double growth; /* bytes a second */
    bool taught_share;
    int64_t frozen_at; /* 0 unless it is frozen */
    int64_t frozen_ms; /* in earlier spells */
    bool evicted;
    enum bf_activity activity;
    int64_t activity_since;
    enum bf_turn_kind turn;
    bool has_acted;
    bool overdue;                 /* its turn was given without room, as it had waited too long */
    int64_t held_ms;              /* for earlier turns */
    struct bf_claim *prev, *next; /* oldest first */
};

struct bf_budget {
    double cpus;
    int64_t memory_bytes;
    int64_t machine_bytes; /* a stated budget may be more than there is; 0 if not known */
    int64_t starts;        /* containers that can be made at once */
    bool measured;
};

#define BF_LOAD_WINDOW_SECONDS 2.0 /* over which the last two figures below are smoothed */

/* The whole machine, other people's processes included. */
struct bf_host_load {
    int64_t now;
    int64_t memory_available;
    double memory_stall; /* the share of time in which all tasks waited for memory */
    double idle_cpus;
};

struct bf_admission *bf_admission_new(struct bf_budget budget);
void bf_admission_free(struct bf_admission *admission);
struct bf_budget bf_admission_budget(const struct bf_admission *admission);

/* Sets cpus, memory_bytes and starts. */
void bf_admission_room(const struct bf_admission *admission, struct bf_room *room);
void bf_admission_use(const struct bf_admission *admission, struct bf_host_use *use);
bool bf_admission_fits(const struct bf_admission *admission, const struct bf_claim *claim);

void bf_admission_add(struct bf_admission *admission, struct bf_claim *claim);
enum bf_claim_end { BF_CLAIM_CUT_SHORT, BF_CLAIM_COMPLETE, BF_CLAIM_LACKED_MEMORY };
/* Its class learns from it. wait_seconds is how long it wanted a CPU and had none, or NaN. */
void bf_admission_remove(struct bf_admission *admission, struct bf_claim *claim,
                         enum bf_claim_end end, double wait_seconds);

void bf_admission_see_host(struct bf_admission *admission, struct bf_host_load load);
/* Whether the boxes' limits passed the budget when the host was last seen. Unless they do, no box
 * waits for a turn, whatever the others use. */
bool bf_admission_is_overbooked(const struct bf_admission *admission);
struct bf_box_load {
    int64_t now;
    double cpu_seconds;  /* in all */
    double lost_seconds; /* to waiting for a CPU, since it was last seen */
    int64_t used;        /* memory that the kernel cannot take back */
};
void bf_admission_see_box(struct bf_admission *admission, struct bf_claim *claim,
                          struct bf_box_load load);
double bf_claim_frozen_seconds(const struct bf_claim *claim, int64_t now);

/* A box that already waits keeps its place. */
void bf_claim_ask_turn(struct bf_claim *claim, enum bf_turn_kind kind, int64_t now);
/* For any other change. It gives up its turn, or its place in the queue. */
void bf_claim_set_activity(struct bf_claim *claim, enum bf_activity activity, int64_t now);
/* The next box that may act, which it takes as acting. Call until there is none. */
struct bf_claim *bf_admission_next_turn(struct bf_admission *admission, int64_t now);
double bf_claim_held_seconds(const struct bf_claim *claim, int64_t now);

enum bf_relief { BF_RELIEF_NONE, BF_RELIEF_FREEZE, BF_RELIEF_THAW, BF_RELIEF_EVICT };
/* The next thing to do about memory, which it takes as done. Call until there is none. */
enum bf_relief bf_admission_relieve(struct bf_admission *admission, struct bf_claim **claim);

/* Needs change in numbered steps. This adds those that changed after step `since` to the request,
 * and returns the newest step; with a NULL request it only does the latter. */
int64_t bf_admission_needs(const struct bf_admission *admission, int64_t since,
                           struct bf_sync_request *request);

/* What was learned, for the next process. It has changed if bf_admission_lessons has. */
cJSON *bf_admission_save(const struct bf_admission *admission);
int bf_admission_load(struct bf_admission *admission, const cJSON *saved, struct bf_err *err);
int64_t bf_admission_lessons(const struct bf_admission *admission);
