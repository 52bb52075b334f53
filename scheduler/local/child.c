#include "scheduler/local/child.h"

#include "base/files.h"
#include "base/text.h"
#include "scheduler/local/home.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_BAD_INPUT = 2, LAST_WORDS_BYTES = 2000 };

struct bf_child {
    uv_process_t process;
    int lifeline; /* the other end of its stdin */
    int log;
    off_t log_start;
    bf_child_exited *exited;
    void *context;
};

static void free_child(uv_handle_t *handle)
{
    BF_FREE struct bf_child *child = BF_OWNER(handle, struct bf_child, process);
    bf_drop_fd(&child->log);
}

void bf_child_dismiss(struct bf_child *child)
{
    bf_drop_fd(&child->lifeline);
    child->lifeline = -1;
}

void bf_child_abandon(struct bf_child *child)
{
    if (child == NULL)
        return;
    bf_child_dismiss(child);
    uv_close((uv_handle_t *)&child->process, free_child);
}

static char *last_words(const struct bf_child *child)
{
    char tail[LAST_WORDS_BYTES + 1] = "";
    off_t from = lseek(child->log, 0, SEEK_END) - LAST_WORDS_BYTES;
    if (pread(child->log, tail, LAST_WORDS_BYTES,
              from > child->log_start ? from : child->log_start) < 0)
        return bf_strdup("");
    const char *text = bf_trim(tail);
    const char *line = strrchr(text, '\n') != NULL ? strrchr(text, '\n') + 1 : text;
    struct bf_err ignored;
    BF_JSON *json = bf_json_parse(line, strlen(line), &ignored);
    if (bf_starts_with(line, "boxfleet: "))
        line += strlen("boxfleet: ");
    return bf_strdup(bf_json_text(json, "message") != NULL ? bf_json_text(json, "message") : line);
}

static void on_exit_of_process(uv_process_t *process, int64_t code, int signal)
{
    struct bf_child *child = BF_OWNER(process, struct bf_child, process);
    BF_FREE char *words = last_words(child);
    struct bf_err err;
    if (signal != 0)
        bf_err_set(&err, BF_EUNREACHABLE, "the local worker was killed by signal %d", signal);
    else
        bf_err_set(&err, code == EXIT_BAD_INPUT ? BF_EINPUT : BF_EUNREACHABLE,
                   "the local worker stopped: %s", words);
    bf_child_abandon(child);
    child->exited(child->context, &err);
}

static int spawn(uv_loop_t *loop, struct bf_child *child, const char *home, const cJSON *settings,
                 int input)
{
    BF_STRINGS env = {0};
    bf_home_daemon_environment(&env);
    const cJSON *setting = NULL;
    cJSON_ArrayForEach(setting, settings) {
        bf_strings_addf(&env, "%s=%s", setting->string, setting->valuestring);
    }
    BF_FREE char *program = bf_own_program();
    BF_FREE char *socket = bf_path_join(home, BF_HOME_SOCKET);
    BF_FREE char *blobs = bf_path_join(home, BF_HOME_BLOBS);
    char *argv[] = {program,      "worker",  "--local", socket, "--home",
                    (char *)home, "--blobs", blobs,     NULL};
    uv_stdio_container_t stdio[] = {{.flags = UV_INHERIT_FD, .data.fd = input},
                                    {.flags = UV_INHERIT_FD, .data.fd = child->log},
                                    {.flags = UV_INHERIT_FD, .data.fd = child->log}};
    uv_process_options_t options = {.exit_cb = on_exit_of_process,
                                    .file = program,
                                    .args = argv,
                                    .env = env.items,
                                    .flags = UV_PROCESS_DETACHED,
                                    .stdio_count = BF_COUNT(stdio),
                                    .stdio = stdio};
    return uv_spawn(loop, &child->process, &options);
}

struct bf_child *bf_child_start(uv_loop_t *loop, const char *home, const cJSON *settings,
                                bf_child_exited *exited, void *context, struct bf_err *err)
{
    int log = bf_home_open_log(home, "worker.log", err);
    if (log < 0)
        return NULL;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        bf_err_set(err, errno, "start the local worker");
        (void)close(log);
        return NULL;
    }
    BF_CLOSE int input = ends[0];
    struct bf_child *child = BF_NEW(struct bf_child);
    *child = (struct bf_child){.lifeline = ends[1],
                               .log = log,
                               .log_start = lseek(log, 0, SEEK_END),
                               .exited = exited,
                               .context = context};
    int failure = spawn(loop, child, home, settings, input);
    if (failure == 0)
        return child;
    bf_err_set(err, -failure, "start the local worker");
    bf_child_abandon(child);
    return NULL;
}
