/* Relays connections from the box's loopback ports to the worker's gateway. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum relay_mode {
    RELAY_PASS,
    RELAY_HOLD, /* new connections wait for the worker */
    RELAY_REFUSE,
};

void relay_listen(uint16_t port);
/* One turn of the loop. Returns whether a connection is being held. */
bool relay_serve(enum relay_mode mode);
