/* A manifest says which of the user's variables are read, and which boxes and servers get them. So
 * one that somebody else wrote, as another user's run or as an import, gets no key without
 * --lend-keys. Each manifest here is as bf_runs_manifest gives it. */
#pragma once

#include "bench/run/manifest.h"
#include "cli/client/client.h"

#define BF_LEND_KEYS_OPTION                                                                        \
    {                                                                                              \
        .name = "lend-keys",                                                                       \
        .help = "allow another user's run, or an imported run, to use your API keys"               \
    }

/* The scheduler's own check, made early, so that nobody lends keys to a change that it will refuse.
 */
int bf_keys_check_may_change(const struct bf_client *client, const struct bf_manifest *run,
                             struct bf_err *err);
bool bf_keys_may_go_to(const struct bf_client *client, const struct bf_manifest *run);
/* Takes the secrets that were gathered for the run, or NULL with err, and returns those that may be
 * sent. It fails if a variable's value is among them, and leaves out logins. It looks at what was
 * gathered, and not at the manifest, so that a new source of keys cannot be overlooked. */
cJSON *bf_keys_screen(const struct bf_client *client, const struct bf_manifest *run, cJSON *secrets,
                      struct bf_err *err);
/* The same for secrets that go into that run itself, where they would replace its owner's. */
cJSON *bf_keys_screen_change(const struct bf_client *client, const struct bf_manifest *run,
                             cJSON *secrets, struct bf_err *err);
