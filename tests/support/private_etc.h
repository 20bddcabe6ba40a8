/* A test's own /etc and host name, so that rota and the C library both read what the test wrote. */
#ifndef TESTS_PRIVATE_ETC_H
#define TESTS_PRIVATE_ETC_H

/* Gives this process an /etc with no resolv.conf and no hosts file, and the host name "box". Its
 * network has only loopback, where port 53 is free. Skips the test if that is not allowed. */
void enter_private_etc(void);
void set_host_name(const char *name);
/* Gives the loopback interface an IPv6 address in a /64, or skips the test. */
void add_loopback_address(const char *ip);

#endif
