/* soak SECONDS: runs for that long on each backend, or only on ROTA_BACKEND if that is set. */
#include "soak.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LEAST_SECONDS = 20, MOST_SECONDS = 7 * 86400, DESCRIPTORS = CONNECTIONS * 6 / 5 };

static bool raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_max < DESCRIPTORS)
        return false;
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

static bool works_here(const rota_loop_options *options)
{
    rota_loop *loop;
    int error = rota_loop_new(options, &loop);
    if (error)
        printf("SKIP: %s: %s\n", options->backend, rota_strerror(error));
    rota_loop_free(loop);
    return !error;
}

static bool soak(struct plan *plan)
{
    pid_t server = fork();
    if (server == 0) {
        run_server(plan);
        exit(EXIT_SUCCESS);
    }
    int status;
    return server > 0 && waitpid(server, &status, 0) == server && status == 0;
}

int main(int argc, char **argv)
{
    char *rest = NULL;
    struct plan plan = {.seconds = argc == 2 ? strtol(argv[1], &rest, 10) : 0};
    if (plan.seconds < LEAST_SECONDS || plan.seconds > MOST_SECONDS || *rest) {
        fprintf(stderr, "usage: soak SECONDS, from %d to %d\n", LEAST_SECONDS, MOST_SECONDS);
        return EXIT_FAILURE;
    }
    if (!raise_descriptor_limit()) {
        fprintf(stderr, "soak: needs a hard limit of %d descriptors\n", DESCRIPTORS);
        return EXIT_FAILURE;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    const char *only = getenv("ROTA_BACKEND");
    int passed = 0;
    int failed = 0;
    int skipped = 0;
    for (size_t i = 0; (plan.loop.backend = rota_backend_name(i)) != NULL; i++) {
        if (only && *only && strcasecmp(only, plan.loop.backend) != 0)
            continue;
        if (!works_here(&plan.loop))
            skipped++;
        else if (soak(&plan))
            passed++;
        else
            failed++;
    }
    printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    return passed && !failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
