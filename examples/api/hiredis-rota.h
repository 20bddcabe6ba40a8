/* Runs a hiredis asynchronous context on a rota loop. This file stands alone: copy it.
 *
 *     redisAsyncContext *context = redisAsyncConnect("127.0.0.1", 6379);
 *     if (context && !context->err && redisRotaAttach(context, loop) == REDIS_OK)
 *         redisAsyncCommand(context, on_reply, NULL, "GET %s", key);
 *
 * - Give hiredis a numeric address, because it would block the loop to look a name up.
 * - Ignore SIGPIPE, which hiredis raises when it writes to a connection that has broken.
 * - The context keeps the loop alive until it is disconnected or freed. If the loop is freed first,
 *   or can no longer watch the socket, the adapter calls redisAsyncFree(). */
#ifndef HIREDIS_ROTA_H
#define HIREDIS_ROTA_H

#include <hiredis/async.h>
#include <rota.h>
#include <stdlib.h>

typedef struct {
    redisAsyncContext *context; /* NULL once hiredis has let go */
    rota_watcher watcher;
    rota_timer timer;
    int events;
} redisRotaEvents;

static inline void redisRotaOnReady(rota_watcher watcher, int events, void *arg)
{
    (void)watcher;
    redisRotaEvents *adapter = (redisRotaEvents *)arg;
    if (events & ROTA_READABLE)
        redisAsyncHandleRead(adapter->context);
    if (events & ROTA_WRITABLE && adapter->context)
        redisAsyncHandleWrite(adapter->context);
}

static inline void redisRotaOnClose(rota_loop *loop, int status, void *arg)
{
    (void)loop, (void)status;
    redisRotaEvents *adapter = (redisRotaEvents *)arg;
    if (adapter->context)
        redisAsyncFree(adapter->context);
    free(adapter);
}

/* hiredis's hooks cannot fail. So a failure closes the watcher, which ends the connection. */
static inline void redisRotaChange(void *arg, int add, int remove)
{
    redisRotaEvents *adapter = (redisRotaEvents *)arg;
    adapter->events = (adapter->events | add) & ~remove;
    if (rota_watcher_set_events(adapter->watcher, adapter->events) < 0)
        rota_watcher_close(adapter->watcher);
}

static inline void redisRotaAddRead(void *arg)
{
    redisRotaChange(arg, ROTA_READABLE, 0);
}

static inline void redisRotaDelRead(void *arg)
{
    redisRotaChange(arg, 0, ROTA_READABLE);
}

static inline void redisRotaAddWrite(void *arg)
{
    redisRotaChange(arg, ROTA_WRITABLE, 0);
}

static inline void redisRotaDelWrite(void *arg)
{
    redisRotaChange(arg, 0, ROTA_WRITABLE);
}

static inline void redisRotaCleanup(void *arg)
{
    redisRotaEvents *adapter = (redisRotaEvents *)arg;
    adapter->context = NULL;
    rota_timer_cancel(adapter->timer);
    rota_watcher_close(adapter->watcher);
}

#if HIREDIS_MAJOR >= 1 /* which has timeouts for connecting and for commands */
static inline void redisRotaOnTimeout(rota_loop *loop, void *arg)
{
    (void)loop;
    redisAsyncHandleTimeout(((redisRotaEvents *)arg)->context);
}

static inline void redisRotaScheduleTimer(void *arg, struct timeval time)
{
    redisRotaEvents *adapter = (redisRotaEvents *)arg;
    rota_loop *loop = adapter->watcher.loop;
    rota_duration delay = rota_us((int64_t)time.tv_sec * 1000000 + time.tv_usec);
    if (rota_timer_restart(adapter->timer, delay) < 0 &&
        rota_timer_start(loop, delay, redisRotaOnTimeout, adapter, &adapter->timer) < 0)
        rota_watcher_close(adapter->watcher);
}
#endif

/* Returns REDIS_OK; or REDIS_ERR, and the context is then as it was. */
static inline int redisRotaAttach(redisAsyncContext *context, rota_loop *loop)
{
    if (context->ev.data)
        return REDIS_ERR;
    redisRotaEvents *adapter = (redisRotaEvents *)calloc(1, sizeof *adapter);
    rota_watcher_options options = {.on_ready = redisRotaOnReady, .on_close = redisRotaOnClose};
    if (!adapter || rota_watch(loop, context->c.fd, 0, &options, adapter, &adapter->watcher) < 0) {
        free(adapter);
        return REDIS_ERR;
    }
    adapter->context = context;
    context->ev.data = adapter;
    context->ev.addRead = redisRotaAddRead;
    context->ev.delRead = redisRotaDelRead;
    context->ev.addWrite = redisRotaAddWrite;
    context->ev.delWrite = redisRotaDelWrite;
    context->ev.cleanup = redisRotaCleanup;
#if HIREDIS_MAJOR >= 1
    context->ev.scheduleTimer = redisRotaScheduleTimer;
#endif
    return REDIS_OK;
}

#endif
