#include "serve-group.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { MAX_THREADS = 1024 };

static rota_group group;
static char address[64];
static int group_status;

/* The usual limit of 1,024 descriptors is there for select(2), which rota does not use. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void shut_down(rota_loop *loop, void *arg)
{
    (void)loop, (void)arg;
    rota_group_shutdown(group);
}

static void on_group_close(rota_loop *loop, int status, void *arg)
{
    (void)loop, (void)arg;
    if (status != -ETIMEDOUT) /* which means that some clients were too slow to wait for */
        group_status = status;
}

static int start_serving(rota_loop *loop, void *arg)
{
    struct service *service = arg;
    service->group.on_close = on_group_close;
    int error = rota_group_start(loop, &service->group, NULL, &group);
    if (!error)
        error = rota_group_listen(group, address, &service->listener, NULL);
    if (!error)
        error = rota_on_termination(loop, shut_down, NULL);
    if (!error) {
        puts("ready");
        fflush(stdout);
    }
    return error;
}

int serve_on_group(struct service service)
{
    if (service.threads) {
        char *rest;
        long threads = strtol(service.threads, &rest, 10);
        if (*rest || threads < 1 || threads > MAX_THREADS) {
            fprintf(stderr, "%s: THREADS must be from 1 to %d\n", service.name, MAX_THREADS);
            return 2;
        }
        service.group.loops = (unsigned)threads;
    }
    raise_descriptor_limit();
    snprintf(address, sizeof address, "127.0.0.1:%s", service.port);
    int error = rota_main(NULL, start_serving, &service);
    if (!error)
        error = group_status;
    if (error)
        fprintf(stderr, "%s: %s: %s\n", service.name, address, rota_strerror(error));
    return error ? 1 : 0;
}
