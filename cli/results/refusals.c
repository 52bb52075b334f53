#include "cli/results/refusals.h"

#include "base/log.h"
#include "proto/result.h"

void bf_refusals_add(struct bf_strings *all, const struct bf_strings *more)
{
    for (size_t i = 0; i < more->count && all->count < BF_MAX_REFUSED_PACKAGES; i++)
        if (!bf_strings_has(all, more->items[i]))
            bf_strings_add(all, more->items[i]);
}

void bf_refusals_tell(const struct bf_strings *refusals)
{
    for (size_t i = 0; i < refusals->count; i++)
        bf_log(BF_WARNING, "--packages refused %s", refusals->items[i]);
    if (refusals->count > 0)
        bf_log(BF_INFO, "%s--allow-package NAME allows a package that exists",
               refusals->count >= BF_MAX_REFUSED_PACKAGES ? "There may be more. " : "");
}
