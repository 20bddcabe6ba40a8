/* The quiet client. It sends about a request a millisecond whether or not it has been answered, so
 * a stall counts for as long as it lasts. On Linux a wait ends when the kernel has the reply, so
 * that time which this process spends making noise is not charged to the server. */
#include "bench/measure/load/load.h"

#include "bench/common/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { SMALL_REQUEST = 64, MEAN_GAP_US = 1000 };
/* Twice what can be sent before the server counts as stalled. */
enum { MOST_UNANSWERED = 2 * STALL_SECONDS * 1000000 / MEAN_GAP_US };

struct quiet {
    struct wire wire;
    struct poller *poller;
    size_t size;
    struct samples *samples;
    pthread_t thread;
    _Atomic int64_t deadline;
    struct line problem; /* empty unless it has failed */

    uint64_t random_state;
    uint64_t sent, received;   /* bytes */
    uint64_t issued, answered; /* requests */
    int64_t issued_at[MOST_UNANSWERED];
};

static bool receive(struct quiet *quiet)
{
    if (!wire_receive_pattern(&quiet->wire, &quiet->received, quiet->sent, &quiet->problem))
        return false;
    for (; quiet->answered < quiet->received / quiet->size; quiet->answered++)
        samples_add(quiet->samples,
                    quiet->wire.arrived_at - quiet->issued_at[quiet->answered % MOST_UNANSWERED]);
    return true;
}

static bool has_stalled(const struct quiet *quiet)
{
    int64_t oldest = quiet->issued_at[quiet->answered % MOST_UNANSWERED];
    return quiet->answered < quiet->issued &&
           clock_ns(CLOCK_REALTIME) - oldest > STALL_SECONDS * SECOND;
}

/* Sends what it can, and receives what comes until that time. */
static bool exchange(struct quiet *quiet, int64_t until)
{
    if (!wire_send_pattern(&quiet->wire, &quiet->sent, quiet->issued * quiet->size,
                           &quiet->problem))
        return false;
    struct poller_event events[POLLER_EVENTS];
    poller_wake_at(quiet->poller, until);
    if (poller_wait(quiet->poller, events, 1000) > 0 && !receive(quiet))
        return false;
    return !has_stalled(quiet) ||
           FAIL(&quiet->problem, "it did not answer the quiet client in %d s", STALL_SECONDS);
}

static void *converse(void *arg)
{
    struct quiet *quiet = arg;
    /* Where it is allowed, this keeps the requests on time. */
    pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    int64_t now = now_ns();
    int64_t next = now;
    do {
        if (now >= next) {
            quiet->issued_at[quiet->issued++ % MOST_UNANSWERED] = clock_ns(CLOCK_REALTIME);
            /* Uneven gaps cannot fall into step with the server's turns. */
            next = now + (MEAN_GAP_US / 2 + random_below(&quiet->random_state, MEAN_GAP_US)) *
                             MICROSECOND;
        }
        if (!exchange(quiet, next))
            return NULL;
        now = now_ns();
    } while (now < quiet->deadline);
    while (quiet->answered < quiet->issued && exchange(quiet, now_ns() + MILLISECOND))
        continue;
    return NULL;
}

bool quiet_open(struct load *load)
{
    const struct scenario *scenario = load->scenario;
    struct quiet *quiet = load->quiet = calloc(1, sizeof *quiet);
    if (!quiet)
        return FAIL(load->problem, "out of memory");
    quiet->samples = load->samples;
    /* Only a request of the scenario's size gets the whole of its work. */
    quiet->size =
        scenario_get(scenario, AXIS_WORK, 0) ? scenario_get(scenario, AXIS_SIZE, 1) : SMALL_REQUEST;
    if (!dial_all(load, &quiet->wire, 1, 0))
        return false;
    wire_stamp(&quiet->wire);
    quiet->poller = poller_new();
    return (quiet->poller && poller_add(quiet->poller, quiet->wire.fd, POLLER_READ, quiet)) ||
           FAIL(load->problem, "cannot start the quiet client: %s", strerror(errno));
}

bool quiet_start(struct load *load, int64_t deadline)
{
    load->quiet->deadline = deadline;
    return helper_start(&load->quiet->thread, converse, load->quiet, load->problem);
}

bool quiet_finish(struct load *load)
{
    struct quiet *quiet = load->quiet;
    quiet->deadline = 0;
    pthread_join(quiet->thread, NULL);
    return !*quiet->problem.text || FAIL(load->problem, "%s", quiet->problem.text);
}

void quiet_close(struct load *load)
{
    if (!load->quiet)
        return;
    wire_close(&load->quiet->wire);
    poller_free(load->quiet->poller);
    free(load->quiet);
}
