/* TLS: what is safe without tuning. */
#include "tests/support/core.h"
#include "tests/support/outcome.h"
#include "tests/support/tls_pair.h"

#include "tls/tls.h"

#include <openssl/rsa.h>
#include <openssl/x509v3.h>

static const rota_tls_options defaults;
/* Making one can take longer than a test may, so it is made once, before them all. */
static EVP_PKEY *rsa_key;

static const struct certificate *rsa_certificate(const char *names)
{
    return issue_certificate((struct certificate_request){authority(), names, .key = rsa_key});
}

static rota_tls_options presenting(const struct certificate *certificate)
{
    return (rota_tls_options){.certificate.chain_file = certificate->file};
}

/* A peer that would agree to anything that it lists, at no version above `version`. */
static SSL_CTX *lax_context(const SSL_METHOD *method, int version, const char *ciphers)
{
    SSL_CTX *context = SSL_CTX_new(method);
    SSL_CTX_set_security_level(context, 0);
    SSL_CTX_set_min_proto_version(context, 0);
    SSL_CTX_set_max_proto_version(context, version);
    SSL_CTX_set_dh_auto(context, 1);
    if (!SSL_CTX_set_cipher_list(context, ciphers))
        skip_test("this OpenSSL lacks those ciphers");
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority()->x509);
    return context;
}

static const struct {
    int version;
    const char *offered;
    const char *agreed;
} offers[] = {
    {TLS1_2_VERSION, "AES128-SHA:ECDHE-RSA-AES128-GCM-SHA256", "ECDHE-RSA-AES128-GCM-SHA256"},
    {TLS1_2_VERSION, "ECDHE-RSA-CHACHA20-POLY1305", "ECDHE-RSA-CHACHA20-POLY1305"},
    {TLS1_2_VERSION, "AES128-GCM-SHA256"},
    {TLS1_2_VERSION, "DHE-RSA-AES128-GCM-SHA256"},
    {TLS1_2_VERSION, "ECDHE-RSA-AES128-SHA256"},
    {TLS1_1_VERSION, "ALL"},
};

START_TEST(only_forward_secrecy_with_authenticated_encryption_is_agreed)
{
    bool rota_serves = _i % 2;
    const struct certificate *certificate = rsa_certificate("IP:127.0.0.1");
    SSL_CTX *peer = lax_context(rota_serves ? TLS_client_method() : TLS_server_method(),
                                offers[_i / 2].version, offers[_i / 2].offered);
    if (rota_serves) {
        shake_hands((rota_tls_options){.context = peer}, presenting(certificate));
    } else {
        SSL_CTX_use_cert_and_key(peer, certificate->x509, certificate->key, NULL, 1);
        SSL_CTX_set_options(peer, SSL_OP_CIPHER_SERVER_PREFERENCE);
        shake_hands(defaults, (rota_tls_options){.context = peer});
    }
    SSL_CTX_free(peer);
    if (offers[_i / 2].agreed)
        ck_assert_str_eq(SSL_get_cipher_name(rota_tls_ssl(client.stream)), offers[_i / 2].agreed);
    else
        ck_assert(!client.opened && !server.opened);
}

START_TEST(a_weak_key_is_neither_served_nor_trusted)
{
    const struct certificate *weak = issue_certificate(
        (struct certificate_request){authority(), "IP:127.0.0.1", .key = EVP_RSA_gen(1024)});
    rota_tls_options options = presenting(weak);
    rota_filter *filter;
    ck_assert_int_eq(rota_tls_server(&options, &filter), -ROTA_ECERTFILE);
    ck_assert_ptr_nonnull(strstr(rota_tls_file_error(), "key too small"));
    SSL_CTX *peer = lax_context(TLS_server_method(), TLS1_2_VERSION, "ALL");
    SSL_CTX_use_cert_and_key(peer, weak->x509, weak->key, NULL, 1);
    shake_hands(defaults, (rota_tls_options){.context = peer});
    SSL_CTX_free(peer);
    ck_assert_int_eq(client.status, -ROTA_ECERT);
}

