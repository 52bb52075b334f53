#include "base/units.h"
#include "bench/model/model.h"
#include "cli/client/keys.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/run/closing.h"
#include "cli/run/more_arms.h"

#include <stdlib.h>

static const struct bf_option options[] = {
    {.name = "errors",
     .help = "retry the trials that ended in an error; failed trials are never retried"},
    {.name = "repeats", .value = "N", .help = "grow the run to a total of N repeats"},
    {.name = "sample", .value = "N", .help = "grow the run to a total of N tasks"},
    {.name = "harness", .value = "H", .help = "add an arm with this harness; may repeat"},
    {.name = "model",
     .value = "PROVIDER/NAME",
     .help = "with --harness: the new arm's model (default: the run's); may repeat"},
    {.name = "effort",
     .value = "LEVEL",
     .help = "with --harness: the new arm's reasoning effort; may repeat"},
    {.name = "price",
     .value = "IN,OUT,CACHED",
     .help = "with --harness: the price of the new arm's model, in dollars per million tokens"},
    {.name = "prices", .value = "FILE", .help = "with --harness: prices in LiteLLM's format"},
    {.name = "drop-arm",
     .value = "NAME",
     .help = "stop this arm, and leave it out of the verdict; may repeat"},
    {.name = "base-url",
     .value = "URL",
     .help = "the new URL of the model's server; with --harness, the URL for the new arm"},
    {.name = "arm",
     .value = "NAME",
     .help = "change the base URL of only this arm; may repeat. With --harness, the arm to copy "
             "settings from"},
    {.name = "max-cost",
     .value = "USD",
     .help = "a new cost cap for the whole run, including what is already spent"},
    BF_LEND_KEYS_OPTION,
    {.name = "max-requests",
     .value = "N",
     .help = "the maximum number of concurrent model requests"},
    {.name = "max-rpm", .value = "N", .help = "the maximum number of model requests per minute"},
    {.name = "parallel", .value = "N", .help = "the maximum number of concurrent trials"},
    {.name = "no-race", .help = "stop racing, and run every arm to the end"},
    {.name = "no-try", .help = "with --harness: skip the preflight request to the model"},
    {.name = "detach", .help = "return without waiting for the run"},
    {0},
};

static int read_numbers(const struct bf_arguments *arguments, cJSON *body, struct bf_err *err)
{
    static const struct {
        const char *option, *key;
        int64_t max;
    } counts[] = {{"repeats", "repeats", BF_MAX_RUN_TRIALS},
                  {"sample", "sample", BF_MAX_RUN_TRIALS},
                  {"parallel", "parallel", 100000000},
                  {"max-requests", "max_requests", 100000000},
                  {"max-rpm", "max_rpm", 100000000}};
    for (size_t i = 0; i < BF_COUNT(counts); i++) {
        const char *text = bf_arguments_value(arguments, counts[i].option);
        int64_t count = 0;
        if (text != NULL && bf_parse_integer(text, 1, counts[i].max, &count, err) < 0)
            return bf_wrap(err, "--%s", counts[i].option);
        bf_json_set_number(body, counts[i].key, (double)count);
    }
    const char *cap = bf_arguments_value(arguments, "max-cost");
    struct bf_settings capped = {0};
    if (cap != NULL && bf_model_set_limit("max-cost", cap, &capped, err) < 0)
        return -1;
    bf_json_set_number(body, "max_cost_usd", capped.max_cost_usd);
    return 0;
}

static int read_options(const struct bf_arguments *arguments, cJSON *body, struct bf_err *err)
{
    static const char *const of_new_arms[] = {"model", "effort", "price", "prices"};
    bool adds_arms = bf_arguments_has(arguments, "harness");
    for (size_t i = 0; i < BF_COUNT(of_new_arms); i++)
        if (!adds_arms && bf_arguments_has(arguments, of_new_arms[i]))
            return bf_fail(err, BF_EINPUT,
                           "--%s describes a new arm; name its harness with --harness",
                           of_new_arms[i]);
    if (bf_arguments_has(arguments, "arm") && !adds_arms &&
        !bf_arguments_has(arguments, "base-url"))
        return bf_fail(err, BF_EINPUT,
                       "--arm chooses the arms that --base-url applies to, or the arm whose "
                       "settings --harness copies; add one of those options");
    bf_json_set_flag(body, "errors", bf_arguments_has(arguments, "errors"));
    bf_json_set_flag(body, "no_race", bf_arguments_has(arguments, "no-race"));
    BF_STRINGS dropped = {0};
    bf_arguments_values(arguments, "drop-arm", &dropped);
    if (dropped.count > 0)
        bf_json_set(
            body, "drop_arms",
            cJSON_CreateStringArray((const char *const *)dropped.items, (int)dropped.count));
    return read_numbers(arguments, body, err);
}

