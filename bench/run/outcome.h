/* The table of outcomes: what the results of a finished trial's boxes mean. No I/O. */
#pragma once

#include "bench/run/layout.h"
#include "bench/run/trial.h"

/* Sets the trial's outcome, reason, detail, reward and rewards. `verifier` is `agent` where they
 * shared a box, and NULL where the verifier's job never ran. */
void bf_outcome_decide(const struct bf_tag *tag, const struct bf_result *agent,
                       const struct bf_result *verifier, struct bf_trial *trial);

/* Whether the agent's own process ran at all. */
bool bf_agent_began(const struct bf_result *result);
