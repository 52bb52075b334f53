#include "worker/init/guard.h"

#include "worker/init/calls.h"
#include "worker/init/capabilities.h"
#include "worker/init/loop.h"
#include "worker/init/paths.h"
#include "worker/init/pinned.h"
#include "worker/init/processes.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    GUARD_GROUP = 64901, /* below 65536, which is all that a rootless engine maps */
    MAX_READS = 256,     /* of events at a time, so that a flood cannot hold up the loop */
    WATCHED = IN_CREATE | IN_MODIFY | IN_CLOSE_WRITE | IN_MOVED_TO | IN_MOVED_FROM | IN_DELETE,
};

struct file {
    char *path;
    int announced[CHANGES]; /* calls of the command whose events have not come yet */
    bool is_own;            /* the command has made one */
    uint64_t hash;          /* after the last event */
};

static struct guard {
    int64_t command; /* 0 for none */
    char *folder;
    int concealed; /* a folder that only the command's group may enter */
    struct file files[BF_MAX_GUARDED_FILES];
    size_t file_count;
    int handover[2]; /* for the listener, from the child */
    int listener;
    int events;
    bool sees_calls;
    bool uses_sudo;
    bool missed_a_call;
    char *tampered; /* the first such path */
} guard;

static const char *last_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}

static struct file *find_file(const char *name)
{
    for (size_t i = 0; i < guard.file_count; i++)
        if (strcmp(last_part(guard.files[i].path), name) == 0)
            return &guard.files[i];
    return NULL;
}

static void note_tampered(const char *path)
{
    if (guard.tampered == NULL)
        guard.tampered = bf_strdup(path);
}

static int close_to_others(int folder, mode_t mode)
{
    return fchown(folder, 0, GUARD_GROUP) < 0 ? -1 : fchmod(folder, mode);
}

/* The other processes are still paused. */
static void conceal(const char *folder)
{
    if (folder == NULL)
        return;
    guard.concealed = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (close_to_others(guard.concealed, 0750) < 0)
        note_tampered(folder);
}

void guard_begin(const struct bf_frame *request)
{
    const char *folder = bf_link_text(request, "guard");
    if (folder == NULL || guard.command != 0)
        return;
    guard = (struct guard){.command = bf_link_number(request, "id"),
                           .concealed = -1,
                           .handover = {-1, -1},
                           .listener = -1,
                           .events = -1};
    bool alone = kill(-1, 0) < 0 && errno == ESRCH;
    guard.tampered = pinned_find_changed();
    guard.folder = bf_strdup(folder);
    BF_STRINGS names = {0};
    bf_link_texts(request, "guarded", &names);
    for (size_t i = 0; i < names.count && i < BF_MAX_GUARDED_FILES; i++)
        guard.files[guard.file_count++].path = bf_format("%s/%s", folder, names.items[i]);
    if (alone)
        return;
    guard.uses_sudo = capabilities_may_be_gained() && pinned_mention("sudo");
    conceal(bf_link_text(request, "conceal"));
    socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, guard.handover);
    guard.events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
}

/* In the child */

/* Even a command that is alone needs this: a process may have written there and then exited. */
static int make_folder_anew(bool closed, struct bf_err *err)
{
    const char *name;
    BF_CLOSE int parent = paths_open_parent(-1, guard.folder, PATHS_CREATE, &name, err);
    if (parent < 0 || (closed && close_to_others(parent, 0775) < 0))
        return parent < 0 ? -1 : bf_fail(err, errno, "close the folder above %s", guard.folder);
    BF_CLOSE int folder = paths_open_folder(parent, name, PATHS_CREATE, err);
    if (folder < 0)
        return -1;
    if ((closed ? close_to_others(folder, 0770) : fchmod(folder, 0777)) < 0 ||
        paths_empty(folder) < 0)
        return bf_fail(err, errno, "empty %s", guard.folder);
    return 0;
}

