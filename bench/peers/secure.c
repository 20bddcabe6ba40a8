#include "bench/peers/secure.h"

#include "bench/common/work.h"
#include "bench/tls/tls.h"

static bool encrypting;

struct link {
    struct tls *tls;
    void *connection;
    void (*reply)(void *connection, const char *data, size_t size);
};

void secure_serve(void)
{
    if (!tls_prepare_server(job.extra))
        job_fail(job.extra, "not a key and a certificate");
    encrypting = true;
    if (work_wanted())
        peer_pipeline();
    else
        peer_echo();
}

static void send_records(const struct link *link)
{
    const char *data = NULL;
    size_t size = tls_output(link->tls, &data);
    if (!size)
        return;
    link->reply(link->connection, data, size);
    tls_output_sent(link->tls, size);
}

static void reply_encrypted(void *arg, const char *data, size_t size)
{
    const struct link *link = arg;
    if (!tls_write(link->tls, data, size))
        job_fail("SSL_write", "failed");
    send_records(link);
}

static bool answer_encrypted(struct link *link, const char *data, size_t size)
{
    if (!link->tls || !tls_feed(link->tls, data, size))
        job_fail("OpenSSL", "out of memory");
    char *plain = peer_read_buffer();
    ssize_t count = 0;
    while ((count = tls_read(link->tls, plain, READ_SIZE)) > 0)
        peer_answer(link, plain, count, reply_encrypted);
    /* A flight of the handshake, or tickets that no reply has taken along. */
    send_records(link);
    return count == 0;
}

bool secure_answer(void **session, void *connection, const char *data, size_t size,
                   void (*reply)(void *connection, const char *data, size_t size))
{
    if (!encrypting) {
        peer_answer(connection, data, size, reply);
        return true;
    }
    if (!*session)
        *session = tls_new_server();
    return answer_encrypted(&(struct link){*session, connection, reply}, data, size);
}

void secure_end(void *session)
{
    tls_free(session);
}