START_TEST(a_name_that_is_not_one_hosts_is_refused)
{
    const char *names[] = {".test",      ".",       "*.test",   "a..test", "a test",
                           "a.test:443", "a.test/", "\xc3\xa4", "[::1"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        rota_filter *filter;
        int error = rota_tls_client(&(rota_tls_options){.server_name = names[i]}, &filter);
        ck_assert_msg(error == -ROTA_EADDRESS, "%s: %s", names[i], rota_strerror(error));
    }
}

START_TEST(whatever_openssl_makes_of_an_odd_name_it_is_not_a_lack_of_memory)
{
    const char *names[] = {"-a.test", "a-.test", "_a.test", "1.2.3"};
    rota_stream_options options = {
        .filter = new_client_filter((rota_tls_options){.server_name = names[_i]})};
    int error = rota_connect(loop, refusing_address(OVER_IPV4).text, &options, NULL, NULL);
    ck_assert(error == 0 || error == -ROTA_EADDRESS);
    rota_tls_free(options.filter);
}

START_TEST(ordinary_spellings_of_a_name_work)
{
    const char *names[] = {"A.Test", "a.test.", "::1", "[::1]", "::1%lo"};
    const struct certificate *certificate = new_certificate(authority(), "DNS:a.test,IP:::1", 0);
    shake_hands((rota_tls_options){.server_name = names[_i]}, presenting(certificate));
    ck_assert(client.opened);
}

enum { BY_ADDRESS, BY_DEFAULT_NAME, BY_OTHER_NAME, WAYS_TO_ASK };

START_TEST(a_name_may_have_a_certificate_for_each_type_of_key)
{
    bool wants_rsa = _i % 2;
    int way = _i / 2 % WAYS_TO_ASK;
    const char *names = "IP:127.0.0.1,DNS:a.test";
    const rota_tls_certificate more[] = {{rsa_certificate("DNS:b.test")->file},
                                         {new_certificate(authority(), names, 0)->file},
                                         {new_certificate(authority(), "DNS:b.test", 0)->file}};
    rota_tls_options serving = presenting(rsa_certificate(names));
    serving.more_certificates = more;
    serving.more_certificate_count = COUNT_OF(more);
    SSL_CTX *peer = lax_context(TLS_client_method(),
                                _i / 2 / WAYS_TO_ASK ? TLS1_3_VERSION : TLS1_2_VERSION, "ALL");
    SSL_CTX_set1_sigalgs_list(peer, wants_rsa ? "rsa_pss_rsae_sha256" : "ECDSA+SHA256");
    const char *asked[] = {NULL, "a.test", "b.test"};
    shake_hands((rota_tls_options){.context = peer, .server_name = asked[way]}, serving);
    SSL_CTX_free(peer);
    ck_assert_msg(client.opened, "%s", client.cause);
    EVP_PKEY *key = X509_get0_pubkey(SSL_get0_peer_certificate(rota_tls_ssl(client.stream)));
    ck_assert(EVP_PKEY_is_a(key, wants_rsa ? "RSA" : "EC"));
}

START_TEST(a_server_that_demands_a_certificate_names_the_issuers_that_it_trusts)
{
    shake_hands(presenting(loopback_certificate()),
                (rota_tls_options){.trust_file = authority()->file});
    const STACK_OF(X509_NAME) *issuers = SSL_get0_peer_CA_list(rota_tls_ssl(client.stream));
    ck_assert_int_eq(sk_X509_NAME_num(issuers), 1);
    ck_ok(X509_NAME_cmp(sk_X509_NAME_value(issuers, 0), X509_get_subject_name(authority()->x509)));
}

START_TEST(an_intermediate_in_the_trust_file_is_trusted_and_its_siblings_are_not)
{
    const struct certificate *trusted = new_certificate(authority(), NULL, 0);
    const struct certificate *issuer = _i % 2 ? trusted : new_certificate(authority(), NULL, 0);
    rota_tls_options presenter = presenting(new_certificate(issuer, "IP:127.0.0.1", 0));
    rota_tls_options verifier = {.trust_file = trusted->file};
    shake_hands(_i / 2 ? presenter : verifier, _i / 2 ? verifier : presenter);
    const struct side *side = _i / 2 ? &server : &client;
    ck_assert_int_eq(side->opened, _i % 2);
    ck_assert_int_eq(side->status, _i % 2 ? 0 : -ROTA_ECERT);
}

