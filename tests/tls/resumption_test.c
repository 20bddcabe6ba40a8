/* TLS: how long, and for whom, a ticket stands in for a certificate. */
#include "tests/support/core.h"
#include "tests/support/tls_pair.h"

#include <openssl/ssl.h>
#include <sys/time.h>
#include <time.h>

enum { HOUR = 3600 };

static time_t seconds_ahead;

/* These two take the place of the C library's, for OpenSSL and for rota. */

__attribute__((visibility("default"))) time_t time(time_t *result)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (result)
        *result = now.tv_sec + seconds_ahead;
    return now.tv_sec + seconds_ahead;
}

#ifdef __linux__
#if defined(__GLIBC__) && __GLIBC__ == 2 && __GLIBC_MINOR__ < 31
typedef struct timezone time_zone;
#else
typedef void time_zone;
#endif

__attribute__((visibility("default"))) int gettimeofday(struct timeval *result, time_zone *zone)
{
    (void)zone;
    *result = (struct timeval){time(NULL)};
    return 0;
}
#endif

static void require_control_of_time(void)
{
    ASN1_TIME *soon = X509_gmtime_adj(NULL, HOUR);
    int days, seconds;
    seconds_ahead = 2 * (time_t)HOUR;
    ASN1_TIME_diff(&days, &seconds, NULL, soon);
    seconds_ahead = 0;
    ASN1_TIME_free(soon);
    if (seconds > 0)
        skip_test("OpenSSL's clock cannot be moved on this system");
}

static const struct certificate *lasting(int days)
{
    return issue_certificate((struct certificate_request){
        authority(), "IP:127.0.0.1,DNS:a.test,DNS:b.test", .days_left = days});
}

/* One connection, until the client has its tickets. Returns whether it was served. */
static bool visit(rota_address_text address, rota_filter *filter, SSL_SESSION **session)
{
    dial(address.text, filter);
    if (session && *session)
        ck_assert(SSL_set_session(rota_tls_ssl(client.stream), *session));
    RUN_UNTIL(server.opened || server.closed);
    if (server.opened) {
        char byte;
        fill_pattern(&byte, 0, 1);
        ck_ok(rota_stream_write(server.stream, &byte, 1));
        RUN_UNTIL(client.received);
        if (session) {
            SSL_SESSION_free(*session);
            *session = SSL_SESSION_dup(SSL_get0_session(rota_tls_ssl(client.stream)));
        }
        ck_ok(rota_stream_abort(client.stream));
    }
    RUN_UNTIL(client.closed && server.closed);
    return server.opened;
}

/* A client that keeps to no limit of rota's, since the test offers its sessions. */
static rota_filter *free_client(int version, const struct certificate *own, const char *name)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL_CTX_set_max_proto_version(context, version);
    if (own)
        SSL_CTX_use_cert_and_key(context, own->x509, own->key, NULL, 1);
    rota_filter *filter = new_client_filter(
        (rota_tls_options){.context = context, .insecure = true, .server_name = name});
    SSL_CTX_free(context);
    return filter;
}

static const int versions[] = {TLS1_2_VERSION, TLS1_3_VERSION};

START_TEST(a_client_that_resumes_hourly_is_refused_once_its_certificate_has_expired)
{
    require_control_of_time();
    rota_filter *filter = free_client(versions[_i], lasting(1), NULL);
    rota_address_text address = serve(new_server_filter(
        (rota_tls_options){{lasting(90)->file}, .trust_file = authority()->file}));
    SSL_SESSION *session = NULL;
    int resumptions = 0;
    for (seconds_ahead = 20 * HOUR + HOUR / 2; seconds_ahead < 24 * (time_t)HOUR;
         seconds_ahead += HOUR) {
        ck_assert(visit(address, filter, &session));
        resumptions += server.resumed;
    }
    ck_assert_int_ge(resumptions, 2);
    /* A client that ignores the lifetime that it was told. */
    SSL_SESSION_set_timeout(session, 7L * 24 * HOUR);
    ck_assert(!visit(address, filter, &session));
    ck_assert_int_eq(server.status, -ROTA_ECERTTIME);
    SSL_SESSION_free(session);
    rota_tls_free(filter);
}

static void key_name_of(const SSL_SESSION *session, unsigned char name[16])
{
    const unsigned char *ticket;
    size_t size;
    SSL_SESSION_get0_ticket(session, &ticket, &size);
    ck_assert_uint_gt(size, 16);
    memcpy(name, ticket, 16);
}

START_TEST(keys_rotate_and_a_full_handshake_is_needed_every_day)
{
    require_control_of_time();
    rota_filter *filter = free_client(TLS1_3_VERSION, NULL, NULL);
    rota_address_text address = serve(new_server_filter((rota_tls_options){{lasting(90)->file}}));
    SSL_SESSION *session = NULL;
    unsigned char names[50][16];
    for (int hour = 0; hour < COUNT_OF(names); hour++) {
        seconds_ahead = (time_t)hour * (HOUR + 10);
        ck_assert(visit(address, filter, &session));
        ck_assert_msg(server.resumed == (hour % 24 != 0), "at hour %d", hour);
        key_name_of(session, names[hour]);
        ck_assert(hour < 2 || memcmp(names[hour], names[hour - 2], sizeof names[hour]) != 0);
    }
    SSL_SESSION_free(session);
    rota_tls_free(filter);
}

