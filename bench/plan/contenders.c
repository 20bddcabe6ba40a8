/* Finds the programs to measure. */
#include "bench/session.h"

#include "bench/common/clock.h"
#include "bench/measure/host.h"
#include "bench/os/os.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct rival {
    const char *name;
    enum kind kind;
    int64_t least_warmup_ns; /* for a compiler that works at run time; too slow for --quick */
    uint64_t largest_batch;
    bool optional;     /* its absence is worth a line only if it was asked for by name */
    const char *needs; /* to be built, besides --enable-peers */
} rivals[] = {
    {"libev", KIND_PEER},
    {"libuv", KIND_PEER},
    {"libevent", KIND_PEER},
    {"node", KIND_PEER, 100 * MILLISECOND},
    {"go", KIND_PEER, .optional = true, .needs = "Go"},
    {"tokio", KIND_PEER, .optional = true, .needs = "Cargo and tokio"},
    {"haproxy", KIND_PEER, .optional = true},
    {"raw-epoll", KIND_LIMIT},
    /* Beyond this, reading into one hot buffer beats a ring of them, so it is no limit. */
    {"raw-io_uring", KIND_LIMIT, .largest_batch = 4096},
};

/* Other ways to do a job. A program that lists one is measured both ways. */
static const struct technique {
    const char *name, *job, *replaces;
} techniques[] = {
    {"batching", "batched", "pipeline"},
    {"splice", "spliced", "proxy"},
    {"callbacks", "framed", "await"},
};

static const char *const groups[] = {[KIND_ROTA] = "rota",
                                     [KIND_SERVER] = "servers",
                                     [KIND_PEER] = "peers",
                                     [KIND_LIMIT] = "limits"};

static const char *const backends[] = {"io_uring", "epoll", "kqueue"};

static bool wanted(const struct options *options, enum kind kind, const char *name)
{
    return !options->only || list_has(options->only, name) || list_has(options->only, groups[kind]);
}

/* `list` is NULL if the option was not given. */
static bool check_list(const char *option, const char *list, struct line known,
                       struct line *problem)
{
    if (list && !list[strspn(list, LIST_SEPARATORS)])
        return FAIL(problem, "%s needs one or more of %s", option, known.text);
    for (struct line word; list && list_next(&list, &word);)
        if (!list_has(known.text, word.text))
            return FAIL(problem, "%s: '%.40s' is not one of %s", option, word.text, known.text);
    return true;
}

static struct line program_names(void)
{
    struct line names = {""};
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        line_append(&names, ", ", groups[i]);
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        line_append(&names, ", ", rivals[i].name);
    return names;
}

static struct line backend_names(void)
{
    struct line names = {""};
    for (size_t i = 0; i < COUNT_OF(backends); i++)
        line_append(&names, ", ", backends[i]);
    return names;
}