static void forbid_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream, (void)status, (void)unsent, (void)arg;
    ck_abort_msg("on_close ran for a stream that never opened");
}

enum { HANGS_UP, TALKS_HTTP, OUTLASTS_THE_LOOP, FAILURES };

START_TEST(a_client_that_never_opens_is_reported_to_the_listener_alone)
{
    rota_listener_options options = serving_options(new_server_filter(defaults));
    options.stream.on_close = forbid_close;
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &server, &listener));
    rota_tls_free(options.stream.filter);
    int peer = peer_connect(address_of(listener).text);
    rota_address local = {.length = sizeof local.storage};
    ck_ok(getsockname(peer, (struct sockaddr *)&local.storage, &local.length));
    if (_i == OUTLASTS_THE_LOOP) {
        run_for_ms(10);
        free_loop();
        ck_assert(!server.refused);
    } else {
        if (_i == HANGS_UP)
            ck_ok(shutdown(peer, SHUT_WR));
        else
            peer_send_text(peer, "GET / HTTP/1.1\r\n\r\n");
        RUN_UNTIL(server.refused);
        ck_assert_int_eq(server.status, _i == HANGS_UP ? -ROTA_ETRUNCATED : -ROTA_ETLS);
        ck_assert_ptr_nonnull(strstr(server.cause, _i == HANGS_UP ? "hung up" : "http request"));
        ck_assert_int_eq(server.peer_port, rota_address_port(&local));
    }
    close(peer);
}

START_TEST(one_that_the_program_has_awaited_is_its_own_to_hear_of)
{
    rota_listener_options options = serving_options(new_server_filter(defaults));
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &server, &listener));
    rota_tls_free(options.stream.filter);
    rota_promise accepted = rota_accept(listener);
    close(peer_connect(address_of(listener).text));
    rota_value value = value_of(accepted);
    RUN_UNTIL(server.closed);
    ck_assert(!server.refused);
    rota_value_free(&value);
}

START_TEST(a_programs_own_context_combines_with_alpn_and_name_selection)
{
    SSL_CTX *own = SSL_CTX_new(TLS_server_method());
    SSL_CTX_use_cert_and_key(own, loopback_certificate()->x509, loopback_certificate()->key, NULL,
                             1);
    SSL_CTX_set_max_proto_version(own, TLS1_2_VERSION);
    const rota_tls_certificate more = {new_certificate(authority(), "DNS:b.test", 0)->file};
    /* Each filter that shares the context keeps its own list. */
    const char *protocols[] = {"h2", "imap", NULL};
    for (int i = 0; i < COUNT_OF(protocols); i++) {
        shake_hands((rota_tls_options){.server_name = i ? "a.test" : "b.test", .alpn = "imap,h2"},
                    (rota_tls_options){.context = own,
                                       .alpn = protocols[i],
                                       .more_certificates = &more,
                                       .more_certificate_count = 1});
        ck_assert_int_eq(SSL_version(rota_tls_ssl(client.stream)), TLS1_2_VERSION);
        ck_assert_str_eq(client.alpn, protocols[i] ? protocols[i] : "");
    }
    SSL_CTX_free(own);
}

START_TEST(a_programs_own_context_keeps_its_certificate_beside_another_type)
{
    SSL_CTX *own = SSL_CTX_new(TLS_server_method());
    SSL_CTX_use_cert_and_key(own, loopback_certificate()->x509, loopback_certificate()->key, NULL,
                             1);
    const rota_tls_certificate more = {rsa_certificate("DNS:a.test")->file};
    SSL_CTX *peer = lax_context(TLS_client_method(), TLS1_3_VERSION, "ALL");
    SSL_CTX_set1_sigalgs_list(peer, _i ? "rsa_pss_rsae_sha256" : "ECDSA+SHA256");
    shake_hands((rota_tls_options){.context = peer, .server_name = "a.test"},
                (rota_tls_options){.context = own, .more_certificates = &more, 1});
    ck_assert_msg(client.opened, "%s", client.cause);
    SSL_CTX_free(own);
    SSL_CTX_free(peer);
}

