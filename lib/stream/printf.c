/* Formatted writes. */
#include "stream/write.h"

#include <stdarg.h>
#include <stdio.h>

enum { SHORT_TEXT = 1024 };

__attribute__((format(printf, 4, 0))) static int write_long_text(rota_loop *loop,
                                                                 struct stream *stream, size_t size,
                                                                 const char *format, va_list values)
{
    char *text = loop_alloc(loop, size + 1);
    if (!text) {
        rota__stream_close_now(loop, stream, -ENOMEM); /* a later write would leave a hole */
        return -ENOMEM;
    }
    vsnprintf(text, size + 1, format, values);
    int result = rota__stream_write(loop, stream, text, size);
    loop_free(loop, text);
    return result;
}

int rota_stream_printf(rota_stream handle, const char *format, ...)
{
    struct stream *stream = stream_find(handle);
    if (!stream)
        return stale_error(handle.loop);
    if (!format)
        return -EINVAL;
    char text[SHORT_TEXT];
    va_list values;
    va_start(values, format);
    int size = vsnprintf(text, sizeof text, format, values);
    va_end(values);
    if (size < 0)
        return -errno;
    if (size < SHORT_TEXT)
        return rota_stream_write(handle, text, (size_t)size);

    va_start(values, format);
    int result = write_long_text(handle.loop, stream, (size_t)size, format, values);
    va_end(values);
    return result;
}
