#include "glib-source.h"

#include <errno.h>

enum { RETRY_MS = 10 };

struct loop_source {
    GSource base;
    rota_loop *loop;
    rota_status_fn *on_error;
    void *arg;
    gpointer fd_tag;
    bool is_paused;
    gint64 deadline; /* in microseconds, on GLib's clock */
};

/* GLib is about to sleep. Asking for the timeout also hands the kernel whatever GLib's callbacks
 * have written or started since the last step. */
static gboolean prepare(GSource *base, gint *timeout)
{
    struct loop_source *source = (struct loop_source *)base;
    *timeout = source->is_paused ? -1 : rota_loop_timeout(source->loop);
    source->deadline =
        *timeout < 0 ? G_MAXINT64 : g_source_get_time(base) + *timeout * G_TIME_SPAN_MILLISECOND;
    return *timeout == 0;
}

/* GLib checks the descriptor itself. To claim to be ready every time would starve the sources of
 * lower priority, such as idle callbacks and redrawing. */
static gboolean check(GSource *base)
{
    return g_source_get_time(base) >= ((struct loop_source *)base)->deadline;
}

/* The loop cannot step while an async function is running a nested GLib loop. Nothing tells when
 * that ends, so the source tries again shortly, and ignores the descriptor meanwhile. */
static void set_paused(struct loop_source *source, bool is_paused)
{
    gint64 retry = g_source_get_time(&source->base) + RETRY_MS * G_TIME_SPAN_MILLISECOND;
    g_source_set_ready_time(&source->base, is_paused ? retry : -1);
    g_source_modify_unix_fd(&source->base, source->fd_tag, is_paused ? 0 : G_IO_IN);
    source->is_paused = is_paused;
}

static gboolean dispatch(GSource *base, GSourceFunc callback, gpointer data)
{
    (void)callback, (void)data;
    struct loop_source *source = (struct loop_source *)base;
    int result = rota_loop_step(source->loop, rota_ms(0));
    if (result == -EBUSY || source->is_paused)
        set_paused(source, result == -EBUSY);
    if (result >= 0 || source->is_paused)
        return G_SOURCE_CONTINUE;
    source->on_error(source->loop, result, source->arg);
    return G_SOURCE_REMOVE;
}

int loop_source_new(rota_loop *loop, rota_status_fn *on_error, void *arg, GSource **source)
{
    static GSourceFuncs functions = {prepare, check, dispatch};
    int fd = rota_loop_fd(loop);
    if (fd < 0)
        return fd;
    struct loop_source *made = (struct loop_source *)g_source_new(&functions, sizeof *made);
    made->loop = loop;
    made->on_error = on_error;
    made->arg = arg;
    made->fd_tag = g_source_add_unix_fd(&made->base, fd, G_IO_IN);
    *source = &made->base;
    return 0;
}
