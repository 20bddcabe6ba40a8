/* Adopting descriptors, and meddling with copies of them behind rota's back. */
#include "ends.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* rota looks for the copies of a socket below this number. */
enum { LOW_DESCRIPTORS = 64, SMALL_BUFFER = 4096 };

struct copy {
    int fd;
    int flags;        /* as the driver left them */
    rota_stream twin; /* on another copy; it neither reads nor writes */
};

void flip_blocking(int fd)
{
    EXPECT(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) ^ O_NONBLOCK) == 0);
}

static void make_copy(struct end *end, int fd)
{
    EXPECT((end->copy = calloc(1, sizeof *end->copy)) != NULL);
    EXPECT((end->copy->fd = dup(fd)) >= 0);
    end->copy->flags = fcntl(fd, F_GETFL);
    end->now.was_shared = true;
}

static void check_flags(const struct end *end)
{
#ifdef __APPLE__
    if (!end->over_pipe)
        return; /* there, a socket's flag has to be set */
#endif
    EXPECT(!((fcntl(end->copy->fd, F_GETFL) ^ end->copy->flags) & O_NONBLOCK) &&
           "others see no change");
}

static void close_twin(struct copy *copy)
{
    if (copy->twin.loop)
        rota_stream_close(copy->twin);
    copy->twin = (rota_stream){0};
}

void drop_copy(struct end *end)
{
    if (!end->copy)
        return;
    check_flags(end);
    close_twin(end->copy);
    EXPECT(close(end->copy->fd) == 0);
    free(end->copy);
    end->copy = NULL;
}

bool adopt(struct end *end, int fd)
{
    /* With a copy, an abort would not reset TCP, and the peer could not tell of the loss. */
    if (!end->over_tcp && one_in(3))
        make_copy(end, fd);
    rota_stream_options options = choose_options(end);
    end->now.exists = started(rota_stream_adopt(run.loop, fd, &options, end, &end->now.stream));
    if (!end->now.exists) {
        drop_copy(end);
        close(fd);
    }
    return end->now.exists;
}

static void open_twin(struct copy *copy)
{
    int fd = dup(copy->fd);
    EXPECT(fd >= 0);
    if (copy->fd >= LOW_DESCRIPTORS ||
        !started(rota_stream_adopt(run.loop, fd, NULL, NULL, &copy->twin)))
        close(fd);
}

static void disturb_copy(struct end *end)
{
    struct copy *copy = end->copy;
    check_flags(end);
    if (one_in(8)) {
        drop_copy(end);
    } else if (one_in(2)) {
        flip_blocking(copy->fd);
        copy->flags = fcntl(copy->fd, F_GETFL);
    } else if (copy->twin.loop) {
        close_twin(copy);
    } else {
        open_twin(copy);
    }
}

void disturb_descriptor(struct end *end)
{
    int passed = rota_stream_take_fd(end->now.stream);
    int own = rota_stream_fd(end->now.stream);
    if (passed >= 0)
        EXPECT(close(passed) == 0);
    else if (end->copy && !one_in(4))
        disturb_copy(end);
    else if (own >= 0 && one_in(3))
        EXPECT(rota_stream_adopt(run.loop, own, NULL, NULL, NULL) == -EEXIST);
    else if (own >= 0 && !end->over_tcp) /* TCP would stall for real time */
        setsockopt(own, SOL_SOCKET, SO_SNDBUF, &(int){SMALL_BUFFER}, sizeof(int));
}
