/* libevent's timers, in its precise mode, and its parser of addresses. */
#include "bench/micro/timer_work.h"

#include <event2/event.h>
#include <event2/event_struct.h>

static void on_timer(evutil_socket_t fd, short events, void *arg)
{
    (void)fd;
    (void)events;
    (void)arg;
    timer_fired();
}

static void prepare(void *base, void *timer)
{
    MICRO_CHECK(evtimer_assign(timer, base, on_timer, NULL) == 0);
}

/* Outside a callback, libevent reads the clock itself. */
static void start(void *base, void *timer, int delay_ms)
{
    (void)base;
    MICRO_CHECK(event_add(timer, &(struct timeval){delay_ms / 1000, delay_ms % 1000 * 1000}) == 0);
}

static void cancel(void *base, void *timer)
{
    (void)base;
    event_del(timer);
}

static void run_loop(void *base)
{
    MICRO_CHECK(event_base_dispatch(base) >= 0);
}

static void with_timers(struct micro *run, timer_workload *workload)
{
    static const struct timer_driver driver = {
        sizeof(struct event), start, start, cancel, run_loop, prepare};
    struct event_config *config = event_config_new();
    MICRO_CHECK(config);
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NOLOCK);
    struct event_base *base = event_base_new_with_config(config);
    MICRO_CHECK(base);
    workload(run, &driver, base);
    event_base_free(base);
    event_config_free(config);
}

TIMER_RIVAL_CASES("libevent", with_timers);

static void parse_address(struct micro *run)
{
    const char *text = run->arg == 4 ? "192.0.2.133:8080" : "[2001:db8::8a2e:370:7334]:8080";
    struct sockaddr_storage address;
    micro_start(run);
    for (int64_t i = 0; i < run->iterations; i++) {
        int length = sizeof address;
        MICRO_CHECK(evutil_parse_sockaddr_port(text, (struct sockaddr *)&address, &length) == 0);
    }
    micro_stop(run);
}

MICRO_CASE(.workload = "address/parse", .rival = "libevent", .run = parse_address, .args = {4, 6});
