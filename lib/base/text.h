/* Text that came from a file, a command's output or a person. */
#ifndef ROTA_BASE_TEXT_H
#define ROTA_BASE_TEXT_H

#include <stdbool.h>
#include <string.h>

/* As isspace(3), whatever the locale. */
static inline bool is_white_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* Returns where the text begins without the white space around it, and updates its length. */
static inline const char *trim(const char *text, size_t *length)
{
    for (; *length && is_white_space(*text); --*length)
        text++;
    while (*length && is_white_space(text[*length - 1]))
        --*length;
    return text;
}

/* Copies as much of the trimmed text as fits, and returns whether that is all of it. */
static inline bool copy_trimmed(char *buffer, size_t size, const char *text, size_t length)
{
    text = trim(text, &length);
    size_t copied = length < size ? length : size - 1;
    memcpy(buffer, text, copied);
    buffer[copied] = '\0';
    return copied == length;
}

#endif
