#include "system/file/path_walk.h"

#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 }; /* as on Linux, whose limit is the highest */

struct walk {
    char reached[PATH_MAX]; /* empty at the root */
    char *rest;             /* what is still to be resolved, at the end of `pending` */
    char pending[PATH_MAX];
};

static void step_back(struct walk *walk)
{
    char *slash = strrchr(walk->reached, '/');
    if (slash)
        *slash = '\0';
}

/* Moves the next name from `rest` to `reached`. Returns false if there is none, or no room. */
static bool step_forward(struct walk *walk)
{
    for (;;) {
        const char *name = walk->rest += strspn(walk->rest, "/");
        size_t length = strcspn(name, "/");
        size_t used = strlen(walk->reached);
        walk->rest += length;
        if (length == 0 || used + length + sizeof "/" > sizeof walk->reached)
            return false;
        if (length > 2 || strspn(name, ".") < length) {
            walk->reached[used] = '/';
            memcpy(walk->reached + used + 1, name, length);
            walk->reached[used + 1 + length] = '\0';
            return true;
        }
        if (length == 2)
            step_back(walk);
    }
}

/* If `reached` is a link, puts what it holds in front of `rest`. Returns whether it was one. */
static bool expand_link(struct walk *walk)
{
    size_t room = (size_t)(walk->rest - walk->pending);
    ssize_t length = readlink(walk->reached, walk->pending, room);
    if (length <= 0)
        return false;
    if ((size_t)length == room) {
        walk->rest += strlen(walk->rest); /* it may be cut short, so the walk ends */
        return true;
    }
    walk->rest = memmove(walk->rest - length, walk->pending, (size_t)length);
    if (*walk->rest == '/')
        walk->reached[0] = '\0';
    else
        step_back(walk);
    return true;
}

int rota__path_walk(const char *path, path_step_fn *visit, void *arg)
{
    struct walk walk;
    size_t size = strlen(path) + 1;
    if (size > sizeof walk.pending)
        return 0;
    walk.reached[0] = '\0';
    walk.rest = memcpy(walk.pending + sizeof walk.pending - size, path, size);
    struct stat status;
    for (int links = 0; links <= MOST_LINKS && step_forward(&walk);) {
        if (lstat(walk.reached, &status) < 0)
            break;
        int error = visit(walk.reached, status.st_mode, arg);
        if (error)
            return error;
        /* Whatever lstat said: it may have been swapped for a link before the visit. */
        links += expand_link(&walk);
    }
    return 0;
}
