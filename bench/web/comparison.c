#include "bench/web/comparison.h"

#include "bench/diagnosis/diagnosed_run.h"
#include "bench/report/model.h"
#include "bench/web/view.h"

struct compared_runs {
    struct bf_report *report;
    cJSON *flagged;
};

static void add_trial(void *context, const struct bf_trial *trial)
{
    const struct compared_runs *runs = context;
    bf_report_add_trial(runs->report, trial);
    bf_view_add_flags(runs->flagged, runs->report, trial);
}

static int add_run(const struct bf_store_paths *store, const char *user, const char *name,
                   struct compared_runs *runs, struct bf_err *err)
{
    BF_FREE char *id = bf_stored_id(user, name);
    BF_STORED_RUN stored = {0};
    int opened = bf_stored_run_open(store, id, &stored, err);
    if (opened < 0 && err->code != BF_EMISSING)
        return -1;
    if (opened < 0 || !bf_may_read(user, id, !stored.status.is_private))
        return bf_fail(err, BF_EMISSING, "there is no run named \"%.100s\"", name);
    BF_MANIFEST manifest = {0};
    if (bf_stored_run_manifest(&stored, &manifest, err) < 0)
        return -1;
    bf_replace(&manifest.name, name);
    BF_JSON *status = bf_run_status_json(&stored.status, user);
    if (bf_report_add_run(runs->report, &manifest, status, err) < 0)
        return -1;
    return bf_diagnosed_trials(&stored, 0, add_trial, runs, err);
}

static char *print_labels(const struct bf_report *report)
{
    BF_JSON *labels = cJSON_CreateObject();
    for (const struct bf_report_run *run = report->runs;
         run < BF_PAST(report->runs, report->run_count); run++) {
        cJSON *of_run = bf_json_set(labels, run->name, cJSON_CreateObject());
        for (size_t i = 0; i < run->arm_count; i++)
            bf_json_set_text(of_run, report->arms[run->arms[i]].name,
                             report->arms[run->arms[i]].label);
    }
    return bf_json_print(labels);
}

cJSON *bf_compare_runs(const struct bf_store_paths *store, const char *user, const char *names,
                       struct bf_err *err)
{
    BF_STRINGS chosen = {0};
    bf_strings_split(&chosen, names != NULL ? names : "", ",");
    if (chosen.count == 0 || chosen.count > BF_MAX_COMPARED_RUNS) {
        bf_err_set(err, BF_EINPUT, "choose from 1 to %d runs to compare", BF_MAX_COMPARED_RUNS);
        return NULL;
    }
    BF_REPORT *report = bf_report_new(NULL);
    BF_JSON *flagged = cJSON_CreateObject();
    for (size_t i = 0; i < chosen.count; i++)
        if (add_run(store, user, chosen.items[i], &(struct compared_runs){report, flagged}, err) <
            0)
            return NULL;
    if (bf_report_finish(report, err) < 0)
        return NULL;
    BF_FREE char *flagged_text = bf_json_print(flagged);
    BF_FREE char *labels = print_labels(report);
    BF_BUFFER view = {0};
    bf_buffer_add_text(&view, "{");
    bf_view_add_report(&view, report);
    bf_buffer_printf(&view, ",\"flagged\":%s,\"labels\":%s}", flagged_text, labels);
    return cJSON_CreateRaw(view.data);
}
