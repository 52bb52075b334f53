#include "cli/box/running.h"

#include "base/log.h"
#include "base/text.h"
#include "cli/client/jobs.h"
#include "cli/client/runs.h"
#include "proto/owner.h"

static cJSON *describe(const cJSON *group, const cJSON *job)
{
    const cJSON *tag = bf_json_get(job, "tag");
    const char *task = bf_json_text(tag, "task");
    const char *arm = bf_json_text(tag, "arm");
    BF_FREE char *about = bf_json_text(tag, "about") == NULL && task != NULL && arm != NULL
                              ? bf_format("%s/%s/%s/%.0f", bf_json_text(group, "id"), task, arm,
                                          bf_json_number(tag, "repeat", 1))
                              : bf_strdup(bf_json_text(tag, "about"));
    cJSON *box = cJSON_CreateObject();
    bf_json_set_text(box, "id", bf_json_text(job, "id"));
    bf_json_set_text(box, "kind", bf_json_text(group, "kind"));
    bf_json_set_text(box, "host", bf_json_text(bf_jobs_last_attempt(job), "host"));
    bf_json_set_text(box, "trial", bf_json_text(tag, "trial"));
    bf_json_set_text(box, "about", about);
    return box;
}

static int add_group(struct bf_client *client, const cJSON *group, cJSON *boxes, struct bf_err *err)
{
    BF_JSON *reply = bf_client_get(client, err, "/v1/groups/%s/jobs", bf_json_text(group, "id"));
    if (reply == NULL)
        return err->code == BF_EMISSING ? 0 : -1; /* it has just gone */
    const cJSON *job;
    cJSON_ArrayForEach(job, bf_json_get(reply, "jobs"))
        if (bf_same(bf_json_text(job, "state"), "running"))
            cJSON_AddItemToArray(boxes, describe(group, job));
    return 0;
}

cJSON *bf_running_boxes(struct bf_client *client, struct bf_err *err)
{
    BF_JSON *reply = bf_client_get(client, err, "/v1/groups");
    if (reply == NULL)
        return NULL;
    BF_JSON *boxes = cJSON_CreateArray();
    const cJSON *group;
    cJSON_ArrayForEach(group, bf_json_get(reply, "groups"))
        if (bf_json_integer(group, "running", 0) > 0 && add_group(client, group, boxes, err) < 0)
            return NULL;
    return BF_TAKE(boxes);
}

char *bf_running_find(struct bf_client *client, const char *name, struct bf_err *err)
{
    BF_JSON *job = bf_is_owned_id(name) ? bf_client_get(client, err, "/v1/jobs/%s", name) : NULL;
    if (job != NULL && bf_json_text(bf_json_get(job, "tag"), "trial") == NULL)
        return bf_strdup(name);
    BF_JSON *boxes = bf_running_boxes(client, err);
    if (boxes == NULL)
        return NULL;
    /* The name may also be a job's id, which is no trial's name. */
    BF_TRIAL named = {0};
    if (job == NULL && bf_runs_trial(client, name, &named, NULL, err) < 0 &&
        err->code != BF_EMISSING)
        return NULL;
    const cJSON *box;
    cJSON_ArrayForEach(box, boxes) {
        const char *trial = bf_json_text(box, "trial");
        if (trial != NULL && (bf_same(name, bf_json_text(box, "id")) || bf_same(named.id, trial))) {
            bf_log(BF_INFO,
                   "The trial %s is now marked as touched, and reports will warn that a person "
                   "used its box",
                   trial);
            return bf_strdup(bf_json_text(box, "id"));
        }
    }
    bf_err_set(err, BF_EINPUT,
               "no box \"%.200s\" is running; `boxfleet ps` lists them, and `boxfleet shell` opens "
               "a finished trial",
               name);
    return NULL;
}
