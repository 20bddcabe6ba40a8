#include "config.h"

#include "bench/serve/serve.h"

#include "bench/common/job.h"
#include "bench/common/text.h"
#include "bench/common/work.h"

#ifdef HAVE_OPENSSL
#include <rota-tls.h>
#endif

static void serve(const rota_stream_options *stream)
{
    rota_listener_options options = {.stream = *stream};
    if (job.threads > 1) {
        rota_group group;
        rota_group_options loops = {.loops = (unsigned)job.threads, .loop.spin = {job.spin_ns}};
        serve_check(rota_group_start(serve_loop, &loops, NULL, &group), "rota_group_start");
        serve_check(rota_group_listen(group, job.endpoint, &options, NULL), job.endpoint);
    } else {
        serve_check(rota_listen(serve_loop, job.endpoint, &options, NULL, NULL), job.endpoint);
    }
    job_ready();
    serve_run_loop();
}

static size_t echo(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)arg;
    rota_stream_write(stream, data, size);
    return size;
}

void serve_echo(void)
{
    serve(&(rota_stream_options){.on_data = echo});
}

static size_t reply_to_each(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)arg;
    for (size_t at = 0; at < size; at += job.size)
        rota_stream_write(stream, data + at, job_reply_size(size - at));
    return size;
}

/* Consumes one request, as a parser does, which leaves the loop free to choose what comes next. */
static size_t work_and_reply(rota_stream stream, const char *data, size_t size, void *arg)
{
    size_t request_size = job_reply_size(size);
    work_do(request_size);
    return echo(stream, data, request_size, arg);
}

void serve_pipeline(void)
{
    serve(&(rota_stream_options){.on_data = work_wanted() ? work_and_reply : reply_to_each});
}

static bool works; /* spares each frame a call when there is no work */

static void reply_to_frame(rota_stream stream, const char *frame)
{
    if (works)
        work_do(job.size);
    rota_stream_write(stream, frame, job.size);
}

static void await_frames(rota_stream stream, void *arg)
{
    (void)arg;
    rota_value frame;
    while (rota_await(rota_stream_read_exactly(stream, job.size), &frame) > 0) {
        reply_to_frame(stream, frame.data);
        rota_value_free(&frame);
    }
}

void serve_awaited_frames(void)
{
    works = work_wanted();
    serve(&(rota_stream_options){.on_open_async = await_frames});
}

static size_t take_frame(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)arg;
    if (size < job.size)
        return 0;
    reply_to_frame(stream, data);
    return job.size;
}

void serve_frames(void)
{
    works = work_wanted();
    serve(&(rota_stream_options){.on_data = take_frame});
}

#ifdef HAVE_OPENSSL
void serve_tls(void)
{
    rota_stream_options options = {.on_data = work_wanted() ? work_and_reply : echo};
    serve_check(rota_tls_server(&(rota_tls_options){.certificate = {job.extra}}, &options.filter),
                "rota_tls_server");
    serve(&options);
}
#endif

static void forward(rota_stream client, void *arg)
{
    struct line address = line_of("127.0.0.1:%s", job.extra);
    rota_stream upstream;
    serve_check(rota_connect(client.loop, address.text, &(rota_stream_options){0}, arg, &upstream),
                address.text);
    serve_check(rota_stream_pipe(client, upstream, NULL, NULL), "rota_stream_pipe");
    serve_check(rota_stream_pipe(upstream, client, NULL, NULL), "rota_stream_pipe");
}

void serve_proxy(void)
{
    serve(&(rota_stream_options){.on_open = forward});
}

static rota_stream *subscribers;
static size_t subscriber_count;

static void subscribe(rota_stream stream, void *arg)
{
    (void)arg;
    if (subscriber_count == job.count)
        job_fail("fanout", "too many connections");
    subscribers[subscriber_count++] = stream;
    rota_stream_write(stream, "+", 1);
}

static size_t publish(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)stream;
    (void)arg;
    for (size_t i = 0; i < subscriber_count; i++)
        rota_stream_write(subscribers[i], data, size);
    return size;
}

void serve_fanout(void)
{
    subscribers = job_allocate(job.count, sizeof *subscribers);
    serve(&(rota_stream_options){.on_open = subscribe, .on_data = publish});
}
