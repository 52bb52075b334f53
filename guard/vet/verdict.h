/* Judges a package by what its index says. No I/O and no clock. */
#pragma once

#include "base/strings.h"
#include "guard/vet/dependencies.h"
#include "guard/vet/listing.h"

enum bf_vet_level { BF_VET_OK, BF_VET_WARN, BF_VET_REFUSE };

extern const char *const bf_vet_level_names[];

/* Zeroed is ok. */
struct bf_vet_verdict {
    enum bf_vet_level level;
    struct bf_strings reasons; /* also the facts that are unknown, which raise no level */
};

/* The listing is empty if the index has no such package. It is not read if the package has a URL.
 */
void bf_vet_judge(const struct bf_dependency *dependency, const struct bf_listing *listing,
                  int64_t now_ms, struct bf_vet_verdict *verdict);
/* Why no box may install it: it is missing, too new or a near miss. NULL if it may. The caller
 * frees it. */
char *bf_vet_objection(enum bf_ecosystem ecosystem, const char *name,
                       const struct bf_listing *listing, int64_t now_ms);
