/* The backends in this build. */
#include "config.h"

#include "backends/backend.h"
#include "backends/readiness.h"
#include "backends/uring.h"

const struct backend_row rota__backends[] = {
#ifdef HAVE_LIBURING
    {"io_uring", &rota__uring, NULL},
#endif
#ifdef HAVE_EPOLL
    {"epoll", &rota__readiness, &rota__epoll},
#endif
#ifdef HAVE_KQUEUE
    {"kqueue", &rota__readiness, &rota__kqueue},
#endif
    {NULL, NULL, NULL},
};
