#include "bench/serve/serve.h"

#include "bench/common/job.h"

static rota_sender *sender;

/* A post's argument is its place here, which carries its number with no memory being read. */
static char numbers[JOB_POSTS];

static void arrive(rota_loop *loop, void *number)
{
    if (job_post_arrived((char *)number - numbers))
        rota_loop_stop(loop);
}

static void *produce(void *unused)
{
    for (size_t i = 0; i < JOB_POSTS; i++) {
        int error = rota_post(sender, arrive, &numbers[i]);
        if (error)
            serve_check(error, "rota_post");
    }
    return unused;
}

void serve_posts(void)
{
    serve_check(rota_sender_new(serve_loop, &sender), "rota_sender_new");
    job_posts(produce, serve_run_loop);
    rota_sender_release(sender);
}
