/* A rota server inside GLib's main loop, as it would be in a GTK program: glib PORT
 *
 * A client sends "rota 250" or "glib 250", and is answered after that many milliseconds, counted by
 * a timer of that library. GLib hears SIGINT and SIGTERM, and has rota shut down. A request
 * that then takes more than two seconds is cut off. */
#include "glib-source.h"

#include <errno.h>
#include <glib-unix.h>
#include <stdio.h>

enum { MAX_LINE = 64, MAX_DELAY_MS = 60000 };

static GMainLoop *main_loop;
static int failure;
static bool is_shutting_down;

/* Anything that GLib reports by a callback can be awaited in this way. */

static gboolean resolve(gpointer resolver)
{
    rota_promise_resolve(*(rota_resolver *)resolver, rota_result(0));
    return G_SOURCE_REMOVE;
}

static int64_t sleep_in_glib(rota_loop *loop, guint ms)
{
    rota_resolver resolver;
    rota_promise promise = rota_promise_new(loop, &resolver);
    GSource *timer = g_timeout_source_new(ms);
    g_source_set_callback(timer, resolve, &resolver, NULL);
    g_source_attach(timer, NULL);
    int64_t result = rota_await(promise, NULL);
    g_source_destroy(timer); /* it has yet to fire if the await was cancelled */
    g_source_unref(timer);
    return result;
}

static int64_t obey(rota_loop *loop, char *line)
{
    bool is_for_glib = g_str_has_prefix(g_strchomp(line), "glib ");
    guint64 ms;
    if ((!is_for_glib && !g_str_has_prefix(line, "rota ")) ||
        !g_ascii_string_to_unsigned(strchr(line, ' ') + 1, 10, 0, MAX_DELAY_MS, &ms, NULL))
        return -EINVAL;
    return is_for_glib ? sleep_in_glib(loop, (guint)ms)
                       : rota_await(rota_sleep(loop, rota_ms((int64_t)ms)), NULL);
}

static void say_goodbye(rota_stream client)
{
    rota_stream_printf(client, "goodbye\n");
    rota_stream_close(client);
}

/* The stream has an arg only while a request is in progress. */
static void serve_client(rota_stream client, void *arg)
{
    (void)arg;
    rota_value line;
    int64_t size;
    while ((size = rota_await(rota_stream_read_until(client, "\n", MAX_LINE), &line)) > 0) {
        rota_stream_set_arg(client, &line);
        int64_t result = obey(client.loop, line.data);
        rota_stream_set_arg(client, NULL);
        rota_value_free(&line);
        rota_stream_printf(client, "%s\n", result < 0 ? rota_strerror((int)result) : "done");
        if (is_shutting_down) {
            say_goodbye(client);
            return;
        }
    }
    if (size == -EMSGSIZE)
        rota_stream_printf(client, "line too long\n");
}

static void on_server_shutdown(rota_stream client, void *request)
{
    is_shutting_down = true;
    if (!request)
        say_goodbye(client);
}

static gboolean shut_down(gpointer listener)
{
    rota_listener_shutdown(*(rota_listener *)listener, rota_seconds(2));
    return G_SOURCE_REMOVE;
}

static void quit(rota_loop *loop, int status, void *arg)
{
    (void)loop, (void)arg;
    if (!failure && status != -ETIMEDOUT) /* which means that a client was too slow to wait for */
        failure = status;
    g_main_loop_quit(main_loop);
}

static int serve(rota_loop *loop, const char *address)
{
    GSource *source;
    int error = loop_source_new(loop, quit, NULL, &source);
    if (error)
        return error;
    g_source_attach(source, NULL);

    rota_listener listener;
    rota_listener_options options = {.stream = {.on_open_async = serve_client,
                                                .on_server_shutdown = on_server_shutdown,
                                                .idle_timeout = rota_seconds(600)},
                                     .on_close = quit,
                                     .max_connections = 1024};
    error = rota_listen(loop, address, &options, NULL, &listener);
    if (!error) {
        g_unix_signal_add(SIGINT, shut_down, &listener);
        g_unix_signal_add(SIGTERM, shut_down, &listener);
        puts("ready");
        fflush(stdout);
        g_main_loop_run(main_loop);
        error = failure;
    }
    g_source_destroy(source);
    g_source_unref(source);
    return error;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: glib PORT\n");
        return 2;
    }
    char address[64];
    snprintf(address, sizeof address, "127.0.0.1:%s", argv[1]);
    main_loop = g_main_loop_new(NULL, FALSE);
    rota_loop *loop;
    int error = rota_loop_new(NULL, &loop);
    if (!error) {
        error = serve(loop, address);
        rota_loop_free(loop);
    }
    g_main_loop_unref(main_loop);
    if (error)
        fprintf(stderr, "glib: %s: %s\n", address, rota_strerror(error));
    return error ? 1 : 0;
}
