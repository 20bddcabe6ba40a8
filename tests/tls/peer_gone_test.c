/* TLS: awaiting the peer's going. */
#include "tests/support/outcome.h"
#include "tests/support/tls_pair.h"

#include <stdlib.h>

static const rota_tls_options defaults;

static void send_request(void)
{
    char *request = new_pattern(0, 1000);
    ck_ok(rota_stream_write(client.stream, request, 1000));
    free(request);
}

START_TEST(a_clean_close_is_seen_and_what_came_before_it_is_kept)
{
    bool is_paused = _i;
    shake_hands(defaults, defaults);
    if (is_paused)
        ck_ok(rota_stream_pause(server.stream));
    struct outcome gone;
    watch_outcome(rota_stream_peer_gone(server.stream), &gone);
    send_request();
    run_for_ms(10);
    ck_assert(!gone.settled);
    ck_ok(rota_stream_shutdown(client.stream));
    RUN_UNTIL(gone.settled);
    ck_ok(gone.value.result);
    if (is_paused) {
        ck_assert(server.received == 0 && !server.ended);
        ck_ok(rota_stream_resume(server.stream));
    }
    RUN_UNTIL(server.ended);
    ck_assert_uint_eq(server.received, 1000);
}
END_TEST

START_TEST(an_end_without_the_closing_message_is_seen_and_is_still_an_error)
{
    bool is_paused = _i;
    shake_hands(defaults, defaults);
    if (is_paused)
        ck_ok(rota_stream_pause(server.stream));
    run_for_ms(10);
    rota_promise gone = rota_stream_peer_gone(server.stream);
    ck_ok(shutdown(rota_stream_fd(client.stream), SHUT_WR));
    ck_result(gone, 0);
    if (is_paused)
        ck_ok(rota_stream_resume(server.stream));
    RUN_UNTIL(server.closed);
    ck_assert_int_eq(server.status, -ROTA_ETRUNCATED);
}
END_TEST

void add_tests(void)
{
    add_loop_test(a_clean_close_is_seen_and_what_came_before_it_is_kept, 2);
    add_loop_test(an_end_without_the_closing_message_is_seen_and_is_still_an_error, 2);
}
