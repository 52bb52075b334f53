/* Which hosts and addresses an allow-list lets a box reach. No I/O. */
#pragma once

#include "proto/route.h"

#include <sys/socket.h>

/* Whether the list names the target, a name or an address with its port. Only then may it be
 * looked up, since a look-up carries data out too. */
bool bf_allows_target(const struct bf_strings *allow, const struct bf_allowed *target);
/* Whether such a target may be reached at this address: a public one, or one on the list. */
bool bf_allows_address(const struct bf_strings *allow, const struct sockaddr *address, int port);
