/* Answers every GET with a greeting or with one file:
 *     http PORT [--file F] [--threads N] [--cert F --key F]
 * SIGTERM and SIGINT end it gracefully, SIGHUP reloads its certificate, and SIGUSR2 restarts it. */
#include "handover.h"
#include "http-respond.h"

#ifdef WITH_TLS
#include <rota-tls.h>
#endif

#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
    const char *port, *cert, *key;
    long threads;
    bool is_successor;
} settings = {.threads = 1};

static const char **successor_argv;
static rota_group group;
static rota_listener_options listening;
static rota_address bound;

static void complain(int error, const char *what)
{
    if (error < 0)
        fprintf(stderr, "http: %s: %s\n", what, rota_strerror(error));
}

static void check(int error, const char *what)
{
    complain(error, what);
    if (error < 0)
        exit(1);
}

/* Reads the certificate, for the first time or again. Returns whether that worked. */
static bool load_certificate(void)
{
#ifdef WITH_TLS
    rota_tls_options tls = {.certificate = {settings.cert, settings.key},
                            .alpn = "http/1.1,http/1.0"};
    rota_filter **filter = &listening.stream.filter;
    int error = *filter ? rota_tls_reload(*filter, &tls) : rota_tls_server(&tls, filter);
    if (error && rota_tls_file_error())
        fprintf(stderr, "http: %s\n", rota_tls_file_error());
    else
        complain(error, "--cert and --key");
    return !error;
#else
    complain(-ENOTSUP, "built without OpenSSL");
    return false;
#endif
}

static void reload(rota_signal watcher, int number, void *arg)
{
    (void)watcher, (void)number, (void)arg;
    if (settings.cert && load_certificate())
        puts("reloaded");
}

static void make_way(rota_loop *loop, int successor, void *arg)
{
    (void)loop, (void)arg;
    complain(successor, "the successor did not start");
    if (successor < 0)
        return;
    printf("handed over to %d\n", successor);
    rota_group_shutdown(group);
}

static void restart(rota_signal watcher, int number, void *arg)
{
    (void)watcher, (void)number, (void)arg;
    rota_address_text address = rota_address_format(&bound);
    complain(start_successor(group, address.text, successor_argv, make_way, NULL), "restart");
}

static void shut_down(rota_loop *loop, void *arg)
{
    (void)loop, (void)arg;
    cancel_successor();
    /* Nobody follows this server, so the clients in the backlog are its own to serve. */
    rota_group_unshare(group, rota_address_format(&bound).text);
    rota_group_shutdown(group);
}

static void on_group_close(rota_loop *loop, int status, void *arg)
{
    (void)loop, (void)arg;
    if (status != -ETIMEDOUT) /* which means that some clients were too slow to wait for */
        check(status, "threads");
}

static void watch(rota_loop *loop, int number, void (*on_signal)(rota_signal, int, void *))
{
    rota_signal watcher;
    check(rota_signal_watch(loop, number, &(rota_signal_options){on_signal}, NULL, &watcher),
          "signals");
    rota_signal_unref(watcher);
}

static void say_ready(rota_loop *loop, int status, void *address)
{
    (void)loop;
    check(status, address);
    puts("ready");
}

static void serve(rota_loop *loop)
{
    rota_group_options options = {.on_close = on_group_close, .loops = (unsigned)settings.threads};
    check(rota_group_start(loop, &options, NULL, &group), "threads");
    check(rota_on_termination(loop, shut_down, NULL), "signals");
    watch(loop, SIGHUP, reload);
    watch(loop, SIGUSR2, restart);
    static char address[64];
    snprintf(address, sizeof address, "127.0.0.1:%s", settings.port);
    if (settings.is_successor)
        check(succeed(group, &listening, &bound, say_ready, address), "--successor");
    else
        say_ready(loop, rota_group_listen(group, address, &listening, &bound), address);
    check(rota_loop_run(loop), "loop");
}

static bool read_arguments(int argc, char **argv)
{
    static const struct option known[] = {
        {"file", required_argument, NULL, 'f'}, {"threads", required_argument, NULL, 't'},
        {"cert", required_argument, NULL, 'c'}, {"key", required_argument, NULL, 'k'},
        {"successor", no_argument, NULL, 's'},  {0}};
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        char *rest = NULL;
        if (option == 'f')
            check(http_respond_with_file(optarg), optarg);
        else if (option == 't')
            settings.threads = strtol(optarg, &rest, 10);
        else if (option == 'c' || option == 'k')
            *(option == 'c' ? &settings.cert : &settings.key) = optarg;
        settings.is_successor |= option == 's';
        if (option == '?' || (rest && *rest))
            return false;
    }
    settings.port = argv[optind];
    return optind == argc - 1 && settings.threads >= 1 && settings.threads <= MOST_SOCKETS &&
           (settings.cert || !settings.key);
}

/* The same command, with --successor in front of its other arguments. */
static const char **command_for_successor(int argc, char **argv)
{
    const char **command = calloc((size_t)argc + 2, sizeof *command);
    check(command ? 0 : -ENOMEM, "arguments");
    int first = argc > 1 && strcmp(argv[1], "--successor") == 0 ? 2 : 1;
    command[0] = argv[0];
    command[1] = "--successor";
    for (int i = first; i < argc; i++)
        command[i - first + 2] = argv[i];
    return command;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGPIPE, SIG_IGN); /* whoever started the first server may no longer be reading */
    successor_argv = command_for_successor(argc, argv);
    if (!read_arguments(argc, argv)) {
        fprintf(stderr, "usage: http PORT [--file F] [--threads 1..1024] [--cert F --key F]\n");
        return 2;
    }
    listening.stream = http_client_options();
    if (settings.cert && !load_certificate())
        return 1;
    rota_loop *loop;
    check(rota_loop_new(NULL, &loop), "loop");
    serve(loop);
    rota_loop_free(loop);
#ifdef WITH_TLS
    rota_tls_free(listening.stream.filter);
#endif
    return 0;
}
