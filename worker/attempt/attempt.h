/* One attempt, from its order to its acknowledged result, as a state machine with no I/O and no
 * clock. Its owner hands it events, and then takes its actions and carries them out in order:
 * worker/runner does so for real, and tests/sim_attempt on fakes.
 *
 * attempt.c has the table of states. An event only notes what has happened; the present state's row
 * then says which state is next, and entering that one gives its action.
 *
 * What the box did is part of the result. What the host, the engine or the provider did is the
 * result's fault. The first fault stands, and only a fault earns another attempt. */
#pragma once

#include "proto/stream.h"
#include "proto/template.h"
#include "worker/admit/admit.h"
#include "worker/gateway/gateway.h"
#include "worker/sandbox/sandbox.h"

/* In the order of an attempt's life. Those from WAITING to LOGGING repeat for each step. */
enum bf_attempt_state {
    BF_ATTEMPT_NEW,
    BF_ATTEMPT_ACCEPTING,
    BF_ATTEMPT_FETCHING,
    BF_ATTEMPT_CREATING,
    BF_ATTEMPT_SALVAGING, /* a client's own box has died, and is made anew around its files */
    BF_ATTEMPT_LINKING,   /* the init has yet to connect */

    BF_ATTEMPT_WAITING, /* for the step's secrets, network and turn */
    BF_ATTEMPT_BOOTING,
    BF_ATTEMPT_ATTACHING, /* the step's client has yet to come */
    BF_ATTEMPT_SAVING,
    BF_ATTEMPT_WATCHING,
    BF_ATTEMPT_MOVING,
    BF_ATTEMPT_STARTING, /* sidecars */
    BF_ATTEMPT_RUNNING,
    BF_ATTEMPT_RESTING,  /* between a command's tries */
    BF_ATTEMPT_CHECKING, /* what the step has done to the disk */
    BF_ATTEMPT_CLEARING,
    BF_ATTEMPT_LOGGING,

    BF_ATTEMPT_FINISHING,
    BF_ATTEMPT_WITHHOLDING, /* its result, until it has the secrets to blank and no signal came */
    BF_ATTEMPT_LIVE,        /* clients use the box */
    BF_ATTEMPT_CLOSING,
    BF_ATTEMPT_STORING,
    BF_ATTEMPT_DELIVERING,
    BF_ATTEMPT_POSTPONED, /* between tries to deliver */
    BF_ATTEMPT_REPORTING, /* until the scheduler acknowledges its result or refusal */
    BF_ATTEMPT_LEAVING,   /* until nothing is under way for it */
    BF_ATTEMPT_GONE,
    BF_ATTEMPT_STATES
};

enum bf_action_kind {
    BF_DO_NOTHING,
    /* Each of these is answered with BF_ON_DONE, unless BF_DO_DROP cuts it short. */
    BF_DO_MAKE_FOLDER,
    BF_DO_FETCH,    /* the image and the blobs; or, for an errand, its answer */
    BF_DO_CREATE,   /* save the checkpoint and the record, and start the sandbox */
    BF_DO_RECREATE, /* remove the sandbox, and start another on the same folder */
    BF_DO_SET_NETWORK,
    BF_DO_SAVE, /* the checkpoint as it is now. Saves reach the disk in order */
    BF_DO_START_ENTRYPOINT,
    BF_DO_WATCH,      /* note the state of the working directory */
    BF_DO_MOVE_FILES, /* a put or a collect */
    BF_DO_RUN,        /* start the command, or pick it up if it has started */
    BF_DO_KILL_LEFTOVERS,
    BF_DO_STORE_LOG,
    BF_DO_DELETE_LOG, /* before the next try */
    BF_DO_MEASURE,    /* what the box has written */
    BF_DO_INSPECT,    /* one container */
    BF_DO_CLOSE,      /* take a last reading, end the sidecars' programs, and close the session */
    BF_DO_STORE,      /* blank the result, and write it down unless it is a refusal */
    BF_DO_REMOVE,
    BF_DO_DELIVER, /* the outputs, to the scheduler */
    BF_DO_SYNC,    /* make the result outlast a power cut */

