#include "base/log.h"
#include "base/table.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client/client.h"
#include "cli/command.h"

#include <stdio.h>

static const struct bf_option options[] = {
    {.name = "read-only", .help = "with add: the user can read shared runs, and nothing else"},
    {.name = "max-boxes",
     .value = "N",
     .help = "with add or cap: the most boxes that the user may run at once, or none for no limit"},
    {.name = "max-storage",
     .value = "SIZE",
     .help = "with add or cap: the user's storage quota, or none for no limit"},
    {0},
};

static int read_caps(const struct bf_arguments *arguments, cJSON *body, struct bf_err *err)
{
    const char *boxes = bf_arguments_value(arguments, "max-boxes");
    const char *storage = bf_arguments_value(arguments, "max-storage");
    int64_t count = 0, bytes = 0;
    if (boxes != NULL && !bf_same(boxes, "none") &&
        bf_parse_integer(boxes, 1, INT32_MAX, &count, err) < 0)
        return bf_wrap(err, "--max-boxes");
    if (storage != NULL && !bf_same(storage, "none")) {
        if (bf_parse_size(storage, &bytes, err) < 0)
            return bf_wrap(err, "--max-storage");
        if (bytes == 0)
            return bf_fail(err, BF_EINPUT, "--max-storage must be above 0, or none");
    }
    if (boxes != NULL)
        bf_json_set_number(body, "max_boxes", (double)count);
    if (storage != NULL)
        bf_json_set_number(body, "max_stored_bytes", (double)bytes);
    return 0;
}

static void print_users(const cJSON *users)
{
    BF_TABLE table = {.align = "llrr"};
    bf_table_heading(&table, "user|rights|max boxes|max storage");
    const cJSON *user;
    cJSON_ArrayForEach(user, users) {
        int64_t boxes = bf_json_integer(user, "max_boxes", 0);
        int64_t bytes = bf_json_integer(user, "max_stored_bytes", 0);
        BF_FREE char *count = bf_format("%lld", (long long)boxes);
        bf_table_cell(&table, "%s", bf_json_text(user, "name"));
        bf_table_cell(&table, "%s", bf_json_flag(user, "read_only") ? "read" : "read and run");
        bf_table_cell(&table, "%s", boxes > 0 ? count : "none");
        bf_table_cell(&table, "%s", bytes > 0 ? bf_show_size(bytes).text : "none");
    }
    if (cJSON_GetArraySize(users) > 0)
        bf_table_print(&table, stdout);
    else
        bf_log(BF_INFO, "There are no users yet; `boxfleet token add NAME` makes one.");
}

static const struct token_action {
    const char *word;
    const char *method;
    const char *path; /* if it ends in a slash, the name follows */
    size_t words;
    bool takes_caps;
    const char *said;
} actions[] = {
    {"add", "POST", "/v1/users", 2, true,
     "Give this token to the user. The scheduler keeps only its hash, so it is shown only once."},
    {"ls", "GET", "/v1/users", 1, false, NULL},
    {"cap", "POST", "/v1/users/", 2, true, "The caps are set. Running boxes are not affected."},
    {"rm", "DELETE", "/v1/users/", 2, false,
     "The token no longer works. The user's runs are kept, and running ones continue."},
    {"replace", "POST", "/v1/tokens/", 2, false, "The old token no longer works."},
};

static const struct token_action *choose_action(const struct bf_strings *words, struct bf_err *err)
{
    for (size_t i = 0; i < BF_COUNT(actions); i++)
        if (bf_same(words->items[0], actions[i].word) && words->count == actions[i].words)
            return &actions[i];
    bf_err_set(err, BF_EINPUT,
               "use `token add NAME`, `token ls`, `token cap NAME`, `token rm NAME`, or `token "
               "replace` with NAME, client or worker");
    return NULL;
}

static int fill_body(const struct bf_arguments *arguments, const struct token_action *action,
                     cJSON *body, struct bf_err *err)
{
    bool adds = bf_same(action->word, "add");
    if (read_caps(arguments, body, err) < 0)
        return -1;
    if (!action->takes_caps && body->child != NULL)
        return bf_fail(err, BF_EINPUT, "caps go with `token add` or `token cap`");
    if (!adds && bf_arguments_has(arguments, "read-only"))
        return bf_fail(err, BF_EINPUT, "--read-only goes with `token add`");
    if (bf_same(action->word, "cap") && body->child == NULL)
        return bf_fail(err, BF_EINPUT, "give --max-boxes N, --max-storage SIZE or both");
    if (adds) {
        bf_json_set_text(body, "name", arguments->words.items[1]);
        bf_json_set_flag(body, "read_only", bf_arguments_has(arguments, "read-only"));
    }
    return 0;
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const struct token_action *action = choose_action(&arguments->words, err);
    BF_JSON *body = cJSON_CreateObject();
    if (action == NULL || fill_body(arguments, action, body, err) < 0)
        return -1;
    BF_FREE char *name =
        bf_url_escape(bf_ends_with(action->path, "/") ? arguments->words.items[1] : "");
    BF_FREE char *path = bf_format("%s%s", action->path, name);
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    BF_JSON *reply = NULL;
    if (client == NULL || bf_client_call(client, action->method, path,
                                         action->takes_caps ? body : NULL, &reply, err) < 0)
        return -1;
    if (action->said != NULL)
        bf_log(BF_INFO, "%s", action->said);
    if (bf_cli_wants_json(arguments))
        bf_cli_print_json(reply);
    else if (bf_json_text(reply, "token") != NULL)
        (void)puts(bf_json_text(reply, "token"));
    else if (bf_json_get(reply, "users") != NULL)
        print_users(bf_json_get(reply, "users"));
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_token = {
    .name = "token",
    .topic = BF_TOPIC_FLEET,
    .usage = "add NAME [--read-only] [--max-boxes N] [--max-storage SIZE]\n"
             "ls\n"
             "cap NAME [--max-boxes N] [--max-storage SIZE]\n"
             "rm NAME\n"
             "replace NAME|client|worker",
    .summary = "add, list, cap and remove a fleet's users, and replace tokens",
    .details = "This needs the administrator's client.token. A new client or worker token is also\n"
               "written into the scheduler's state folder. Workers keep their boxes meanwhile;\n"
               "give each the new token within its lease.",
    .examples = "boxfleet token add alice --max-boxes 40 > alice.token\n"
                "boxfleet token cap alice --max-boxes none --max-storage 200g\n"
                "boxfleet token replace worker > worker.token",
    .options = {options},
    .min_words = 1,
    .max_words = 2,
    .run = run,
};