bool contenders_check_names(const struct options *options, struct line *problem)
{
    if (!check_list("--only", options->only, program_names(), problem) ||
        !check_list("--backend", options->backends, backend_names(), problem))
        return false;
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

static struct contender *add_variant(struct session *session, const struct contender *plain,
                                     const char *suffix)
{
    struct contender *variant = &session->contenders[session->contender_count++];
    *variant = *plain;
    variant->name = line_of("%s+%s", plain->name.text, suffix);
    return variant;
}

static void add_techniques(struct session *session, const struct contender *plain)
{
    for (size_t i = 0; i < COUNT_OF(techniques); i++)
        if (list_has(plain->jobs.text, techniques[i].job))
            add_variant(session, plain, techniques[i].name)->job = techniques[i].job;
}

static void add_backend(struct session *session, const struct options *options, const char *self,
                        const char *backend)
{
    if (!wanted(options, KIND_ROTA, "rota") && !wanted(options, KIND_SERVER, "servers"))
        return;
    struct contender *own = add(session, KIND_ROTA, self, line_of("rota/%s", backend));
    own->backend = backend;
    session->host->describe(own);
    if (!own->present && !options->backends)
        session->contender_count--;
    if (!own->present || *own->unavailable.text)
        return;
    if (!wanted(options, KIND_ROTA, "rota"))
        session->contender_count--;
    else if (options->spin_ns)
        add_variant(session, own, "spin")->spin_ns = (int64_t)options->spin_ns;

    for (size_t i = 0; i < options->server_count && wanted(options, KIND_SERVER, "servers"); i++) {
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
    if (options->only ? !wanted(options, rival->kind, rival->name)
                      : options->quick && rival->least_warmup_ns)
        return;
    struct contender *contender = add(session, rival->kind, program, line_of("%s", rival->name));
    contender->least_warmup_ns = rival->least_warmup_ns;
    contender->largest_batch = rival->largest_batch;
    session->host->describe(contender);
    if (!contender->present)
        contender->unavailable =
            line_of("not built: configure with --enable-peers%s%s",
                    rival->needs ? ", and with " : "", rival->needs ? rival->needs : "");
    bool named = options->only && list_has(options->only, rival->name);
    if ((!contender->present && !options->only) ||
        (rival->optional && *contender->unavailable.text && !named)) {
        session->contender_count--;
        return;
    }

    add_techniques(session, contender);
    if (options->spin_ns && list_has(contender->jobs.text, "spin"))
        add_variant(session, contender, "spin")->spin_ns = (int64_t)options->spin_ns;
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

bool contender_is_backend(const struct contender *contender)
{
    return contender->kind == KIND_ROTA && !contender->spin_ns && !contender->job;
}

int64_t contender_warmup_ns(const struct session *session, const struct contender *contender)
{
    return session->warmup_ns > contender->least_warmup_ns ? session->warmup_ns
                                                           : contender->least_warmup_ns;
}

bool contenders_find(struct session *session, const struct options *options, struct line *problem)
{
    char self[PATH_MAX] = "";
    if (!os_own_path(self, sizeof self))
        return FAIL(problem, "cannot find its own program: %s", strerror(errno));

    for (size_t i = 0; i < COUNT_OF(backends); i++)
        if (!options->backends || list_has(options->backends, backends[i]))
            add_backend(session, options, self, backends[i]);
    /* After every backend, so that each keeps its colour in the charts. */
    for (size_t i = 0, count = session->contender_count; i < count; i++)
        if (contender_is_backend(&session->contenders[i]))
            add_techniques(session, &session->contenders[i]);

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

bool contenders_find_all(struct session *session, const char *peers, struct line *problem)
{
    struct line programs = program_names();
    struct line all_backends = backend_names();
    struct options all = {.backends = all_backends.text, .only = programs.text, .peers = peers};
    return contenders_check_names(&all, problem) && contenders_find(session, &all, problem);
}

static bool does_job(const struct contender *contender, const struct scenario *scenario)
{
    const char *job = scenario_job(scenario);
    if (!contender->job)
        return list_has(contender->jobs.text, job);
    /* An echo with one request in flight on each connection leaves nothing to gather. */
    if (strcmp(scenario->workload->job, "echo") == 0 && scenario_depth(scenario) == 1)
        return false;
    for (size_t i = 0; i < COUNT_OF(techniques); i++)
        if (strcmp(techniques[i].job, contender->job) == 0)
            return strcmp(techniques[i].replaces, job) == 0;
    return false;
}

bool contender_enters(const struct contender *contender, const struct scenario *scenario)
{
    if (scenario_get(scenario, AXIS_THREADS, 1) > 1 && !list_has(contender->jobs.text, "threads"))
        return false;
    if (scenario_get(scenario, AXIS_WORK, 0) && !list_has(contender->jobs.text, "work"))
        return false;
    /* The raw programs are the limit of cost, and not of fairness. */
    if (contender->kind == KIND_LIMIT && scenario_has(scenario, TRAIT_QUIET))
        return false;
    /* Offload, which makes them the limit for datagrams, joins only those of one peer. */
    if (contender->kind == KIND_LIMIT && scenario->workload->traffic == TRAFFIC_DATAGRAMS &&
        scenario_get(scenario, AXIS_CONNECTIONS, 1) > 1)
        return false;
    if (contender->kind == KIND_SERVER &&
        scenario_get(scenario, AXIS_TRANSPORT, TRANSPORT_TCP) != TRANSPORT_TCP)
        return false;
    uint64_t batch = (uint64_t)scenario_get(scenario, AXIS_SIZE, 0) * scenario_depth(scenario);
    if (contender->largest_batch && batch > contender->largest_batch)
        return false;
    /* A raw program that spins never sleeps, which shows the limit of latency and of nothing else.
     */
    if (contender->kind == KIND_LIMIT && contender->spin_ns &&
        !(scenario->rate && scenario_is_apart(scenario)))
        return false;
    return does_job(contender, scenario);
}
