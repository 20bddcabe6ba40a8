/* Turns options into a list of scenarios that fits the time allowed. */
#include "bench/session.h"

#include "bench/common/clock.h"
#include "bench/measure/machine.h"
#include "bench/tls/tls.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SCENARIOS = 2000, SPARE_DESCRIPTORS = 64, DESCRIPTORS_PER_THREAD = 8 };
enum { DESCRIPTORS_PER_RELAY = 6 }; /* two sockets, and a pipe each way for a proxy that splices */
enum { MAX_DATAGRAM = 65507, DATAGRAM_OVERHEAD = 512 };
enum { MAX_FRAME = 16 << 20 }; /* what a stream will hold with default options */

/* Roughly what a server spends on receiving and answering a small request, besides its work. */
#define REQUEST_OVERHEAD (4 * MICROSECOND)
/* A server may do all the work in flight before it answers, and must not seem to have stalled. */
#define MOST_WORK_IN_FLIGHT (5 * SECOND)

static struct sweep sweep_for(const struct options *options, const struct workload *workload,
                              enum axis axis)
{
    static const char *const quick_defaults[AXES] = {[AXIS_IDLE] = "2k", [AXIS_LOAD] = "50,100"};
    const char *text = options->address && axis == AXIS_CORES ? NULL : workload->defaults[axis];
    if (text && options->quick && quick_defaults[axis])
        text = quick_defaults[axis];
    if (axis == AXIS_CONNECTIONS && options->quick && workload->quick_connections)
        text = workload->quick_connections;
    /* Many peers each make one request at a time, unless told otherwise. */
    if (axis == AXIS_DEPTH && workload->traffic == TRAFFIC_DATAGRAMS &&
        options->sweeps[AXIS_CONNECTIONS].count)
        text = "1";
    struct sweep sweep = {.count = 1};
    struct line unused;
    if (text && options->sweeps[axis].count)
        return options->sweeps[axis];
    if (text && *text)
        sweep_parse(axis, text, &sweep, &unused);
    return sweep;
}

/* Bursts need a rate. Unless told otherwise, it is the one that keeps the server half busy. */
static uint32_t offered_rate(const struct scenario *scenario)
{
    if (!scenario->settings[AXIS_BURST].count || scenario->settings[AXIS_LOAD].count)
        return scenario_get(scenario, AXIS_RATE, 0);
    double request_ns = setting_mean(&scenario->settings[AXIS_WORK]) + REQUEST_OVERHEAD;
    double half_busy = 0.5 * SECOND / request_ns * scenario_get(scenario, AXIS_THREADS, 1);
    return scenario_get(scenario, AXIS_RATE, (uint32_t)ceil(half_busy));
}

/* Unless told otherwise, a server with threads or a paced client gets a core of its own. So
 * does one that cannot be kept from taking one. */
static void settle_cores(struct scenario *scenario, const struct options *options,
                         const struct machine *machine)
{
    struct setting *cores = &scenario->settings[AXIS_CORES];
    if (!cores->count || options->sweeps[AXIS_CORES].count)
        return;
    if (scenario->rate || scenario_get(scenario, AXIS_THREADS, 1) > 1 || machine->unpinned)
        cores->parts[0] = 2;
    if (machine->cores < 2)
        cores->parts[0] = 1;
}

static double requests_in_flight(const struct scenario *scenario)
{
    return (double)scenario_get(scenario, AXIS_CONNECTIONS, 1) * scenario_depth(scenario);
}

static const char *reason_to_skip(const struct scenario *scenario, const struct machine *machine)
{
    const struct workload *workload = scenario->workload;
    if (scenario_has(scenario, TRAIT_TLS) && !tls_is_built())
        return "rota-bench was built without OpenSSL";
    bool mixes =
        list_has("echo tls proxy watch", workload->job) && workload->traffic != TRAFFIC_STORM;
    if (scenario->settings[AXIS_SIZE].count > 1 && scenario_get(scenario, AXIS_WORK, 0))
        return "requests that take work must be of one size";
    if (scenario->settings[AXIS_SIZE].count > 1 && !mixes)
        return "this workload cannot mix sizes";
    if (scenario_has(scenario, TRAIT_FRAMED) && scenario_get(scenario, AXIS_SIZE, 0) > MAX_FRAME)
        return "a frame holds at most 16 MiB";
    if (workload->traffic == TRAFFIC_DATAGRAMS &&
        scenario_get(scenario, AXIS_SIZE, 0) > MAX_DATAGRAM)
        return "a datagram holds at most 65507 bytes";
    uint64_t burst = (uint64_t)requests_in_flight(scenario) *
                     (scenario_get(scenario, AXIS_SIZE, 0) + DATAGRAM_OVERHEAD);
    if (workload->traffic == TRAFFIC_DATAGRAMS && burst > machine->datagram_room)
        return "such a burst would overflow a socket's buffer: lower --depth or --connections";
    if ((int)scenario_get(scenario, AXIS_CORES, 1) > machine->cores)
        return "only one core is available";
    if (scenario_get(scenario, AXIS_CORES, 0) == 1 && machine->unpinned)
        return "processes cannot be kept to one core here";
    double at_once =
        scenario->rate ? scenario_get(scenario, AXIS_BURST, 1) : requests_in_flight(scenario);
    if (at_once * setting_mean(&scenario->settings[AXIS_WORK]) > MOST_WORK_IN_FLIGHT)
        return "the requests in flight would take over 5 s: lower --work";
    if (requests_in_flight(scenario) * scenario_get(scenario, AXIS_SIZE, 0) >
        (double)machine->memory_bytes / 2)
        return "the messages in flight would take over half of the machine's memory";
    if (scenario_get(scenario, AXIS_THREADS, 1) > 1 &&
        scenario_get(scenario, AXIS_TRANSPORT, TRANSPORT_TCP) == TRANSPORT_UNIX)
        return "threads cannot share a Unix socket";
    return "";
}

