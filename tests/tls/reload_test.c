/* TLS: replacing a filter's certificates and trust while it serves. */
#include "tests/support/core.h"
#include "tests/support/tls_pair.h"

#include <openssl/ssl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

static const rota_tls_options defaults;
static rota_filter *serving, *calling;
static rota_address_text address;

static void start(rota_tls_options client_options, rota_tls_options server_options)
{
    serving = new_server_filter(server_options);
    calling = new_client_filter(client_options);
    rota_listener listener;
    rota_listener_options options = serving_options(serving);
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &server, &listener));
    address = address_of(listener);
}

static void finish(void)
{
    rota_tls_free(serving);
    rota_tls_free(calling);
}

static void send_byte(void)
{
    char byte;
    size_t before = client.received;
    fill_pattern(&byte, before, 1);
    ck_ok(rota_stream_write(server.stream, &byte, 1));
    RUN_UNTIL(client.received > before);
}

static void hang_up(void)
{
    rota_stream_abort(client.stream);
    RUN_UNTIL(client.closed && server.closed);
}

/* Returns whether the client was served. It then has its tickets, and is still connected. */
static bool connect_client(void)
{
    dial(address.text, calling);
    RUN_UNTIL(server.opened || server.closed);
    if (server.opened)
        send_byte();
    else
        RUN_UNTIL(client.closed);
    return server.opened;
}

static bool client_sees(const struct certificate *certificate)
{
    return X509_cmp(SSL_get0_peer_certificate(rota_tls_ssl(client.stream)), certificate->x509) == 0;
}

static const struct certificate *another_certificate(void)
{
    return new_certificate(authority(), "IP:127.0.0.1", 0);
}

START_TEST(open_streams_go_on_and_new_ones_get_the_new_certificate)
{
    const struct certificate *second = another_certificate();
    start(defaults, defaults);
    ck_assert(connect_client());
    if (_i) {
        ck_ok(rename(second->file, loopback_certificate()->file));
        ck_ok(rota_tls_reload(serving, NULL));
    } else {
        ck_ok(rota_tls_reload(serving, &(rota_tls_options){{second->file}}));
    }
    send_byte();
    ck_assert(client_sees(loopback_certificate()));
    hang_up();
    ck_assert(connect_client());
    ck_assert(client_sees(second) && !client.resumed);
    finish();
}

START_TEST(a_handshake_that_is_under_way_finishes_whenever_the_reload_comes)
{
    start(defaults, defaults);
    dial(address.text, calling);
    for (int turn = 0; turn < _i; turn++)
        step_now();
    ck_ok(rota_tls_reload(serving, NULL));
    ck_ok(rota_tls_reload(calling, NULL));
    finish();
    RUN_UNTIL(server.opened || server.closed);
    send_byte();
}

START_TEST(a_peer_that_is_no_longer_trusted_cannot_resume)
{
    rota_tls_options both = {{loopback_certificate()->file}, .trust_file = authority()->file};
    start(both, both);
    for (int round = 0; round < 2; round++) {
        ck_assert(connect_client());
        ck_assert_int_eq(client.resumed, round);
        hang_up();
    }
    both.trust_file = new_certificate(NULL, NULL, 0)->file;
    ck_ok(rota_tls_reload(_i ? serving : calling, &both));
    ck_assert(!connect_client());
    ck_assert_int_eq(_i ? server.status : client.status, -ROTA_ECERT);
    finish();
}

START_TEST(nor_can_it_with_a_programs_own_context)
{
    SSL_CTX *own = SSL_CTX_new(TLS_server_method());
    SSL_CTX_use_cert_and_key(own, loopback_certificate()->x509, loopback_certificate()->key, NULL,
                             1);
    start(defaults, (rota_tls_options){.context = own});
    SSL_CTX_free(own);
    for (int round = 0; round < 6; round++) {
        ck_assert(connect_client());
        ck_assert_int_eq(client.resumed, round % 2);
        hang_up();
        if (round % 2)
            ck_ok(rota_tls_reload(serving, NULL));
    }
    finish();
}

START_TEST(a_bad_file_is_named_and_leaves_the_old_ones_in_place)
{
    const char *good = another_certificate()->file, *half = another_certificate()->file;
    ck_ok(truncate(half, 300));
    const rota_tls_certificate more = {half};
    const struct {
        rota_tls_options options;
        int error;
        const char *culprit;
    } cases[] = {
        {{{"/no/such/file"}}, -ENOENT, "/no/such/file"},
        {{{half}}, -ROTA_ECERTFILE, half},
        {{{good, authority()->file}}, -ROTA_EKEYFILE, authority()->file},
        {{{good}, .trust_file = half}, -ROTA_ECERTFILE, half},
        {{{good}, &more, 1}, -ROTA_ECERTFILE, half},
        {{{good}, .insecure = true}, -EINVAL},
    };
    start(defaults, defaults);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_int_eq(rota_tls_reload(serving, &cases[i].options), cases[i].error);
        if (cases[i].culprit)
            ck_assert_ptr_nonnull(strstr(rota_tls_file_error(), cases[i].culprit));
        else
            ck_assert_ptr_null(rota_tls_file_error());
        ck_assert(connect_client() && client_sees(loopback_certificate()));
        hang_up();
    }
    ck_assert_int_eq(rota_tls_reload(NULL, NULL), -EINVAL);
    finish();
}

static atomic_int reloads;
static atomic_bool is_over;

static void *keep_reloading(void *failures)
{
    for (; !is_over; reloads++)
        *(int *)failures += rota_tls_reload(reloads % 2 ? serving : calling, NULL) != 0;
    return NULL;
}

START_TEST(another_thread_may_reload_at_any_time)
{
    start(defaults, defaults);
    int failures = 0;
    pthread_t thread;
    ck_ok(pthread_create(&thread, NULL, keep_reloading, &failures));
    for (int visits = 0; visits < 20 || reloads < 20; visits++) {
        ck_assert(connect_client());
        hang_up();
    }
    is_over = true;
    ck_ok(pthread_join(thread, NULL));
    ck_assert_int_eq(failures, 0);
    finish();
}

void add_tests(void)
{
    add_loop_test(open_streams_go_on_and_new_ones_get_the_new_certificate, 2);
    add_loop_test(a_handshake_that_is_under_way_finishes_whenever_the_reload_comes, 6);
    add_loop_test(a_peer_that_is_no_longer_trusted_cannot_resume, 2);
    add_test(nor_can_it_with_a_programs_own_context);
    add_test(a_bad_file_is_named_and_leaves_the_old_ones_in_place);
    add_test(another_thread_may_reload_at_any_time);
}
