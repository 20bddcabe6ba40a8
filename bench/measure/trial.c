/* One round of one contender: start it, warm it up, measure it, stop it. */
#include "bench/session.h"

#include "bench/common/clock.h"
#include "bench/measure/child.h"
#include "bench/measure/load/load.h"
#include "bench/measure/machine.h"
#include "bench/measure/process.h"

#include <inttypes.h>
#include <math.h>

#define SYSCALL_WINDOW (20 * MILLISECOND)

struct trial {
    struct session *session;
    const struct scenario *scenario;
    struct child child;
    const struct load_driver *driver;
    struct load load;
    double *values;
    struct line extra; /* the job's argument of that name */
};

/* Pins this process, and returns the cores for the measured one. */
static cpu_set_t assign_cores(const struct trial *trial)
{
    size_t cores = scenario_get(trial->scenario, AXIS_CORES, 1);
    size_t threads = scenario_get(trial->scenario, AXIS_THREADS, 1);
    cpu_set_t own = machine_cores(0, 1);
    sched_setaffinity(0, sizeof own, &own);
    if (cores == 1 || trial->scenario->workload->traffic == TRAFFIC_OWN)
        return machine_cores(0, cores);
    return machine_cores(threads < (size_t)trial->session->machine.cores ? 1 : 0, threads);
}

/* On a shared core, a send may or may not let its reader preempt the sender, and that luck moves
 * the cost by a third either way. Under SCHED_BATCH, which the server inherits, each runs until it
 * waits. */
static void choose_scheduling(const struct scenario *scenario)
{
    bool take_turns = scenario_get(scenario, AXIS_CORES, 1) == 1 && !scenario->rate &&
                      !scenario_has(scenario, TRAIT_QUIET) &&
                      scenario->workload->traffic != TRAFFIC_OWN;
    sched_setscheduler(0, take_turns ? SCHED_BATCH : SCHED_OTHER, &(struct sched_param){0});
}

/* As work_configure() reads it. */
static struct line work_argument(const struct setting *work)
{
    struct line cycle = {""};
    for (size_t i = 0; i < work->count; i++)
        line_append(&cycle, "+", line_of("%ux%u", work->repeats[i], work->parts[i]).text);
    return work->count ? cycle : line_of("1x0");
}

static bool prepare_extra(struct trial *trial)
{
    if (scenario_has(trial->scenario, TRAIT_TLS))
        return tls_certificate(&trial->extra, trial->load.problem);
    return !scenario_has(trial->scenario, TRAIT_PROXIED) ||
           upstream_start(&trial->load, &trial->extra);
}

static bool launch(struct trial *trial, const struct contender *contender, const char *endpoint,
                   const cpu_set_t *cores)
{
    const struct scenario *scenario = trial->scenario;
    uint32_t connections = scenario_get(scenario, AXIS_CONNECTIONS, 1);
    struct line size = line_of("%u", scenario_get(scenario, AXIS_SIZE, 1));
    struct line depth = line_of("%u", scenario_depth(scenario));
    struct line count = line_of("%u", scenario_get(scenario, AXIS_TIMERS, connections));
    struct line threads = line_of("%u", scenario_get(scenario, AXIS_THREADS, 1));
    struct line spin = line_of("%" PRId64, contender->spin_ns);
    struct line work = work_argument(&scenario->settings[AXIS_WORK]);
    const char *job = contender->job ? contender->job : scenario_job(scenario);
    const char *for_job[] = {job,          endpoint,  size.text, depth.text,        count.text,
                             threads.text, spin.text, work.text, trial->extra.text, NULL};
    const char *for_server[] = {endpoint, NULL};

    return child_start(&trial->child, contender,
                       contender->kind == KIND_SERVER ? for_server : for_job, cores,
                       trial->load.problem) &&
           child_await_ready(&trial->child, trial->load.problem);
}

static bool run_for(struct trial *trial, int64_t duration_ns)
{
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
    double before = process_private_bytes(trial->child.pid);
    if (!streams_add_idle(&trial->load, count))
        return false;
    trial->values[METRIC_MEMORY] = (process_private_bytes(trial->child.pid) - before) / count;
    return true;
}

