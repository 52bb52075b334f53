#include "base/units.h"
#include "cli/command.h"
#include "cli/daemon/daemon.h"

static const struct bf_option options[] = {
    {.name = "listen",
     .value = "HOST:PORT",
     .help = "the address to listen on, for workers and clients"},
    {.name = "lease",
     .value = "TIME",
     .help = "how long an unresponsive host keeps its jobs (default: 60s)"},
    {.name = "tls-cert", .value = "FILE", .help = "your own certificate, with its chain, as PEM"},
    {.name = "tls-key", .value = "FILE", .help = "the certificate's private key, as PEM"},
    {.name = "local", .help = "run as the local scheduler (other commands do this for you)"},
    {0},
};

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    BF_FREE char *home = bf_cli_home(arguments);
    struct bf_daemon_options daemon = {.home = home,
                                       .listen = bf_arguments_value(arguments, "listen"),
                                       .cert_file = bf_arguments_value(arguments, "tls-cert"),
                                       .key_file = bf_arguments_value(arguments, "tls-key")};
    if ((daemon.listen == NULL) != bf_arguments_has(arguments, "local"))
        return bf_fail(err, BF_EINPUT,
                       "say where to listen, as in --listen 0.0.0.0:7878. On one machine you need "
                       "no scheduler: commands start their own");
    if ((daemon.cert_file == NULL) != (daemon.key_file == NULL))
        return bf_fail(err, BF_EINPUT, "--tls-cert and --tls-key go together");
    const char *lease = bf_arguments_value(arguments, "lease");
    if (lease != NULL && bf_parse_duration(lease, &daemon.lease_seconds, err) < 0)
        return bf_wrap(err, "--lease");
    if (lease != NULL && daemon.lease_seconds < 1)
        return bf_fail(err, BF_EINPUT, "--lease must be at least 1s");
    return bf_daemon_run(&daemon, err);
}

const struct bf_command bf_command_scheduler = {
    .name = "scheduler",
    .topic = BF_TOPIC_FLEET,
    .usage = "--listen HOST:PORT [--lease TIME] [--tls-cert FILE --tls-key FILE]",
    .summary = "run the scheduler of a fleet",
    .details =
        "On first start, the scheduler writes client.token and worker.token into its state "
        "folder.\n"
        "It serves HTTP on loopback, and HTTPS on any other address. Without --tls-cert it uses a\n"
        "self-signed certificate, which the tokens pin. Workers keep running while it is down.",
    .examples = "boxfleet scheduler --listen 0.0.0.0:7878\n"
                "boxfleet scheduler --listen 0.0.0.0:443 --tls-cert chain.pem --tls-key key.pem",
    .options = {options},
    .no_json = true,
    .run = run,
};
