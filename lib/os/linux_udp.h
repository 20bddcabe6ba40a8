/* Linux's UDP options, with those that an older C library has no name for. Their numbers are the
 * same on every processor. A kernel that lacks one refuses it. */
#ifndef ROTA_OS_LINUX_UDP_H
#define ROTA_OS_LINUX_UDP_H

#include <netinet/in.h>
#include <netinet/udp.h>

#ifndef UDP_SEGMENT
#define UDP_SEGMENT 103
#endif
#ifndef UDP_GRO
#define UDP_GRO 104
#endif
#ifndef IPV6_MULTICAST_ALL
#define IPV6_MULTICAST_ALL 29
#endif

#endif
