#include "os/poll.h"

#include "rota.h"

#include <poll.h>

#ifdef POLLRDHUP
#define POLL_INPUT (POLLIN | POLLRDHUP)
#else
#define POLL_INPUT POLLIN
#endif

int rota__poll_now(int fd, int events)
{
    int wanted = (events & ROTA_READABLE ? POLL_INPUT : 0) | (events & ROTA_WRITABLE ? POLLOUT : 0);
    struct pollfd entry = {fd, (short)wanted, 0};
    if (poll(&entry, 1, 0) <= 0 || entry.revents & ~(POLLIN | POLLOUT))
        return 0;
    return (entry.revents & POLLIN ? ROTA_READABLE : 0) |
           (entry.revents & POLLOUT ? ROTA_WRITABLE : 0);
}
