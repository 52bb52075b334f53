/* A running step's output as a plain streamed answer, since a browser cannot ask for an upgrade. */
#pragma once

#include "base/http_server.h"
#include "proto/token.h"

/* Answers a request that has the parameters {job} and {step}. A job that is not running gives an
 * empty answer: the page then asks for what the trial kept. Ends by itself if the browser leaves.
 */
void bf_log_relay_start(uv_loop_t *loop, const struct bf_address *scheduler,
                        struct bf_request *request);
