#include "cli/box/result.h"

#include "base/log.h"
#include "base/text.h"
#include "cli/client/jobs.h"
#include "project/patch.h"
#include "proto/blanked.h"

#include <errno.h>
#include <stdio.h>

/* It waits for the group, since a job whose provider refused it is never done. */
int bf_box_result_await(struct bf_client *client, const char *id, struct bf_result *result,
                        char **base, struct bf_err *err)
{
    for (bool over = false; !over;) {
        BF_JSON *group = bf_jobs_await(client, id, 30, err);
        if (group == NULL && err->code == BF_EMISSING)
            return bf_fail(
                err, BF_EMISSING,
                "there is no box %s; results are kept for %d days, and `boxfleet ls` lists them",
                id, BF_BOX_RESULT_DAYS);
        if (group == NULL)
            return -1;
        bool open = bf_same(bf_json_text(group, "state"), "open");
        over = bf_json_integer(group, open ? "unfinished" : "running", 0) == 0;
    }
    BF_JSON *job = bf_client_get(client, err, "/v1/jobs/%s", id);
    if (job == NULL)
        return -1;
    if (base != NULL)
        *base = bf_strdup(bf_json_text(bf_json_get(job, "tag"), BF_BOX_BASE));
    return bf_jobs_read_result(job, result, err);
}

int bf_box_result_check(const struct bf_result *result, struct bf_err *err)
{
    const struct bf_step_result *step = bf_result_step(result, BF_BOX_CHANGES);
    if (step == NULL || step->end != BF_END_EXITED) {
        const char *why = step != NULL ? step->detail : bf_result_why_short(result);
        return bf_fail(err, BF_EFAILED, "what the box changed could not be collected%s%s",
                       why != NULL ? ": " : "", why != NULL ? why : "");
    }
    if (step->detail != NULL)
        bf_log(BF_INFO, "%s", step->detail);
    step = bf_result_step(result, BF_BOX_COMMITS);
    if (step != NULL && step->detail != NULL)
        bf_log(BF_WARNING, "%s the box's commits came back: %s",
               step->end == BF_END_EXITED ? "not all of" : "none of", step->detail);
    return 0;
}

bool bf_box_result_has_patch(const struct bf_result *result)
{
    return bf_result_output(result, BF_BOX_CHANGES ".patch") != NULL ||
           bf_result_output(result, BF_BOX_COMMITS) != NULL;
}

int bf_box_result_write(struct bf_client *client, const struct bf_result *result, const char *base,
                        int fd, struct bf_err *err)
{
    const struct bf_output *patch = bf_result_output(result, BF_BOX_CHANGES ".patch");
    BF_STRINGS blanked = {0};
    bf_result_blanked(result, BF_BOX_CHANGES ".patch", &blanked);
    if (patch != NULL && bf_client_pull_file(client, patch->blob, "patch", fd, err) < 0)
        return -1;
    for (size_t i = 0; i < blanked.count; i++) {
        bf_log(BF_WARNING,
               "the patch has [secret:%s] in place of that variable's value, which `boxfleet "
               "apply` puts back",
               blanked.items[i]);
        if (dprintf(fd, BF_BLANKED_LINE "%s\n", blanked.items[i]) < 0)
            return bf_fail(err, errno, "write the patch");
    }
    if (patch != NULL && base != NULL && dprintf(fd, BF_SNAPSHOT_LINE "%s\n", base) < 0)
        return bf_fail(err, errno, "write the patch");
    const struct bf_output *commits = bf_result_output(result, BF_BOX_COMMITS);
    return commits != NULL ? bf_client_pull_file(client, commits->blob, BF_COMMITS_FILE, fd, err)
                           : 0;
}

static int add_box(struct bf_client *client, const cJSON *group, cJSON *boxes, struct bf_err *err)
{
    BF_JSON *job = bf_client_get(client, err, "/v1/jobs/%s", bf_json_text(group, "id"));
    if (job == NULL)
        return err->code == BF_EMISSING ? 0 : -1; /* it has just gone */
    const cJSON *tag = bf_json_get(job, "tag");
    bool runs = bf_same(bf_json_text(job, "state"), "running");
    BF_JOB_RESULT result = {0};
    struct bf_err none;
    bool has_patch =
        bf_jobs_read_result(job, &result, &none) == 0 && bf_box_result_has_patch(&result);
    if (bf_json_text(tag, BF_BOX_BASE) == NULL || !(runs || has_patch))
        return 0;
    cJSON *box = cJSON_CreateObject();
    bf_json_set_text(box, "box", bf_json_text(job, "id"));
    bf_json_set_text(box, "project", bf_json_text(tag, "about"));
    bf_json_set_text(box, "used_at", bf_json_text(group, "created_at"));
    bf_json_set_text(box, "state", runs ? "running" : "ended");
    cJSON_AddItemToArray(boxes, box);
    return 0;
}

int bf_box_results(struct bf_client *client, cJSON *boxes, struct bf_err *err)
{
    BF_JSON *reply = bf_client_get(client, err, "/v1/groups?kind=" BF_BOX_KIND);
    if (reply == NULL)
        return -1;
    const cJSON *group;
    cJSON_ArrayForEach(group, bf_json_get(reply, "groups"))
        if (bf_is_box_id(bf_json_text(group, "id")) && add_box(client, group, boxes, err) < 0)
            return -1;
    return 0;
}
