/* A descriptor watcher, as the code that awaits one sees it. */
#ifndef ROTA_SYSTEM_WATCHER_H
#define ROTA_SYSTEM_WATCHER_H

#include "base/list.h"
#include "core/handle.h"

struct watcher {
    struct handle handle;
    struct shared_poll *poll;
    struct list_node node;
    uint64_t last_report; /* the poll's count when this was called back, or changed lists */
    void (*on_ready)(rota_watcher watcher, int events, void *arg); /* NULL if it is awaited */
    rota_status_fn *on_close;
    void *arg;
    const struct watcher_hook *hook; /* from its first wait on */
    struct list waits;               /* the hook's */
    uint8_t events;
    bool is_unref; /* by the program */
    int status;
};

/* Stands in for on_ready. A drain follows `ready` and `closed`. */
struct watcher_hook {
    void (*ready)(rota_loop *loop, struct watcher *watcher, int events);
    /* After rota__handle_defer(), if the watcher is still open. */
    void (*pending)(rota_loop *loop, struct watcher *watcher);
    /* Just before on_close. */
    void (*closed)(rota_loop *loop, struct watcher *watcher);
};

extern HIDDEN struct kind rota__watcher_kind;

/* On failure nothing has changed. */
int rota__watcher_change(rota_loop *loop, struct watcher *watcher, int events);
void rota__watcher_close(rota_loop *loop, struct watcher *watcher, int status);
int rota__watcher_fd(const struct watcher *watcher);
/* Call this when `waits` has become empty or has ceased to be. The watcher may be closed. */
void rota__watcher_update_ref(rota_loop *loop, struct watcher *watcher);

static inline struct watcher *watcher_find(rota_watcher handle)
{
    return handle_find(handle.loop, &rota__watcher_kind, handle.id);
}

#endif
