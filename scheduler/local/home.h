/* What a scheduler and its clients agree on in the state folder. Every call blocks.
 *
 * A scheduler holds scheduler.lock for life, and only the holder replaces the socket. Each client
 * holds a shared lock on run/clients.lock. The local scheduler exits only with that lock to itself,
 * so it never leaves under a client, and a client that comes meanwhile waits and starts another. */
#pragma once

#include "base/strings.h"

#define BF_HOME_SCHEDULER_LOCK "scheduler.lock"
#define BF_HOME_CLIENTS_LOCK "run/clients.lock"
#define BF_HOME_SOCKET "run/scheduler.sock"
#define BF_HOME_BLOBS "blobs"

/* Makes the state folder and its private run/. Fails with BF_EINPUT and the cure. */
int bf_home_prepare(const char *home, struct bf_err *err);
/* Opens one of the lock files, without locking it. Returns the descriptor, or -1. */
int bf_home_open_lock(const char *home, const char *name, struct bf_err *err);
/* Opens a daemon's log for appending; a long one is first set aside as NAME.old. */
int bf_home_open_log(const char *home, const char *name, struct bf_err *err);

/* Adds "NAME=value" for the few variables that a daemon takes from whoever starts it. No key is
 * among them. */
void bf_home_daemon_environment(struct bf_strings *env);
/* Whether a variable, by name or as "NAME=value", is one of those that set up the local worker. */
bool bf_is_worker_setting(const char *variable);
/* The path that starts this same program again. The caller frees it. */
char *bf_own_program(void);
