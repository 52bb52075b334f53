#include "base/loop.h"

#include "base/memory.h"

#include <stdlib.h>

struct bf_timer {
    uv_timer_t handle;
    bf_callback *fire;
    void *context;
};

struct bf_timer *bf_timer_new(uv_loop_t *loop, bf_callback *fire, void *context)
{
    struct bf_timer *timer = BF_NEW(struct bf_timer);
    uv_timer_init(loop, &timer->handle);
    timer->fire = fire;
    timer->context = context;
    return timer;
}

static void on_timer(uv_timer_t *handle)
{
    struct bf_timer *timer = BF_OWNER(handle, struct bf_timer, handle);
    timer->fire(timer->context);
}

void bf_timer_start(struct bf_timer *timer, uint64_t delay_ms)
{
    uv_timer_start(&timer->handle, on_timer, delay_ms, 0);
}

void bf_timer_repeat(struct bf_timer *timer, uint64_t interval_ms)
{
    uv_timer_start(&timer->handle, on_timer, interval_ms, interval_ms);
}

void bf_timer_stop(struct bf_timer *timer)
{
    uv_timer_stop(&timer->handle);
}

bool bf_timer_running(const struct bf_timer *timer)
{
    return uv_is_active((const uv_handle_t *)&timer->handle) != 0;
}

static void on_timer_closed(uv_handle_t *handle)
{
    free(BF_OWNER(handle, struct bf_timer, handle));
}

void bf_timer_free(struct bf_timer *timer)
{
    if (timer != NULL)
        uv_close((uv_handle_t *)&timer->handle, on_timer_closed);
}

struct pool_work {
    uv_work_t request;
    bf_callback *work;
    bf_callback *done;
    void *context;
};

static void on_work(uv_work_t *request)
{
    struct pool_work *item = BF_OWNER(request, struct pool_work, request);
    item->work(item->context);
}

static void on_work_done(uv_work_t *request, BF_UNUSED int status)
{
    BF_FREE struct pool_work *item = BF_OWNER(request, struct pool_work, request);
    if (item->done != NULL)
        item->done(item->context);
}

void bf_work(uv_loop_t *loop, bf_callback *work, bf_callback *done, void *context)
{
    struct pool_work *item = BF_NEW(struct pool_work);
    *item = (struct pool_work){.work = work, .done = done, .context = context};
    uv_queue_work(loop, &item->request, on_work, on_work_done);
}