    /* These have no answer. */
    BF_DO_CONNECT,       /* open the link and the session, and take a first reading */
    BF_DO_OPEN_ROUTES,   /* the step's, and close the others; with no step, close all */
    BF_DO_RUN_SIDECAR,   /* as BF_DO_RUN, for its program; BF_ON_SIDECAR_ENDED may follow */
    BF_DO_CHECK_SIDECAR, /* its health, once, in place of any earlier check; BF_ON_SIDECAR_CHECKED
                          */
    BF_DO_GIVE_TURNS,    /* to all attempts that admission has one for */
    BF_DO_RELEASE_REPLIES,
    BF_DO_HEARTBEAT,
    BF_DO_KILL, /* the command that runs */
    BF_DO_DROP, /* stop fetching, or working on the step; its command is killed */
    BF_DO_DOUBT_ENGINE,
    BF_DO_NOTIFY, /* there may be a report, other room, or nothing left to do */
    BF_DO_LOG,
    BF_DO_DISCARD, /* its folder, and then the attempt itself. This is the last */
    BF_ACTION_KINDS
};

struct bf_action {
    enum bf_action_kind kind;
    const struct bf_step *step;
    size_t container; /* 0 for the main one, and sidecars from 1 */
    /* A command's id; for KILL and DROP, its bf_step_end; for HEARTBEAT, the milliseconds that the
     * box has lost; for LOG, a bf_level. */
    int64_t number;
    bool flag;  /* SET_NETWORK: open it. HEARTBEAT: another follows in BF_HEARTBEAT_MS */
    char *text; /* LOG; the taker frees it */
};

enum {
    BF_HEARTBEAT_MS = 1000,
    BF_ENTRYPOINT_ID = 1, /* it is a box's first command, so its id needs no saving */
};

enum bf_attempt_event_kind {
    /* One of these, BF_ON_REFUSE or BF_ON_FAULT comes first. */
    BF_ON_ORDER,   /* err if its template cannot be followed */
    BF_ON_ADOPT,   /* an earlier process made its sandbox; err if it cannot be taken over */
    BF_ON_RESTORE, /* an earlier process stored its result */

    BF_ON_DONE,
    BF_ON_TIMER,   /* at bf_attempt_wake_at */
    BF_ON_TICK,    /* several times a second */
    BF_ON_READING, /* counters, or NULL if they are gone; flag: it has used no CPU since the last */
    BF_ON_FAULT,   /* fault, text */
    BF_ON_RECLAIM, /* text; its host is being taken away */
    BF_ON_TURN,

    /* From the scheduler. */
    BF_ON_REFUSE, /* text; only until it has begun */
    BF_ON_SECRETS,
    BF_ON_ACKNOWLEDGED, /* number: of a request */

    /* From the link. */
    BF_ON_LINKED, /* number: the init's boot */
    BF_ON_UNLINKED,
    BF_ON_SILENCE,
    BF_ON_SIDECAR_ENDED,   /* end or err; text: its last lines */
    BF_ON_SIDECAR_CHECKED, /* the same, and number */

    /* From the gateway, as in struct bf_session_events. */
    BF_ON_MODEL_WAIT,    /* wait; flag: a new call */
    BF_ON_PROVIDER_WAIT, /* flag */
    BF_ON_OVER_BUDGET,
    BF_ON_NEWS, /* that the scheduler should hear soon */

    /* From clients. */
    BF_ON_STREAMS, /* number: how many are open, now that one has opened or closed */
    BF_ON_ATTACH,  /* flag: the client of the `attach` step came, and did not leave */
    BF_ON_PAUSE,   /* flag */
    BF_ON_REQUEST, /* for the `on_request` steps; text: its key, number: the OOM kills so far */
    BF_ON_USE,     /* one changes the box; number: its command's id, or 0 */
};

/* What came of a put or a collect, or of storing a log. An output with no blob is none. */
struct bf_moved {
    struct bf_output output;
    struct bf_output patch;
    const cJSON *texts;
    const char *detail;
    const char *past_limit;
};

/* All that it points to is borrowed for the call. */
struct bf_attempt_event {
    enum bf_attempt_event_kind kind;
    size_t container; /* as in an action: of a reading, an inspection, or news from a link */
    const struct bf_err *err;
    int64_t number;
    bool flag;
    const char *text;
    enum bf_fault_kind fault;
    enum bf_model_wait wait;
    const struct bf_cgroup *cgroup; /* with the counters */
    const struct bf_counters *counters;
    struct bf_result *result; /* RESTORE, and when STORE is done; its contents are taken */

