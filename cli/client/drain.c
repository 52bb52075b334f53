#include "cli/client/drain.h"

#include "base/log.h"
#include "cli/client/client.h"

int bf_cli_set_drain(const struct bf_arguments *arguments, bool drain, struct bf_err *err)
{
    const char *host = arguments->words.items[0];
    BF_FREE char *name = bf_url_escape(host);
    BF_FREE char *path = bf_format("/v1/hosts/%s/%s", name, drain ? "drain" : "undrain");
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    if (client == NULL || bf_client_call(client, "POST", path, NULL, NULL, err) < 0)
        return -1;
    bf_log(BF_INFO, "%s %s", host,
           drain ? "takes no new jobs; its running jobs will finish" : "takes jobs again");
    if (bf_cli_wants_json(arguments)) {
        BF_JSON *json = cJSON_CreateObject();
        bf_json_set_text(json, "host", host);
        bf_json_set_flag(json, "draining", drain);
        bf_cli_print_json(json);
    }
    return BF_EXIT_DONE;
}
