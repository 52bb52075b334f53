#include "worker/doctor.h"
#include "base/files.h"
#include "base/local_disk.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "cli/worker_options.h"
#include "worker/sandbox/engines.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool check_home(struct bf_checkup *checkup, const char *home)
{
    struct bf_err err;
    if (bf_make_folders(home, 0700, &err) < 0 || bf_check_local_disk(home, &err) < 0)
        bf_checkup_add(checkup, "state folder", BF_HEALTH_FAIL, "name another with --home", "%s",
                       err.msg);
    else if (access(home, W_OK) < 0)
        bf_checkup_add(checkup, "state folder", BF_HEALTH_FAIL, "name another with --home",
                       "this user cannot write to %s", home);
    else
        bf_checkup_add(checkup, "state folder", BF_HEALTH_OK, NULL, "%s", home);
    return checkup->checks[checkup->check_count - 1].status == BF_HEALTH_OK;
}

/* Returns false if a scheduler is named and out of reach. */
static bool check_scheduler(struct bf_checkup *checkup, const struct bf_arguments *arguments,
                            const char *url)
{
    struct bf_err err;
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, &err);
    BF_JSON *reply = client != NULL ? bf_client_get(client, &err, "/v1/hosts") : NULL;
    if (reply == NULL) {
        /* On a host of the fleet, the token at hand is the worker's. */
        bool answers = err.code == BF_EDENIED;
        bf_checkup_add(checkup, "scheduler", answers ? BF_HEALTH_WARN : BF_HEALTH_FAIL, NULL, "%s",
                       err.msg);
        return err.code != BF_EUNREACHABLE;
    }
    size_t hosts = (size_t)cJSON_GetArraySize(bf_json_get(reply, "hosts"));
    bf_checkup_add(checkup, "scheduler", BF_HEALTH_OK, NULL, "%s answers, and knows %zu host%s",
                   url, hosts, bf_plural(hosts));
    return true;
}

static void print_checkup(const struct bf_checkup *checkup)
{
    for (size_t i = 0; i < checkup->check_count; i++) {
        const struct bf_checkup_item *check = &checkup->checks[i];
        BF_FREE char *detail = bf_text_line(check->detail);
        printf("%-5s %-13s %s\n", bf_health_names[check->status], check->name, detail);
        if (check->cure != NULL)
            printf("%-19s -> %s\n", "", check->cure);
    }
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    BF_FREE char *home = bf_cli_home(arguments);
    BF_JSON *labels = cJSON_CreateObject();
    struct bf_worker_config config = {.home = home};
    if (bf_worker_options_read(arguments, labels, &config, err) < 0)
        return -1;

    struct bf_checkup checkup = {0};
    bool has_home = check_home(&checkup, home);
    BF_ENGINE *engine = bf_engine_open(config.engine, home, err);
    if (engine == NULL)
        bf_checkup_add(&checkup, bf_engine_name(config.engine), BF_HEALTH_FAIL, NULL, "%s",
                       err->msg);
    else if (has_home)
        bf_checkup_engine(&checkup, &config, engine);
    bf_checkup_git(&checkup);
    const char *url = bf_cli_scheduler(arguments);
    bool reached = url == NULL || check_scheduler(&checkup, arguments, url);

    bool ok = true;
    for (size_t i = 0; i < checkup.check_count; i++)
        ok &= checkup.checks[i].status != BF_HEALTH_FAIL;
    BF_JSON *json = bf_record_json(&bf_checkup_shape, &checkup);
    bf_json_set_flag(json, "ok", ok);
    if (engine != NULL) {
        BF_JSON *facts = bf_record_json(&bf_engine_facts_shape, &engine->facts);
        bf_json_merge(bf_json_set(json, "engine", engine->describe(engine)), facts);
    }
    if (bf_cli_wants_json(arguments))
        bf_cli_print_json(json);
    else
        print_checkup(&checkup);
    bf_record_free(&bf_checkup_shape, &checkup);
    /* It is shown on stderr too, as by every other command that needs an engine. */
    if (engine == NULL)
        return -1;
    return !reached ? BF_EXIT_UNREACHABLE : ok ? BF_EXIT_DONE : BF_EXIT_LOOK;
}

const struct bf_command bf_command_doctor = {
    .name = "doctor",
    .topic = BF_TOPIC_SETUP,
    .usage = "[options]",
    .summary = "check that this machine can run boxes, and suggest fixes",
    .details =
        "Starts one empty container, and pulls nothing. Accepts the options and environment\n"
        "variables of `boxfleet worker`. The exit code is 3 if the engine or a named scheduler\n"
        "is unreachable, and 1 if another check fails.",
    .examples = "boxfleet doctor\nboxfleet doctor --runtime runsc --json",
    .options = {bf_worker_options},
    .run = run,
};