    /* DONE: which action, and unless it failed, what came of it. A failed CREATE sets `flag` if it
     * made nothing, for want of what had been fetched. */
    enum bf_action_kind action;
    struct bf_moved moved;
    struct bf_sandbox_state sandbox;  /* INSPECT; and for MEASURE, written_bytes in all */
    const struct bf_traffic *traffic; /* CLOSE and MOVE_FILES; NULL if it had no session */
    const struct bf_stream_end *end;  /* RUN, as are the next two, which the session tells */
    const char *broken_stream;
    bool gave_up_hold;
};

/* What has been seen of the whole machine. Times are monotonic, and 0 for never. */
struct bf_host_signs {
    int64_t oom_kill_at;   /* when the kernel last killed any process for memory */
    int64_t short_at;      /* when memory last was nearly gone */
    int64_t crowded_at;    /* when its CPUs last were all busy */
    int64_t full_at;       /* when a disk last was full */
    int64_t woke_at;       /* when this process last went on after standing still for long */
    int64_t free_bytes;    /* on the fuller of the state folder's disk and the engine's */
    int64_t written_bytes; /* every fall of the free space on those, added up */
    bool shares_signals; /* what stops the worker may reach its boxes' processes a moment sooner */
};

struct bf_sidecar_checkpoint {
    int64_t boot;
    int64_t command; /* the id of its program, until that has ended; otherwise 0 */
};

/* All that must outlast the worker. It is saved before the init is asked for what it records. */
struct bf_checkpoint {
    int64_t format; /* this and the token are the owner's */
    char *token;
    int64_t boot;
    int64_t last_command; /* the highest id so far */
    bool entrypoint_started;
    int64_t step; /* the index of the one under way, or next */
    bool step_begun;
    int64_t command;         /* its id, or 0 */
    int64_t failures;        /* of its tries, in a row */
    enum bf_step_end ending; /* not BF_END_EXITED once it was told to end */
    int64_t disk_allowed;    /* its limit, or more once a step has passed that; 0 for any */
    bool paused;
    bool finished;
    struct bf_strings requests; /* the key of each BF_ON_REQUEST whose steps the result has */
    struct bf_sidecar_checkpoint *sidecars;
    size_t sidecar_count;
    struct bf_result result;
};

extern const struct bf_shape bf_checkpoint_shape;

struct bf_link_watch {
    bool up;
    bool ever_up;
    bool seen_closing;   /* by this process */
    bool ended_by_oom;   /* the kernel had just killed for memory then */
    bool host_was_short; /* and the box's counters could no longer be read */
    bool engine_was_down;
    int64_t down_since;
    int64_t inspect_at; /* 0 for never */
    bool inspecting;
};

struct bf_use_watch {
    struct bf_counters last;
    struct bf_counters middle; /* these two trail it, the second by two seconds or more */
    struct bf_counters earlier;
    int64_t earlier_at;
    bool counted;  /* ever */
    bool readable; /* the last time that it was tried */
    int64_t read_at;
    int64_t active_at;
    int64_t peak;
    bool killed_for_host;
    struct bf_delay delay;
    double just_lost_seconds; /* between its last two readings */
    bool lacked_cpu;          /* and was evicted for that */
    int64_t credited_ms;      /* of the time that it lost, its clock has been put back by so much */
    int64_t heartbeat_at;
};

/* What this process knows of a sidecar. */
struct bf_sidecar_watch {
    struct bf_link_watch link;
    struct bf_use_watch use;
    bool launched;    /* its init has been asked for its program */
    int64_t began_at; /* that */
    int64_t check;    /* the id of the health check that runs, or 0 */
    int64_t failures; /* of its checks, in a row */
    bool gave_up;     /* on those */
    int64_t wait_ms;  /* before its latest restart */
    int64_t due_at;   /* its next check or restart; 0 for now */
};

/* The owner fills in the first group, and zeroes the rest. Anyone may read it. */
struct bf_attempt {
    const struct bf_order *order;
    const struct bf_template *template;
    struct bf_admission *admission;
    const struct bf_host_signs *host;
    const char *state_folder; /* for a message */
    double max_delay_seconds;
    bool has_entrypoint; /* to start; set it once the image is known */
    /* Each sidecar's health check, with all its times; likewise. A `probe` stands for none. */
    const struct bf_step *checks;
    bool blanks_secrets;             /* in its result; it matters only for BF_ON_ADOPT */
    struct bf_checkpoint checkpoint; /* as bf_record_init leaves it, or as it was last saved */

