/* The life of a box, all of which is in its folder and in the kernel. */
#include "worker/sandbox/direct/direct.h"

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "worker/sandbox/images/rootfs.h"
#include "worker/sandbox/images/upper.h"
#include "worker/sandbox/own_cgroup.h"
#include "worker/sandbox/usernet.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ID_DIGITS = 24, EXIT_KILLED = 128 + SIGKILL, LEAVE_MS = 10000, LOOK_AGAIN_MS = 5 };
enum { STARTS_TO_REAPING = 16 };

struct direct_box {
    char *worker;
    char *session;
    char *job;
    int64_t attempt;
    bool open_network;
    int64_t cgroup_version;
    struct bf_cgroup cgroup; /* the next worker's may lie elsewhere */
};

#define CGROUP_FIELD(member)                                                                       \
    {                                                                                              \
#member, BF_TEXT, .offset = offsetof(struct direct_box, cgroup.member)                     \
    }

static const struct bf_field box_fields[] = {
    BF_FIELD(direct_box, worker, BF_TEXT),
    BF_FIELD(direct_box, session, BF_TEXT),
    BF_FIELD(direct_box, job, BF_TEXT),
    BF_FIELD(direct_box, attempt, BF_INTEGER),
    BF_FIELD(direct_box, open_network, BF_FLAG),
    BF_FIELD(direct_box, cgroup_version, BF_INTEGER),
    CGROUP_FIELD(memory),
    CGROUP_FIELD(cpu),
    CGROUP_FIELD(throttling),
    CGROUP_FIELD(unified),
    CGROUP_FIELD(processes),
};
static const struct bf_shape box_shape = BF_SHAPE(direct_box, box_fields);

#define BOX BF_AUTO(free_box) struct direct_box

static void free_box(struct direct_box *box)
{
    bf_record_free(&box_shape, box);
}

static char *folder_of(const struct bf_engine *engine, const char *id)
{
    return bf_format("%s/boxes/%s", engine->settings.folder, id);
}

static bool is_our_child(const struct bf_engine *engine, const char *id)
{
    return bf_ends_with(id, bf_direct(engine)->process.hex);
}

/* No box outlasts a power cut, so a record that one has damaged stands for a box that is gone. */
static int read_box(const struct bf_engine *engine, const char *id, struct direct_box *box,
                    struct bf_err *err)
{
    BF_FREE char *path = bf_format("%s/boxes/%s/box.json", engine->settings.folder, id);
    BF_BUFFER text = {0};
    if (bf_file_read(path, BF_MIB, &text, err) < 0 && bf_is_file(path))
        return -1;
    if (bf_record_parse(&box_shape, bf_buffer_text(&text), box, err) < 0)
        return bf_fail(err, BF_EMISSING, "there is no container %.12s", id);
    box->cgroup.version = (int)box->cgroup_version;
    return 0;
}

static int create(const struct bf_direct_launch *launch, struct bf_rootfs *rootfs,
                  struct bf_err *err)
{
    const struct bf_engine_settings *settings = &launch->engine->settings;
    const struct bf_sandbox_spec *spec = launch->spec;
    struct direct_box box = {.worker = (char *)settings->worker,
                             .session = (char *)settings->session,
                             .job = (char *)spec->job,
                             .attempt = spec->attempt,
                             .open_network = spec->open_network,
                             .cgroup_version = launch->cgroup->version,
                             .cgroup = *launch->cgroup};
    BF_FREE char *text = bf_record_print(&box_shape, &box);
    BF_FREE char *record = bf_path_join(launch->folder, "box.json");
    BF_FREE char *hold = bf_path_join(launch->folder, "image");
    if (bf_make_folders(launch->folder, 0700, err) == 0 &&
        bf_rootfs_open(launch->engine, spec->main.image, hold, rootfs, err) == 0 &&
        bf_file_write(record, text, strlen(text), 0600, err) == 0)
        return 0;
    struct bf_err left_for_the_sweep;
    bf_remove_tree(launch->folder, &left_for_the_sweep);
    return -1;
}

static int set_network(struct bf_engine *engine, const char *id, bool open, struct bf_err *err)
{
    BF_FREE char *folder = folder_of(engine, id);
    BOX box = {0};
    if (read_box(engine, id, &box, err) < 0)
        return -1;
    if (!open)
        return bf_usernet_stop(folder, err);
    if (!box.open_network)
        return bf_fail(err, BF_ECONFLICT, "the box has no firewall, so it cannot join the network");
    pid_t init = bf_direct_init(engine, id, err);
    /* Beside the boxes, so that what stops the worker's service ends neither, or else both. */
    BF_CLOSE int cgroup = bf_own_cgroup_open_leaf(&bf_direct(engine)->cgroups);
    return init < 0 ? -1 : bf_usernet_start(folder, init, cgroup, err);
}

