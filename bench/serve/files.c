#include "bench/serve/serve.h"

#include "bench/common/job.h"

static void on_read(rota_loop *loop, int status, const char *data, size_t size, void *read)
{
    (void)loop;
    job_read_done(read, data, status < 0 ? status : (int64_t)size);
}

static void start_read(struct job_read *read)
{
    serve_check(rota_file_read_into(serve_loop, read->fd, read->buffer, job.size,
                                    (int64_t)read->offset, on_read, read, NULL),
                "rota_file_read_into");
}

void serve_files(void)
{
    job_files(start_read, serve_run_loop);
}
