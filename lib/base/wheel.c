#include "base/wheel.h"

#include "base/clock.h"

#include <string.h>

enum {
    POSITION_BITS = 5, /* enough for an entry's position in its page */
    PAGE_ENTRIES = 30,
    FEWEST_KEYS = 64,
    FEWEST_SORTED = 2,
    /* Up to here, an offset within a slot and a position fit one int32_t. */
    HIGHEST_SORTED_LEVEL = 4,
};

_Static_assert(WHEEL_BATCH + PAGE_ENTRIES <= WHEEL_MOST_TAKEN, "a batch may end with a whole page");

struct wheel_page {
    uint32_t generation;
    uint32_t index;
    struct fifo_node node;
    uint32_t start; /* entries before this one have been taken */
    uint32_t end;
    struct wheel_entry entries[PAGE_ENTRIES];
};

/* A slot's place in the wheel. */
struct place {
    unsigned level;
    unsigned digit;
};

void rota__wheel_init(struct wheel *wheel, struct memory *memory)
{
    /* Slots are left alone: most are never touched. */
    memset(wheel, 0, offsetof(struct wheel, slots));
    rota__slab_init(&wheel->pages, memory, sizeof(struct wheel_page));
}

void rota__wheel_destroy(struct wheel *wheel)
{
    rota__memory_free(wheel->pages.memory, wheel->tickets);
    rota__slab_destroy(&wheel->pages);
}

static struct wheel_page *first_page(const struct wheel_slot *slot)
{
    return CONTAINER_OF(slot->pages.first, struct wheel_page, node);
}

static struct wheel_page *last_page(const struct wheel_slot *slot)
{
    return CONTAINER_OF(slot->pages.last, struct wheel_page, node);
}

/* reserve_pages() has set enough aside, so this cannot fail. */
static struct wheel_page *new_page(struct wheel *wheel)
{
    ASSERT(wheel->pages.live < wheel->pages.capacity);
    uint32_t index = 0;
    struct wheel_page *page = slab_alloc(&wheel->pages, &index);
    if (!page)
        __builtin_unreachable();
    page->index = index;
    page->start = page->end = 0;
    return page;
}

static inline void insert(struct wheel *wheel, struct wheel_entry entry)
{
    ASSERT(entry.deadline >= wheel->cursor);
    uint64_t difference = (uint64_t)(entry.deadline ^ wheel->cursor) | 1;
    unsigned level = (unsigned)(63 - __builtin_clzll(difference)) / WHEEL_DIGIT_BITS;
    unsigned digit = (unsigned)(entry.deadline >> (level * WHEEL_DIGIT_BITS)) % WHEEL_SLOTS;
    struct wheel_slot *slot = &wheel->slots[level][digit];
    if (!(wheel->occupied[level] >> digit & 1)) {
        wheel->occupied[level] |= UINT64_C(1) << digit;
        wheel->occupied_levels |= 1U << level;
        struct wheel_page *page = new_page(wheel);
        slot->pages.first = NULL;
        fifo_append(&slot->pages, &page->node);
        slot->earliest = NEVER;
    } else if (last_page(slot)->end == PAGE_ENTRIES) {
        fifo_append(&slot->pages, &new_page(wheel)->node);
    }
    slot->earliest = SMALLER(slot->earliest, entry.deadline);
    struct wheel_page *last = last_page(slot);
    last->entries[last->end++] = entry;
    wheel->entry_count++;
}

static void vacate(struct wheel *wheel, struct place place)
{
    ASSERT(wheel->occupied[place.level] >> place.digit & 1);
    wheel->occupied[place.level] &= ~(UINT64_C(1) << place.digit);
    if (!wheel->occupied[place.level])
        wheel->occupied_levels &= ~(1U << place.level);
}

/* Returns a mask with a bit set for each valid entry. The loop has no branch that depends on a
 * ticket, so the cache misses on the tickets overlap. */
static inline uint32_t valid_entries(const struct wheel *wheel, const struct wheel_page *page)
{
    uint32_t valid = 0;
    for (uint32_t i = page->end; i-- > page->start;)
        valid = valid * 2 + wheel_is_valid(wheel, page->entries[i]);
    return valid << page->start;
}