    enum bf_attempt_state state;
    int64_t now;
    struct bf_action *actions;
    size_t action_count;
    size_t actions_taken;
    int under_way[BF_ACTION_KINDS];

    struct bf_claim claim;
    bool admitted;
    bool adopted;
    bool may_have_run; /* a program: a step's, a sidecar's or the image's. A probe runs none */
    bool has_secrets;
    int fetches;
    int salvages;
    bool salvage_due;
    int64_t up_since;
    int64_t finished_at; /* when its last step ended; 0 if this process has not seen that */
    char *refusal;
    char *save_error; /* of the latest save, or NULL */

    /* Once its steps are cut short: how the one under way ends, and why. */
    char *aborted;
    enum bf_step_end abort_end;

    /* The step under way. */
    struct bf_step_result current;
    int64_t began_at;
    int64_t resume_at; /* while it rests or is postponed */
    int transfer_tries;
    bool relaying; /* the init passes the box's calls on */
    bool awaits_provider;
    enum { BF_NETWORK_UNKNOWN, BF_NETWORK_CLOSED, BF_NETWORK_OPEN } network;
    bool opening_network;

    struct {
        size_t streams;
        bool attached;
        int64_t leave_at;   /* when the box has been idle for too long; 0 for never */
        char *interruption; /* why the `attach` step was ended */
    } clients;

    struct bf_link_watch link; /* these two are the main container's */
    struct bf_use_watch use;
    struct bf_sidecar_watch *sidecars; /* in the template's order */

    struct {
        int64_t used;
        int64_t written_then; /* by the whole machine, when `used` was measured */
        int64_t measured_at;
        int64_t free_at_start;
        bool check_due; /* by a measure that starts after the step's end */
    } disk;

    struct {
        bool step_is_news; /* but worth a report only if the box lasts */
        int64_t news;
        int64_t news_sent;
        int64_t news_acknowledged;
        int64_t news_in; /* this and the next: the request that last carried such a report */
        int64_t result_in;
        bool acknowledged;
        int64_t stored_at;
        bool postponed;
        bool durable;
    } report;
};

void bf_attempt_free(struct bf_attempt *attempt);

/* `now` is monotonic milliseconds. An event that no longer matters is passed over. */
void bf_attempt_handle(struct bf_attempt *attempt, const struct bf_attempt_event *event,
                       int64_t now);
/* False if there is none. Carrying one out may hand it further events. */
bool bf_attempt_next_action(struct bf_attempt *attempt, struct bf_action *action);
/* When it next wants BF_ON_TIMER, or 0. */
int64_t bf_attempt_wake_at(const struct bf_attempt *attempt);
/* Whether it is worth a reading at this tick. */
bool bf_attempt_wants_reading(const struct bf_attempt *attempt, int64_t now);

/* What the init is to be told, whenever this has changed. */
struct bf_init_state {
    bool clock_stopped;
    bool frozen;
    bool relaying;
};

struct bf_init_state bf_attempt_init_state(const struct bf_attempt *attempt);

/* The number of the container that a step works in. */
size_t bf_step_container(const struct bf_template *template, const struct bf_step *step);
/* Whether it is too late for BF_ON_REFUSE. */
bool bf_attempt_has_begun(const struct bf_attempt *attempt);
/* Whether its box is in use. */
bool bf_attempt_is_up(const struct bf_attempt *attempt);
/* Whether it is to last for its time to live, and not only for its steps. */
bool bf_attempt_is_live(const struct bf_attempt *attempt);
/* The index of the `on_request` step that it waits at or has last passed; the number of steps if
 * its template has none. */
size_t bf_attempt_latest_wait(const struct bf_attempt *attempt);
/* Whether it would play steps for a new BF_ON_REQUEST. */
bool bf_attempt_can_play(const struct bf_attempt *attempt);
/* If not, a sandbox of its name is a stray. */
bool bf_attempt_owns_sandbox(const struct bf_attempt *attempt);
/* Whether the worker may exit: nothing is under way, and its result is safe on disk. */
bool bf_attempt_is_at_rest(const struct bf_attempt *attempt);

bool bf_attempt_has_report(const struct bf_attempt *attempt);
/* Fills in a zeroed report for the request of this number. */
void bf_attempt_report(struct bf_attempt *attempt, int64_t request, int64_t now,
                       struct bf_attempt_report *report);

/* For outputs that could not be blanked or delivered. The attempt then does not count. */
void bf_result_drop_outputs(struct bf_result *result, const char *why);
