/* A JSON service that keeps notes in PostgreSQL and caches them in Redis:
 *     psql CONNINFO -f schema.sql
 *     api PORT CONNINFO REDIS_HOST:PORT [DEADLINE_MS]
 *
 *     POST /notes      adds {"text": "..."}
 *     GET /notes       gives the latest 20
 *     GET /notes/ID    gives one, from the cache if it can
 *     GET /metrics     gives the loop's statistics, for Prometheus
 *
 * A query string is ignored. A body needs a Content-Length, so a chunked one is refused. A client
 * that closes its sending side counts as having left, and its request is cancelled. A
 * cancellation races with the query, so a POST that got 503, 504 or no reply may have been stored.
 *
 * Either database may start late or restart. SIGTERM and SIGINT end the service gracefully: a
 * client has a second to send a request line, and 25 to finish the request.
 * Read client.c next, then notes.c, database.c and cache.c. */
#include "cache.h"
#include "client.h"
#include "database.h"
#include "log.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { DEFAULT_DEADLINE_MS = 2000, MAX_DEADLINE_MS = 20000, GRACE_SECONDS = 25, EXIT_SECONDS = 30 };

struct service {
    char address[64];
    const char *conninfo, *redis;
    rota_duration deadline;
    rota_listener listener;
};

static void shut_down(rota_loop *loop, void *listener)
{
    (void)loop;
    rota_listener_shutdown(*(rota_listener *)listener, rota_seconds(GRACE_SECONDS));
    /* A job cannot be interrupted, so a hung PostgreSQL could put the exit off for ever. */
    alarm(EXIT_SECONDS);
}

/* The last client has gone. Once these two have finished, nothing keeps the loop alive. */
static void on_listener_close(rota_loop *loop, int status, void *arg)
{
    (void)loop, (void)status, (void)arg;
    cache_close();
    database_close();
}

static int start(rota_loop *loop, void *arg)
{
    struct service *service = arg;
    rota_listener_options options = {.stream = client_options(service->deadline),
                                     .on_close = on_listener_close};
    int error = rota_listen(loop, service->address, &options, NULL, &service->listener);
    if (!error)
        error = rota_on_termination(loop, shut_down, &service->listener);
    if (!error)
        error = log_open(loop);
    if (!error)
        error = database_open(loop, service->conninfo);
    if (error)
        return error;
    cache_open(loop, service->redis);
    puts("ready");
    fflush(stdout);
    return 0;
}

int main(int argc, char **argv)
{
    char *rest = NULL;
    long deadline_ms = argc == 5 ? strtol(argv[4], &rest, 10) : DEFAULT_DEADLINE_MS;
    if (argc < 4 || argc > 5 || (rest && *rest) || deadline_ms < 1 ||
        deadline_ms > MAX_DEADLINE_MS) {
        fprintf(stderr, "usage: api PORT CONNINFO REDIS_HOST:PORT [DEADLINE_MS, up to %d]\n",
                MAX_DEADLINE_MS);
        return 2;
    }
    if (!database_accepts(argv[2]))
        return 2;
    signal(SIGPIPE, SIG_IGN); /* for hiredis */
    struct service service = {
        .conninfo = argv[2], .redis = argv[3], .deadline = rota_ms(deadline_ms)};
    snprintf(service.address, sizeof service.address, "127.0.0.1:%s", argv[1]);
    int error = rota_main(NULL, start, &service);
    if (error)
        fprintf(stderr, "api: %s: %s\n", service.address, rota_strerror(error));
    return error ? 1 : 0;
}
