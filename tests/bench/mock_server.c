/* An echo server for one client, with the fault that MOCK_FAULT names: bench-mock-server PORT */
#include "bench/common/clock.h"
#include "bench/common/endpoint.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool has_fault(const char *name)
{
    const char *fault = getenv("MOCK_FAULT");
    return fault && strcmp(fault, name) == 0;
}

int main(int argc, char **argv)
{
    if (argc != 2 || has_fault("refuses")) {
        fputs("not today\n", stderr);
        return 1;
    }
    struct endpoint endpoint = endpoint_from(argv[1]);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, &endpoint.any, endpoint.length) < 0 || listen(listener, 1) < 0)
        return 1;
    puts("ready");
    fflush(stdout);

    int fd = accept(listener, NULL, NULL);
    char data[4096];
    ssize_t size = 0;
    for (int reads = 0; (size = read(fd, data, sizeof data)) > 0; reads++) {
        if (reads == 2 && has_fault("corrupts"))
            data[size - 1] ^= 1;
        if (reads == 2 && has_fault("closes"))
            close(fd);
        if (has_fault("slow"))
            sleep_ns(5 * MILLISECOND);
        if (write(fd, data, size) < 0)
            break;
    }
    pause();
}
