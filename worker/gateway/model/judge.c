/* A judge's route. Code of the agent's that the verifier runs has the stand-in too, and may name
 * any model, so a check proves little until it asks a model that the route has served. */
#include "worker/gateway/model/call.h"

#include "base/text.h"

#include <string.h>

#define DEPLOYMENTS "/openai/deployments/"
#define MAX_KNOWN_MODELS 256 /* some servers answer to any name */

/* A process that the agent left may share the verifier's loopback, but not its variables. */
bool bf_judge_admits(const struct bf_port *port, const struct bf_request *request)
{
    if (port->judge_key == NULL)
        return false;
    BF_FREE char *bearer = bf_format("Bearer %s", port->judge_key);
    const char *headers[] = {"authorization", "x-api-key", "x-goog-api-key",
                             port->route.key_header};
    for (size_t i = 0; i < BF_COUNT(headers) && headers[i] != NULL; i++) {
        const char *value = bf_request_header(request, headers[i]);
        if (bf_same(value, bearer) || bf_same(value, port->judge_key))
            return true;
    }
    return false;
}

/* Clients put their provider's own prefix, such as Azure's /openai/v1, before the API's path. */
void bf_judge_read_path(struct bf_model_call *call)
{
    const char *path = bf_request_path(call->request);
    for (const char *rest = path; rest != NULL && *rest != '\0' && call->path == NULL;
         rest = strchr(rest + 1, '/'))
        call->path = bf_api_path_find(rest, &call->reply.dialect);
    /* Only the body goes on, so the body must name the same deployment. */
    const char *deployment = strstr(path, DEPLOYMENTS);
    if (deployment != NULL) {
        deployment += strlen(DEPLOYMENTS);
        call->policy.model = bf_strndup(deployment, strcspn(deployment, "/"));
    }
}

void bf_judge_note_served(const struct bf_model_call *call)
{
    bf_replace(&call->port->served_models[call->reply.dialect->api], call->policy.model);
    struct bf_strings *known = bf_ticket_known_models(&call->ticket);
    if (known->count < MAX_KNOWN_MODELS && !bf_strings_has(known, call->policy.model))
        bf_strings_add(known, call->policy.model);
}

const char *bf_check_model(const struct bf_model_call *call)
{
    const char *served = call->port->served_models[call->reply.dialect->api];
    return served != NULL ? served : call->policy.model;
}

bool bf_check_shows_outage(const struct bf_model_call *call)
{
    return call->port->route.judge_secret == NULL ||
           call->port->served_models[call->reply.dialect->api] != NULL ||
           bf_strings_has(bf_ticket_known_models(&call->ticket), call->policy.model);
}

bool bf_check_was_steered(const struct bf_model_call *call, const struct bf_api_error *error)
{
    if (call->port->route.judge_secret == NULL || error->blame == BF_BLAME_ACCOUNT ||
        call->port->served_models[call->reply.dialect->api] != NULL)
        return false;
    /* A proxy such as LiteLLM also answers 401 for a model that the key may not use. */
    bool about_key = error->status == 401 || strcasestr(error->message, "api key") != NULL;
    return !about_key || strstr(error->message, call->policy.model) != NULL;
}
