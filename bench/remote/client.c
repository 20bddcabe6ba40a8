/* A host that is reached through remote/protocol.h. Once the conversation has failed, every call
 * returns at once. */
#include "bench/remote/remote.h"

#include "bench/measure/host.h"
#include "bench/remote/address.h"
#include "bench/remote/protocol.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <string.h>

/* The slowest request starts a program, which has 10 s, and may first make a key. */
enum { REPLY_SECONDS = 60 };
enum { PINGS = 10, MOST_CORES = 1 << 16 };
/* Leaves room to add and subtract. */
#define MOST_IN_A_REPLY (INT64_C(1) << 60)

static struct channel channel = {.fd = -1};
static struct line host_name;
static struct line failure; /* why the conversation is over, or empty */

static bool give_up(struct line why)
{
    if (!*failure.text)
        failure = line_of("%.80s: %s", host_name.text, why.text);
    channel_close(&channel);
    return false;
}

static bool give_up_on_errno(void)
{
    return give_up(line_of("the connection was lost: %s", strerror(errno)));
}

static bool give_up_on_reply(const char *reply)
{
    return give_up(line_of("its reply makes no sense: '%.40s'", reply));
}

static bool tell(struct line request)
{
    return channel.fd >= 0 && (channel_write(&channel, request) || give_up_on_errno());
}

/* Reads one line of a reply. If that is not "ok", `*text` says what went wrong. */
static bool hear(struct line *text)
{
    struct line line = {""};
    if (channel.fd >= 0 && !channel_read(&channel, now_ns() + REPLY_SECONDS * SECOND, &line))
        give_up_on_errno();
    const char *rest = line.text;
    bool ok = take_word(&rest, "ok");
    if (!ok && !take_word(&rest, "failed")) {
        if (take_word(&rest, "refused"))
            give_up(line_of("it refused a request: %s", rest));
        else
            give_up_on_reply(line.text);
        rest = failure.text;
    }
    *text = line_of("%s", rest);
    return ok;
}

/* For a reply that cannot be a failure. */
static struct line hear_text(void)
{
    struct line text;
    if (!hear(&text))
        give_up(text);
    return text;
}

static struct line ask(const char *request)
{
    tell(line_of("%s", request));
    return hear_text();
}

/* Gives `least` if the reply has no such number next. */
static int64_t next_number(const char **reply, int64_t least, int64_t most)
{
    int64_t number = 0;
    if (take_number(reply, least, most, &number))
        return number;
    give_up_on_reply(*reply);
    return least;
}

static int64_t ask_number(const char *request, int64_t most)
{
    struct line reply = ask(request);
    const char *rest = reply.text;
    return next_number(&rest, 0, most);
}

static void describe(struct contender *contender)
{
    contender->present = ask_number(line_of("describe %s", contender->name.text).text, 1);
    contender->version = hear_text();
    contender->jobs = hear_text();
    contender->unavailable = hear_text();
}

static bool start(const struct session *session, const struct scenario *scenario,
                  const struct contender *contender, const char *upstream,
                  struct endpoint *endpoint, struct line *problem)
{
    (void)upstream;
    ask(line_of("workload %s", scenario->workload->name).text);
    for (enum axis axis = 0; axis < AXES; axis++)
        if (scenario->settings[axis].count)
            ask(line_of("set %s %s", axes[axis].name,
                        setting_argument(axis, &scenario->settings[axis]).text)
                    .text);
    /* The host lists each program once, and is told how long it is to spin. */
    const char *name = contender->name.text;
    size_t length = contender->spin_ns ? strcspn(name, "+") : strlen(name);
    tell(line_of("start %" PRId64 " %" PRId64 " %.*s", contender->spin_ns,
                 contender_warmup_ns(session, contender) + session->duration_ns, (int)length,
                 name));

    struct line reply;
    if (!hear(&reply))
        return FAIL(problem, "%s", reply.text);
    const char *rest = reply.text;
    *endpoint = endpoint_with_port(session->address, (uint16_t)next_number(&rest, 1, UINT16_MAX));
    return remote_is_intact(problem);
}

static struct times read_times(void)
{
    struct line reply = ask("times");
    const char *rest = reply.text;
    int64_t cpu = next_number(&rest, 0, MOST_IN_A_REPLY);
    return (struct times){cpu, next_number(&rest, 0, MOST_IN_A_REPLY)};
}

static double private_bytes(void)
{
    int64_t bytes = ask_number("memory", MOST_IN_A_REPLY);
    return bytes ? (double)bytes : NAN;
}

static void await_idle(void)
{
    ask("await-idle");
}

static void pause_program(void)
{
    ask("pause");
}

static void resume_program(void)
{
    tell(line_of("resume"));
}

static bool start_counting(struct line *problem)
{
    struct line reply;
    tell(line_of("start-counting"));
    return hear(&reply) || FAIL(problem, "on the server, %s", reply.text);
}

static uint64_t stop_counting(void)
{
    return ask_number("stop-counting", MOST_IN_A_REPLY);
}

static struct line stop(void)
{
    return ask("stop");
}

static const struct host remote_host = {
    describe,      start,          read_times,     private_bytes, await_idle,
    pause_program, resume_program, start_counting, stop_counting, stop};

static struct machine ask_machine(void)
{
    struct machine machine = {ask("machine")};
    machine.cpu = hear_text();
    struct line numbers = hear_text();
    const char *rest = numbers.text;
    machine.cores = (int)next_number(&rest, 1, MOST_CORES);
    machine.memory_bytes = next_number(&rest, 0, MOST_IN_A_REPLY);
    machine.datagram_room = next_number(&rest, 0, MOST_IN_A_REPLY);
    machine.backlog = (uint32_t)next_number(&rest, 1, UINT32_MAX);
    machine.syscall_ns = (double)next_number(&rest, 0, SECOND);
    machine.unpinned = next_number(&rest, 0, 1);
    return machine;
}

static int64_t time_round_trip(void)
{
    int64_t least = INT64_MAX;
    for (int i = 0; i < PINGS; i++) {
        int64_t before = now_ns();
        ask("ping");
        int64_t taken = now_ns() - before;
        least = taken < least ? taken : least;
    }
    return least;
}

static bool connect_to(int fd, const struct endpoint *address)
{
    if (connect(fd, &address->any, address->length) < 0 && errno != EINPROGRESS)
        return false;
    int error = 0;
    socklen_t size = sizeof error;
    if (!await_events(fd, POLLOUT, now_ns() + CONNECT_SECONDS * SECOND) ||
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) < 0)
        return false;
    errno = error;
    return !error;
}

bool remote_open(struct session *session, const char *address, struct line *problem)
{
    struct line why;
    host_name = line_of("%s", address);
    int fd = address_open(address, connect_to, &why);
    if (fd < 0)
        return FAIL(problem, "cannot reach 'rota-bench serve' at %.80s: %s", address, why.text);
    session->address.length = sizeof session->address.ip6;
    if (!protocol_greet(&channel, fd, now_ns() + REPLY_SECONDS * SECOND, &why))
        give_up(why);
    else if (getpeername(fd, &session->address.any, &session->address.length) < 0)
        give_up_on_errno();

    session->host = &remote_host;
    session->remote = (struct remote){host_name, session->machine};
    session->machine = ask_machine();
    session->remote.round_trip_ns = time_round_trip();
    return remote_is_intact(problem);
}

bool remote_is_intact(struct line *problem)
{
    return !*failure.text || FAIL(problem, "%s", failure.text);
}

void remote_close(void)
{
    if (channel.fd >= 0)
        ask("bye");
    channel_close(&channel);
}
