/* The serving side of remote/protocol.h. A request can only choose among this machine's own
 * programs and workloads, with settings that the command line would take. */
#include "bench/remote/remote.h"

#include "bench/measure/host.h"
#include "bench/remote/protocol.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

struct conversation {
    struct channel *channel;
    const struct session *session;
    struct line *problem; /* why a request was refused */
    struct scenario scenario;
    bool running;    /* a program */
    int64_t load_ns; /* how long the client said that its load on that would last */
    bool deaf;       /* a reply could not be sent */
    bool over;
};

static bool reply(struct conversation *talk, const char *outcome, struct line text)
{
    talk->deaf = talk->deaf || !channel_write(talk->channel, line_of("%s %s", outcome, text.text));
    return true;
}

static bool ok(struct conversation *talk, struct line text)
{
    return reply(talk, "ok", text);
}

static bool done(struct conversation *talk)
{
    return ok(talk, (struct line){""});
}

static const struct contender *find_contender(struct conversation *talk, const char *name)
{
    for (size_t i = 0; i < talk->session->contender_count; i++)
        if (strcmp(talk->session->contenders[i].name.text, name) == 0)
            return &talk->session->contenders[i];
    *talk->problem = line_of("there is no such program");
    return NULL;
}

/* Each handler either replies, or returns false to refuse. */

static bool on_machine(struct conversation *talk)
{
    const struct machine *machine = &talk->session->machine;
    return ok(talk, machine->kernel) && ok(talk, machine->cpu) &&
           ok(talk, line_of("%d %" PRIu64 " %" PRIu64 " %" PRIu32 " %.0f %d", machine->cores,
                            machine->memory_bytes, machine->datagram_room, machine->backlog,
                            machine->syscall_ns, machine->unpinned));
}

static bool on_describe(struct conversation *talk, const char *name)
{
    const struct contender *contender = find_contender(talk, name);
    return contender && ok(talk, line_of("%d", contender->present)) &&
           ok(talk, contender->version) && ok(talk, contender->jobs) &&
           ok(talk, contender->unavailable);
}

static bool on_workload(struct conversation *talk, const char *name)
{
    talk->scenario = (struct scenario){workload_find(name), .remote = true};
    if (!talk->scenario.workload)
        return FAIL(talk->problem, "there is no such workload");
    return workload_can_be_remote(talk->scenario.workload, talk->problem) && done(talk);
}

static bool on_set(struct conversation *talk, const char *text)
{
    const struct workload *workload = talk->scenario.workload;
    enum axis axis = 0;
    while (axis < AXES && !take_word(&text, axes[axis].name))
        axis++;
    if (!workload || axis == AXES || !workload->defaults[axis])
        return FAIL(talk->problem, "no workload with such a setting has been chosen");
    struct sweep sweep;
    if (!sweep_parse(axis, text, &sweep, talk->problem) ||
        !sweep_can_be_remote(axis, &sweep, talk->problem))
        return false;
    if (sweep.count != 1)
        return FAIL(talk->problem, "a setting has one value");
    talk->scenario.settings[axis] = sweep.settings[0];
    return done(talk);
}

static bool on_start(struct conversation *talk, const char *text)
{
    int64_t spin_ns = 0;
    int64_t load_ns = 0;
    if (!talk->scenario.workload)
        return FAIL(talk->problem, "no workload has been chosen");
    if (!take_number(&text, 0, LONGEST_SPIN, &spin_ns) ||
        !take_number(&text, 0, 2 * LONGEST_ROUND, &load_ns))
        return FAIL(talk->problem, "a time is missing or out of range");
    const struct contender *listed = find_contender(talk, text);
    if (!listed)
        return false;

    struct contender contender = *listed;
    struct endpoint endpoint;
    struct line why;
    contender.spin_ns = spin_ns;
    talk->running =
        plan_admit(talk->session, &talk->scenario, &contender, &why) &&
        local_host.start(talk->session, &talk->scenario, &contender, NULL, &endpoint, &why);
    talk->load_ns = load_ns;
    return talk->running ? ok(talk, line_of("%u", endpoint_port(&endpoint)))
                         : reply(talk, "failed", why);
}

