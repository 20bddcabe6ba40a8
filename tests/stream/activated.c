/* activated BACKEND: greets one client of the socket that it was passed. It is run
 * with privileges, under which the backend cannot come from the environment. */
#include "activated.h"

#include <rota.h>

#include <sys/auxv.h>
#include <unistd.h>

static void greet_and_stop(rota_stream stream, void *arg)
{
    (void)arg;
    rota_stream_write(stream, "hello", 5);
    rota_loop_stop(stream.loop);
}

static int serve(int argc, char **argv)
{
    if (!getauxval(AT_SECURE))
        return NOT_PRIVILEGED;
    int fd = rota_activation_take("web");
    if (fd < 0)
        return FOUND_NO_SOCKET;
    rota_loop *loop;
    if (argc != 2 || rota_loop_new(&(rota_loop_options){.backend = argv[1]}, &loop) < 0)
        return CANNOT_START;
    rota_listener_options options = {.stream.on_open = greet_and_stop};
    int error = rota_listener_adopt(loop, fd, &options, NULL, NULL);
    if (!error)
        error = rota_loop_run(loop);
    rota_loop_free(loop);
    return error ? FAILED_TO_SERVE : SERVED;
}

/* A privileged process cannot trace itself, as LeakSanitizer would at exit. */
int main(int argc, char **argv)
{
    _exit(serve(argc, argv));
}
