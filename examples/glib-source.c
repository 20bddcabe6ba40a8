#include "glib-source.h"

struct loop_source {
    GSource base;
    rota_loop *loop;
    rota_status_fn *on_error;
    void *arg;
    gint64 deadline; /* in microseconds, on GLib's clock */
};

/* GLib is about to sleep. Asking for the timeout also hands the kernel whatever GLib's callbacks
 * have written or started since the last step. */
static gboolean prepare(GSource *base, gint *timeout)
{
    struct loop_source *source = (struct loop_source *)base;
    *timeout = rota_loop_timeout(source->loop);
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

static gboolean dispatch(GSource *base, GSourceFunc callback, gpointer data)
{
    (void)callback, (void)data;
    struct loop_source *source = (struct loop_source *)base;
    int result = rota_loop_step(source->loop, rota_ms(0));
    if (result >= 0)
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
    g_source_add_unix_fd(&made->base, fd, G_IO_IN);
    *source = &made->base;
    return 0;
}