/* Unless the user chooses, all the arms at a base URL move, provided that they share it. */
static int choose_movers(const struct bf_manifest *manifest, struct bf_strings *names,
                         struct bf_err *err)
{
    BF_STRINGS addresses = {0};
    for (const struct bf_arm *arm = manifest->arms;
         arm < BF_PAST(manifest->arms, manifest->arm_count); arm++) {
        BF_FREE char *address =
            arm->api != NULL ? bf_model_base_url(arm, &manifest->settings) : NULL;
        if (address == NULL || arm->dropped == BF_DROPPED_BY_USER)
            continue;
        bf_strings_add(names, arm->name);
        bf_strings_add(&addresses, address);
    }
    bf_strings_sort_unique(&addresses);
    if (addresses.count != 1)
        return bf_fail(
            err, BF_EINPUT, "the arms of %s have %s; choose the arms to change with --arm NAME",
            manifest->name, addresses.count == 0 ? "no base URL" : "different base URLs");
    return 0;
}

static int add_moves(const struct bf_arguments *arguments, const struct bf_manifest *manifest,
                     cJSON *body, struct bf_err *err)
{
    const char *address = bf_arguments_value(arguments, "base-url");
    BF_STRINGS names = {0};
    bf_arguments_values(arguments, "arm", &names);
    if (names.count == 0 && choose_movers(manifest, &names, err) < 0)
        return -1;
    cJSON *moves = bf_json_set(body, "moves", cJSON_CreateArray());
    for (size_t i = 0; i < names.count; i++) {
        const struct bf_arm *arm = bf_manifest_arm(manifest, names.items[i]);
        if (arm == NULL || arm->api == NULL)
            return bf_fail(err, BF_EINPUT, "%s has no arm \"%.200s\" that calls a model",
                           manifest->name, names.items[i]);
        cJSON *upstreams = bf_model_upstreams_at(arm, address, err);
        if (upstreams == NULL)
            return -1;
        cJSON *move = cJSON_CreateObject();
        bf_json_set_text(move, "arm", arm->name);
        bf_json_set(move, "upstreams", upstreams);
        cJSON_AddItemToArray(moves, move);
    }
    return 0;
}

static int change_run(const struct bf_arguments *arguments, struct bf_client *client,
                      const char *run, cJSON *body, struct bf_err *err)
{
    BF_MANIFEST manifest = {0};
    if (bf_runs_manifest(client, run, &manifest, err) < 0 ||
        bf_keys_check_may_change(client, &manifest, err) < 0)
        return -1;
    if (bf_arguments_has(arguments, "harness")) {
        if (bf_prepare_more_arms(arguments, client, &manifest, body, err) < 0)
            return -1;
    } else if (bf_arguments_has(arguments, "base-url") &&
               add_moves(arguments, &manifest, body, err) < 0) {
        return -1;
    }
    /* An arm that is dropped needs no key. */
    const cJSON *name;
    cJSON_ArrayForEach(name, bf_json_get(body, "drop_arms"))
        if (bf_manifest_arm(&manifest, name->valuestring) != NULL)
            bf_manifest_arm(&manifest, name->valuestring)->dropped = BF_DROPPED_BY_USER;
    return bf_runs_change(client, run, &manifest, body, err);
}

static int resume_run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *run = arguments->words.items[0];
    BF_JSON *body = cJSON_CreateObject();
    if (read_options(arguments, body, err) < 0)
        return -1;
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_RUNS, err);
    if (client == NULL || change_run(arguments, client, run, body, err) < 0)
        return -1;
    return bf_runs_follow_or_detach(client, run, bf_arguments_has(arguments, "detach"),
                                    bf_cli_wants_json(arguments), err);
}

const struct bf_command bf_command_resume = {
    .name = "resume",
    .topic = BF_TOPIC_RUNS,
    .usage = "RUN [options]",
    .summary = "continue a stopped run, or change a run's settings",
    .details =
        "Uses the tasks and kits as they were when the run began, so add a harness that you have\n"
        "fixed as a new arm. Keys and --env values must be in the environment again. --errors\n"
        "skips errors that the agent may have caused: too_large, and no_reward or bad_reward from\n"
        "a verifier that shares the agent's box.",
    .examples = "boxfleet resume nightly --errors\n"
                "boxfleet resume pilot --sample 113 --repeats 4 --max-cost 900\n"
                "boxfleet resume pilot --harness ./my-agent.yaml --drop-arm my-agent\n"
                "boxfleet resume nightly --base-url http://gpu-07:8000/v1 --detach",
    .options = {options},
    .min_words = 1,
    .max_words = 1,
    .run = resume_run,
};