static int start(struct bf_engine *engine, const struct bf_sandbox_spec *spec, char **id,
                 struct bf_err *err)
{
    struct bf_direct *direct = engine->state;
    BF_FREE char *name = bf_format("%s%s", bf_random_hex(ID_DIGITS).hex, direct->process.hex);
    BF_FREE char *folder = folder_of(engine, name);
    BF_AUTO(bf_cgroup_free) struct bf_cgroup cgroup = {0};
    if (direct->cgroups.version != 0)
        cgroup = bf_own_cgroup_inside(&direct->cgroups, name);
    const struct bf_direct_launch launch = {engine, spec, name, folder, &cgroup};
    BF_ROOTFS rootfs = {0};
    if (bf_direct_check_user(engine, spec->main.other_user, err) < 0 ||
        create(&launch, &rootfs, err) < 0)
        return -1;
    *id = bf_strdup(name);
    if (++direct->starts % STARTS_TO_REAPING == 0)
        bf_reap_orphans(bf_path_name(BF_INIT_PATH));
    if ((spec->created != NULL && spec->created(spec->context, *id, err) < 0) ||
        bf_direct_launch(&launch, &rootfs, err) < 0)
        return -1;
    /* An init that has ended already is told of by its exit code. */
    if (spec->open_network && set_network(engine, name, true, err) < 0)
        return bf_direct_init(engine, name, &(struct bf_err){0}) < 0 ? 0 : -1;
    return 0;
}

/* -1 if it never started. An earlier worker may have left the runtime at work. */
static pid_t read_pid(const struct bf_engine *engine, const char *id)
{
    BF_FREE char *folder = folder_of(engine, id);
    BF_CLOSE int lock = is_our_child(engine, id) ? -1 : open(folder, O_RDONLY | O_CLOEXEC);
    for (int waited = 0; lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) < 0 && waited < LEAVE_MS &&
                         bf_read_counter(folder, "pid", "") < 0;
         waited += LOOK_AGAIN_MS)
        usleep(LOOK_AGAIN_MS * 1000);
    return (pid_t)bf_read_counter(folder, "pid", "");
}

/* Our own child keeps its process id until we reap it. Any other is known by its root's name. */
static int open_init(const struct bf_engine *engine, const char *id, pid_t pid)
{
    int pidfd = pid > 0 ? bf_pidfd(pid) : -1;
    if (pidfd < 0 || is_our_child(engine, id))
        return pidfd;
    BF_FREE char *path = bf_format("/proc/%d/mountinfo", (int)pid);
    BF_FREE char *root = bf_format(" - overlay %s ", id);
    BF_BUFFER mounts = {0};
    struct bf_err gone;
    if (bf_file_read(path, 16 * BF_MIB, &mounts, &gone) == 0 &&
        strstr(bf_buffer_text(&mounts), root) != NULL)
        return pidfd;
    close(pidfd);
    errno = ESRCH;
    return -1;
}

/* Whether the init has ended. It becomes our child, and its code ours to read, only when the
 * runtime's processes above it have gone. */
static bool has_ended(int pidfd, bool is_ours, siginfo_t *end)
{
    if (poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) <= 0)
        return false;
    for (int waited = 0; waited < LEAVE_MS; waited += LOOK_AGAIN_MS) {
        waitid(P_PIDFD, (id_t)pidfd, end, WEXITED | WNOHANG | WNOWAIT);
        if (end->si_pid != 0 || !is_ours || syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 0) < 0)
            break;
        usleep(LOOK_AGAIN_MS * 1000);
    }
    return true;
}

/* Where the code is not known, SIGKILL is by far the likeliest end, as a box cannot signal PID 1.
 */
static int read_state(const struct bf_engine *engine, const char *id, struct bf_sandbox_state *out,
                      struct bf_err *err)
{
    pid_t pid = read_pid(engine, id);
    BF_CLOSE int pidfd = open_init(engine, id, pid);
    if (pid > 0 && pidfd < 0 && errno != ESRCH && errno != EINVAL && errno != ENOENT)
        return bf_fail(err, errno, "watch the container %.12s", id);
    siginfo_t end = {0};
    bool running = pidfd >= 0 && !has_ended(pidfd, is_our_child(engine, id), &end);
    *out = (struct bf_sandbox_state){.running = running, .never_started = pid <= 0};
    /* An adopted init is not our child, so its status is unknown. It counts as killed, since a box
     * can end its init only by reaching its memory limit, which the counters show. */
    if (end.si_pid != 0)
        out->exit_code = end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
    else if (pid > 0 && !running)
        out->exit_code = EXIT_KILLED;
    return 0;
}

pid_t bf_direct_init(const struct bf_engine *engine, const char *id, struct bf_err *err)
{
    struct bf_sandbox_state state;
    if (read_state(engine, id, &state, err) < 0)
        return -1;
    return state.running ? read_pid(engine, id)
                         : bf_fail(err, BF_EGONE, "the container %.12s does not run", id);
}

