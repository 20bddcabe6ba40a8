/* Asking about one descriptor, without registering it anywhere. */
#ifndef ROTA_OS_POLL_H
#define ROTA_OS_POLL_H

/* Which of ROTA_READABLE and ROTA_WRITABLE hold now, among `events`. After an error or a hang-up
 * this gives 0, which leaves it to a backend to say what happened. */
int rota__poll_now(int fd, int events);

#endif
