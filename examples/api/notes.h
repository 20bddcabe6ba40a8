/* What the service is for. Each function awaits, and gives JSON text or an error. */
#ifndef EXAMPLES_API_NOTES_H
#define EXAMPLES_API_NOTES_H

#include <rota.h>

/* Gives -EINVAL unless `body` is {"text": "..."}. */
rota_value notes_add(const char *body, size_t size);
/* Gives -ENOENT if there is no such note. */
rota_value notes_get(const char *id);
rota_value notes_latest(void);

#endif
