/* TLS input that a pause has held back. */
#include "tests/support/tls_pair.h"

#include <stdlib.h>

/* The client says nothing more, not even that it has ended, so only the resume can wake the server.
 * The longer message is two records, of which the second may not have been decrypted yet. */
START_TEST(a_resume_delivers_the_rest_of_a_record_while_the_socket_is_silent)
{
    const size_t size = _i ? 20000 : 5000;
    shake_hands((rota_tls_options){0}, (rota_tls_options){0});
    server.pause_at = 10;
    char *message = new_pattern(0, size);
    ck_ok(rota_stream_write(client.stream, message, size));
    free(message);
    RUN_UNTIL(server.received == 10);
    run_for_ms(20);
    ck_assert_uint_eq(server.received, 10);
    if (!_i)
        ck_assert(!peer_can_read(rota_stream_fd(server.stream)));
    ck_ok(rota_stream_resume(server.stream));
    RUN_UNTIL(server.received == size);
    ck_assert(!server.ended && !server.closed);
}
END_TEST

void add_tests(void)
{
    add_loop_test(a_resume_delivers_the_rest_of_a_record_while_the_socket_is_silent, 2);
}
