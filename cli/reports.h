/* Reports on the runs of a scheduler, over a client. */
#pragma once

#include "bench/report/report.h"
#include "cli/client.h"

/* Adds the run and all its trials to the report. */
int bf_reports_add(struct bf_client *client, const char *run, struct bf_report *report,
                   struct bf_err *err);
/* Prints the table of arms and the verdict that `run` ends with, on stdout. */
int bf_reports_print_closing(struct bf_client *client, const char *run, struct bf_err *err);
/* Writes what `report RUN --html PATH` does. */
int bf_reports_write_page(struct bf_client *client, const char *run, const char *path,
                          struct bf_err *err);
