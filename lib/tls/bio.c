/* OpenSSL's view of a stream: it reads the bytes that a session has been lent, and writes straight
 * into the stream's output. */
#include "base/compiler.h"
#include "tls/tls.h"

#include <string.h>

static const char method_name[] = "rota stream";

static int read_input(BIO *bio, char *buffer, size_t size, size_t *done)
{
    struct session *session = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *done = SMALLER(size, session->input_size);
    if (*done == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(buffer, session->input, *done);
    session->input += *done;
    session->input_size -= *done;
    return 1;
}

static int write_output(BIO *bio, const char *data, size_t size, size_t *done)
{
    struct session *session = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    int error = rota__filter_emit(session->link, data, size);
    if (error)
        session->emit_error = error;
    *done = error ? 0 : size;
    return !error;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *rota__tls_bio_method(void)
{
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, method_name);
    if (method) {
        BIO_meth_set_read_ex(method, read_input);
        BIO_meth_set_write_ex(method, write_output);
        BIO_meth_set_ctrl(method, control);
    }
    return method;
}

struct session *rota__tls_session_of(const SSL *ssl)
{
    BIO *bio = SSL_get_rbio(ssl);
    return bio && strcmp(BIO_method_name(bio), method_name) == 0 ? BIO_get_data(bio) : NULL;
}