/* Sends or receives a message that holds one descriptor. Returns that, or -1. */
static int pass_descriptor(int socket, int fd)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof fd)];
    } control = {.header = {.cmsg_len = CMSG_LEN(sizeof fd),
                            .cmsg_level = SOL_SOCKET,
                            .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    if ((fd >= 0 ? sendmsg(socket, &message, 0) : recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) < 0)
        return -1;
    memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    return fd;
}

int guard_enter(const struct bf_frame *request, struct user *user, struct bf_err *err)
{
    if (guard.command != bf_link_number(request, "id"))
        return 0;
    bool has_company = guard.handover[1] >= 0;
    if (make_folder_anew(has_company, err) < 0)
        return -1;
    if (!has_company)
        return 0;
    users_add_group(GUARD_GROUP, user);
    /* Linux takes the filter only with no_new_privs, under which sudo works for root alone. */
    if (guard.uses_sudo && user->uid != 0)
        return 0;
    BF_CLOSE int listener = capabilities_forbid_gains() ? calls_intercept() : -1;
    if (listener >= 0 && pass_descriptor(guard.handover[1], listener) < 0)
        return bf_fail(err, errno, "guard %s", guard.folder);
    return 0;
}

/* In the loop */

static enum change change_behind(uint32_t mask, const struct file *file)
{
    if (mask & IN_CREATE) /* by a link, or by being opened */
        return file->announced[CHANGE_PLACE] > 0 ? CHANGE_PLACE : CHANGE_WRITE;
    if (mask & IN_MOVED_TO)
        return CHANGE_PLACE;
    return mask & (IN_MODIFY | IN_CLOSE_WRITE) ? CHANGE_WRITE : CHANGE_REMOVE;
}

static void judge_event(const struct inotify_event *event)
{
    /* The counts are lost, and a false alarm would fail honest work. */
    if (event->mask & IN_Q_OVERFLOW)
        loop_close(&guard.events);
    struct file *file = event->len > 0 ? find_file(event->name) : NULL;
    if (file == NULL)
        return;
    enum change change = change_behind(event->mask, file);
    bool stays_open = change == CHANGE_WRITE && !(event->mask & IN_CLOSE_WRITE);
    if (file->is_own && file->announced[change] == 0)
        note_tampered(file->path);
    else if (file->is_own && !stays_open)
        file->announced[change]--;
    file->hash = pinned_hash_file(file->path);
}

static void read_events(void)
{
    _Alignas(struct inotify_event) char room[4096];
    ssize_t length;
    for (int reads = 0; reads < MAX_READS && (length = read(guard.events, room, sizeof room)) > 0;
         reads++)
        for (const char *at = room; at < room + length;) {
            const struct inotify_event *event = (const void *)at;
            judge_event(event);
            at += sizeof *event + event->len;
        }
}

/* A relative path is taken at its word. */
static bool may_be_in_folder(const char *path)
{
    BF_FREE char *parent = bf_strndup(path, (size_t)(last_part(path) - path));
    struct stat named, ours;
    return *path != '/' || stat(parent, &named) < 0 || stat(guard.folder, &ours) < 0 ||
           named.st_ino == ours.st_ino;
}

static void announce(const char *path, enum change change)
{
    pinned_release(last_part(path));
    struct file *file = find_file(last_part(path));
    if (file == NULL || !may_be_in_folder(path))
        return;
    read_events();
    /* Each time, since the command may have made its folder anew. */
    if (inotify_add_watch(guard.events, guard.folder, WATCHED) < 0 && errno != ENOENT)
        loop_close(&guard.events);
    file->announced[change]++;
    file->is_own |= change != CHANGE_REMOVE;
}

static void announce_call(const struct call *call)
{
    if (call->is_hidden && !guard.missed_a_call) {
        read_events();
        loop_close(&guard.events); /* any later change may be the command's own */
        guard.missed_a_call = true;
    }
    for (int change = 0; change < CHANGES; change++)
        if (call->paths[change][0] != '\0')
            announce(call->paths[change], change);
    /* A file that is renamed while it is open is written and closed under its new name. */
    const char *from = call->paths[CHANGE_REMOVE], *to = call->paths[CHANGE_PLACE];
    if (find_file(last_part(to)) != NULL && calls_has_open(call, last_part(from)))
        announce(to, CHANGE_WRITE);
}

static void take_listener(void)
{
    if (!guard.sees_calls)
        guard.listener = pass_descriptor(guard.handover[0], -1);
    guard.sees_calls |= guard.listener >= 0;
}

void guard_serve(void)
{
    if (guard.command == 0)
        return;
    take_listener();
    static struct call call;
    if (calls_next(&guard.listener, &call)) {
        announce_call(&call);
        calls_let_go(guard.listener, &call);
    }
    if (loop_ready(guard.events, POLLIN))
        read_events();
    loop_want(guard.sees_calls ? guard.listener : guard.handover[0], POLLIN);
    loop_want(guard.events, POLLIN);
}

/* For what shows in no event: a file that the command never wrote, and a change through a hard link
 * or to the folder as a whole. */
static void look_last(void)
{
    read_events();
    for (const struct file *file = guard.files; file < BF_PAST(guard.files, guard.file_count);
         file++) {
        uint64_t hash = pinned_hash_file(file->path);
        if (hash != 0 && (!file->is_own || (guard.events >= 0 && hash != file->hash)))
            note_tampered(file->path);
    }
    BF_FREE char *script = pinned_find_changed();
    note_tampered(script);
}

#define NOT_WATCHED "its results were not watched for changes by older processes of root, since "

static const char *explain_blindness(void)
{
    if (!guard.sees_calls && guard.uses_sudo)
        return NOT_WATCHED "its scripts use sudo, which the watch would disable";
    if (!guard.sees_calls)
        return NOT_WATCHED "the kernel cannot show its calls";
    if (guard.missed_a_call)
        return NOT_WATCHED "a process of its own changed user and could not be read";
    return guard.events < 0 ? NOT_WATCHED "inotify was past its limits" : NULL;
}

const char *guard_end(int64_t command, bool others_paused, struct bf_buffer *fields)
{
    if (guard.command != command)
        return NULL;
    bool had_company = guard.handover[0] >= 0;
    if (had_company && !others_paused)
        processes_kill(0, true);
    take_listener();
    if (guard.sees_calls && !guard.missed_a_call)
        look_last();
    const char *blindness = had_company ? explain_blindness() : NULL;
    if (guard.tampered != NULL) {
        BF_FREE char *detail =
            bf_format("%s was changed by a process from before this step", guard.tampered);
        bf_link_add(fields, "end", "tampered");
        bf_link_add(fields, "detail", detail);
    }
    pinned_forget();
    if (guard.concealed >= 0)
        fchmod(guard.concealed, 0755);
    loop_close(&guard.concealed);
    loop_close(&guard.handover[0]);
    loop_close(&guard.handover[1]);
    loop_close(&guard.listener);
    loop_close(&guard.events);
    for (size_t i = 0; i < guard.file_count; i++)
        free(guard.files[i].path);
    free(guard.folder);
    free(guard.tampered);
    guard = (struct guard){0};
    return blindness;
}
