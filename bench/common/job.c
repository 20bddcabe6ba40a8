#include "bench/common/job.h"

#include "bench/common/clock.h"
#include "bench/common/endpoint.h"
#include "bench/common/sockets.h"
#include "bench/common/work.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct job job;

int job_main(int argc, char **argv, const char *version, void (*prepare)(void),
             const struct job_handler *handlers)
{
    if (argc == 2 && strcmp(argv[1], "describe") == 0) {
        if (prepare)
            prepare();
        puts(version);
        for (; handlers->name; handlers++)
            printf("%s ", handlers->name);
        puts("");
        return 0;
    }
    if (argc != 10)
        job_fail("usage", "describe | JOB ENDPOINT SIZE DEPTH COUNT THREADS SPIN WORK EXTRA");
    job = (struct job){
        .endpoint = argv[2],
        .size = strtoul(argv[3], NULL, 10),
        .depth = strtoul(argv[4], NULL, 10),
        .count = strtoul(argv[5], NULL, 10),
        .threads = strtoul(argv[6], NULL, 10),
        .spin_ns = strtoll(argv[7], NULL, 10),
        .extra = argv[9],
    };
    if (!work_configure(argv[8], job.size))
        job_fail(argv[8], "not a cycle of work");
    while (handlers->name && strcmp(handlers->name, argv[1]) != 0)
        handlers++;
    if (!handlers->run)
        job_fail(argv[1], "no such job");
    signal(SIGPIPE, SIG_IGN);
    if (prepare)
        prepare();
    handlers->run();
    return 0;
}

void job_ready(void)
{
    puts("ready");
    fflush(stdout);
}

void job_fail(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    _Exit(1);
}

void *job_allocate(size_t count, size_t size)
{
    void *block = calloc(count, size);
    if (!block)
        job_fail("calloc", "out of memory");
    return block;
}

int job_socket(int type)
{
    struct endpoint endpoint = endpoint_from(job.endpoint);
    int on = 1;
    int fd = socket_nonblocking(endpoint.any.sa_family, type);
    if (fd < 0)
        job_fail("socket", strerror(errno));
    if (type == SOCK_STREAM && endpoint.any.sa_family != AF_UNIX)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (type == SOCK_DGRAM)
        widen_datagram_buffers(fd);
    if (job.threads > 1)
        setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
    if (bind(fd, &endpoint.any, endpoint.length) < 0 ||
        (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0))
        job_fail(job.endpoint, strerror(errno));
    return fd;
}

void job_repeat(size_t (*step)(void *arg), void *arg)
{
    job_ready();
    char line[32];
    while (fgets(line, sizeof line, stdin)) {
        int64_t deadline = now_ns() + strtoll(line, NULL, 10);
        size_t operations = 0;
        do
            operations += step(arg);
        while (now_ns() < deadline);
        printf("done %zu\n", operations);
        fflush(stdout);
    }
}
