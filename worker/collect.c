#include "worker/collect.h"

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ASKED "collect.asked"
#define DONE "collect.done"
#define WITH_IMAGES "images"

enum { POLL_MS = 50, PATIENCE_MS = 10 * 60 * 1000 };

static void read_request(void *context)
{
    struct bf_collection *collection = context;
    BF_FREE char *asked = bf_path_join(collection->host->folder, ASKED);
    BF_BUFFER text = {0};
    struct bf_err not_asked;
    collection->was_asked = bf_file_read(asked, BF_KIB, &text, &not_asked) == 0;
    collection->with_images = bf_same(text.data, WITH_IMAGES);
    if (collection->was_asked)
        unlink(asked);
}

static void write_answer(void *context)
{
    struct bf_collection *collection = context;
    BF_FREE char *done = bf_path_join(collection->host->folder, DONE);
    BF_FREE char *text = bf_format("%lld", (long long)collection->bytes);
    struct bf_err err;
    if (bf_file_replace(done, text, strlen(text), 0600, &err) < 0)
        bf_log(BF_WARNING, "%s", err.msg);
}

static void back_from_disk(void *context)
{
    struct bf_collection *collection = context;
    bool clears = collection->phase == BF_GC_READING && collection->was_asked;
    collection->phase = clears ? BF_GC_CLEARING : BF_GC_IDLE;
    if (clears) {
        collection->bytes = bf_cache_clear(collection->cache, collection->with_images);
        bf_trash_empty(collection->trash);
    }
    collection->changed(collection->context);
}

/* Whoever asks signals again for as long as its request is there. */
void bf_collection_begin(struct bf_collection *collection)
{
    if (collection->phase != BF_GC_IDLE)
        return;
    collection->phase = BF_GC_READING;
    bf_work(collection->host->loop, read_request, back_from_disk, collection);
}

void bf_collection_go_on(struct bf_collection *collection)
{
    if (collection->phase != BF_GC_CLEARING || bf_cache_evicting(collection->cache) ||
        bf_trash_busy(collection->trash))
        return;
    collection->phase = BF_GC_ANSWERING;
    bf_work(collection->host->loop, write_answer, back_from_disk, collection);
}

/* Returns 1 once a worker has done it, 0 if none runs, or -1. */
static int ask_running_worker(const char *folder, bool with_images, int64_t *freed_bytes,
                              struct bf_err *err)
{
    BF_FREE char *asked = bf_path_join(folder, ASKED);
    BF_FREE char *done = bf_path_join(folder, DONE);
    const char *request = with_images ? WITH_IMAGES : "";
    if (bf_worker_host_holder(folder) == 0)
        return 0;
    unlink(done);
    if (bf_file_replace(asked, request, strlen(request), 0600, err) < 0)
        return -1;
    for (int waited = 0; waited < PATIENCE_MS; waited += POLL_MS) {
        BF_BUFFER answer = {0};
        if (bf_file_read(done, BF_KIB, &answer, err) == 0) {
            *freed_bytes += strtoll(bf_buffer_text(&answer), NULL, 10);
            unlink(done);
            return 1;
        }
        pid_t worker = bf_worker_host_holder(folder);
        if (worker <= 0) {
            unlink(asked);
            return 0;
        }
        if (bf_is_file(asked))
            kill(worker, SIGURG);
        usleep(POLL_MS * 1000);
    }
    return bf_fail(err, BF_EFAILED, "the worker of %s does not answer", folder);
}

static void ignore_holding(BF_UNUSED void *context, BF_UNUSED const char *name, BF_UNUSED bool held)
{
}

static void ignore_change(BF_UNUSED void *context)
{
}

static void clear(struct bf_worker_host *host, bool with_images, int64_t *freed_bytes)
{
    static const struct bf_cache_events events = {ignore_holding, ignore_change};
    struct bf_trash *trash = bf_trash_new(host, ignore_change, NULL);
    struct bf_cache *cache = bf_cache_open(host, trash, &events, NULL);
    bf_trash_hurry(trash);
    *freed_bytes += bf_cache_clear(cache, with_images);
    bf_trash_empty(trash);
    while (bf_cache_busy(cache) || bf_trash_busy(trash))
        uv_run(host->loop, UV_RUN_ONCE);
    bf_cache_close(cache);
    bf_trash_free(trash);
    uv_run(host->loop, UV_RUN_DEFAULT);
}

static int collect(const char *folder, bool with_images, int64_t *freed_bytes, struct bf_err *err)
{
    int asked = ask_running_worker(folder, with_images, freed_bytes, err);
    BF_FREE char *attempts_folder = bf_path_join(folder, "attempts");
    BF_STRINGS attempts = {0};
    if (asked != 0 || !bf_is_folder(attempts_folder))
        return asked < 0 ? -1 : 0;
    if (bf_list_folder(attempts_folder, &attempts, err) < 0)
        return -1;
    if (attempts.count > 0) {
        bf_log(BF_WARNING,
               "%s was not cleaned up, because its boxes or results are waiting for a worker",
               folder);
        return 0;
    }
    uv_loop_t loop;
    uv_loop_init(&loop);
    struct bf_worker_host host;
    struct bf_worker_config config = {0};
    int status = bf_worker_host_open(&host, &loop, &config, folder, err);
    if (status == 0)
        clear(&host, with_images, freed_bytes);
    bf_worker_host_close(&host);
    uv_loop_close(&loop);
    return status;
}

int bf_worker_collect(const char *home, bool with_images, int64_t *freed_bytes, struct bf_err *err)
{
    /* While this process holds a worker's lock, others may take it for the worker. */
    signal(SIGUSR1, SIG_IGN);
    BF_FREE char *local =
        bf_worker_host_folder(&(struct bf_worker_config){.home = home, .local = true});
    BF_FREE char *named = bf_path_join(home, "workers");
    BF_STRINGS names = {0};
    if (collect(local, with_images, freed_bytes, err) < 0 ||
        (bf_is_folder(named) && bf_list_folder(named, &names, err) < 0))
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        BF_FREE char *folder = bf_path_join(named, names.items[i]);
        if (collect(folder, with_images, freed_bytes, err) < 0)
            return -1;
    }
    return 0;
}
