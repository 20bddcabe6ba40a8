/* What a loop knows of the group that it belongs to, and when it may leave.
 *
 * In a shutdown, a member that has nothing left to do may still be needed by others. So it lingers
 * while the group has callers: the parent's unfinished calls, and each member that has asked for
 * the group's handle and still has work of its own. */
#include "net/group/group.h"
#include "stream/dismiss.h"

/* The id of every handle that rota_group_of() gives. No slab has it, so other calls find nothing.
 */
enum { OWN_GROUP_ID = 1 };

static struct kind membership_kind;

/* NULL unless the loop is a group's, and is usable. */
static struct member *member_of(const rota_loop *loop)
{
    bool is_member = loop_is_usable(loop) && part_find(loop, &membership_kind) != NULL;
    return is_member ? *(struct member **)part_state(loop, &membership_kind) : NULL;
}

/* Lingering */

static size_t stop_lingering(rota_loop *loop, struct notice *notice)
{
    (void)notice;
    loop->alive--;
    return 1;
}

static void dismiss_lingering(struct group *group)
{
    if (!atomic_load(&group->lingering))
        return;
    for (struct lifo all = notices_take_all(&group->lingering); all.first;) {
        struct member *member = CONTAINER_OF(lifo_pop(&all), struct member, dismissal.node);
        gate_pass(&member->gate, &member->dismissal);
    }
}

void rota__group_drop_caller(struct group *group)
{
    if (--group->callers == 0)
        dismiss_lingering(group);
}

static void stop_calling(struct member *member)
{
    if (member->is_caller)
        rota__group_drop_caller(member->group);
    member->is_caller = false;
    member->is_done = true;
}

static bool lingers(rota_loop *loop, void *arg)
{
    struct member *member = arg;
    struct group *group = member->group;
    stop_calling(member);
    if (!group->callers)
        return false;
    loop->alive++;
    member->dismissal.read = stop_lingering;
    notices_push(&group->lingering, &member->dismissal);
    if (!group->callers)
        dismiss_lingering(group);
    return true;
}

/* Joining and leaving */

static void leave(rota_loop *loop, void *state)
{
    struct member *member = *(struct member **)state;
    gate_close(loop, &member->gate);
    if (!loop_is_forked(loop))
        stop_calling(member);
}

static struct kind membership_kind = {
    .state_size = sizeof(struct member *),
    .cancel = leave,
};

static int join(rota_loop *loop, void *arg)
{
    struct member *member = arg;
    void *state;
    int error = gate_open(loop, &member->gate);
    if (!error)
        error = rota__part_open(loop, &membership_kind, &state);
    if (!error)
        *(struct member **)state = member;
    return error;
}

static void tell_streams(rota_loop *loop, void *arg)
{
    (void)arg;
    rota__streams_tell_now(loop, NULL);
}

/* However short the shutdown's timeout, each stream gets to say its last words. */
static void aborted(rota_loop *loop, void *arg)
{
    const struct member *member = arg;
    if (member->group->has_timed_out && rota_next_tick(loop, tell_streams, NULL) == 0)
        rota_loop_step(loop, (rota_duration){0});
}

const struct worker_calls rota__member_calls = {join, lingers, aborted};

rota_group rota_group_of(rota_loop *loop)
{
    struct member *member = member_of(loop);
    if (!member)
        return (rota_group){loop, 0};
    if (!member->is_caller && !member->is_done) {
        member->is_caller = true;
        member->group->callers++;
    }
    return (rota_group){loop, OWN_GROUP_ID};
}

struct group *rota__group_find_any_side(rota_group handle)
{
    if (handle.id != OWN_GROUP_ID)
        return group_find(handle);
    const struct member *member = member_of(handle.loop);
    return member ? member->group : NULL;
}
