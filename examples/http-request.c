#include "http-request.h"

#include <string.h>
#include <strings.h>

struct slice {
    const char *start;
    size_t size;
};

/* Cuts off what comes before `separator`, or everything if there is none. */
static struct slice cut(struct slice *rest, char separator)
{
    const char *end = memchr(rest->start, separator, rest->size);
    struct slice first = {rest->start, end ? (size_t)(end - rest->start) : rest->size};
    rest->start += first.size + (end != NULL);
    rest->size -= first.size + (end != NULL);
    return first;
}

static bool equals(struct slice slice, const char *word)
{
    return slice.size == strlen(word) && memcmp(slice.start, word, slice.size) == 0;
}

static struct slice trim(struct slice slice)
{
    while (slice.size && (*slice.start == ' ' || *slice.start == '\t'))
        slice.start++, slice.size--;
    while (slice.size &&
           (slice.start[slice.size - 1] == ' ' || slice.start[slice.size - 1] == '\t'))
        slice.size--;
    return slice;
}

/* In any case, and with any blanks around it. */
static bool says(struct slice slice, const char *word)
{
    slice = trim(slice);
    return slice.size == strlen(word) && strncasecmp(slice.start, word, slice.size) == 0;
}

static const char *read_request_line(struct slice line, size_t max_body, struct request *request)
{
    struct slice method = cut(&line, ' ');
    struct slice target = cut(&line, ' ');
    request->target = target.start;
    request->target_size = target.size;
    request->is_post = max_body && equals(method, "POST");
    request->head_only = equals(method, "HEAD");
    request->closes = request->http_1_0 = equals(line, "HTTP/1.0");
    request->http_1_1 = equals(line, "HTTP/1.1");
    if (!method.size || !target.size || line.size != 8 || memcmp(line.start, "HTTP/", 5) != 0)
        return "400 Bad Request";
    if (!request->http_1_0 && !request->http_1_1)
        return "505 HTTP Version Not Supported";
    bool is_allowed = request->is_post || request->head_only || equals(method, "GET");
    return is_allowed ? NULL : "405 Method Not Allowed";
}

static const char *read_length(struct slice digits, size_t max_body, struct request *request)
{
    if (!digits.size || request->has_length)
        return "400 Bad Request";
    request->has_length = true;
    for (size_t i = 0; i < digits.size; i++) {
        if (digits.start[i] < '0' || digits.start[i] > '9')
            return "400 Bad Request";
        request->body_size = request->body_size * 10 + (size_t)(digits.start[i] - '0');
        if (request->body_size > (request->is_post ? max_body : 0))
            return request->is_post ? "413 Content Too Large" : "400 Bad Request";
    }
    return NULL;
}

static const char *read_header(struct slice line, size_t max_body, struct request *request)
{
    size_t size = line.size;
    struct slice name = cut(&line, ':');
    if (!name.size || name.size == size || memchr(name.start, ' ', name.size) ||
        memchr(name.start, '\t', name.size))
        return "400 Bad Request";
    /* A body that went unread would be taken for the next request. */
    if (says(name, "transfer-encoding"))
        return request->is_post ? "411 Length Required" : "400 Bad Request";
    if (says(name, "content-length"))
        return read_length(trim(line), max_body, request);
    if (says(name, "expect") && says(line, "100-continue"))
        request->expects_continue = request->http_1_1;
    while (line.size && says(name, "connection")) {
        struct slice option = cut(&line, ',');
        if (says(option, "close"))
            request->closes = true, request->http_1_0 = false;
        else if (says(option, "keep-alive") && request->http_1_0)
            request->closes = false;
    }
    return NULL;
}

struct request parse_request(const char *data, size_t size, size_t max_body)
{
    struct request request = {0};
    struct slice rest = {data, size < MAX_REQUEST ? size : MAX_REQUEST};
    for (bool started = false; !request.refusal;) {
        struct slice line = cut(&rest, '\n');
        if (line.start + line.size == rest.start) {
            request.refusal = size >= MAX_REQUEST ? "431 Request Header Fields Too Large" : NULL;
            break;
        }
        line.size -= line.size && line.start[line.size - 1] == '\r';
        if (memchr(line.start, '\r', line.size) || memchr(line.start, '\0', line.size)) {
            request.refusal = "400 Bad Request";
        } else if (line.size) {
            request.refusal = (started ? read_header : read_request_line)(line, max_body, &request);
            started = true;
        } else if (started) {
            request.size = (size_t)(rest.start - data);
            break;
        }
    }
    return request;
}
