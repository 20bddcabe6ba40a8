/* A tickless, hierarchical timer wheel. It orders small integer keys by deadline, then by when they
 * were armed, and never reads a clock.
 *
 * A deadline is eleven digits of six bits. An entry stands at the level of the highest digit in
 * which its deadline differs from the cursor, in the slot for that digit. So the lowest occupied
 * slot of the lowest occupied level holds the earliest entry; moving the cursor there spreads that
 * slot over the levels below. The lowest level is single nanoseconds, so nothing is ever rounded,
 * and equal deadlines stay in order because they always share a slot.
 *
 * Slots hold arrays rather than linked timers, so spreading a slot (a cascade) reads memory in
 * order. The price is that an entry cannot be unlinked. Instead, each arming gets a serial number,
 * its ticket, which is stored both in the entry and under the key. Disarming clears the key's
 * ticket, which makes the entry void. Void entries are dropped when they are next met, or swept out
 * when they outnumber the rest.
 */
#ifndef ROTA_BASE_WHEEL_H
#define ROTA_BASE_WHEEL_H

#include "base/list.h"
#include "base/slab.h"

enum { WHEEL_DIGIT_BITS = 6, WHEEL_SLOTS = 1 << WHEEL_DIGIT_BITS, WHEEL_LEVELS = 11 };
/* Due entries are taken in batches, so that the caller's cache misses overlap. */
enum { WHEEL_BATCH = 64, WHEEL_MOST_TAKEN = WHEEL_BATCH + 32 };

struct wheel_entry {
    int64_t deadline;
    uint32_t key;
    uint32_t ticket;
};

/* Meaningful only while its bit in `occupied` is set. */
struct wheel_slot {
    struct fifo pages;
    int64_t earliest;
};

struct wheel {
    int64_t cursor;
    uint32_t *tickets; /* by key: the ticket of its valid entry, or 0 */
    uint32_t key_limit;
    uint32_t last_ticket;
    uint32_t entry_count; /* void ones too */
    uint32_t entry_limit; /* pages are reserved for this many */
    uint32_t occupied_levels;
    uint64_t occupied[WHEEL_LEVELS];
    struct slab pages;
    struct wheel_slot slots[WHEEL_LEVELS][WHEEL_SLOTS];
};

void rota__wheel_init(struct wheel *wheel, struct memory *memory);
void rota__wheel_destroy(struct wheel *wheel);

/* The slow path of wheel_admit(). */
bool rota__wheel_grow(struct wheel *wheel, uint32_t key, uint32_t key_count);
/* Gives back what `key_count` keys, all below `key_limit`, do not need. */
void rota__wheel_trim(struct wheel *wheel, uint32_t key_limit, uint32_t key_count);

/* Sets or replaces the deadline of `key`, which has been admitted. The deadline is not negative. If
 * it lies before the last deadline that was taken, it is moved up to that. */
void rota__wheel_arm(struct wheel *wheel, uint32_t key, int64_t deadline);

/* Removes, in order, some entries that are due at `now`. Returns how many, which is under
 * WHEEL_BATCH only if that was all. */
size_t rota__wheel_take(struct wheel *wheel, int64_t now, struct wheel_entry due[WHEEL_MOST_TAKEN]);

/* The first deadline, or NEVER. It can be too early, because void entries count. */
int64_t rota__wheel_next(const struct wheel *wheel);
/* The first valid deadline, or NEVER if there is none up to `limit`. This moves the cursor, so the
 * caller must advance its clock: to the deadline found, or else to `limit` unless that is NEVER. */
int64_t rota__wheel_seek(struct wheel *wheel, int64_t limit);

/* Sets memory aside so that arming cannot fail: `key` is now one of `key_count` in use. */
static inline bool wheel_admit(struct wheel *wheel, uint32_t key, uint32_t key_count)
{
    return LIKELY(key < wheel->key_limit && key_count <= wheel->entry_limit / 2) ||
           rota__wheel_grow(wheel, key, key_count);
}

static inline void wheel_disarm(struct wheel *wheel, uint32_t key)
{
    ASSERT(key < wheel->key_limit);
    wheel->tickets[key] = 0;
}

static inline bool wheel_is_armed(const struct wheel *wheel, uint32_t key)
{
    return wheel->tickets[key] != 0;
}

/* False once the entry's key has been disarmed or armed again. */
static inline bool wheel_is_valid(const struct wheel *wheel, struct wheel_entry entry)
{
    ASSERT(entry.key < wheel->key_limit && entry.ticket != 0);
    return wheel->tickets[entry.key] == entry.ticket;
}

#endif
