#include "cli/box/console.h"

#include "base/files.h"
#include "base/log.h"
#include "base/units.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

enum { GRACE_MS = 5000, HELD_BYTES = 4096, GO_ON = 0, ENDED = 1 };

struct bridge {
    struct bf_console *console;
    int stream;
    int signals;
    sigset_t old_mask;
    bool may_send; /* the box has taken all our input so far */
    bool input_ended;
    bool raw;
    struct termios cooked;
    int signal_count;
    int64_t kill_at;
    char room[BF_FRAME_CHUNK + 1];
};

struct bf_console bf_console_for(bool terminal)
{
    bool piped = !isatty(STDIN_FILENO) && errno != EBADF;
    return (struct bf_console){.terminal = terminal, .input = terminal || piped};
}

static struct winsize terminal_size(void)
{
    struct winsize size = {0};
    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_row == 0)
        size = (struct winsize){.ws_row = 24, .ws_col = 80};
    return size;
}

void bf_console_describe(const struct bf_console *console, struct bf_stream_request *request)
{
    request->input = console->input;
    request->terminal = console->terminal;
    if (console->terminal) {
        request->rows = terminal_size().ws_row;
        request->columns = terminal_size().ws_col;
    }
}

const char *bf_console_term(void)
{
    const char *term = getenv("TERM");
    return term != NULL && strstr(term, "256color") != NULL ? "xterm-256color" : "xterm";
}

/* A stream that is broken says so when it is read. */
static void send_frame(struct bridge *bridge, int type, const void *payload, size_t length)
{
    bf_frame_send(bridge->stream, type, payload, length);
}

static void send_signal(struct bridge *bridge, int number)
{
    send_frame(bridge, BF_FRAME_SIGNAL, &(unsigned char){(unsigned char)number}, 1);
}

static void send_size(struct bridge *bridge)
{
    struct winsize size = terminal_size();
    unsigned char bytes[] = {size.ws_row >> 8, size.ws_row & 0xFF, size.ws_col >> 8,
                             size.ws_col & 0xFF};
    if (bridge->console->terminal)
        send_frame(bridge, BF_FRAME_RESIZE, bytes, sizeof bytes);
}

static void start(struct bridge *bridge)
{
    bridge->console->started = true;
    alarm(0); /* the session's notice that the box is slow to start */
    if (!bridge->console->input) {
        bridge->input_ended = true;
        send_frame(bridge, BF_FRAME_STDIN, NULL, 0);
    }
    send_size(bridge);
    if (bridge->console->terminal && tcgetattr(STDIN_FILENO, &bridge->cooked) == 0) {
        struct termios raw = bridge->cooked;
        cfmakeraw(&raw);
        bridge->raw = tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
    }
}

static int take_frame(struct bridge *bridge, struct bf_stream_end *end, struct bf_err *err)
{
    struct bf_frame frame;
    if (bf_frame_receive(bridge->stream, bridge->room, sizeof bridge->room, &frame) < 0)
        return bf_fail(err, BF_EUNREACHABLE, "the connection to the box was lost");
    if (frame.type == BF_FRAME_END || frame.type == BF_FRAME_ERROR)
        return bf_stream_read_end(&frame, end, err) < 0 ? -1 : ENDED;
    if (!bridge->console->started)
        start(bridge);
    if (frame.type == BF_FRAME_TAKEN)
        bridge->may_send = true;
    if (frame.type != BF_FRAME_STDOUT && frame.type != BF_FRAME_STDERR)
        return GO_ON;
    struct bf_buffer *held = bridge->console->held_stdout;
    if (frame.type == BF_FRAME_STDOUT && held != NULL) {
        bf_buffer_add(held, frame.data, frame.length);
        bf_buffer_consume(held, held->length > HELD_BYTES ? held->length - HELD_BYTES : 0);
        return GO_ON;
    }
    bool to_stdout = frame.type == BF_FRAME_STDOUT && !bridge->console->quiet_stdout;
    /* As in a pipeline whose reader has left. */
    if (bf_write_all(to_stdout ? STDOUT_FILENO : STDERR_FILENO, frame.data, frame.length) < 0)
        send_signal(bridge, SIGPIPE);
    return GO_ON;
}

static void pass_input(struct bridge *bridge)
{
    ssize_t got = read(STDIN_FILENO, bridge->room, BF_FRAME_CHUNK);
    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return;
    bridge->input_ended = got <= 0;
    bridge->may_send = false;
    send_frame(bridge, BF_FRAME_STDIN, bridge->room, got > 0 ? (size_t)got : 0);
}

static int take_signal(struct bridge *bridge, struct bf_err *err)
{
    struct signalfd_siginfo info;
    if (read(bridge->signals, &info, sizeof info) != sizeof info)
        return GO_ON;
    int number = (int)info.ssi_signo;
    if (number == SIGWINCH) {
        if (bridge->console->started)
            send_size(bridge);
        return GO_ON;
    }
    if (bridge->signal_count++ == 0)
        bridge->console->interrupted_by = number;
    if (!bridge->console->started || bridge->signal_count > 2)
        return bf_fail(err, EINTR, "stopped waiting for the box");
    send_signal(bridge, bridge->signal_count == 1 ? number : SIGKILL);
    bridge->kill_at = bf_monotonic_ms() + GRACE_MS;
    return GO_ON;
}

