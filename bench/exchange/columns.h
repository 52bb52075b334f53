/* The columns of a CSV with one row for each trial. One table serves export and import. */
#pragma once

#include "base/record.h"

/* Each has its place in a bf_trial. The last is zeroed. */
extern const struct bf_field bf_trial_columns[];
