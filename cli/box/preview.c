#include "cli/box/preview.h"

#include "base/log.h"
#include "base/table.h"
#include "project/snapshot.h"

static void print_omissions(const struct bf_omissions *omissions, bool as_json)
{
    BF_JSON *document = cJSON_CreateObject();
    cJSON *list = bf_json_set(document, "left_out", cJSON_CreateArray());
    BF_TABLE table = {.align = "ll"};
    bf_table_heading(&table, "left out|why");
    for (size_t i = 0; i < omissions->count; i++) {
        const struct bf_omitted *omitted = &omissions->items[i];
        BF_FREE char *path = bf_format("%s%s", omitted->path, omitted->is_folder ? "/" : "");
        BF_FREE char *reason = bf_omitted_reason(omitted);
        cJSON *item = cJSON_CreateObject();
        bf_json_set_text(item, "path", path);
        bf_json_set_text(item, "why", reason);
        cJSON_AddItemToArray(list, item);
        bf_table_cell(&table, "%s", path);
        bf_table_cell(&table, "%s", reason);
    }
    if (as_json)
        bf_cli_print_json(document);
    else if (omissions->count > 0)
        bf_table_print(&table, stdout);
    else
        bf_log(BF_INFO, "Nothing is left out of the copy");
}

int bf_box_preview(const struct bf_arguments *arguments, struct bf_err *err)
{
    if (arguments->words.count == 0)
        return bf_fail(err, BF_EINPUT,
                       "--dry-run lists what is left out of a folder's copy; name the folder");
    BF_FREE char *home = bf_cli_home(arguments);
    BF_STRINGS include = {0};
    BF_STRINGS exclude = {0};
    bf_arguments_values(arguments, "include", &include);
    bf_arguments_values(arguments, "exclude", &exclude);
    struct bf_snapshot_request request = {.folder = arguments->words.items[0],
                                          .home = home,
                                          .include = &include,
                                          .exclude = &exclude};
    BF_OMISSIONS omissions = {0};
    if (bf_snapshot_preview(&request, &omissions, err) < 0)
        return -1;
    print_omissions(&omissions, bf_cli_wants_json(arguments));
    return BF_EXIT_DONE;
}
