#include "cli/reports.h"

#include "cli/runs.h"

int bf_reports_add(struct bf_client *client, const char *run, struct bf_report *report,
                   struct bf_err *err)
{
    BF_MANIFEST manifest = {0};
    BF_JSON *status = bf_runs_status(client, run, err);
    if (status == NULL || bf_runs_manifest(client, run, &manifest, err) < 0 ||
        bf_report_add_run(report, &manifest, status, err) < 0)
        return -1;
    return bf_runs_trials(client, run, bf_report_add_trial, report, err);
}

int bf_reports_print_closing(struct bf_client *client, const char *run, struct bf_err *err)
{
    BF_REPORT *report = bf_report_new(NULL);
    if (bf_reports_add(client, run, report, err) < 0 || bf_report_finish(report, err) < 0)
        return -1;
    bf_report_print_closing(report, stdout);
    return 0;
}
