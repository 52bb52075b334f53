/* For this room only. */
#pragma once

#include "worker/admit/admit.h"

#include <uthash.h>

/* A box of a new class that takes turns is admitted with this share of its declared memory. */
#define BF_NEW_MEMORY_SHARE 0.0625

/* What the boxes of one class used. Only finished ones make it known. */
struct bf_class {
    char *name;
    size_t claims;
    bool known;
    int64_t ended; /* how many of its boxes it has learned from */
    double cpus;
    double width;       /* the most CPUs that one has kept busy for about a second */
    double cpu_seconds; /* that they were seen to use, on which that rests */
    double mean_bytes;
    double peak_bytes;
    bool bursts_together; /* one was evicted, so each takes its peak */
    struct bf_class_need need;
    int64_t changed_in;
    UT_hash_handle hh;
};

struct bf_admission {
    struct bf_budget budget;
    struct bf_host_load load;
    struct bf_claim *claims;
    struct bf_class *classes; /* the least recently used first */
    double new_share;         /* of its declared CPUs, for a box of a class that is not known */
    double new_peak_share;    /* of its declared memory, that such a box may reach in a turn */
    double widest_share;      /* of its declared CPUs, the most that any box has kept busy */
    int64_t lessons;          /* how many boxes it has learned from */
    double box_cpu_seconds;   /* used by boxes since the host was last seen */
    double box_cpus;          /* their rate, smoothed as the host's idle CPUs are */
    bool overbooked;          /* when the host was last seen */
    int64_t share_changed_in;
    int64_t step;
    int64_t evicted_at;
    int64_t frozen_or_thawed_at;
};

/* Memory that admission leaves free, for boxes to grow into before anything must be done. */
int64_t bf_admission_cushion(const struct bf_admission *admission);

struct bf_class *bf_class_join(struct bf_admission *admission, const char *name);
/* NULL unless a box of that class has finished. */
const struct bf_class *bf_class_known(const struct bf_admission *admission, const char *name);
void bf_class_learn(struct bf_admission *admission, struct bf_claim *claim, enum bf_claim_end end,
                    double wait_seconds);
void bf_classes_free(struct bf_admission *admission);
/* A box has run long enough to say something of classes that are not known. */
void bf_learn_new_share(struct bf_admission *admission, struct bf_claim *claim);
/* The CPUs that it has used on average while it was neither frozen nor held. */
double bf_claim_mean_cpus(const struct bf_claim *claim);
double bf_claim_mean_bytes(const struct bf_claim *claim);
/* The memory that admission counts for a box with this average and peak. */
double bf_usual_bytes(double mean, double peak);

/* What is free for boxes to grow into: of the machine's memory and, if their limits could pass
 * it, of the budget. */
double bf_admission_free_bytes(const struct bf_admission *admission);
/* For how long the box that has waited longest for a turn has waited. */
int64_t bf_longest_wait_ms(const struct bf_admission *admission);
