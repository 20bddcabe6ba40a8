/* A hang-up set: a descriptor that polls readable when the peer of one of its sockets has ended its
 * output, or the connection has failed. It takes neither input nor errors from them, and input that
 * is unread does not keep it readable. Close it with rota__notifier_close(). */
#ifndef ROTA_OS_HANGUP_H
#define ROTA_OS_HANGUP_H

#include <stddef.h>

enum { HANGUP_BATCH = 256 };

int rota__hangups_open(void);
/* A hang-up that has happened already is reported too. */
int rota__hangups_add(int set, int socket, void *tag);
/* This must come before the socket is closed. */
void rota__hangups_remove(int set, int socket);
/* Stores the tags of sockets that have hung up, and returns how many. It does not wait. A socket
 * may be reported more than once. */
size_t rota__hangups_read(int set, void *tags[HANGUP_BATCH]);

#endif
