/* Strings as values, which are freed if nobody receives them. */
#ifndef EXAMPLES_API_TEXT_H
#define EXAMPLES_API_TEXT_H

#include <errno.h>
#include <rota.h>
#include <stdlib.h>
#include <string.h>

static inline void free_text(rota_value *value)
{
    free(value->data);
}

/* Takes over a string from malloc(). NULL becomes -ENOMEM. */
static inline rota_value own_text(char *text)
{
    if (!text)
        return rota_result(-ENOMEM);
    return (rota_value){.data = text, .size = strlen(text), .destroy = free_text};
}

#endif
