/* Making a stream, and freeing it in the close phase. */
#include "stream/stream.h"

#include "core/callback.h"
#include "os/descriptor.h"
#include "os/sockaddr.h"
#include "stream/check.h"
#include "stream/deadline.h"
#include "stream/ending.h"
#include "stream/fds.h"
#include "stream/filtering.h"
#include "stream/hook.h"
#include "stream/kept.h"
#include "stream/notify.h"
#include "stream/output.h"
#include "stream/receive.h"
#include "stream/rotation.h"
#include "stream/send.h"
#include "stream/slices.h"

#include <unistd.h>

static void free_members(rota_loop *loop, struct stream *stream)
{
    if (stream->extras) {
        if (deadlines_of(stream))
            rota__deadlines_free(loop, deadlines_of(stream));
        rota__stream_drop_fds(loop, stream);
        rota__filtering_free(stream);
    }
    loop_free(loop, rota__kept_take(loop, stream));
    loop_free(loop, stream->extras);
    loop_free(loop, stream->output);
    rota__stream_config_release(loop, stream->config);
}

void rota__stream_discard(rota_loop *loop, struct stream *stream)
{
    free_members(loop, stream);
    rota__handle_discard(loop, &stream->handle);
}

int rota__stream_new(rota_loop *loop, struct stream_config *config, const char *host, void *arg,
                     struct stream **result)
{
    struct handle *handle;
    int error = rota__handle_new(loop, &rota__stream_kind, &handle);
    if (error)
        return error;
    struct stream *stream = (struct stream *)handle;
    stream->holds = HOLD_OPENING;
    stream->config = config;
    config->references++;
    stream->arg = arg;
    stream->receive = (struct operation){
        .complete = rota__stream_received,
        .fd = -1,
        .type = OPERATION_RECEIVE,
        .flags = ROTA_READABLE | (config->options.receive_fds ? OPERATION_PASSES_FDS : 0),
    };
    if (config->options.filter)
        error = rota__filtering_add(loop, stream, config->options.filter, host);
    if (error)
        rota__stream_discard(loop, stream);
    else
        *result = stream;
    return error;
}

void rota__stream_connected(rota_loop *loop, struct stream *stream, int fd)
{
    rota__descriptor_claim(fd);
    stream->receive.fd = fd;
    rota__stream_set_transport(stream,
                               stream_has_filter(stream) ? TRANSPORT_HANDSHAKING : TRANSPORT_PLAIN);
    rota__output_schedule(loop, stream);
}

int rota__stream_accept(rota_loop *loop, struct stream_config *config, int fd, void *arg,
                        struct stream **stream)
{
    ASSERT(config->origin.calls);
    int error = rota__stream_new(loop, config, NULL, arg, stream);
    if (error) {
        close(fd);
        return error;
    }
    rota__stream_connected(loop, *stream, fd);
    if (stream_has_filter(*stream))
        (*stream)->extras->is_unannounced = true;
    if (UNLIKELY(stream_part_of(loop)->dismisses_all))
        rota__stream_dismiss(loop, *stream);
    return 0;
}

void rota__stream_run_due(rota_loop *loop, struct stream *stream)
{
    rota__stream_start_handshake(loop, stream);
    /* Kept input that is due after a resume takes turns, as input that has just arrived does. */
    if (stream->kept && stream->due & DUE_OFFER)
        rota__stream_note_debt(loop, stream, stream_debt(stream, loop->pace.forgiven));
    rota__stream_notify(loop, stream);
    stream_check(stream);
}

/* Returns the descriptor if it is to be given back, and else closes it and returns the status. */
static int let_go_of_descriptor(rota_loop *loop, const struct stream *stream)
{
    int fd = stream_public_fd(stream);
    if (stream->transport == TRANSPORT_CONNECTING)
        return stream->status;
    if (fd != stream->receive.fd)
        rota__descriptor_close(stream->receive.fd);
    if (stream->extras && stream->extras->on_detach && stream->status == 0) {
        rota__descriptor_release(fd);
        return fd;
    }
    rota__stream_reset_if_cut_short(loop, stream, fd);
    rota__descriptor_close(fd);
    return stream->status;
}

static void tell_hooks_of_close(rota_loop *loop, struct stream *stream)
{
    while (stream->extras->hooks.first) {
        struct stream_hook *hook =
            CONTAINER_OF(stream->extras->hooks.first, struct stream_hook, node);
        rota__stream_remove_hook(loop, stream, hook);
        if (hook->calls->closed)
            hook->calls->closed(loop, hook, stream->status);
        after_callback(loop);
    }
}

static void close_announced(rota_loop *loop, struct stream *stream)
{
    int status = stream->status;
    int fd = let_go_of_descriptor(loop, stream);
    if (stream->output)
        rota__output_drop(loop, stream, status ? status : -ECANCELED);
    if (stream->extras) {
        tell_hooks_of_close(loop, stream);
        struct span input = kept_bytes(stream->kept);
        CALL_BACK(loop, "stream detach", stream->extras->on_detach, loop, fd, input.data,
                  input.size, stream->extras->detach_arg);
    }
    CALL_BACK(loop, "stream close", stream->config->options.on_close, stream_handle(loop, stream),
              status, output_unsent(stream), stream->arg);
}

/* Its `arg` is still the listener's, which on_close would take for the stream's own. */
static COLD void close_unannounced(rota_loop *loop, struct stream *stream)
{
    struct failed_open failure = {.error = stream->status,
                                  .reason = rota__filtering_explain(stream)};
    if (rota__address_of_socket(stream->receive.fd, true, &failure.peer) != 0)
        failure.peer = (rota_address){0};
    let_go_of_descriptor(loop, stream);
    if (stream->output)
        rota__output_drop(loop, stream, -ECANCELED);
    const struct stream_origin *origin = &stream->config->origin;
    if (failure.error && failure.error != -ECANCELED)
        origin->calls->never_opened(loop, origin->id, &failure);
}

static void finish_stream(rota_loop *loop, struct handle *handle)
{
    struct stream *stream = (struct stream *)handle;
    ASSERT(stream->life == LIFE_CLOSED);
    if (UNLIKELY(stream->extras) && stream->extras->is_unannounced)
        close_unannounced(loop, stream);
    else
        close_announced(loop, stream);
    struct stream_origin origin = stream->config->origin;
    free_members(loop, stream);
    if (origin.calls && origin.calls->gone)
        origin.calls->gone(loop, origin.id);
}

static void run_pending(rota_loop *loop, struct handle *handle)
{
    rota__stream_run_due(loop, (struct stream *)handle);
}

static void abort_stream(rota_loop *loop, struct handle *handle)
{
    rota__stream_close_now(loop, (struct stream *)handle, -ECANCELED);
}

struct kind rota__stream_kind = {
    .name = "stream",
    .handle_size = sizeof(struct stream),
    .state_size = sizeof(struct stream_part),
    .close = rota__streams_drop_rotations,
    .flush = rota__streams_flush,
    .flush_early = rota__streams_flush_early,
    .run_backlog = rota__streams_run_slices,
    .pending = run_pending,
    .abort = abort_stream,
    .finish = finish_stream,
    .describe = rota__stream_describe,
    .tally = rota__stream_tally,
};

int rota_stream_unref(rota_stream stream)
{
    return rota__handle_set_ref(stream.loop, &rota__stream_kind, stream.id, false);
}

int rota_stream_ref(rota_stream stream)
{
    return rota__handle_set_ref(stream.loop, &rota__stream_kind, stream.id, true);
}