static int take_turn(struct bridge *bridge, struct bf_stream_end *end, struct bf_err *err)
{
    struct pollfd polls[] = {
        {.fd = bridge->stream, .events = POLLIN},
        {.fd = bridge->signals, .events = POLLIN},
        {.fd = bridge->may_send && !bridge->input_ended ? STDIN_FILENO : -1, .events = POLLIN},
    };
    int64_t wait = bridge->kill_at != 0 ? bridge->kill_at - bf_monotonic_ms() : -1;
    if (bridge->kill_at != 0 && wait <= 0) {
        bridge->kill_at = 0;
        send_signal(bridge, SIGKILL);
        return GO_ON;
    }
    if (poll(polls, BF_COUNT(polls), (int)wait) < 0)
        return errno == EINTR ? GO_ON : bf_fail(err, errno, "wait for the box");
    if (polls[1].revents != 0)
        return take_signal(bridge, err);
    if (polls[2].revents != 0)
        pass_input(bridge);
    return polls[0].revents != 0 ? take_frame(bridge, end, err) : GO_ON;
}

/* A program that was killed could not undo its modes: the second screen, mouse and focus reports,
 * marked pastes, extended keys, a hidden cursor and colours. */
static void reset_screen(void)
{
    static const char codes[] =
        "\0337\033[?1049l\033[?1000;1002;1003;1004;1006;2004l\033[<u\033[>4m"
        "\033[?25h\033[m\r\n\033[J";
    if (isatty(STDOUT_FILENO))
        bf_write_all(STDOUT_FILENO, codes, strlen(codes));
}

int bf_console_run(struct bf_console *console, int stream, struct bf_stream_end *end,
                   struct bf_err *err)
{
    static const int caught[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH};
    BF_FREE struct bridge *bridge = BF_NEW(struct bridge);
    bridge->console = console;
    bridge->stream = stream;
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < BF_COUNT(caught); i++) {
        struct sigaction old;
        if (caught[i] != SIGHUP || sigaction(SIGHUP, NULL, &old) < 0 || old.sa_handler != SIG_IGN)
            sigaddset(&signals, caught[i]); /* nohup is obeyed */
    }
    bridge->signals = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (bridge->signals < 0)
        return bf_fail(err, errno, "watch for signals");
    sigprocmask(SIG_BLOCK, &signals, &bridge->old_mask);

    struct bf_stream_end unwanted = {0};
    if (end == NULL)
        end = &unwanted;
    int outcome;
    while ((outcome = take_turn(bridge, end, err)) == GO_ON)
        continue;
    free(unwanted.detail);

    if (bridge->raw && (outcome < 0 || end->end != BF_END_EXITED))
        reset_screen();
    if (bridge->raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &bridge->cooked);
    struct signalfd_siginfo late;
    while (read(bridge->signals, &late, sizeof late) > 0)
        continue;
    close(bridge->signals);
    sigprocmask(SIG_SETMASK, &bridge->old_mask, NULL);
    return outcome < 0 ? -1 : 0;
}

int bf_console_exit_code(const struct bf_console *console, const struct bf_stream_end *end)
{
    const char *detail = end->detail != NULL ? end->detail : "no reason was given";
    switch (end->end) {
    case BF_END_EXITED:
        return console->interrupted_by != 0 && end->exit_code == BF_EXIT_KILLED
                   ? 128 + console->interrupted_by
                   : (int)end->exit_code;
    case BF_END_TIMEOUT:
        bf_log(BF_WARNING,
               "The command was stopped at its time limit, after %s; --timeout sets the limit",
               bf_show_duration(end->seconds).text);
        return BF_EXIT_TIMEOUT;
    case BF_END_BUDGET:
        bf_log(BF_WARNING,
               "The command was stopped because it reached its cost cap or request cap");
        return BF_EXIT_TIMEOUT;
    case BF_END_OOM:
        bf_log(BF_WARNING, "The command ran out of memory; --memory sets the limit");
        return BF_EXIT_KILLED;
    case BF_END_DISK:
        bf_log(BF_WARNING, "The command was stopped for writing too much, as files or as output");
        return BF_EXIT_KILLED;
    case BF_END_CANNOT_START:
        bf_log(BF_ERROR, "%s", detail);
        return BF_EXIT_NO_PROGRAM;
    default:
        bf_log(BF_ERROR, "the box ended early: %s", detail);
        return BF_EXIT_FAILED;
    }
}

int bf_console_failure(const struct bf_err *err)
{
    if (err->code == BF_EINPUT)
        return -1;
    bf_log(BF_ERROR, "%s", err->msg);
    return err->code == EINTR ? 128 + SIGINT : BF_EXIT_FAILED;
}
