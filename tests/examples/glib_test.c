/* The GLib source by itself, with nested GLib loops such as a modal dialog runs. */
#include "examples/glib-source.h"
#include "tests/support/harness.h"

static GMainContext *context;
static bool has_fired;

static void on_error(rota_loop *failed, int status, void *arg)
{
    (void)failed, (void)arg;
    ck_abort_msg("the source failed: %s", rota_strerror(status));
}

static void fire(rota_loop *own, void *arg)
{
    (void)own, (void)arg;
    has_fired = true;
}

static rota_value run_dialog(rota_loop *own, void *arg)
{
    (void)arg;
    ck_ok(rota_timer_start(own, rota_ms(0), fire, NULL, NULL));
    for (int i = 0; i < 3; i++)
        g_main_context_iteration(context, FALSE);
    ck_assert(!has_fired);
    return rota_result(0);
}

static gboolean click(gpointer arg)
{
    ck_ok(rota_async_start(loop, run_dialog, arg));
    return G_SOURCE_REMOVE;
}

static void run_until_fired(gboolean may_sleep)
{
    GSource *source;
    ck_ok(loop_source_new(loop, on_error, NULL, &source));
    context = g_main_context_new();
    g_source_attach(source, context);
    has_fired = false;
    GSource *idle = g_idle_source_new();
    g_source_set_callback(idle, click, NULL, NULL);
    g_source_attach(idle, context);
    g_source_unref(idle);
    while (!has_fired)
        g_main_context_iteration(context, may_sleep);
    g_source_destroy(source);
    g_source_unref(source);
    g_main_context_unref(context);
}

START_TEST(rota_goes_on_after_a_nested_loop)
{
    run_until_fired(TRUE);
}

START_TEST(rota_goes_on_even_if_glib_never_sleeps)
{
    run_until_fired(FALSE);
}

void add_tests(void)
{
    add_test(rota_goes_on_after_a_nested_loop);
    add_test(rota_goes_on_even_if_glib_never_sleeps);
}
