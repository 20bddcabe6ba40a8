/* TLS, with both ends in one loop: each figure is the client's time and the server's together. */
#include "stream.h"
#include "system.h"

#include <openssl/pem.h>
#include <rota-tls.h>

#define SERVER_NAME "bench.test"

/* A P-256 key and a certificate that it has signed for itself, in one file. */
static const char *new_certificate_file(void)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *x509 = X509_new();
    MICRO_CHECK(key && x509);
    X509_NAME *name = X509_get_subject_name(x509);
    MICRO_CHECK(X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                                           (const unsigned char *)SERVER_NAME, -1, -1, 0));
    MICRO_CHECK(X509_set_issuer_name(x509, name) && X509_set_pubkey(x509, key));
    MICRO_CHECK(X509_gmtime_adj(X509_getm_notBefore(x509), -3600));
    MICRO_CHECK(X509_gmtime_adj(X509_getm_notAfter(x509), 3600));
    MICRO_CHECK(X509_sign(x509, key, EVP_sha256()));
    const char *path = micro_file(1);
    FILE *file = fopen(path, "w");
    MICRO_CHECK(file && PEM_write_X509(file, x509));
    MICRO_CHECK(PEM_write_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL) && fclose(file) == 0);
    X509_free(x509);
    EVP_PKEY_free(key);
    return path;
}

static rota_filter *new_server(const char *file)
{
    rota_filter *filter;
    MICRO_CHECK(rota_tls_server(&(rota_tls_options){.certificate = {file}}, &filter) == 0);
    return filter;
}

static rota_filter *new_client(const char *file)
{
    const rota_tls_options options = {.trust_file = file, .server_name = SERVER_NAME};
    rota_filter *filter;
    MICRO_CHECK(rota_tls_client(&options, &filter) == 0);
    return filter;
}

static void transfer(struct micro *run)
{
    const char *file = new_certificate_file();
    rota_filter *client = new_client(file);
    rota_filter *server = new_server(file);
    micro_transfer(run, client, server);
    rota_tls_free(client);
    rota_tls_free(server);
}

static void greet(rota_stream stream, void *arg)
{
    (void)arg;
    MICRO_CHECK(rota_stream_write(stream, "!", 1) == 0 && rota_stream_close(stream) == 0);
}

static size_t hear_greeting(rota_stream stream, const char *data, size_t size, void *resumed)
{
    (void)data;
    *(int *)resumed = rota_tls_resumed(stream);
    return size;
}

/* Returns whether the session was resumed. The greeting comes after the ticket. */
static bool meet(rota_loop *loop, rota_filter *client, rota_filter *server)
{
    const rota_stream_options near = {.on_data = hear_greeting, .filter = client};
    const rota_stream_options far = {.on_open = greet, .filter = server};
    int resumed = -1;
    micro_pair_new(loop, &near, &far, &resumed);
    MICRO_CHECK(rota_loop_run(loop) == 0 && resumed >= 0);
    return resumed;
}

/* A new client has no ticket. */
static void handshakes(struct micro *run, bool resuming)
{
    const char *file = new_certificate_file();
    rota_filter *server = new_server(file);
    for (int64_t i = 0; i < run->iterations; i++) {
        rota_filter *client = new_client(file);
        MICRO_CHECK(!resuming || !meet(run->loop, client, server));
        micro_start(run);
        MICRO_CHECK(meet(run->loop, client, server) == resuming);
        micro_stop(run);
        rota_tls_free(client);
    }
    rota_tls_free(server);
}

static void full_handshakes(struct micro *run)
{
    handshakes(run, false);
}

static void resumed_handshakes(struct micro *run)
{
    handshakes(run, true);
}

#define TLS_CASE(...) MICRO_CASE(.every_backend = true, __VA_ARGS__)

TLS_CASE(.workload = "tls/write", .run = transfer, .args = {MICRO_WRITE_SIZES});
TLS_CASE(.workload = "tls/handshake", .run = full_handshakes, .iterations = 30);
TLS_CASE(.workload = "tls/resumption", .run = resumed_handshakes, .iterations = 30);
