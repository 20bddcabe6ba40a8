#include "bench/measure/channel.h"

#include "bench/common/clock.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

bool await_events(int fd, short events, int64_t deadline)
{
    for (int64_t left; (left = deadline - now_ns()) > 0;) {
        struct pollfd wait = {fd, events};
        int count = poll(&wait, 1, (int)(left / MILLISECOND) + 1);
        if (count > 0 || (count < 0 && errno != EINTR))
            return count > 0;
    }
    errno = ETIMEDOUT;
    return false;
}

bool channel_read(struct channel *channel, int64_t deadline, struct line *line)
{
    char *end = NULL;
    while (!(end = memchr(channel->unread, '\n', channel->unread_size))) {
        if (channel->unread_size == sizeof channel->unread)
            channel->unread_size = sizeof line->text;
        if (!await_events(channel->fd, POLLIN, deadline))
            return false;
        ssize_t count = read(channel->fd, channel->unread + channel->unread_size,
                             sizeof channel->unread - channel->unread_size);
        if (count == 0)
            errno = ECONNRESET;
        if (count <= 0)
            return false;
        channel->unread_size += count;
    }
    size_t length = end - channel->unread;
    /* Like any other control character, a zero byte must show, and not end the line. */
    for (char *zero; (zero = memchr(channel->unread, '\0', length));)
        *zero = '?';
    *line = line_of("%.*s", (int)length, channel->unread);
    channel->unread_size -= length + 1;
    memmove(channel->unread, end + 1, channel->unread_size);
    return true;
}

bool channel_write(const struct channel *channel, struct line line)
{
    size_t length = strlen(line.text);
    line.text[length++] = '\n';
    return send(channel->fd, line.text, length, MSG_NOSIGNAL) == (ssize_t)length;
}

void channel_close(struct channel *channel)
{
    if (channel->fd >= 0)
        close(channel->fd);
    channel->fd = -1;
    channel->unread_size = 0;
}
