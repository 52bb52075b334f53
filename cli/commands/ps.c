#include "base/log.h"
#include "base/table.h"
#include "cli/box/running.h"
#include "cli/command.h"

static void print_boxes(const cJSON *boxes)
{
    static const char *const keys[] = {"id", "kind", "host", "about"};
    BF_TABLE table = {.align = "llll"};
    bf_table_heading(&table, "box|kind|host|about");
    const cJSON *box;
    cJSON_ArrayForEach(box, boxes) {
        for (size_t i = 0; i < BF_COUNT(keys); i++) {
            const char *text = bf_json_text(box, keys[i]);
            bf_table_cell(&table, "%s", text != NULL ? text : "");
        }
    }
    bf_table_print(&table, stdout);
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    cJSON *boxes = client != NULL ? bf_running_boxes(client, err) : NULL;
    if (boxes == NULL)
        return -1;
    BF_JSON *document = cJSON_CreateObject();
    bf_json_set(document, "boxes", boxes);
    if (bf_cli_wants_json(arguments))
        bf_cli_print_json(document);
    else if (cJSON_GetArraySize(boxes) > 0)
        print_boxes(boxes);
    else
        bf_log(BF_INFO, "No box is running");
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_ps = {
    .name = "ps",
    .topic = BF_TOPIC_BOXES,
    .usage = "",
    .summary = "list the running boxes: live boxes, trials and `boxfleet box` sessions",
    .examples = "boxfleet ps\n"
                "boxfleet ps --json",
    .run = run,
};
