#include "bench/remote/protocol.h"

#include <rota.h>

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>

/* Tells apart builds between releases. It changes with any request or reply. */
enum { PROTOCOL = 1 };

bool protocol_greet(struct channel *channel, int fd, int64_t deadline, struct line *problem)
{
    int on = 1;
    struct timeval patience = {.tv_sec = CONNECT_SECONDS};
    *channel = (struct channel){fd};
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    fcntl(fd, F_SETFL, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);

    struct line ours = line_of("rota-bench %d.%d.%d, protocol %d", ROTA_VERSION_MAJOR,
                               ROTA_VERSION_MINOR, ROTA_VERSION_PATCH, PROTOCOL);
    struct line theirs;
    if (!channel_write(channel, ours) || !channel_read(channel, deadline, &theirs))
        return FAIL(problem, "it sent no greeting: %s", strerror(errno));
    const char *version = theirs.text;
    if (!take_word(&version, "rota-bench"))
        return FAIL(problem, "it is not rota-bench: it said '%.40s'", theirs.text);
    return strcmp(ours.text, theirs.text) == 0 ||
           FAIL(problem, "it is %.60s, and this is %s: both hosts need the same version",
                theirs.text, ours.text);
}

static bool take(const char **text, const char *end)
{
    if (*end && *end != ' ')
        return false;
    *text = end + (*end == ' ');
    return true;
}

bool take_word(const char **text, const char *word)
{
    return strncmp(*text, word, strlen(word)) == 0 && take(text, *text + strlen(word));
}

bool take_number(const char **text, int64_t least, int64_t most, int64_t *number)
{
    char *end = NULL;
    errno = 0;
    *number = strtoll(*text, &end, 10);
    return isdigit((unsigned char)**text) && !errno && *number >= least && *number <= most &&
           take(text, end);
}
