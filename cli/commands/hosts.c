#include "base/log.h"
#include "base/record.h"
#include "base/table.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client/client.h"
#include "cli/command.h"

static struct bf_shown size_at(const cJSON *host, const char *key)
{
    return bf_show_size(bf_json_integer(host, key, 0));
}

static void add_gpus_cell(struct bf_table *table, const cJSON *host)
{
    BF_STRINGS names = {0};
    bf_strings_from_json(&names, bf_json_get(host, "gpu_names"));
    bf_strings_sort_unique(&names);
    BF_FREE char *types = bf_strings_join(&names, ", ");
    bf_table_cell(table, "%.0f of %.0f %s", bf_json_number(host, "gpus_reserved", 0),
                  bf_json_number(host, "gpus", 0), types);
}

static void print_hosts(const cJSON *hosts)
{
    bool has_gpus = false;
    const cJSON *host = NULL;
    cJSON_ArrayForEach(host, hosts)
        has_gpus |= bf_json_number(host, "gpus", 0) > 0;
    BF_TABLE table = {.align = has_gpus ? "llrrrrrll" : "llrrrrrl"};
    BF_FREE char *heading =
        bf_format("host|state|boxes|CPUs reserved|memory reserved|used|fetched|%snote",
                  has_gpus ? "GPUs reserved|" : "");
    bf_table_heading(&table, heading);
    cJSON_ArrayForEach(host, hosts) {
        const char *note = bf_json_text(host, "note");
        bf_table_cell(&table, "%s", bf_json_text(host, "name"));
        bf_table_cell(&table, "%s", bf_json_text(host, "state"));
        bf_table_cell(&table, "%.0f", bf_json_number(host, "boxes", 0));
        bf_table_cell(&table, "%.4g of %.4g", bf_json_number(host, "cpus_reserved", 0),
                      bf_json_number(host, "cpus", 0));
        bf_table_cell(&table, "%s of %s", size_at(host, "memory_reserved_bytes").text,
                      size_at(host, "memory_bytes").text);
        bf_table_cell(&table, "%s", size_at(host, "memory_used_bytes").text);
        bf_table_cell(&table, "%s", size_at(host, "blob_bytes_fetched").text);
        if (has_gpus)
            add_gpus_cell(&table, host);
        bf_table_cell(&table, "%s", note != NULL ? note : "");
    }
    bf_table_print(&table, stdout);
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    /* This machine's budget is known only once its worker has been started. */
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_RUNS, err);
    BF_JSON *reply = client != NULL ? bf_client_get(client, err, "/v1/hosts") : NULL;
    if (reply == NULL)
        return -1;
    const cJSON *hosts = bf_json_get(reply, "hosts");
    if (bf_cli_wants_json(arguments))
        bf_cli_print_json(reply);
    else if (cJSON_GetArraySize(hosts) > 0)
        print_hosts(hosts);
    else
        bf_log(BF_INFO, "No host has joined yet. On each, run `boxfleet worker`.");
    if (!bf_cli_wants_json(arguments) && bf_json_text(reply, "trouble") != NULL) {
        BF_FREE char *trouble = bf_text_line(bf_json_text(reply, "trouble"));
        (void)printf("\nWarning: %s.\n", trouble);
    }
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_hosts = {
    .name = "hosts",
    .topic = BF_TOPIC_FLEET,
    .usage = "",
    .summary = "list the hosts, with their capacity and usage",
    .examples = "boxfleet hosts\n"
                "boxfleet hosts --scheduler https://head:7878 --token-file client.token --json",
    .run = run,
};
