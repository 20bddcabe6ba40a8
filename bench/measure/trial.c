/* One round of one contender: start it, warm it up, measure it, stop it. */
#include "bench/session.h"

#include "bench/common/clock.h"
#include "bench/common/cores.h"
#include "bench/measure/load/load.h"
#include "bench/os/os.h"

#include <math.h>

#define SYSCALL_WINDOW (20 * MILLISECOND)

struct trial {
    struct session *session;
    const struct scenario *scenario;
    const struct load_driver *driver;
    struct load load;
    double *values;
};

/* On a shared core, a send may or may not let its reader preempt the sender, and that luck moves
 * the cost by a third either way. So each runs until it waits. */
static void choose_scheduling(const struct scenario *scenario)
{
    bool take_turns = !scenario_is_apart(scenario) && !scenario->rate &&
                      !scenario_has(scenario, TRAIT_QUIET) &&
                      scenario->workload->traffic != TRAFFIC_OWN;
    os_take_turns(take_turns);
}

static bool run_for(struct trial *trial, int64_t duration_ns)
{
    trial->load.round_trip_ns = trial->session->remote.round_trip_ns;
    trial->load.operations = 0;
    trial->load.bytes = 0;
    trial->load.used = (struct usage){0};
    samples_clear(trial->load.samples);
    return trial->driver->run(&trial->load, duration_ns);
}

/* The server is warm by now, so what it gains is the connections' and not its buffers'. */
static bool add_idle_connections(struct trial *trial)
{
    uint32_t count = scenario_get(trial->scenario, AXIS_IDLE, 0);
    if (!count)
        return true;
    double before = trial->load.host->private_bytes();
    if (!streams_add_idle(&trial->load, count))
        return false;
    trial->values[METRIC_MEMORY] = (trial->load.host->private_bytes() - before) / count;
    return true;
}

/* At least this much of the waiting for a core was for some other program. */
static int64_t disturbance(const struct trial *trial, const struct usage *used)
{
    const struct scenario *scenario = trial->scenario;
    uint32_t cores_needed = scenario_get(scenario, AXIS_THREADS, 1) + !scenario->remote;
    bool apart = scenario_is_apart(scenario) &&
                 cores_needed <= (uint32_t)trial->session->machine.cores &&
                 scenario->workload->traffic != TRAFFIC_OWN;
    int64_t ours = used->helpers + (apart ? 0 : used->server + used->client);
    return used->waited > ours ? used->waited - ours : 0;
}

static bool time_window(struct trial *trial)
{
    trial->load.warming_up = false;
    struct usage used = {0};
    struct usage start = usage_now(trial->load.host);
    if (!run_for(trial, trial->session->duration_ns))
        return false;
    usage_add_since(&used, &start, trial->load.host);
    if (trial->load.used.wall)
        used = trial->load.used;
    double wall = (double)(used.wall - trial->load.trailing_ns);

    double *values = trial->values;
    double operations = (double)trial->load.operations;
    values[METRIC_THROUGHPUT] = operations * SECOND / wall;
    values[METRIC_CPU] = (double)used.server / operations;
    values[METRIC_SERVER_BUSY] = 100 * (double)used.server / wall;
    if (start.waited)
        values[METRIC_DISTURBED] = 100 * (double)disturbance(trial, &used) / wall;
    if (trial->load.bytes)
        values[METRIC_BANDWIDTH] = (double)trial->load.bytes * SECOND / wall;
    /* A client that was preempted while it spun has had less CPU than the time that it spun. */
    int64_t worked = used.client > trial->load.spun_ns ? used.client - trial->load.spun_ns : 0;
    if (trial->scenario->workload->traffic != TRAFFIC_OWN)
        values[METRIC_CLIENT_BUSY] = 100 * (double)worked / wall;
    samples_summarise(trial->load.samples, values);
    return true;
}

static bool count_window(struct trial *trial)
{
    struct session *session = trial->session;
    if (*session->syscalls_unavailable.text ||
        !session->host->start_counting(&session->syscalls_unavailable))
        return true;
    bool ran = run_for(trial, session->duration_ns < SYSCALL_WINDOW ? session->duration_ns
                                                                    : SYSCALL_WINDOW);
    trial->values[METRIC_SYSCALLS] =
        (double)session->host->stop_counting() / (double)trial->load.operations;
    return ran;
}

static const struct load_driver *driver_for(const struct scenario *scenario)
{
    enum traffic traffic = scenario->workload->traffic;
    if (traffic == TRAFFIC_STORM)
        return &storm_driver;
    if (scenario_has(scenario, TRAIT_QUIET))
        return &flood_driver;
    if (traffic == TRAFFIC_OWN)
        return &own_driver;
    return traffic == TRAFFIC_DATAGRAMS ? &datagram_driver : &stream_driver;
}

static bool measure_and_stop(struct trial *trial, int64_t warmup_ns, bool count_syscalls)
{
    const struct host *host = trial->load.host;
    trial->values[METRIC_RESIDENT] = host->private_bytes();
    bool ran = trial->driver->open(&trial->load) && run_for(trial, warmup_ns) &&
               add_idle_connections(trial) && time_window(trial) &&
               (!count_syscalls || count_window(trial));
    /* Resetting the connections first leaves none of them in TIME_WAIT. */
    trial->driver->close(&trial->load);
    struct line ending = host->stop();
    if (!ran && *ending.text)
        *trial->load.problem = ending;
    return ran;
}

bool trial_run(struct session *session, const struct scenario *scenario,
               const struct contender *contender, bool count_syscalls, double values[METRICS],
               struct line *problem)
{
    static struct samples samples;
    struct trial trial = {session, scenario, driver_for(scenario), .values = values};
    trial.load = (struct load){scenario,           &session->machine,   session->host,
                               .warming_up = true, .samples = &samples, .problem = problem};
    for (enum metric metric = 0; metric < METRICS; metric++)
        values[metric] = NAN;

    /* First, since the threads and the process that are started below inherit these. */
    cores_pin(pthread_self(), (struct cores){0, 1});
    choose_scheduling(scenario);
    struct line upstream;
    bool proxied = scenario_has(scenario, TRAIT_PROXIED);
    bool ran = (!proxied || upstream_start(&trial.load, &upstream)) &&
               session->host->start(session, scenario, contender, proxied ? upstream.text : NULL,
                                    &trial.load.endpoint, problem) &&
               measure_and_stop(&trial, contender_warmup_ns(session, contender), count_syscalls);
    upstream_stop(&trial.load);
    return ran;
}