/* At least this much of the waiting for a core was for some other program. */
static int64_t disturbance(const struct trial *trial, const struct usage *used)
{
    bool apart =
        scenario_get(trial->scenario, AXIS_CORES, 1) > 1 &&
        scenario_get(trial->scenario, AXIS_THREADS, 1) < (uint32_t)trial->session->machine.cores &&
        trial->scenario->workload->traffic != TRAFFIC_OWN;
    int64_t ours = used->helpers + (apart ? 0 : used->server + used->client);
    return used->waited > ours ? used->waited - ours : 0;
}

static bool time_window(struct trial *trial)
{
    trial->load.warming_up = false;
    struct usage used = {0};
    struct usage start = usage_now(trial->child.pid);
    if (!run_for(trial, trial->session->duration_ns))
        return false;
    usage_add_since(&used, &start, trial->child.pid);
    if (trial->load.used.wall)
        used = trial->load.used;
    double wall = (double)used.wall;

    double *values = trial->values;
    double operations = (double)trial->load.operations;
    values[METRIC_THROUGHPUT] = operations * SECOND / wall;
    values[METRIC_CPU] = (double)used.server / operations;
    values[METRIC_SERVER_BUSY] = 100 * (double)used.server / wall;
    values[METRIC_DISTURBED] = 100 * (double)disturbance(trial, &used) / wall;
    if (trial->load.bytes)
        values[METRIC_BANDWIDTH] = (double)trial->load.bytes * SECOND / wall;
    if (trial->scenario->workload->traffic != TRAFFIC_OWN)
        values[METRIC_CLIENT_BUSY] = 100 * (double)(used.client - trial->load.spun_ns) / wall;
    samples_summarise(trial->load.samples, values);
    return true;
}

static bool count_window(struct trial *trial)
{
    struct session *session = trial->session;
    struct syscall_counter counter;
    if (*session->syscalls_unavailable.text ||
        !syscalls_start(&counter, trial->child.pid, &session->syscalls_unavailable))
        return true;
    bool ran = run_for(trial, session->duration_ns < SYSCALL_WINDOW ? session->duration_ns
                                                                    : SYSCALL_WINDOW);
    trial->values[METRIC_SYSCALLS] =
        (double)syscalls_stop(&counter) / (double)trial->load.operations;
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

bool trial_run(struct session *session, const struct scenario *scenario,
               const struct contender *contender, bool count_syscalls, double values[METRICS],
               struct line *problem)
{
    static struct samples samples;
    struct trial trial = {session, scenario, {.channel = -1}, .values = values, .extra = {"-"}};
    trial.driver = driver_for(scenario);
    trial.load = (struct load){scenario,           &session->machine,   &trial.child,
                               .warming_up = true, .samples = &samples, .problem = problem};
    for (enum metric metric = 0; metric < METRICS; metric++)
        values[metric] = NAN;

    int64_t warmup_ns = session->warmup_ns > contender->least_warmup_ns
                            ? session->warmup_ns
                            : contender->least_warmup_ns;
    /* First, since the threads and the process that are started below inherit these. */
    cpu_set_t cores = assign_cores(&trial);
    choose_scheduling(scenario);
    struct line endpoint;
    bool ran = prepare_extra(&trial) && child_endpoint(scenario, &endpoint, problem) &&
               launch(&trial, contender, endpoint.text, &cores);
    if (ran) {
        values[METRIC_RESIDENT] = process_private_bytes(trial.child.pid);
        trial.load.endpoint = endpoint_from(endpoint.text);
        ran = trial.driver->open(&trial.load) && run_for(&trial, warmup_ns) &&
              add_idle_connections(&trial) && time_window(&trial) &&
              (!count_syscalls || count_window(&trial));
    }
    /* Resetting the connections first leaves none of them in TIME_WAIT. */
    trial.driver->close(&trial.load);
    struct line ending = child_stop(&trial.child);
    upstream_stop(&trial.load);
    if (!ran && *ending.text)
        *problem = ending;
    return ran;
}
