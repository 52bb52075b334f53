#include "cli/run/more_arms.h"

#include "base/log.h"
#include "bench/experiment/experiment.h"
#include "cli/client/blobs.h"
#include "cli/client/keys.h"
#include "cli/run/preflight.h"

/* On the run's tasks, whose blobs the scheduler has. */
static int try_arms(const struct bf_arguments *arguments, struct bf_client *client,
                    const struct bf_manifest *run, struct bf_manifest *added, struct bf_err *err)
{
    struct bf_manifest on_tasks = *added;
    on_tasks.tasks = run->tasks;
    on_tasks.task_count = run->task_count;
    if ((!bf_arguments_has(arguments, "no-try") && bf_try_models(client, added, err) < 0) ||
        bf_client_push_manifest(client, added, err) < 0)
        return -1;
    return bf_preflight(client, &on_tasks, bf_arguments_has(arguments, "detach"), err);
}

int bf_prepare_more_arms(const struct bf_arguments *arguments, struct bf_client *client,
                         struct bf_manifest *run, cJSON *body, struct bf_err *err)
{
    if (run->imported != NULL)
        return bf_fail(err, BF_ECONFLICT, "%s was imported, so it has no tasks to run", run->name);
    if (!bf_keys_may_go_to(client, run))
        return bf_fail(
            err, BF_EINPUT,
            "a new arm's preflight check runs on the tasks of %s with your environment variables "
            "and credentials, and another user chose those tasks; to trust them, add --lend-keys",
            run->name);
    BF_EXPERIMENT experiment = {0};
    bf_experiment_read_more_arms(arguments, run, &experiment);
    if (bf_experiment_check(&experiment, err) < 0 ||
        bf_experiment_pack_arms(&experiment, bf_client_blobs(client), err) < 0)
        return -1;
    bf_experiment_name_more_arms(&experiment, run);
    struct bf_manifest *added = &experiment.manifest;
    if (try_arms(arguments, client, run, added, err) < 0)
        return -1;
    cJSON *arms = bf_json_set(body, "arms", cJSON_CreateArray());
    for (const struct bf_arm *arm = added->arms; arm < BF_PAST(added->arms, added->arm_count);
         arm++) {
        struct bf_arm *known = bf_manifest_arm(run, arm->name);
        bf_log(BF_INFO, known != NULL ? "The run has this arm already, as %s" : "The new arm is %s",
               arm->name);
        if (known != NULL)
            known->dropped = BF_NOT_DROPPED;
        else
            bf_record_copy(&bf_arm_shape, arm, BF_APPEND(run->arms, run->arm_count));
        cJSON_AddItemToArray(arms, bf_record_json(&bf_arm_shape, arm));
    }
    return 0;
}
