/* TLS: who is trusted, and what is agreed. */
#include "tests/support/tls_pair.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <string.h>
#include <unistd.h>

static const rota_tls_options defaults;

static void expect_refusal(int status, const char *cause)
{
    RUN_UNTIL(client.closed && server.closed);
    ck_assert(!client.opened && !server.opened);
    ck_assert_int_eq(client.status, status);
    ck_assert_msg(strstr(client.cause, cause), "the cause was '%s'", client.cause);
    ck_assert_int_lt(server.status, 0);
}

static rota_tls_options presenting(const struct certificate *certificate)
{
    return (rota_tls_options){.certificate.chain_file = certificate->file};
}

START_TEST(an_address_is_verified_but_not_sent_as_a_name)
{
    shake_hands(defaults, defaults);
    ck_assert(client.opened && server.opened);
    ck_assert_str_eq(server.server_name, "");
    ck_assert_str_eq(client.alpn, "");
    ck_assert(SSL_is_server(rota_tls_ssl(server.stream)));
}

START_TEST(a_client_with_no_options_distrusts_a_strange_authority)
{
    rota_filter *filter;
    ck_ok(rota_tls_client(NULL, &filter));
    dial(serve(new_server_filter(defaults)).text, filter);
    rota_tls_free(filter);
    expect_refusal(-ROTA_ECERT, "issuer");
}

START_TEST(a_certificate_for_another_name_is_refused)
{
    shake_hands((rota_tls_options){.server_name = "b.test"}, defaults);
    expect_refusal(-ROTA_ECERTNAME, "mismatch");
}

START_TEST(a_certificate_for_another_address_is_refused)
{
    shake_hands(defaults, presenting(new_certificate(authority(), "IP:127.0.0.2", 0)));
    expect_refusal(-ROTA_ECERTNAME, "mismatch");
}

START_TEST(a_certificate_out_of_its_time_is_refused)
{
    shake_hands(defaults, presenting(new_certificate(authority(), "IP:127.0.0.1", _i ? 3 : -3)));
    expect_refusal(-ROTA_ECERTTIME, _i ? "not yet valid" : "expired");
}

START_TEST(an_insecure_client_takes_any_certificate)
{
    const struct certificate *stranger = new_certificate(NULL, NULL, -3);
    shake_hands((rota_tls_options){.insecure = true}, presenting(stranger));
    ck_assert(client.opened && server.opened);
}

START_TEST(a_client_must_know_whom_to_verify)
{
    int fds[2];
    connected_pair(OVER_UNIX, fds);
    rota_stream_options options = side_options(new_client_filter(defaults));
    ck_assert_int_eq(rota_stream_adopt(loop, fds[0], &options, &client, NULL), -EDESTADDRREQ);
    rota_tls_free(options.filter);
    ck_ok(close(fds[0]));
    ck_ok(close(fds[1]));
}

START_TEST(the_name_asked_for_selects_the_certificate)
{
    static const char *const names[] = {"a.test", "WWW.B.test", "c.test."};
    static const char *const seen[] = {"a.test", "WWW.B.test", "c.test"};
    rota_tls_certificate more[] = {{new_certificate(authority(), "DNS:*.b.test", 0)->file},
                                   {new_certificate(authority(), "DNS:c.test", 0)->file}};
    shake_hands((rota_tls_options){.server_name = names[_i], .alpn = "h2"},
                (rota_tls_options){.more_certificates = more, 2, .alpn = "h2"});
    ck_assert(client.opened && server.opened);
    ck_assert_str_eq(server.server_name, seen[_i]);
    ck_assert_str_eq(server.alpn, "h2");
}

START_TEST(the_servers_favourite_protocol_is_agreed)
{
    shake_hands((rota_tls_options){.alpn = "spdy,http/1.1,h2"},
                (rota_tls_options){.alpn = "h3, h2, http/1.1"});
    ck_assert_str_eq(client.alpn, "h2");
    ck_assert_str_eq(server.alpn, "h2");
}

START_TEST(no_protocol_in_common_is_an_error)
{
    shake_hands((rota_tls_options){.alpn = "h2"}, (rota_tls_options){.alpn = "imap"});
    expect_refusal(-ROTA_ETLS, "application protocol");
}

START_TEST(a_server_with_a_trust_file_demands_a_certificate)
{
    const struct certificate *stranger =
        new_certificate(new_certificate(NULL, NULL, 0), "DNS:x", 0);
    rota_tls_options offered[] = {presenting(loopback_certificate()), presenting(stranger), {{0}}};
    shake_hands(offered[_i], (rota_tls_options){.trust_file = authority()->file});
    ck_assert_int_eq(server.opened, _i == 0);
    ck_assert_int_eq(server.status, _i == 0 ? 0 : -ROTA_ECERT);
}

START_TEST(a_second_connection_resumes_even_after_an_abort)
{
    rota_filter *filter = new_client_filter(defaults);
    rota_address_text address = serve(new_server_filter(defaults));
    for (int round = 0; round < 3; round++) {
        char byte;
        fill_pattern(&byte, 0, 1);
        dial(address.text, filter);
        RUN_UNTIL(server.opened);
        ck_ok(rota_stream_write(server.stream, &byte, 1)); /* behind the tickets */
        RUN_UNTIL(client.received);
        ck_assert_int_eq(client.resumed, round > 0);
        ck_assert_int_eq(server.resumed, round > 0);
        ck_ok(rota_stream_abort(client.stream));
        RUN_UNTIL(client.closed && server.closed);
    }
    rota_tls_free(filter);
}