START_TEST(and_its_rules_for_names)
{
    SSL_CTX *own = lax_context(TLS_client_method(), TLS1_3_VERSION, "ALL");
    X509_VERIFY_PARAM_set_hostflags(SSL_CTX_get0_param(own), X509_CHECK_FLAG_NO_WILDCARDS);
    shake_hands((rota_tls_options){.context = own, .server_name = "a.b.test"},
                presenting(new_certificate(authority(), "DNS:*.b.test", 0)));
    SSL_CTX_free(own);
    ck_assert_int_eq(client.status, -ROTA_ECERTNAME);
}

static void count_key_updates(int sending, int version, int type, const void *message, size_t size,
                              SSL *ssl, void *count)
{
    (void)version, (void)size, (void)ssl;
    if (!sending && type == SSL3_RT_HANDSHAKE &&
        *(const unsigned char *)message == SSL3_MT_KEY_UPDATE)
        ++*(int *)count;
}

static void write_next(struct side *from, const struct side *to)
{
    char bytes[1000];
    size_t goal = to->received + sizeof bytes;
    fill_pattern(bytes, to->received, sizeof bytes);
    ck_ok(rota_stream_write(from->stream, bytes, sizeof bytes));
    RUN_UNTIL(to->received == goal);
}

/* Millions of records would take too long, so the count is moved on from inside. */
START_TEST(a_long_connection_changes_its_key_before_that_is_worn_out)
{
    struct side *sender = _i ? &server : &client, *receiver = _i ? &client : &server;
    shake_hands(defaults, defaults);
    int updates = 0;
    SSL_set_msg_callback(rota_tls_ssl(receiver->stream), count_key_updates);
    SSL_set_msg_callback_arg(rota_tls_ssl(receiver->stream), &updates);
    struct session *session = BIO_get_data(SSL_get_rbio(rota_tls_ssl(sender->stream)));
    for (int round = 0; round < 3; round++) {
        session->records_sent += (1 << 23) - 10;
        write_next(sender, receiver);
        ck_assert_int_eq(updates, round);
        for (int i = 0; i < 10; i++)
            write_next(sender, receiver);
        write_next(receiver, sender);
        ck_assert_int_eq(updates, round + 1);
    }
}

void add_tests(void)
{
    rsa_key = EVP_RSA_gen(2048);
    add_loop_test(only_forward_secrecy_with_authenticated_encryption_is_agreed,
                  2 * COUNT_OF(offers));
    add_test(a_weak_key_is_neither_served_nor_trusted);
    add_plain_test(a_name_that_is_not_one_hosts_is_refused);
    add_loop_test(whatever_openssl_makes_of_an_odd_name_it_is_not_a_lack_of_memory, 4);
    add_loop_test(ordinary_spellings_of_a_name_work, 5);
    add_loop_test(a_name_may_have_a_certificate_for_each_type_of_key, 2 * WAYS_TO_ASK * 2);
    add_test(a_server_that_demands_a_certificate_names_the_issuers_that_it_trusts);
    add_loop_test(an_intermediate_in_the_trust_file_is_trusted_and_its_siblings_are_not, 4);
    add_loop_test(a_client_that_never_opens_is_reported_to_the_listener_alone, FAILURES);
    add_test(one_that_the_program_has_awaited_is_its_own_to_hear_of);
    add_test(a_programs_own_context_combines_with_alpn_and_name_selection);
    add_loop_test(a_programs_own_context_keeps_its_certificate_beside_another_type, 2);
    add_test(and_its_rules_for_names);
    add_loop_test(a_long_connection_changes_its_key_before_that_is_worn_out, 2);
}
