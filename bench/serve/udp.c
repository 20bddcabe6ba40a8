#include "bench/serve/serve.h"

#include "bench/common/job.h"

static void echo(rota_udp udp, const rota_datagram *datagram, void *arg)
{
    (void)arg;
    rota_udp_reply(udp, datagram, datagram->data, datagram->size);
}

void serve_udp(void)
{
    rota_udp_options options = {.on_datagram = echo};
    serve_check(rota_udp_bind(serve_loop, job.endpoint, &options, NULL, NULL), job.endpoint);
    job_ready();
    serve_run_loop();
}
