/* How a worker tells a box's init which addresses the open network leaves out. */
#pragma once

/* In the container's environment: rules with spaces between them, of which the first that matches a
 * new connection decides. One that matches none is let out.
 *
 * A rule is + to open or - to close, an IPv6 address with IPv4 mapped into it, the length of its
 * prefix, and a port or 0 for any, as in "+::ffff:10.1.2.3/128/8000". */
#define BF_FIREWALL_VARIABLE "BOXFLEET_FIREWALL"
/* The init needs these for the rules. Before it starts anything, it gives up NET_ADMIN and NET_RAW
 * for good. */
#define BF_FIREWALL_CAPABILITIES "NET_ADMIN SETPCAP"
/* The init's exit code if it could not set the rules. */
#define BF_EXIT_NO_FIREWALL 78
#define BF_NO_FIREWALL_WORDS                                                                       \
    "could not set its firewall, which needs nftables in its kernel; load nf_tables, or turn the " \
    "firewall off with BOXFLEET_WORKER_NO_FIREWALL=1"
/* The init's command "firewall" makes this folder once the rules are set. */
#define BF_FIREWALL_READY "/ready"
