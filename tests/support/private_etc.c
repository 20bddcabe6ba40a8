#include "private_etc.h"

#include "files.h"
#include "kernel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __linux__

#include <arpa/inet.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

void enter_private_etc(void)
{
    if (rota_lookup_configure(loop, NULL) == -ENOTSUP)
        skip_test("built without c-ares");
    isolate_network(); /* again, since an earlier test's port 53 may still be closing */
    if (!network_is_isolated() || unshare(CLONE_NEWNS | CLONE_NEWUTS) < 0 ||
        mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("tmpfs", "/etc", "tmpfs", 0, NULL) < 0)
        skip_test("pointing resolv.conf at the mock needs network and mount namespaces");
    put_text("/etc/host.conf", "multi on\n");
    set_host_name("box");
    unsetenv("CARES_HOSTS");
    unsetenv("HOSTALIASES");
    unsetenv("LOCALDOMAIN");
    unsetenv("RES_OPTIONS");
}

void set_host_name(const char *name)
{
    ck_ok(sethostname(name, strlen(name)));
}

void add_loopback_address(const char *ip)
{
    ck_assert(network_is_isolated());
    /* The kernel's in6_ifreq, whose header clashes with the C library's. */
    struct {
        struct in6_addr ip;
        uint32_t prefix_length;
        unsigned interface;
    } request = {.prefix_length = 64, .interface = if_nametoindex("lo")};
    ck_assert_int_eq(inet_pton(AF_INET6, ip, &request.ip), 1);
    int fd = socket(AF_INET6, SOCK_DGRAM, 0);
    if (fd < 0 || (ioctl(fd, SIOCSIFADDR, &request) < 0 && errno != EEXIST))
        skip_test("loopback cannot be given an IPv6 address");
    /* It is tentative at first. */
    struct sockaddr_in6 address = {AF_INET6, .sin6_addr = request.ip,
                                   .sin6_scope_id = request.interface};
    while (bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        sleep_ms(1);
    close(fd);
}

#else

void enter_private_etc(void)
{
    skip_test("only on Linux can resolv.conf be pointed at the mock");
}

void set_host_name(const char *name)
{
    (void)name;
    enter_private_etc();
}

void add_loopback_address(const char *ip)
{
    (void)ip;
    enter_private_etc();
}

#endif
