/* Serving one HTTP client. */
#ifndef EXAMPLES_API_CLIENT_H
#define EXAMPLES_API_CLIENT_H

#include <rota.h>

/* For a listener's streams. `deadline` is the time that each request is given. */
rota_stream_options client_options(rota_duration deadline);

#endif
