#include "bench/serve/serve.h"

#include "bench/common/job.h"
#include "bench/common/text.h"

static void echo(rota_udp udp, const rota_datagram *datagram, void *arg)
{
    (void)arg;
    rota_udp_reply(udp, datagram, datagram->data, datagram->size);
}

void serve_udp(void)
{
    struct line address = line_of("127.0.0.1:%s", job.endpoint);
    rota_udp_options options = {.on_datagram = echo};
    serve_check(rota_udp_bind(serve_loop, address.text, &options, NULL, NULL), address.text);
    job_ready();
    serve_run_loop();
}