static int inspect(struct bf_engine *engine, const char *id, bool with_size,
                   struct bf_sandbox_state *out, struct bf_err *err)
{
    BOX box = {0};
    if (read_box(engine, id, &box, err) < 0 || read_state(engine, id, out, err) < 0)
        return -1;
    struct bf_counters counters;
    out->oom_killed = bf_cgroup_read_memory(&box.cgroup, &counters) && counters.oom_kills > 0;
    BF_FREE char *upper = bf_format("%s/boxes/%s/upper", engine->settings.folder, id);
    out->written_bytes = with_size ? bf_bytes_as_root(upper) : 0;
    return 0;
}

static int list_changes(struct bf_engine *engine, const char *id, struct bf_sandbox_changes *out,
                        struct bf_err *err)
{
    BF_FREE char *upper = bf_format("%s/boxes/%s/upper", engine->settings.folder, id);
    return bf_upper_list_changes(upper, out, err);
}

static bool find_cgroup(struct bf_engine *engine, const char *id, struct bf_cgroup *out)
{
    BOX box = {0};
    struct bf_err absent;
    if (read_box(engine, id, &box, &absent) < 0 || box.cgroup.version == 0 ||
        bf_read_counter(box.cgroup.memory, "memory.stat",
                        box.cgroup.version == 1 ? "rss " : "anon ") < 0)
        return false;
    *out = box.cgroup;
    box.cgroup = (struct bf_cgroup){0};
    return true;
}

static int await_exit(struct bf_engine *engine, const char *id, double seconds, struct bf_err *err)
{
    BOX box = {0};
    BF_CLOSE int pidfd = open_init(engine, id, read_pid(engine, id));
    struct bf_sandbox_state state;
    if (read_box(engine, id, &box, err) < 0 ||
        (pidfd >= 0 && bf_pidfd_wait(pidfd, seconds, engine->interrupter, err) < 0) ||
        read_state(engine, id, &state, err) < 0)
        return -1;
    return (int)state.exit_code;
}

/* The kernel kills the rest of a box with its init, and its mounts go with the last of them. */
static int end_processes(struct bf_engine *engine, const char *id, const struct direct_box *box,
                         struct bf_err *err)
{
    BF_FREE char *folder = folder_of(engine, id);
    BF_FREE char *pid_file = bf_path_join(folder, "pid");
    BF_CLOSE int pidfd = open_init(engine, id, read_pid(engine, id));
    if (pidfd >= 0 && bf_pidfd_end(pidfd, err) < 0)
        return -1;
    unlink(pid_file); /* the id may now be another's, and a failed removal is tried again */
    if (box->open_network && bf_usernet_stop(folder, err) < 0)
        return -1;
    for (int waited = 0; bf_own_cgroup_remove(&box->cgroup, err) < 0; waited += LOOK_AGAIN_MS) {
        if (err->code != EBUSY || waited >= LEAVE_MS)
            return -1;
        usleep(LOOK_AGAIN_MS * 1000);
    }
    return 0;
}

static int remove_box(struct bf_engine *engine, const char *id, struct bf_err *err)
{
    BF_FREE char *folder = folder_of(engine, id);
    BF_FREE char *state = bf_format("%s/runtime/%s", engine->settings.folder, id);
    BOX box = {0};
    if ((read_box(engine, id, &box, err) < 0 && err->code != BF_EMISSING) ||
        end_processes(engine, id, &box, err) < 0 || bf_remove_as_root(state, err) < 0 ||
        bf_remove_as_root(folder, err) < 0)
        return bf_wrap(err, "remove container %.12s", id);
    return 0;
}

static int list(struct bf_engine *engine, struct bf_sandbox_list *out, struct bf_err *err)
{
    const struct bf_engine_settings *ours = &engine->settings;
    BF_FREE char *boxes = bf_path_join(ours->folder, "boxes");
    BF_STRINGS ids = {0};
    if (bf_list_folder(boxes, &ids, err) < 0)
        return -1;
    for (size_t i = 0; i < ids.count; i++) {
        BOX box = {0};
        bool known = read_box(engine, ids.items[i], &box, err) == 0;
        if (!known && err->code != BF_EMISSING)
            return -1;
        /* One with no record is being made or removed, or an earlier process died at that. */
        if (known ? !bf_same(box.worker, ours->worker) ||
                        (box.job == NULL && bf_same(box.session, ours->session))
                  : is_our_child(engine, ids.items[i]))
            continue;
        *BF_APPEND(out->items, out->count) = (struct bf_listed_sandbox){
            .id = bf_strdup(ids.items[i]), .job = BF_TAKE(box.job), .attempt = box.attempt};
    }
    return 0;
}

void bf_direct_box_operations(struct bf_engine *engine)
{
    engine->start = start;
    engine->set_network = set_network;
    engine->inspect = inspect;
    engine->list_changes = list_changes;
    engine->find_cgroup = find_cgroup;
    engine->wait = await_exit;
    engine->remove = remove_box;
    engine->list = list;
}