/* Empties a slot, and inserts its valid entries again. */
static void refile(struct wheel *wheel, struct place place)
{
    vacate(wheel, place);
    struct fifo pages = wheel->slots[place.level][place.digit].pages;
    for (struct fifo_node *node; (node = fifo_take_first(&pages)) != NULL;) {
        const struct wheel_page *page = CONTAINER_OF(node, struct wheel_page, node);
        const char *next = (char *)LIST_OBJECT(pages.first, struct wheel_page, node);
        for (size_t line = 0; next && line < sizeof *page; line += 64)
            __builtin_prefetch(next + line);
        for (uint32_t left = valid_entries(wheel, page); left; left &= left - 1)
            insert(wheel, page->entries[__builtin_ctz(left)]);
        wheel->entry_count -= page->end - page->start;
        slab_free(&wheel->pages, page->index);
    }
}

/* Drops every void entry. */
static COLD void sweep(struct wheel *wheel)
{
    for (unsigned level = 0; level < WHEEL_LEVELS; level++) {
        for (uint64_t left = wheel->occupied[level]; left; left &= left - 1)
            refile(wheel, (struct place){level, (unsigned)__builtin_ctzll(left)});
    }
}

/* Any slot may end in a part-filled page. Two more cover a slot being refiled or taken from. */
static bool reserve_pages(struct wheel *wheel, uint32_t key_count)
{
    uint32_t limit = 2 * LARGER(key_count, FEWEST_KEYS);
    uint32_t pages = limit / PAGE_ENTRIES + SMALLER(limit, WHEEL_LEVELS * WHEEL_SLOTS) + 2;
    if (!rota__slab_reserve(&wheel->pages, pages))
        return false;
    wheel->entry_limit = limit;
    return true;
}

static bool resize_tickets(struct wheel *wheel, uint32_t limit)
{
    uint32_t *tickets =
        rota__memory_resize(wheel->pages.memory, wheel->tickets, limit * sizeof *tickets);
    if (!tickets)
        return false;
    if (limit > wheel->key_limit)
        memset(tickets + wheel->key_limit, 0, (limit - wheel->key_limit) * sizeof *tickets);
    wheel->tickets = tickets;
    wheel->key_limit = limit;
    return true;
}

bool rota__wheel_grow(struct wheel *wheel, uint32_t key, uint32_t key_count)
{
    if (key >= wheel->key_limit && !resize_tickets(wheel, key + key / 2 + FEWEST_KEYS))
        return false;
    return key_count <= wheel->entry_limit / 2 || reserve_pages(wheel, key_count + key_count / 2);
}

void rota__wheel_trim(struct wheel *wheel, uint32_t key_limit, uint32_t key_count)
{
    bool spare_pages = LARGER(key_count, FEWEST_KEYS) < wheel->entry_limit / 8;
    bool spare_tickets = LARGER(key_limit, FEWEST_KEYS) < wheel->key_limit / 4;
    if (!spare_pages && !spare_tickets)
        return;
    sweep(wheel);
    wheel->pages.memory->surplus = true;
    if (spare_pages)
        reserve_pages(wheel, key_count);
    if (spare_tickets)
        resize_tickets(wheel, LARGER(key_limit, FEWEST_KEYS));
}

void rota__wheel_arm(struct wheel *wheel, uint32_t key, int64_t deadline)
{
    ASSERT(key < wheel->key_limit && deadline >= 0);
    /* Sweeping when the ticket counter wraps keeps an old void entry from matching a new ticket. */
    if (UNLIKELY(++wheel->last_ticket == 0 || wheel->entry_count >= wheel->entry_limit)) {
        sweep(wheel);
        wheel->last_ticket += wheel->last_ticket == 0;
    }
    ASSERT(wheel->entry_count < wheel->entry_limit);
    wheel->tickets[key] = wheel->last_ticket;
    if (deadline != NEVER)
        insert(wheel,
               (struct wheel_entry){LARGER(deadline, wheel->cursor), key, wheel->last_ticket});
}

static struct place first_place(const struct wheel *wheel)
{
    ASSERT(wheel->occupied_levels && wheel->entry_count > 0);
    unsigned level = (unsigned)__builtin_ctz(wheel->occupied_levels);
    ASSERT(wheel->occupied[level]);
    return (struct place){level, (unsigned)__builtin_ctzll(wheel->occupied[level])};
}

static void drop_front(struct wheel *wheel, struct place place)
{
    struct wheel_slot *slot = &wheel->slots[place.level][place.digit];
    struct wheel_page *page = first_page(slot);
    wheel->entry_count--;
    if (++page->start < page->end)
        return;
    fifo_take_first(&slot->pages);
    if (!slot->pages.first)
        vacate(wheel, place);
    slab_free(&wheel->pages, page->index);
}

