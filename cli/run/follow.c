#include "cli/run/follow.h"

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client/runs.h"
#include "cli/run/progress.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

/* The least time between two readings, so that a watched run is no slower. */
/* Each look costs the scheduler a read of its database, so they thin out as a run goes on. */
enum { SHORTEST_REST_MS = 20, LONGEST_REST_MS = 500, AGE_FOR_EACH_REST = 25 };

static struct bf_client *interruptible;
static volatile sig_atomic_t interrupts;

static void on_interrupt(int number)
{
    if (++interrupts > 2) {
        (void)signal(number, SIG_DFL);
        (void)raise(number);
    }
    bf_client_interrupt(interruptible);
}

struct follower {
    struct bf_client *client;
    const char *run;
    bool owns; /* it started the run, and may stop it or take it up again */
    struct bf_run_progress progress;
    int64_t seq;
    int interrupts_obeyed;
};

static int obey_interrupts(struct follower *follower, struct bf_err *err)
{
    int asked = interrupts;
    if (asked == follower->interrupts_obeyed)
        return 0;
    if (bf_runs_post(follower->client, follower->run, asked == 1 ? "/hold" : "/cancel", NULL, NULL,
                     err) < 0)
        return -1;
    follower->interrupts_obeyed = asked;
    bf_run_progress_clear(&follower->progress);
    bf_log(BF_INFO, asked == 1 ? "\n"
                                 "No more trials will start; waiting for the running trials. Press "
                                 "Ctrl-C again to cancel them."
                               : "\nCancelling the running trials.");
    return 0;
}

/* The manifest is read only now, since `resume` may have added the arm. */
static int warn_of_no_tools(struct follower *follower, struct bf_err *err)
{
    if (follower->progress.silent_arms.count == 0)
        return 0;
    BF_MANIFEST manifest = {0};
    if (bf_runs_manifest(follower->client, follower->run, &manifest, err) < 0)
        return -1;
    bf_run_progress_warn_of_no_tools(&follower->progress, &manifest);
    return 0;
}

/* Returns 1 once the run has ended, 0 while it runs, or -1. */
static int follow_a_while(struct follower *follower, struct bf_err *err)
{
    if (obey_interrupts(follower, err) < 0)
        return -1;
    BF_JSON *status = bf_runs_status_after(follower->client, follower->run, follower->seq, 1, err);
    if (status == NULL)
        return -1;
    if (follower->owns && interrupts == 0 &&
        bf_same(bf_json_text(status, "reason"), "interrupted")) {
        bf_run_progress_clear(&follower->progress);
        bf_log(BF_INFO, "The scheduler was restarted; continuing.");
        return bf_runs_resume(follower->client, follower->run, err);
    }
    int64_t seq = bf_json_integer(status, "seq", 0);
    if (seq != follower->seq &&
        bf_runs_trials_after(follower->client, follower->run, follower->seq, bf_run_progress_see,
                             &follower->progress, err) < 0)
        return -1;
    follower->seq = seq;
    if (warn_of_no_tools(follower, err) < 0)
        return -1;
    bf_run_progress_show(&follower->progress, status);
    return !bf_same(bf_json_text(status, "state"), "running");
}

static int64_t rest_ms(int64_t age_ms)
{
    int64_t rest = SHORTEST_REST_MS + age_ms / AGE_FOR_EACH_REST;
    return rest < LONGEST_REST_MS ? rest : LONGEST_REST_MS;
}

static int follow(struct follower follower, struct bf_err *err)
{
    int ended = 0;
    int64_t began_at = bf_monotonic_ms();
    while (ended == 0 || (ended < 0 && err->code == EINTR)) {
        int64_t next = bf_monotonic_ms() + rest_ms(bf_monotonic_ms() - began_at);
        ended = follow_a_while(&follower, err);
        int64_t rest = next - bf_monotonic_ms();
        if (ended == 0 && rest > 0)
            (void)usleep((useconds_t)rest * 1000);
    }
    bf_run_progress_free(&follower.progress);
    return ended < 0 ? -1 : 0;
}

int bf_runs_follow(struct bf_client *client, const char *run, struct bf_err *err)
{
    struct sigaction before;
    interruptible = client;
    interrupts = 0;
    (void)sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, &before);
    int status = follow((struct follower){.client = client, .run = run, .owns = true}, err);
    (void)sigaction(SIGINT, &before, NULL);
    return status;
}

int bf_runs_watch(struct bf_client *client, const char *run, struct bf_err *err)
{
    return follow((struct follower){.client = client, .run = run}, err);
}