START_TEST(a_programs_own_contexts_are_used_and_the_client_still_verifies)
{
    SSL_CTX *serving = SSL_CTX_new(TLS_server_method());
    SSL_CTX_use_certificate(serving, loopback_certificate()->x509);
    SSL_CTX_use_PrivateKey(serving, loopback_certificate()->key);
    SSL_CTX_set_max_proto_version(serving, TLS1_2_VERSION);
    SSL_CTX *calling = SSL_CTX_new(TLS_client_method());
    if (_i)
        X509_STORE_add_cert(SSL_CTX_get_cert_store(calling), authority()->x509);
    shake_hands((rota_tls_options){.context = calling}, (rota_tls_options){.context = serving});
    SSL_CTX_free(serving);
    SSL_CTX_free(calling);
    if (_i)
        ck_assert_int_eq(SSL_version(rota_tls_ssl(client.stream)), TLS1_2_VERSION);
    else
        expect_refusal(-ROTA_ECERT, "issuer");
}

START_TEST(a_silent_peer_meets_the_handshake_deadline)
{
    int64_t start = monotonic_ns();
    rota_tls_options options = {.handshake_timeout = rota_ms(30)};
    int peer = peer_connect(serve(new_server_filter(options)).text);
    RUN_UNTIL(server.closed);
    ck_assert_int_eq(server.status, -ETIMEDOUT);
    ck_assert_int_ge(monotonic_ns() - start, rota_ms(30).ns);
    close(peer);
}

START_TEST(plain_text_is_named_as_such)
{
    int peer = peer_connect(serve(new_server_filter(defaults)).text);
    peer_send_text(peer, "GET / HTTP/1.1\r\n\r\n");
    RUN_UNTIL(server.closed);
    ck_assert_int_eq(server.status, -ROTA_ETLS);
    ck_assert_str_eq(server.cause, "http request");
    close(peer);
}

START_TEST(handshakes_past_the_limit_are_turned_away)
{
    rota_address_text address = serve(new_server_filter((rota_tls_options){.max_handshakes = 1}));
    int first = peer_connect(address.text);
    int second = peer_connect(address.text);
    peer_drain(second, NULL);
    ck_assert(!peer_can_read(first));
    close(first);
    close(second);
    RUN_UNTIL(server.closed);
    ck_assert_int_eq(server.status, -ROTA_ETRUNCATED);

    rota_filter *filter = new_client_filter(defaults);
    dial(address.text, filter);
    rota_tls_free(filter);
    RUN_UNTIL(client.opened);
}

START_TEST(bad_options_name_their_fault)
{
    const char *good = loopback_certificate()->file;
    const struct {
        rota_tls_options options;
        int error;
    } cases[] = {
        {{{NULL}}, -EINVAL},
        {{{"/no/such/file"}}, -ENOENT},
        {{{good, "/no/such/file"}}, -ENOENT},
        {{{good}, .trust_file = "/no/such/file"}, -ENOENT},
        {{{"/dev/null"}}, -ROTA_ECERTFILE},
        {{{good}, .trust_file = "/dev/null"}, -ROTA_ECERTFILE},
        {{{good, authority()->file}}, -ROTA_EKEYFILE},
        {{{good}, .insecure = true}, -EINVAL},
        {{{good}, .more_certificate_count = 1}, -EINVAL},
        {{{good}, .reserved = {1}}, -ENOTSUP},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rota_filter *filter;
        int error = rota_tls_server(&cases[i].options, &filter);
        ck_assert_msg(error == cases[i].error, "case %zu: %s", i, rota_strerror(error));
        ck_assert_ptr_null(filter);
    }
    ck_assert_ptr_null(rota_tls_ssl((rota_stream){0}));
}

void add_tests(void)
{
    add_test(an_address_is_verified_but_not_sent_as_a_name);
    add_test(a_client_with_no_options_distrusts_a_strange_authority);
    add_test(a_certificate_for_another_name_is_refused);
    add_test(a_certificate_for_another_address_is_refused);
    add_loop_test(a_certificate_out_of_its_time_is_refused, 2);
    add_test(an_insecure_client_takes_any_certificate);
    add_test(a_client_must_know_whom_to_verify);
    add_loop_test(the_name_asked_for_selects_the_certificate, 3);
    add_test(the_servers_favourite_protocol_is_agreed);
    add_test(no_protocol_in_common_is_an_error);
    add_loop_test(a_server_with_a_trust_file_demands_a_certificate, 3);
    add_test(a_second_connection_resumes_even_after_an_abort);
    add_loop_test(a_programs_own_contexts_are_used_and_the_client_still_verifies, 2);
    add_test(a_silent_peer_meets_the_handshake_deadline);
    add_test(plain_text_is_named_as_such);
    add_test(handshakes_past_the_limit_are_turned_away);
    add_plain_test(bad_options_name_their_fault);
}