static bool finish_scenario(const struct session *session, const struct options *options,
                            struct scenario *scenario)
{
    scenario->results = calloc(session->contender_count, sizeof *scenario->results);
    if (!scenario->results)
        return false;
    scenario->rate = offered_rate(scenario);
    settle_cores(scenario, options, &session->machine);
    for (size_t i = 0; i < session->contender_count; i++)
        if (contender_enters(&session->contenders[i], scenario))
            scenario->results[scenario->result_count++].contender = &session->contenders[i];
    scenario->title = scenario_title(scenario, AXES);
    scenario->skipped = line_of("%s", reason_to_skip(scenario, &session->machine));
    if (!*scenario->skipped.text && scenario->remote)
        scenario->skipped = line_of("%s", reason_to_skip(scenario, &session->remote.client));
    if (!*scenario->skipped.text && !scenario->result_count)
        scenario->skipped = line_of("none of the chosen programs does this");
    if (*scenario->skipped.text)
        scenario->result_count = 0;
    return true;
}

/* Adds a scenario for every combination of the workload's settings. */
static bool add_workload(struct session *session, const struct options *options,
                         const struct workload *workload, struct line *problem)
{
    struct sweep sweeps[AXES];
    uint64_t combinations = 1;
    for (enum axis axis = 0; axis < AXES; axis++) {
        sweeps[axis] = sweep_for(options, workload, axis);
        combinations *= sweeps[axis].count;
    }
    if (session->scenario_count + combinations > MAX_SCENARIOS)
        return FAIL(problem, "the sweeps make more than %d scenarios", MAX_SCENARIOS);

    for (uint64_t i = 0; i < combinations; i++) {
        struct scenario *scenario = &session->scenarios[session->scenario_count++];
        scenario->workload = workload;
        scenario->remote = options->address != NULL;
        uint64_t rest = i;
        for (size_t axis = AXES; axis-- > 0; rest /= sweeps[axis].count)
            scenario->settings[axis] = sweeps[axis].settings[rest % sweeps[axis].count];
        if (!finish_scenario(session, options, scenario))
            return FAIL(problem, "out of memory");
    }
    return true;
}

static int64_t clamp(int64_t value, int64_t least, int64_t most)
{
    if (value < least)
        return least;
    return value > most ? most : value;
}

/* The budget is for the timed rounds: it leaves room for warming up, and for each entry to start
 * its processes and have its system calls counted. */
static void share_time(struct session *session, const struct options *options, size_t entries)
{
    int64_t budget = (options->quick ? 8 : 40) * SECOND -
                     (int64_t)entries * (options->quick ? 30 : 150) * MILLISECOND;
    int64_t shortest = (options->quick ? 10 : 50) * MILLISECOND;
    int64_t longest = (options->quick ? 250 : 1000) * MILLISECOND;
    bool time_for_five = !options->quick && (int64_t)entries * 5 * 2 * shortest <= budget;
    session->rounds = options->rounds ? (size_t)options->rounds : 3 + 2 * (size_t)time_for_five;

    int64_t share = budget / (int64_t)(entries * session->rounds) / MILLISECOND * MILLISECOND;
    session->duration_ns =
        options->duration_ns ? (int64_t)options->duration_ns : clamp(share, shortest, longest);
    session->warmup_ns =
        options->warmup_ns ? (int64_t)options->warmup_ns : session->duration_ns / 5;
    session->seed = options->seed;
}

static uint64_t descriptors_for(const struct scenario *scenario)
{
    uint64_t each = scenario_has(scenario, TRAIT_PROXIED) ? DESCRIPTORS_PER_RELAY : 1;
    return each * scenario_get(scenario, AXIS_CONNECTIONS, 0) +
           scenario_get(scenario, AXIS_IDLE, 0) +
           (uint64_t)scenario_get(scenario, AXIS_THREADS, 0) * DESCRIPTORS_PER_THREAD +
           SPARE_DESCRIPTORS;
}

bool plan_make(struct session *session, const struct options *options, struct line *problem)
{
    session->scenarios = calloc(MAX_SCENARIOS, sizeof *session->scenarios);
    if (!session->scenarios)
        return FAIL(problem, "out of memory");
    for (size_t i = 0; i < WORKLOADS; i++)
        if (options->chosen[i] && !add_workload(session, options, &workloads[i], problem))
            return false;

    size_t entries = 0;
    uint64_t descriptors = 0;
    for (size_t i = 0; i < session->scenario_count; i++) {
        const struct scenario *scenario = &session->scenarios[i];
        uint64_t needed = descriptors_for(scenario);
        entries += scenario->result_count;
        if (scenario->result_count && needed > descriptors)
            descriptors = needed;
    }
    if (!entries)
        return FAIL(problem, "%s: %s", session->scenarios[0].title.text,
                    session->scenarios[0].skipped.text);
    share_time(session, options, entries);
    return machine_allow_descriptors(descriptors, problem);
}

bool plan_admit(const struct session *session, struct scenario *scenario,
                const struct contender *contender, struct line *problem)
{
    scenario->rate = offered_rate(scenario);
    struct line why = line_of("%s", reason_to_skip(scenario, &session->machine));
    if (!*why.text && !contender_enters(contender, scenario))
        why = line_of("this program does not do this workload");
    if (!*why.text && machine_allow_descriptors(descriptors_for(scenario), &why))
        return true;
    return FAIL(problem, "on the server, %s", why.text);
}

void plan_free(struct session *session)
{
    for (size_t i = 0; i < session->scenario_count; i++)
        free(session->scenarios[i].results);
    free(session->scenarios);
}
