#include "base/wheel.h"

#include "base/clock.h"

#include <string.h>

enum { PAGE_ENTRIES = 30, FEWEST_KEYS = 64 };

struct wheel_page {
    uint32_t generation;
    uint32_t index;
    struct wheel_page *next;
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

static struct wheel_page *new_page(struct wheel *wheel)
{
    uint32_t index = 0;
    struct wheel_page *page = slab_alloc(&wheel->pages, &index);
    if (!page)
        __builtin_unreachable(); /* see reserve_pages() */
    page->index = index;
    page->next = NULL;
    page->start = page->end = 0;
    return page;
}

static inline void insert(struct wheel *wheel, struct wheel_entry entry)
{
    uint64_t difference = (uint64_t)(entry.deadline ^ wheel->cursor) | 1;
    unsigned level = (unsigned)(63 - __builtin_clzll(difference)) / WHEEL_DIGIT_BITS;
    unsigned digit = (unsigned)(entry.deadline >> (level * WHEEL_DIGIT_BITS)) % WHEEL_SLOTS;
    struct wheel_slot *slot = &wheel->slots[level][digit];
    if (!(wheel->occupied[level] >> digit & 1)) {
        wheel->occupied[level] |= UINT64_C(1) << digit;
        wheel->occupied_levels |= 1U << level;
        slot->first = slot->last = new_page(wheel);
        slot->earliest = NEVER;
    } else if (slot->last->end == PAGE_ENTRIES) {
        slot->last = slot->last->next = new_page(wheel);
    }
    slot->earliest = SMALLER(slot->earliest, entry.deadline);
    slot->last->entries[slot->last->end++] = entry;
    wheel->entry_count++;
}

static void vacate(struct wheel *wheel, struct place place)
{
    wheel->occupied[place.level] &= ~(UINT64_C(1) << place.digit);
    if (!wheel->occupied[place.level])
        wheel->occupied_levels &= ~(1U << place.level);
}

/* Empties a slot, and inserts its valid entries again. */
static void refile(struct wheel *wheel, struct place place)
{
    vacate(wheel, place);
    struct wheel_page *next;
    for (struct wheel_page *page = wheel->slots[place.level][place.digit].first; page;
         page = next) {
        next = page->next;
        for (size_t line = 0; next && line < sizeof *next; line += 64)
            __builtin_prefetch((char *)next + line);
        /* Filtering first, with no branch, lets the misses on the tickets overlap. */
        uint32_t valid = 0;
        for (uint32_t i = page->start; i < page->end; i++) {
            struct wheel_entry entry = page->entries[i];
            page->entries[valid] = entry;
            valid += wheel_is_valid(wheel, entry);
        }
        wheel->entry_count -= page->end - page->start;
        for (uint32_t i = 0; i < valid; i++)
            insert(wheel, page->entries[i]);
        slab_free(&wheel->pages, page->index);
    }
}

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
    /* Sweeping as tickets wrap keeps a void entry from ever matching again. */
    if (UNLIKELY(++wheel->last_ticket == 0 || wheel->entry_count >= wheel->entry_limit)) {
        sweep(wheel);
        wheel->last_ticket += wheel->last_ticket == 0;
    }
    wheel->tickets[key] = wheel->last_ticket;
    if (deadline != NEVER)
        insert(wheel,
               (struct wheel_entry){LARGER(deadline, wheel->cursor), key, wheel->last_ticket});
}

/* The wheel is not empty. */
static struct place first_place(const struct wheel *wheel)
{
    unsigned level = (unsigned)__builtin_ctz(wheel->occupied_levels);
    return (struct place){level, (unsigned)__builtin_ctzll(wheel->occupied[level])};
}

static void drop_front(struct wheel *wheel, struct place place)
{
    struct wheel_slot *slot = &wheel->slots[place.level][place.digit];
    struct wheel_page *page = slot->first;
    wheel->entry_count--;
    if (++page->start < page->end)
        return;
    slot->first = page->next;
    if (!slot->first)
        vacate(wheel, place);
    slab_free(&wheel->pages, page->index);
}

/* Cascades until the first entry is at the front of its slot. NULL if none is due at `now`. */
static inline const struct wheel_entry *find_due(struct wheel *wheel, int64_t now,
                                                 struct place *place)
{
    while (wheel->occupied_levels) {
        *place = first_place(wheel);
        const struct wheel_slot *slot = &wheel->slots[place->level][place->digit];
        if (slot->earliest > now)
            break;
        const struct wheel_page *page = slot->first;
        if (place->level > 0 && page->end - page->start > 1) {
            wheel->cursor = slot->earliest;
            refile(wheel, *place);
        } else if (wheel_is_valid(wheel, page->entries[page->start])) {
            return &page->entries[page->start];
        } else {
            drop_front(wheel, *place);
        }
    }
    return NULL;
}

size_t rota__wheel_take(struct wheel *wheel, int64_t now, struct wheel_entry *due, size_t limit)
{
    size_t count = 0;
    struct place place;
    for (const struct wheel_entry *entry;
         count < limit && (entry = find_due(wheel, now, &place));) {
        due[count++] = *entry;
        wheel->cursor = entry->deadline;
        drop_front(wheel, place);
    }
    return count;
}

int64_t rota__wheel_next(const struct wheel *wheel)
{
    if (!wheel->occupied_levels)
        return NEVER;
    struct place place = first_place(wheel);
    return wheel->slots[place.level][place.digit].earliest;
}

int64_t rota__wheel_seek(struct wheel *wheel, int64_t limit)
{
    int64_t cursor = wheel->cursor;
    struct place place;
    const struct wheel_entry *entry = find_due(wheel, limit, &place);
    /* Void entries must not carry the cursor to a time that is not coming. */
    if (!wheel->occupied_levels)
        wheel->cursor = cursor;
    return entry ? entry->deadline : NEVER;
}
