/* Finds the programs to measure. */
#include "bench/session.h"

#include "bench/child.h"
#include "bench/common/clock.h"

#include <rota.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct rival {
    const char *name;
    enum kind kind;
    int64_t least_warmup_ns; /* for a compiler that works at run time; too slow for --quick */
} rivals[] = {
    {"libev", KIND_PEER},      {"libuv", KIND_PEER},
    {"libevent", KIND_PEER},   {"node", KIND_PEER, 100 * MILLISECOND},
    {"raw-epoll", KIND_LIMIT}, {"raw-io_uring", KIND_LIMIT},
};

static const char *const groups[] = {[KIND_ROTA] = "rota",
                                     [KIND_SERVER] = "servers",
                                     [KIND_PEER] = "peers",
                                     [KIND_LIMIT] = "limits"};

static const char backend_names[] = "io_uring epoll kqueue";

static bool wanted(const struct options *options, enum kind kind, const char *name)
{
    return !options->only || list_has(options->only, name) || list_has(options->only, groups[kind]);
}

/* Returns the first word of `list` that `known` lacks, or an empty line. */
static struct line first_unknown(const char *list, const char *known)
{
    while (list && *list) {
        size_t length = strcspn(list, ", ");
        struct line word = line_of("%.*s", (int)length, list);
        if (length && !list_has(known, word.text))
            return word;
        list += length + (list[length] != '\0');
    }
    return line_of("%s", "");
}

static bool check_names(const struct options *options, struct line *problem)
{
    struct line known = line_of("%s", groups[0]);
    for (size_t i = 1; i < COUNT_OF(groups); i++)
        known = line_of("%s, %s", known.text, groups[i]);
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        known = line_of("%s, %s", known.text, rivals[i].name);
    struct line word = first_unknown(options->only, known.text);
    if (*word.text)
        return FAIL(problem, "--only: '%.40s' is not one of %s", word.text, known.text);
    word = first_unknown(options->backends, backend_names);
    if (*word.text)
        return FAIL(problem, "--backend: '%.40s' is not io_uring, epoll or kqueue", word.text);
    for (size_t i = 0; i < options->server_count; i++)
        if (strchr(options->servers[i], '/') && access(options->servers[i], X_OK) < 0)
            return FAIL(problem, "--server: %s: %s", options->servers[i], strerror(errno));
    if (options->peers && access(options->peers, X_OK) < 0)
        return FAIL(problem, "--peers: %s: %s", options->peers, strerror(errno));
    return true;
}

static struct contender *add(struct session *session, enum kind kind, const char *program,
                             struct line name)
{
    struct contender *contender = &session->contenders[session->contender_count++];
    *contender = (struct contender){.name = name, .kind = kind};
    snprintf(contender->program, sizeof contender->program, "%s", program);
    return contender;
}

/* A program that cannot run here prints one line that says why, in place of two. */
static void describe(struct contender *contender)
{
    static const char *const arguments[] = {"describe", NULL};
    int64_t deadline = now_ns() + 10 * SECOND;
    struct child child;
    struct line first = line_of("it printed nothing");
    if (child_start(&child, contender, arguments, NULL, &first) &&
        child_read_line(&child, deadline, &first) &&
        child_read_line(&child, deadline, &contender->jobs))
        contender->version = first;
    else
        contender->unavailable = first;
    child_stop(&child);
}

static void add_backend(struct session *session, const struct options *options, const char *self,
                        const char *backend)
{
    struct contender *own = add(session, KIND_ROTA, self, line_of("rota/%s", backend));
    own->backend = backend;
    describe(own);
    if (*own->unavailable.text)
        return;
    struct contender plain = *own;
    if (!wanted(options, KIND_ROTA, "rota")) {
        session->contender_count--;
    } else if (options->spin_ns) {
        struct contender *spinning = &session->contenders[session->contender_count++];
        *spinning = plain;
        spinning->name = line_of("%s+spin", plain.name.text);
        spinning->spin_ns = (int64_t)options->spin_ns;
    }

    for (size_t i = 0; i < options->server_count; i++) {
        const char *program = options->servers[i];
        struct contender *server =
            add(session, KIND_SERVER, program, line_of("%.200s/%s", program, backend));
        server->backend = backend;
        server->jobs = line_of("echo pipeline");
    }
}

static void add_rival(struct session *session, const struct options *options,
                      const struct rival *rival, const char *directory)
{
    char program[PATH_MAX];
    snprintf(program, sizeof program, "%.*s/%.16s-peer", PATH_MAX - 32, directory, rival->name);
    bool built = access(program, X_OK) == 0;
    bool usual = built && !(options->quick && rival->least_warmup_ns);
    if (options->only ? !wanted(options, rival->kind, rival->name) : !usual)
        return;
    struct contender *contender = add(session, rival->kind, program, line_of("%s", rival->name));
    contender->least_warmup_ns = rival->least_warmup_ns;
    if (built)
        describe(contender);
    else
        contender->unavailable = line_of("not built: configure with --enable-peers");

    if (list_has(contender->jobs.text, "batched")) {
        struct contender *batching = &session->contenders[session->contender_count++];
        *batching = *contender;
        batching->name = line_of("%s+batching", rival->name);
        batching->batches = true;

        batching->jobs = line_of("pipeline");
    }
}

/* Peers are never installed: they are beside the tool in its build tree. */
static void find_peers(const char *self, char *directory, size_t size)
{
    size_t length = strrchr(self, '/') - self;
    static const char libtool_folder[] = "/.libs";
    size_t extra = strlen(libtool_folder);
    if (length >= extra && strncmp(self + length - extra, libtool_folder, extra) == 0)
        length -= extra;
    snprintf(directory, size, "%.*s/peers", (int)length, self);
}

bool contenders_find(struct session *session, const struct options *options, struct line *problem)
{
    static const char *const backends[] = {"io_uring", "epoll", "kqueue"};
    char self[PATH_MAX] = "";
    if (!check_names(options, problem))
        return false;
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return FAIL(problem, "/proc/self/exe: %s", strerror(errno));

    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        bool usual = strcmp(backends[i], "kqueue") != 0;
        for (size_t built = 0; rota_backend_name(built); built++)
            usual |= strcmp(rota_backend_name(built), backends[i]) == 0;
        if (options->backends ? list_has(options->backends, backends[i]) : usual)
            add_backend(session, options, self, backends[i]);
    }

    char directory[PATH_MAX];
    find_peers(self, directory, sizeof directory);
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        add_rival(session, options, &rivals[i], options->peers ? options->peers : directory);

    for (size_t i = 0; i < session->contender_count; i++)
        if (!*session->contenders[i].unavailable.text)
            return true;
    if (!session->contender_count)
        return FAIL(problem, "--only leaves nothing to measure");
    return FAIL(problem, "%s is unavailable: %s", session->contenders[0].name.text,
                session->contenders[0].unavailable.text);
}

bool contender_enters(const struct contender *contender, const struct scenario *scenario)
{
    bool plain_tcp = scenario_get(scenario, AXIS_TRANSPORT, TRANSPORT_TCP) == TRANSPORT_TCP;
    /* Threads share a port, which a Unix socket cannot do. */
    if (scenario_get(scenario, AXIS_THREADS, 1) > 1 &&
        !(plain_tcp && list_has(contender->jobs.text, "threads")))
        return false;
    if (contender->kind == KIND_SERVER && !plain_tcp)
        return false;
    return list_has(contender->jobs.text, scenario->workload->job);
}
