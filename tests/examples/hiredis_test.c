/* The hiredis adapter by itself, against a server on the same loop that speaks a little RESP. */
#include "examples/api/hiredis-rota.h"
#include "tests/support/harness.h"

#include <signal.h>
#include <string.h>

enum { LARGE = 8 << 20 }; /* more than the kernel holds for a socket */

static rota_listener listener;
static size_t reply_size;

/* Answers ECHO with its argument, and no other command. */
static void echo(rota_stream client, void *arg)
{
    (void)arg;
    rota_value part;
    while (rota_await(rota_stream_read_until(client, "ECHO\r\n", 1024), NULL) > 0) {
        for (int i = 0; i < 2; i++) { /* the length, and then the bytes */
            ck_assert_int_gt(rota_await(rota_stream_read_until(client, "\r\n", LARGE + 2), &part),
                             0);
            rota_stream_write(client, part.data, part.size);
            rota_value_free(&part);
        }
    }
}

static void on_reply(redisAsyncContext *context, void *reply, void *arg)
{
    (void)arg;
    note(reply ? "reply" : "no-reply");
    if (reply) {
        reply_size = ((redisReply *)reply)->len;
        redisAsyncDisconnect(context);
    }
}

static void on_disconnect(const redisAsyncContext *context, int status)
{
    (void)context;
    note(status == REDIS_OK ? "disconnected" : "broken");
}

static redisAsyncContext *attach_to(rota_stream_fn *serve)
{
    signal(SIGPIPE, SIG_IGN);
    rota_listener_options options = {.stream.on_open_async = serve};
    rota_address address;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, NULL, &listener));
    ck_ok(rota_listener_unref(listener));
    ck_ok(rota_listener_address(listener, &address));
    redisAsyncContext *context = redisAsyncConnect("127.0.0.1", rota_address_port(&address));
    ck_assert(context && !context->err);
    ck_ok(redisRotaAttach(context, loop));
    ck_ok(redisAsyncSetDisconnectCallback(context, on_disconnect));
    return context;
}

START_TEST(a_large_command_is_answered_and_disconnecting_ends_the_run)
{
    static char text[LARGE];
    memset(text, 'x', sizeof text);
    ck_ok(redisAsyncCommand(attach_to(echo), on_reply, NULL, "ECHO %b", text, sizeof text));
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "reply disconnected");
    ck_assert_uint_eq(reply_size, LARGE);
}

static void hang_up(rota_stream client, void *arg)
{
    (void)arg;
    rota_await(rota_stream_read_until(client, "PING\r\n", 1024), NULL);
}

START_TEST(a_server_that_hangs_up_fails_the_command)
{
    ck_ok(redisAsyncCommand(attach_to(hang_up), on_reply, NULL, "PING"));
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "no-reply broken");
}

START_TEST(freeing_the_loop_frees_the_context)
{
    redisAsyncContext *context = attach_to(echo);
    ck_ok(redisAsyncCommand(context, on_reply, NULL, "PING"));
    RUN_UNTIL(context->c.flags & REDIS_CONNECTED);
    free_loop();
    ck_assert_str_eq(notes(), "no-reply disconnected");
}

START_TEST(a_context_is_attached_only_once)
{
    redisAsyncContext *context = attach_to(echo);
    ck_assert_int_eq(redisRotaAttach(context, loop), REDIS_ERR);
    redisAsyncFree(context);
    ck_ok(rota_loop_run(loop));
}

#if HIREDIS_MAJOR >= 1
START_TEST(a_command_times_out)
{
    redisAsyncContext *context = attach_to(echo);
    ck_ok(redisAsyncSetTimeout(context, (struct timeval){.tv_usec = 10000}));
    ck_ok(redisAsyncCommand(context, on_reply, NULL, "PING"));
    ck_ok(rota_loop_run(loop));
    ck_assert_ptr_nonnull(strstr(notes(), "no-reply"));
}
#endif

void add_tests(void)
{
    add_test(a_large_command_is_answered_and_disconnecting_ends_the_run);
    add_test(a_server_that_hangs_up_fails_the_command);
    add_test(freeing_the_loop_frees_the_context);
    add_test(a_context_is_attached_only_once);
#if HIREDIS_MAJOR >= 1
    add_test(a_command_times_out);
#endif
}