static bool on_bye(struct conversation *talk)
{
    talk->over = true;
    return done(talk);
}

static bool on_times(struct conversation *talk)
{
    struct times times = local_host.times();
    return ok(talk, line_of("%" PRId64 " %" PRId64, times.cpu, times.waited));
}

static bool on_memory(struct conversation *talk)
{
    double bytes = local_host.private_bytes();
    return ok(talk, line_of("%.0f", bytes > 0 ? bytes : 0));
}

static bool on_await_idle(struct conversation *talk)
{
    local_host.await_idle();
    return done(talk);
}

static bool on_pause(struct conversation *talk)
{
    local_host.pause();
    return done(talk);
}

static bool on_resume(struct conversation *talk)
{
    (void)talk;
    local_host.resume();
    return true;
}

static bool on_start_counting(struct conversation *talk)
{
    struct line why;
    return local_host.start_counting(&why) ? done(talk) : reply(talk, "failed", why);
}

static bool on_stop_counting(struct conversation *talk)
{
    return ok(talk, line_of("%" PRIu64, local_host.stop_counting()));
}

static bool on_stop(struct conversation *talk)
{
    talk->running = false;
    return ok(talk, local_host.stop());
}

static const struct request {
    const char *name;
    bool while_running; /* it is valid only then, and otherwise only between programs */
    bool (*handle)(struct conversation *talk);
    bool (*handle_with)(struct conversation *talk, const char *arguments);
} requests[] = {
    {"ping", false, done},
    {"machine", false, on_machine},
    {"describe", false, .handle_with = on_describe},
    {"workload", false, .handle_with = on_workload},
    {"set", false, .handle_with = on_set},
    {"start", false, .handle_with = on_start},
    {"bye", false, on_bye},
    {"times", true, on_times},
    {"memory", true, on_memory},
    {"await-idle", true, on_await_idle},
    {"pause", true, on_pause},
    {"resume", true, on_resume},
    {"start-counting", true, on_start_counting},
    {"stop-counting", true, on_stop_counting},
    {"stop", true, on_stop},
};

static bool dispatch(struct conversation *talk, const struct line *line)
{
    const char *text = line->text;
    if (strlen(text) == sizeof line->text - 1)
        return FAIL(talk->problem, "it is too long");
    for (const struct request *request = requests; request < requests + COUNT_OF(requests);
         request++) {
        if (!take_word(&text, request->name))
            continue;
        if (request->while_running != talk->running)
            return FAIL(talk->problem, "%s program is running", talk->running ? "a" : "no");
        if (request->handle_with)
            return request->handle_with(talk, text);
        return *text ? FAIL(talk->problem, "it takes no arguments") : request->handle(talk);
    }
    return FAIL(talk->problem, "there is no such request");
}

static bool answer_one(struct conversation *talk, int64_t timeout_ns)
{
    int64_t patience = timeout_ns + (talk->running ? talk->load_ns : 0);
    struct line line;
    if (!channel_read(talk->channel, now_ns() + patience, &line))
        return errno == ETIMEDOUT
                   ? FAIL(talk->problem, "the client was silent for %s",
                          quantity_rounded((double)patience, UNIT_NANOSECONDS).text)
                   : FAIL(talk->problem, "the client went away before the end of its run");
    if (dispatch(talk, &line))
        return !talk->deaf || FAIL(talk->problem, "the client stopped listening");
    struct line why = line_of("'%.40s': %s", line.text, talk->problem->text);
    reply(talk, "refused", why);
    return FAIL(talk->problem, "refused %s", why.text);
}

bool answer_requests(struct channel *channel, const struct session *session, int64_t timeout_ns,
                     struct line *problem)
{
    struct conversation talk = {channel, session, problem};
    while (!talk.over && answer_one(&talk, timeout_ns))
        continue;
    local_host.stop();
    return talk.over;
}
