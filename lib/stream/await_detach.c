/* Awaitable detaching. */
#include "async/promised.h"

#include <string.h>
#include <unistd.h>

struct detached {
    int fd;
    char input[];
};

static void free_detached(rota_value *value)
{
    struct detached *detached = CONTAINER_OF(value->data, struct detached, input);
    close(detached->fd);
    loop_free(value->owner, detached);
}

static rota_value detached_value(rota_loop *loop, int fd, const char *input, size_t size)
{
    struct detached *detached = loop_alloc(loop, sizeof *detached + size + 1);
    if (!detached) {
        close(fd);
        return rota_result(-ENOMEM);
    }
    detached->fd = fd;
    memcpy(detached->input, input, size);
    detached->input[size] = '\0';
    return (rota_value){fd, {{detached->input, size}}, free_detached, loop};
}

static void finish(rota_loop *loop, int fd, const char *input, size_t size, void *promise)
{
    rota__promised_finish(loop, promise,
                          fd < 0 ? rota_result(fd) : detached_value(loop, fd, input, size));
}

rota_promise rota_stream_detach_async(rota_stream stream)
{
    rota_loop *loop = stream.loop;
    if (!loop_is_usable(loop))
        return rota__rejected(loop, stale_error(loop));
    static const struct promised_calls calls = {"a descriptor from its stream", NULL};
    struct promise *promise;
    int error = rota__promised_new(loop, &calls, &promise);
    if (!error)
        error = rota_stream_detach(stream, finish, promise);
    return rota__promised_start(loop, promise, error, 0);
}