/* Its server has a context of its own, which would go on resuming for ever. */
START_TEST(a_client_checks_its_server_again_every_day_and_when_the_certificate_expires)
{
    require_control_of_time();
    const struct certificate *certificate = lasting(2);
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    SSL_CTX_use_cert_and_key(context, certificate->x509, certificate->key, NULL, 1);
    rota_address_text address = serve(new_server_filter((rota_tls_options){.context = context}));
    SSL_CTX_free(context);
    rota_filter *filter = new_client_filter((rota_tls_options){{NULL}});
    for (int hour = 10; hour < 48; hour++) {
        seconds_ahead = (time_t)hour * (HOUR + 10);
        ck_assert(visit(address, filter, NULL));
        ck_assert_msg(client.resumed == (hour != 10 && hour != 34), "at hour %d", hour);
    }
    seconds_ahead += HOUR;
    ck_assert(!visit(address, filter, NULL));
    ck_assert_int_eq(client.status, -ROTA_ECERTTIME);
    rota_tls_free(filter);
}

START_TEST(a_ticket_from_one_name_does_not_resume_under_another)
{
    rota_address_text address = serve(new_server_filter((rota_tls_options){{lasting(1)->file}}));
    SSL_SESSION *session = NULL;
    const char *names[] = {"a.test", "a.test", "b.test"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        rota_filter *filter = free_client(versions[_i], NULL, names[i]);
        ck_assert(visit(address, filter, &session));
        ck_assert_int_eq(server.resumed, i == 1);
        ck_assert_str_eq(server.server_name, names[i]);
        rota_tls_free(filter);
    }
    SSL_SESSION_free(session);
}

START_TEST(a_programs_own_context_knows_the_name_of_a_resumed_connection)
{
    SSL_CTX *own = SSL_CTX_new(TLS_server_method());
    const struct certificate *certificate = lasting(1);
    SSL_CTX_use_cert_and_key(own, certificate->x509, certificate->key, NULL, 1);
    rota_address_text address = serve(new_server_filter((rota_tls_options){.context = own}));
    SSL_CTX_free(own);
    SSL_SESSION *session = NULL;
    rota_filter *filter = free_client(versions[_i], NULL, "a.test");
    for (int i = 0; i < 3; i++) {
        ck_assert(visit(address, filter, &session));
        ck_assert_int_eq(server.resumed, i > 0);
        ck_assert_str_eq(server.server_name, "a.test");
    }
    rota_tls_free(filter);
    SSL_SESSION_free(session);
}
END_TEST

static bool has_extension(SSL *ssl, unsigned type)
{
    const unsigned char *contents;
    size_t size;
    return SSL_client_hello_get0_ext(ssl, type, &contents, &size) && size > 0;
}

static int choke_on_ticket(SSL *ssl, int *alert, void *silently)
{
    if (!has_extension(ssl, TLSEXT_TYPE_session_ticket) && !has_extension(ssl, TLSEXT_TYPE_psk))
        return SSL_CLIENT_HELLO_SUCCESS;
    if (silently)
        SSL_set0_wbio(ssl, BIO_new(BIO_s_null()));
    *alert = SSL_AD_INTERNAL_ERROR;
    return SSL_CLIENT_HELLO_ERROR;
}

START_TEST(a_ticket_whose_handshake_fails_is_not_offered_again)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    SSL_CTX_use_cert_and_key(context, loopback_certificate()->x509, loopback_certificate()->key,
                             NULL, 1);
    SSL_CTX_set_max_proto_version(context, versions[_i % 2]);
    SSL_CTX_set_client_hello_cb(context, choke_on_ticket, _i / 2 ? context : NULL);
    rota_address_text address = serve(new_server_filter((rota_tls_options){.context = context}));
    SSL_CTX_free(context);
    rota_filter *filter = new_client_filter((rota_tls_options){{NULL}});
    for (int round = 0; round < 5; round++)
        ck_assert_int_eq(visit(address, filter, NULL), round % 2 == 0);
    rota_tls_free(filter);
}

void add_tests(void)
{
    add_loop_test(a_client_that_resumes_hourly_is_refused_once_its_certificate_has_expired, 2);
    add_test(keys_rotate_and_a_full_handshake_is_needed_every_day);
    add_test(a_client_checks_its_server_again_every_day_and_when_the_certificate_expires);
    add_loop_test(a_ticket_from_one_name_does_not_resume_under_another, 2);
    add_loop_test(a_programs_own_context_knows_the_name_of_a_resumed_connection, 2);
    add_loop_test(a_ticket_whose_handshake_fails_is_not_offered_again, 4);
}