/* One step of the search for the earliest valid entry. Returns it if it is at the front of the
 * first slot. Otherwise cascades that slot or drops a void entry, and returns NULL. */
static inline const struct wheel_entry *uncover_front(struct wheel *wheel, struct place place)
{
    const struct wheel_slot *slot = &wheel->slots[place.level][place.digit];
    const struct wheel_page *page = first_page(slot);
    if (place.level > 0 && page->end > 1) {
        wheel->cursor = slot->earliest;
        refile(wheel, place);
    } else if (wheel_is_valid(wheel, page->entries[page->start])) {
        return &page->entries[page->start];
    } else {
        drop_front(wheel, place);
    }
    return NULL;
}

/* Whether the slot is a single page with several entries, and the whole of its span is due. */
static bool is_sortable(const struct wheel *wheel, struct place place, int64_t now)
{
    const struct wheel_slot *slot = &wheel->slots[place.level][place.digit];
    unsigned span_bits = place.level * WHEEL_DIGIT_BITS;
    return place.level > 0 && place.level <= HIGHEST_SORTED_LEVEL &&
           slot->earliest >> span_bits < now >> span_bits && first_page(slot) == last_page(slot) &&
           first_page(slot)->end >= FEWEST_SORTED;
}

/* Takes all of a sortable slot, which is cheaper than cascading it. Each entry's rank is found by
 * counting, which needs no branch and which compilers vectorize. */
static size_t take_sorted(struct wheel *wheel, struct place place, struct wheel_entry *due)
{
    const struct wheel_slot *slot = &wheel->slots[place.level][place.digit];
    const struct wheel_page *page = first_page(slot);
    const uint32_t valid = valid_entries(wheel, page);
    int32_t keys[1 << POSITION_BITS];
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        keys[i] = INT32_MAX;
    for (uint32_t left = valid; left; left &= left - 1) {
        int i = __builtin_ctz(left);
        keys[i] = (int32_t)(page->entries[i].deadline - slot->earliest) << POSITION_BITS | i;
    }
    size_t count = 0;
    for (uint32_t left = valid; left; left &= left - 1, count++) {
        int i = __builtin_ctz(left);
        int32_t rank = 0;
        for (size_t j = 0; j < COUNT_OF(keys); j++)
            rank += keys[j] < keys[i];
        due[rank] = page->entries[i];
    }
    wheel->entry_count -= page->end;
    vacate(wheel, place);
    slab_free(&wheel->pages, page->index);
    return count;
}

size_t rota__wheel_take(struct wheel *wheel, int64_t now, struct wheel_entry due[WHEEL_MOST_TAKEN])
{
    size_t count = 0;
    while (count < WHEEL_BATCH && rota__wheel_next(wheel) <= now) {
        struct place place = first_place(wheel);
        const struct wheel_entry *entry;
        if (is_sortable(wheel, place, now)) {
            count += take_sorted(wheel, place, due + count);
        } else if ((entry = uncover_front(wheel, place)) != NULL) {
            due[count++] = *entry;
            drop_front(wheel, place);
        }
        ASSERT_IF(count > 0, due[count - 1].deadline <= now);
        ASSERT_IF(count > 1, due[count - 2].deadline <= due[count - 1].deadline);
        if (count)
            wheel->cursor = LARGER(wheel->cursor, due[count - 1].deadline);
    }
    return count;
}

int64_t rota__wheel_next(const struct wheel *wheel)
{
    ASSERT(!wheel->occupied_levels == !wheel->entry_count);
    if (!wheel->occupied_levels)
        return NEVER;
    struct place place = first_place(wheel);
    return wheel->slots[place.level][place.digit].earliest;
}

int64_t rota__wheel_seek(struct wheel *wheel, int64_t limit)
{
    int64_t cursor = wheel->cursor;
    const struct wheel_entry *entry = NULL;
    while (!entry && wheel->occupied_levels && rota__wheel_next(wheel) <= limit)
        entry = uncover_front(wheel, first_place(wheel));
    /* If all entries were void, the caller's clock will not advance, so the cursor must not. */
    if (!wheel->occupied_levels)
        wheel->cursor = cursor;
    return entry ? entry->deadline : NEVER;
}
