#include "http2-respond.h"

#include <errno.h>
#include <string.h>

static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)};
}

/* nghttp2 asks for a piece only when it is about to be sent, so a slow client costs no memory. */
static ssize_t read_body(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t size,
                         uint32_t *flags, nghttp2_data_source *source, void *arg)
{
    (void)session, (void)id, (void)arg;
    struct body *body = source->ptr;
    uint64_t left = body->file->size - body->offset;
    ssize_t got = file_read(body->file, buffer, left < size ? (size_t)left : size, body->offset);
    if (got <= 0) /* the file has shrunk or failed; this resets the one request */
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    body->offset += (size_t)got;
    if (body->offset == body->file->size)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return got;
}

static int refuse(nghttp2_session *session, int32_t id, const struct site *site, const char *status)
{
    nghttp2_nv headers[] = {header(":status", status), header("date", site->date),
                            header("allow", "GET, HEAD")};
    return nghttp2_submit_response(session, id, headers, sizeof headers / sizeof *headers, NULL);
}

static struct body *find_unused_body(struct responder *responder)
{
    for (size_t i = 0; i < MAX_REQUESTS; i++) {
        if (!responder->bodies[i].file)
            return &responder->bodies[i];
    }
    return NULL;
}

/* Refuses the request, or opens its file. */
static int start_request(nghttp2_session *session, int32_t id, struct responder *responder)
{
    struct site *site = responder->site;
    if (responder->method == METHOD_OTHER)
        return refuse(session, id, site, "405");
    struct body *body = find_unused_body(responder);
    int error = body ? file_open(&site->cache, responder->path, &body->file) : -ENOMEM;
    if (error) {
        bool is_overloaded = error == -EMFILE || error == -ENFILE || error == -ENOMEM;
        return refuse(session, id, site, is_overloaded ? "503" : "404");
    }
    body->offset = 0;
    body->head_only = responder->method == METHOD_HEAD;
    return nghttp2_session_set_stream_user_data(session, id, body);
}

static int respond(nghttp2_session *session, int32_t id, const struct site *site, struct body *body)
{
    nghttp2_nv headers[] = {header(":status", "200"), header("date", site->date),
                            header("content-type", body->file->type),
                            header("content-length", body->file->size_text)};
    nghttp2_data_provider provider = {{.ptr = body}, read_body};
    bool has_body = !body->head_only && body->file->size > 0;
    return nghttp2_submit_response(session, id, headers, sizeof headers / sizeof *headers,
                                   has_body ? &provider : NULL);
}

/* nghttp2 has checked the header, and ends both of its parts with a NUL. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t size, uint8_t flags, void *arg)
{
    (void)session, (void)frame, (void)name_size, (void)flags;
    struct responder *responder = arg;
    const char *text = (const char *)value;
    if (strcmp((const char *)name, ":method") == 0) {
        responder->method = strcmp(text, "GET") == 0    ? METHOD_GET
                            : strcmp(text, "HEAD") == 0 ? METHOD_HEAD
                                                        : METHOD_OTHER;
    } else if (strcmp((const char *)name, ":path") == 0) {
        size = size < MAX_PATH ? size : 0; /* an empty path names no file */
        memcpy(responder->path, text, size);
        responder->path[size] = '\0';
    }
    return 0;
}

/* A file is sent only once its request has ended, and any body has been discarded. Some versions of
 * curl hang if a success comes sooner, and fail if they are told to stop sending. */
static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    struct responder *responder = arg;
    int32_t id = frame->hd.stream_id;
    int error = 0;
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        error = start_request(session, id, responder);
    struct body *body = nghttp2_session_get_stream_user_data(session, id);
    if (body && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        error = respond(session, id, responder->site, body);
    return error ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_request_end(nghttp2_session *session, int32_t id, uint32_t error, void *arg)
{
    (void)error, (void)arg;
    struct body *body = nghttp2_session_get_stream_user_data(session, id);
    if (body) {
        file_release(body->file);
        body->file = NULL;
    }
    return 0;
}

nghttp2_session *responder_open(struct responder *responder, struct site *site)
{
    *responder = (struct responder){site};
    nghttp2_session_callbacks *callbacks;
    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        return NULL;
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_request_end);
    nghttp2_session *session;
    int error = nghttp2_session_server_new(&session, callbacks, responder);
    nghttp2_session_callbacks_del(callbacks);
    if (error)
        return NULL;
    nghttp2_settings_entry limit = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_REQUESTS};
    if (nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, &limit, 1) == 0)
        return session;
    nghttp2_session_del(session);
    return NULL;
}

/* nghttp2 calls nothing for the requests that are still under way. */
void responder_close(struct responder *responder, nghttp2_session *session)
{
    nghttp2_session_del(session);
    for (size_t i = 0; i < MAX_REQUESTS; i++)
        file_release(responder->bodies[i].file);
}
