/* libevent: buffered events, which gather their output, and its precise mode for timers.
 * Version 2.1 reads 4 KiB at a time whatever it is told, which shows on large messages. */
#include "bench/common/clock.h"
#include "bench/peers/peer.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <stdio.h>

static _Thread_local struct event_base *base;

static void open_base(int flags)
{
    struct event_config *config = event_config_new();
    if (!config)
        job_fail("event_config_new", "failed");
    event_config_set_flag(config, flags | EVENT_BASE_FLAG_NOLOCK);
    base = event_base_new_with_config(config);
    event_config_free(config);
    if (!base)
        job_fail("event_base_new_with_config", "failed");
}

static void run_loop(void)
{
    event_base_dispatch(base);
}

/* Streams */

/* Writing first saves the two epoll_ctl calls that waiting for writability costs. */
static void flush(struct bufferevent *stream)
{
    struct evbuffer *output = bufferevent_get_output(stream);
    if (bufferevent_get_enabled(stream) & EV_WRITE)
        return;
    evbuffer_unfreeze(output, 1);
    evbuffer_write(output, bufferevent_getfd(stream));
    evbuffer_freeze(output, 1);
    if (evbuffer_get_length(output)) {
        bufferevent_enable(stream, EV_WRITE);
        bufferevent_disable(stream, EV_READ);
    }
}

static void on_drained(struct bufferevent *stream, void *arg)
{
    (void)arg;
    bufferevent_disable(stream, EV_WRITE);
    bufferevent_enable(stream, EV_READ);
}

static void reply(void *stream, const char *data, size_t size)
{
    bufferevent_write(stream, data, size);
    if (service == FANOUT)
        flush(stream);
}

static void on_read(struct bufferevent *stream, void *arg)
{
    (void)arg;
    struct evbuffer *input = bufferevent_get_input(stream);
    size_t size = evbuffer_get_length(input);
    if (service == ECHO) {
        bufferevent_write_buffer(stream, input);
    } else {
        peer_answer(stream, (const char *)evbuffer_pullup(input, -1), size, reply);
        evbuffer_drain(input, size);
    }
    if (service != FANOUT)
        flush(stream);
}

static void on_end(struct bufferevent *stream, short events, void *arg)
{
    (void)events;
    (void)arg;
    peer_left(stream);
    bufferevent_free(stream);
}

static void on_connection(struct evconnlistener *listener, int fd, struct sockaddr *from,
                          int length, void *arg)
{
    (void)listener;
    (void)from;
    (void)length;
    struct bufferevent *stream = bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE);
    if (!stream)
        job_fail("bufferevent_socket_new", "failed");
    bufferevent_setcb(stream, on_read, on_drained, on_end, arg);
    bufferevent_set_max_single_read(stream, READ_SIZE);
    bufferevent_set_max_single_write(stream, READ_SIZE);
    on_drained(stream, arg);
    peer_joined(stream, reply);
}

void peer_serve(int listener)
{
    open_base(EVENT_BASE_FLAG_EPOLL_USE_CHANGELIST);
    if (!evconnlistener_new(base, on_connection, NULL, 0, 0, listener))
        job_fail("evconnlistener_new", "failed");
    peer_ready();
    run_loop();
}

/* Timers. Outside a turn, libevent reads the clock at each start by itself. */

static char *timers;
static size_t timer_size;

static struct event *timer_at(size_t index)
{
    return (void *)(timers + index * timer_size);
}

static void make_timers(size_t count, event_callback_fn fn, void *arg)
{
    open_base(EVENT_BASE_FLAG_PRECISE_TIMER);
    timer_size = event_get_struct_event_size();
    timers = job_allocate(count, timer_size);
    for (size_t i = 0; i < count; i++)
        evtimer_assign(timer_at(i), base, fn, arg);
}

static void add_timer(size_t index, int64_t delay_ns)
{
    struct timeval delay = {delay_ns / SECOND, delay_ns % SECOND / MICROSECOND};
    evtimer_add(timer_at(index), &delay);
}

static void count_timer(int fd, short events, void *arg)
{
    (void)fd;
    (void)events;
    (void)arg;
    job_timers_fired++;
}

static void start_timer(size_t index, unsigned delay_ms)
{
    add_timer(index, delay_ms * MILLISECOND);
}

static void cancel_timer(size_t index)
{
    evtimer_del(timer_at(index));
}

static void run_timers(void)
{
    make_timers(job.count, count_timer, NULL);
    job_timers(&(struct job_timer_calls){start_timer, start_timer, cancel_timer, run_loop});
}

static int64_t fired_at;

static void note_time(int fd, short events, void *time)
{
    (void)fd;
    (void)events;
    *(int64_t *)time = now_ns();
}

static int64_t wait_for_timer(int64_t delay_ns)
{
    add_timer(0, delay_ns);
    run_loop();
    return fired_at;
}

static void run_lateness(void)
{
    make_timers(1, note_time, &fired_at);
    job_lateness(wait_for_timer);
}

int main(int argc, char **argv)
{
    static const struct job_handler handlers[] = {
        {"echo", peer_echo},
        {"pipeline", peer_pipeline},
        {"fanout", peer_fanout},
        {"timers", run_timers},
        {"lateness", run_lateness},
        {"threads"},
        {"work"},
        {0},
    };
    char version[48];
    snprintf(version, sizeof version, "libevent %s", event_get_version());
    return job_main(argc, argv, version, NULL, handlers);
}
