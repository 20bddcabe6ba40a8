/* rota-bench(1) */
#include "bench/measure/child.h"
#include "bench/measure/host.h"
#include "bench/measure/machine.h"
#include "bench/remote/remote.h"
#include "bench/report/report.h"
#include "bench/serve/serve.h"

#include <errno.h>
#include <string.h>

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };

static void print_help(void)
{
    puts("usage: rota-bench [WORKLOAD...] [OPTION...]\n"
         "       rota-bench serve HOST:PORT [--timeout 300s] [--peers DIRECTORY]\n"
         "       rota-bench compare OLD.json NEW.json [--threshold 5%]\n\n"
         "Workloads (those marked * run only if they are named, or with 'all'):");
    for (size_t i = 0; i < WORKLOADS; i++)
        printf("%c %-11s %s\n", workloads[i].traits & TRAIT_ON_REQUEST ? '*' : ' ',
               workloads[i].name, workloads[i].summary);
    puts("\nSettings; a list is swept:\n"
         "  --connections 1,64,10k   --size 64,4k,1M (64+1M mixes)   --depth 16\n"
         "  --rate 10k               --load 50,100 (% of saturation) --threads 2\n"
         "  --burst 12,48            --work 15us,0.3ms (9x15us+1ms mixes)\n"
         "  --idle 10k               --timers 1k,1M\n"
         "  --transport tcp,unix     --cores 1,2 (1: the client shares the server's)\n\n"
         "What to measure:\n"
         "  --backend io_uring,epoll\n"
         "  --only rota,libev        rota, servers, peers, limits or a peer's name\n"
         "  --server PROGRAM         also an echo server run as 'PROGRAM PORT'\n"
         "  --spin 1ms               also rota with its spin option\n"
         "  --peers DIRECTORY        where the peers were built\n"
         "  --remote HOST:PORT       across a network, against 'rota-bench serve' there\n\n"
         "Method and output:\n"
         "  --quick                  under 20 seconds rather than about a minute\n"
         "  --duration 200ms   --warmup 50ms   --rounds 5   --seed 1\n"
         "  --json FILE        every figure (a FILE of - is standard output)\n"
         "  --html FILE        a page of tables and charts\n"
         "  --svg FILE         each backend against the best peer, and latency by percentile");
}

static int complain(const struct line *problem)
{
    fflush(stdout);
    fprintf(stderr, "rota-bench: %s\n", problem->text);
    return EXIT_USAGE;
}

static int measure_all(struct session *session, const struct options *options)
{
    int status = 0;
    struct line problem;
    FILE *out = saved_to_stdout(options) ? stderr : stdout;
    table_begin(out, session);
    for (size_t i = 0; i < session->scenario_count; i++) {
        struct scenario *scenario = &session->scenarios[i];
        measure_scenario(session, scenario);
        progress_clear();
        if (!remote_is_intact(&problem))
            return complain(&problem);
        table_scenario(out, session, scenario);
        for (size_t j = 0; j < scenario->result_count; j++)
            if (*scenario->results[j].failure.text)
                status = EXIT_FAILED;
    }
    table_end(out, session);
    return save_all(options, session, &problem) ? status : complain(&problem);
}

static struct session *begin_session(void)
{
    static struct session session;
    session.host = &local_host;
    session.address = endpoint_from("0");
    session.machine = machine_describe();
    child_guard_signals();
    return &session;
}

static int run(const struct options *options)
{
    struct session *session = begin_session();
    struct line problem;
    bool ready = can_save_all(options, &problem) && contenders_check_names(options, &problem) &&
                 (!options->address || remote_open(session, options->address, &problem)) &&
                 contenders_find(session, options, &problem) &&
                 plan_make(session, options, &problem);
    /* A lost connection is the cause of whatever else went wrong. */
    ready = remote_is_intact(&problem) && ready;
    int status = ready ? measure_all(session, options) : complain(&problem);
    remote_close();
    plan_free(session);
    return status;
}

static int serve(const struct options *options)
{
    struct session *session = begin_session();
    struct line problem;
    if (!contenders_find_all(session, options->peers, &problem))
        return complain(&problem);
    int status = remote_serve(session, options, &problem);
    if (status)
        complain(&problem);
    return status;
}

static int obey(const struct options *options)
{
    if (options->command == COMMAND_RUN)
        return run(options);
    if (options->command == COMMAND_SERVE)
        return serve(options);
    if (options->command == COMMAND_COMPARE) {
        struct line problem;
        int status = compare_files(stdout, options, &problem);
        return status == EXIT_USAGE ? complain(&problem) : status;
    }
    if (options->command == COMMAND_HELP)
        print_help();
    else
        printf("rota-bench %d.%d.%d\n", ROTA_VERSION_MAJOR, ROTA_VERSION_MINOR, ROTA_VERSION_PATCH);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "job") == 0)
        return serve_main(argc - 1, argv + 1);

    static struct options options;
    struct line problem;
    if (!options_parse(&options, argc - 1, (const char *const *)argv + 1, &problem))
        return complain(&problem);
    int status = obey(&options);
    if (fflush(stdout) != 0)
        problem = line_of("standard output: %s", strerror(errno));
    else if (ferror(stdout))
        problem = line_of("standard output: some of it could not be written");
    else
        return status;
    return complain(&problem);
}
