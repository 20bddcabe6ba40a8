/* Runs the measured program on this machine, for a client here or elsewhere. */
#include "bench/measure/host.h"

#include "bench/common/clock.h"
#include "bench/measure/child.h"
#include "bench/os/os.h"
#include "bench/tls/tls.h"

#include <rota.h>

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static struct child child = {.channel.fd = -1};
static struct syscall_counter counter;

struct channel *local_channel(void)
{
    return &child.channel;
}

static bool backend_is_present(const char *backend)
{
    for (size_t i = 0; rota_backend_name(i); i++)
        if (strcmp(rota_backend_name(i), backend) == 0)
            return true;
    /* Where one could have been built, the user is told that it was not. */
    return os_has_backend(backend);
}

/* A program that cannot run here prints one line that says why, in place of two. */
static void describe(struct contender *contender)
{
    static const char *const arguments[] = {"describe", NULL};
    contender->present = contender->backend ? backend_is_present(contender->backend)
                                            : access(contender->program, X_OK) == 0;
    if (!contender->present && !contender->backend)
        return;
    int64_t deadline = now_ns() + 10 * SECOND;
    struct line first = line_of("it printed nothing");
    if (child_start(&child, contender, arguments, NULL, &first) &&
        channel_read(&child.channel, deadline, &first) &&
        channel_read(&child.channel, deadline, &contender->jobs))
        contender->version = first;
    else
        contender->unavailable = first;
    child_stop(&child);
}

/* The client has the first of the machine's cores, and leaves it to no one else if it can. */
static struct cores cores_for(const struct scenario *scenario, const struct machine *machine)
{
    size_t threads = scenario_get(scenario, AXIS_THREADS, 1);
    if (!scenario_is_apart(scenario) || scenario->workload->traffic == TRAFFIC_OWN)
        return (struct cores){0, scenario_get(scenario, AXIS_CORES, 1)};
    return (struct cores){threads < (size_t)machine->cores ? 1 : 0, threads};
}

/* As work_configure() reads it. */
static struct line work_argument(const struct setting *work)
{
    struct line cycle = {""};
    for (size_t i = 0; i < work->count; i++)
        line_append(&cycle, "+", line_of("%ux%u", work->repeats[i], work->parts[i]).text);
    return work->count ? cycle : line_of("1x0");
}

static bool launch(const struct scenario *scenario, const struct contender *contender,
                   const struct endpoint *endpoint, const char *extra, const struct cores *cores,
                   struct line *problem)
{
    uint32_t connections = scenario_get(scenario, AXIS_CONNECTIONS, 1);
    struct line where = contender->kind == KIND_SERVER ? line_of("%u", endpoint_port(endpoint))
                                                       : endpoint_text(endpoint);
    struct line size = line_of("%u", scenario_get(scenario, AXIS_SIZE, 1));
    struct line depth = line_of("%u", scenario_depth(scenario));
    struct line count = line_of("%u", scenario_get(scenario, AXIS_TIMERS, connections));
    struct line threads = line_of("%u", scenario_get(scenario, AXIS_THREADS, 1));
    struct line spin = line_of("%" PRId64, contender->spin_ns);
    struct line work = work_argument(&scenario->settings[AXIS_WORK]);
    const char *job = contender->job ? contender->job : scenario_job(scenario);
    const char *for_job[] = {job,          where.text, size.text, depth.text, count.text,
                             threads.text, spin.text,  work.text, extra,      NULL};
    const char *for_server[] = {where.text, NULL};

    return child_start(&child, contender, contender->kind == KIND_SERVER ? for_server : for_job,
                       cores, problem) &&
           child_await_ready(&child, problem);
}

static bool make_certificate(const char **path, struct line *problem)
{
    *path = child_file(CHILD_CERTIFICATE, problem);
    return *path && tls_write_certificate(*path, problem);
}

static struct line stop(void)
{
    syscalls_stop(&counter);
    return child_stop(&child);
}

static bool start(const struct session *session, const struct scenario *scenario,
                  const struct contender *contender, const char *upstream,
                  struct endpoint *endpoint, struct line *problem)
{
    const char *extra = upstream ? upstream : "-";
    struct cores cores = cores_for(scenario, &session->machine);
    *endpoint = session->address;
    if ((!scenario_has(scenario, TRAIT_TLS) || make_certificate(&extra, problem)) &&
        child_endpoint(scenario, endpoint, problem) &&
        launch(scenario, contender, endpoint, extra, &cores, problem))
        return true;
    struct line ending = stop();
    if (*ending.text)
        *problem = ending;
    return false;
}

static struct times read_times(void)
{
    int64_t waited = process_waited_ns(child.pid);
    return (struct times){process_cpu_ns(child.pid), waited};
}

static double private_bytes(void)
{
    return process_private_bytes(child.pid);
}

static void await_idle(void)
{
    await_idle_process(child.pid);
}

static void pause_child(void)
{
    child_pause(&child);
}

static void resume_child(void)
{
    child_resume(&child);
}

static bool start_counting(struct line *problem)
{
    syscalls_stop(&counter);
    return syscalls_start(&counter, child.pid, problem);
}

static uint64_t stop_counting(void)
{
    return syscalls_stop(&counter);
}

const struct host local_host = {describe,      start,       read_times,   private_bytes,
                                await_idle,    pause_child, resume_child, start_counting,
                                stop_counting, stop};
