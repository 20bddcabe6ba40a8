#include "config.h"

#include "bench/serve/serve.h"

#include "bench/common/job.h"
#include "bench/common/text.h"

#include <stdlib.h>

rota_loop *serve_loop;

void serve_check(int result, const char *what)
{
    if (result < 0)
        job_fail(what, rota_strerror(result));
}

void serve_run_loop(void)
{
    serve_check(rota_loop_run(serve_loop), "rota_loop_run");
}

/* A loop that was free to choose knows in more detail why it passed a backend over. */
static _Noreturn void explain_failure(int error)
{
    unsetenv("ROTA_BACKEND");
    const char *reason =
        rota_loop_new(NULL, &serve_loop) == 0 ? rota_loop_fallback_reason(serve_loop) : NULL;
    job_fail("rota_loop_new", reason ? reason : rota_strerror(error));
}

static void open_loop(void)
{
    rota_loop_options options = {.spin = {job.spin_ns}};
    int error = rota_loop_new(&options, &serve_loop);
    if (error)
        explain_failure(error);
}

int serve_main(int argc, char **argv)
{
    static const struct job_handler handlers[] = {
        {"echo", serve_echo},
        {"pipeline", serve_pipeline},
        {"await", serve_awaited_frames},
        {"framed", serve_frames},
        {"fanout", serve_fanout},
        {"timers", serve_timers},
        {"lateness", serve_lateness},
        {"udp", serve_udp},
        {"posts", serve_posts},
        {"files", serve_files},
        {"proxy", serve_proxy},
        {"watch", serve_watchers},
#ifdef HAVE_OPENSSL
        {"tls", serve_tls},
#endif
        {"threads"},
        {"work"},
        {0},
    };
    int version = rota_version();
    struct line name =
        line_of("rota %d.%d.%d", version / 10000, version / 100 % 100, version % 100);
    int status = job_main(argc, argv, name.text, open_loop, handlers);
    rota_loop_free(serve_loop);
    return status;
}
