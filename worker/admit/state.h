/* For this room only. */
#pragma once

#include "worker/admit/admit.h"

#include <uthash.h>

/* What the finished boxes of one class used. */
struct bf_class {
    char *name;
    size_t claims;
    bool known;
    double cpus;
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
    int64_t share_changed_in;
    int64_t step;
    int64_t evicted_at;
    int64_t stirred_at; /* when a box was last frozen or thawed */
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
/* The CPUs that it has used on average while it was not frozen. */
double bf_claim_mean_cpus(const struct bf_claim *claim);
