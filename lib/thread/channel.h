/* A queue of posts and messages from any thread to one loop. A public sender is one of these.
 *
 * It has two owners, the loop and the senders together, and may outlive either. So its memory comes
 * from malloc: a loop's allocator is for that loop's thread and lifetime only.
 */
#ifndef ROTA_THREAD_CHANNEL_H
#define ROTA_THREAD_CHANNEL_H

#include "core/loop.h"

/* These run on the loop's thread, and use CALL_BACK to reach the program. */
struct channel_reader {
    void (*message)(rota_loop *loop, void *message, void *arg);
    /* The channel has ended, and everything that was sent has been delivered. */
    void (*end)(rota_loop *loop, void *arg);
    /* The loop is being freed, and this message was never delivered. */
    void (*discard)(void *message, void *arg);
};

/* The result is a sender in every way. Without a reader it carries only posts. */
int rota__channel_new(rota_loop *loop, const struct channel_reader *reader, void *arg,
                      rota_sender **result);
/* A channel with a reader stays with its loop until this, which may come before any use or from
 * `end` on. It must still be released. */
void rota__channel_let_go(rota_sender *channel);

/* These are safe from any thread that holds a reference. */

/* Fails with -EPIPE once the channel has ended, and otherwise as rota_post() does. */
int rota__channel_send(rota_sender *channel, void *message);
/* Takes nothing further, as when the last reference is released. Ending twice is harmless. */
void rota__channel_end(rota_sender *channel);
/* Stops the loop that the channel leads to, unless that is gone. */
void rota__channel_stop_loop(rota_sender *channel);

#endif
