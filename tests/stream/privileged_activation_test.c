/* Socket activation of a program that has more privileges than whoever started it. */
#include "activated.h"
#include "tests/support/files.h"
#include "tests/support/sockets.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { NOBODY = 65534, PASSED_FD = 3 };

/* A copy that has no name, so that nobody else can run it. */
static int copy_program(bool with_capability)
{
    int original = open("tests/stream/activated", O_RDONLY | O_CLOEXEC);
    ck_assert_int_ge(original, 0);
    enter_scratch_directory();
    int writer = creat("copy", 0755);
    while (sendfile(writer, original, NULL, 1 << 20) > 0)
        continue;
    ck_ok(fchmod(writer, 0755));
    close(writer);
    close(original);
    int copy = open("copy", O_RDONLY | O_CLOEXEC);
    ck_ok(unlink("copy"));
    /* What `setcap cap_net_bind_service+ep` writes. */
    struct vfs_cap_data capability = {htole32(VFS_CAP_REVISION_2 | VFS_CAP_FLAGS_EFFECTIVE),
                                      {{htole32(1U << CAP_NET_BIND_SERVICE)}}};
    if (with_capability &&
        fsetxattr(copy, "security.capability", &capability, XATTR_CAPS_SZ_2, 0) < 0)
        skip_test("files cannot be given capabilities here");
    return copy;
}

static _Noreturn void supervise(int program, int listening, bool set_id)
{
    char pid[32];
    snprintf(pid, sizeof pid, "LISTEN_PID=%ld", (long)getpid());
    const char *environment[] = {pid, "LISTEN_FDS=1", "LISTEN_FDNAMES=web", NULL};
    const char *argv[] = {"activated", getenv("ROTA_BACKEND"), NULL};
    program = fcntl(program, F_DUPFD_CLOEXEC, PASSED_FD + 1);
    if (dup2(fcntl(listening, F_DUPFD_CLOEXEC, PASSED_FD + 1), PASSED_FD) == PASSED_FD &&
        (set_id ? setegid(NOBODY) : setuid(NOBODY)) == 0)
        fexecve(program, (char *const *)argv, (char *const *)environment);
    _exit(CANNOT_START);
}

static int run_activated(bool set_id, int *client)
{
    if (getuid() != 0)
        skip_test("only root can give a program privileges");
    int program = copy_program(!set_id);
    rota_address_text address;
    int listening = peer_listen(OVER_IPV4, &address);
    *client = peer_connect(address.text);
    pid_t child = fork();
    if (child == 0)
        supervise(program, listening, set_id);
    int status;
    ck_assert(waitpid(child, &status, 0) == child && WIFEXITED(status));
    close(listening);
    close(program);
    if (WEXITSTATUS(status) == CANNOT_START)
        skip_test("another user cannot run what was built here");
    if (WEXITSTATUS(status) == NOT_PRIVILEGED)
        skip_test("a file's capabilities have no effect here");
    return WEXITSTATUS(status);
}

START_TEST(a_program_with_file_capabilities_finds_its_socket)
{
    int client;
    ck_assert_int_eq(run_activated(false, &client), SERVED);
    peer_expect(client, "hello");
    close(client);
}

START_TEST(a_set_id_program_takes_no_socket_from_its_caller)
{
    int client;
    ck_assert_int_eq(run_activated(true, &client), FOUND_NO_SOCKET);
    close(client);
}

void add_tests(void)
{
    add_test(a_program_with_file_capabilities_finds_its_socket);
    add_test(a_set_id_program_takes_no_socket_from_its_caller);
}
