#include "cli/client/keys.h"

#include "base/log.h"
#include "base/text.h"
#include "proto/owner.h"

#include <string.h>

static struct bf_owner owner_of(const struct bf_client *client, const struct bf_manifest *run)
{
    BF_FREE char *id = bf_stored_id(bf_client_user(client), run->name);
    return bf_owner_of(id);
}

int bf_keys_check_may_change(const struct bf_client *client, const struct bf_manifest *run,
                             struct bf_err *err)
{
    BF_FREE char *id = bf_stored_id(bf_client_user(client), run->name);
    if (bf_may_change(bf_client_user(client), id))
        return 0;
    return bf_fail(err, BF_EDENIED,
                   "%s belongs to %s; only its owner or the administrator can change it, but "
                   "`boxfleet rerun` starts a run like it",
                   run->name, bf_owner_of(id).name);
}

bool bf_keys_may_go_to(const struct bf_client *client, const struct bf_manifest *run)
{
    return bf_client_lends_keys(client) ||
           (run->imported == NULL && bf_same(owner_of(client, run).name, bf_client_user(client)));
}

static bool is_address(const char *name)
{
    return bf_same(name, BF_SECRET_PROXIES) || bf_starts_with(name, BF_SECRET_INDEX);
}

static bool is_login(const cJSON *secret)
{
    return bf_starts_with(secret->string, BF_SECRET_REGISTRY) ||
           (is_address(secret->string) && strchr(secret->valuestring, '@') != NULL);
}

cJSON *bf_keys_screen(const struct bf_client *client, const struct bf_manifest *run, cJSON *secrets,
                      struct bf_err *err)
{
    if (secrets == NULL || bf_keys_may_go_to(client, run))
        return secrets;
    BF_JSON *gathered = secrets;
    BF_JSON *harmless = cJSON_CreateObject();
    BF_STRINGS keys = {0};
    bool has_login = false;
    const cJSON *secret;
    cJSON_ArrayForEach(secret, gathered) {
        if (is_login(secret))
            has_login = true;
        else if (is_address(secret->string))
            bf_json_set_text(harmless, secret->string, secret->valuestring);
        else if (!bf_same(secret->string, BF_SECRET_BUILD_LOGIN))
            bf_strings_add(&keys, secret->string);
    }
    if (keys.count > 0) {
        bf_strings_sort(&keys);
        BF_FREE char *names = bf_strings_join(&keys, ", ");
        bf_err_set(err, BF_EINPUT,
                   "%s needs %.300s, and %s chose which servers receive keys in that run; to send "
                   "your keys there, add --lend-keys",
                   run->name, names,
                   run->imported != NULL ? "the archive's author" : owner_of(client, run).name);
        return NULL;
    }
    if (has_login)
        bf_log(BF_INFO,
               "Somebody else set up %s, so your logins to registries, proxies and package indexes "
               "are not sent; if it needs them, add --lend-keys",
               run->name);
    return BF_TAKE(harmless);
}

cJSON *bf_keys_screen_change(const struct bf_client *client, const struct bf_manifest *run,
                             cJSON *secrets, struct bf_err *err)
{
    BF_JSON *screened = bf_keys_screen(client, run, secrets, err);
    if (screened == NULL || bf_keys_may_go_to(client, run))
        return BF_TAKE(screened);
    return cJSON_CreateObject();
}
