/* Runs a scenario on rota's public API and virtual clock. README.md gives the language.
 *
 *     scenario [--drain=callback|phase] FILE
 */
#include "form.h"

#include <rota.h>

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A scenario's reason n is the error -(FIRST_REASON + n), clear of rota's own. */
enum { FIRST_REASON = 100000 };

struct named_promise {
    struct named_promise *older;
    const char *name;
    rota_promise promise;
    rota_resolver resolver;
};

struct named_handle {
    struct named_handle *older;
    const char *name;
    struct form *body;
    rota_timer timer;
    rota_immediate immediate;
    rota_duration delay;
    int64_t runs_left; /* of an interval */
    bool cleared;
};

struct settled_list {
    struct settled_list *older;
    rota_value list;
};

struct ready_pipe {
    struct form *body;
    int fds[2];
};

static rota_loop *loop;
static struct named_promise *promises;
static struct named_handle *handles;
static struct settled_list *settled_lists;
/* Once the scenario is over, freeing the loop unwinds whatever never settled, in silence. */
static bool over;

static rota_value run(struct form *body, rota_value received);
static rota_value evaluate(struct form *form);

static void check(const char *what, int64_t result)
{
    if (result < 0)
        die(what, rota_strerror((int)result));
}

static struct form *need(struct form *form)
{
    if (!form)
        die("syntax", "an operand is missing");
    return form;
}

static const char *word(struct form *form)
{
    if (!need(form)->atom)
        die("syntax", "a list stands where an atom should");
    return form->atom;
}

static bool is_integer(const char *atom)
{
    return atom[strspn(atom, "0123456789")] == '\0';
}

static int64_t integer(struct form *form)
{
    if (!is_integer(word(form)) || strlen(form->atom) > 9)
        die(form->atom, "not an integer of up to nine digits");
    return strtol(form->atom, NULL, 10);
}

static int reason(struct form *form)
{
    return -(FIRST_REASON + (int)integer(form));
}

static bool is(const struct form *form, const char *operation)
{
    return !form->atom && strcmp(word(form->first), operation) == 0;
}

static struct form *operands(const struct form *form)
{
    return need(form->first)->next;
}

/* Printing */

/* Only the scenario's notation tells the list of all-settled from that of all. */
static rota_value remember_settled_list(rota_loop *unused, rota_value list, void *arg)
{
    (void)unused, (void)arg;
    struct settled_list *entry = keep(sizeof *entry);
    *entry = (struct settled_list){settled_lists, list};
    settled_lists = entry;
    return rota_result(0);
}

static bool is_settled_list(const rota_value *list)
{
    const struct settled_list *entry = settled_lists;
    while (entry && entry->list.items != list->items)
        entry = entry->older;
    return entry != NULL;
}

static void print_value(const rota_value *value)
{
    if (value->items) {
        putchar('[');
        for (size_t i = 0; i < value->count; i++) {
            if (i > 0)
                putchar(' ');
            if (is_settled_list(value))
                fputs(value->items[i].result < 0 ? "err:" : "ok:", stdout);
            print_value(&value->items[i]);
        }
        putchar(']');
    } else if (value->result == -EDEADLK) {
        fputs("cycle", stdout);
    } else if (value->result <= -FIRST_REASON) {
        printf("%" PRId64, -value->result - FIRST_REASON);
    } else {
        check("a promise", value->result);
        printf("%" PRId64, value->result);
    }
}

static void show(const char *label, const rota_value *value)
{
    printf("%s ", label);
    print_value(value);
    putchar('\n');
}

static void on_unhandled(rota_loop *unused, const rota_value *value, void *arg)
{
    (void)unused, (void)arg;
    if (!over)
        show("unhandled", value);
}

/* Callbacks */

static void run_callback(rota_loop *unused, void *body)
{
    (void)unused;
    run(body, rota_result(0));
}

static void clear(struct named_handle *handle)
{
    handle->cleared = true;
    rota_timer_cancel(handle->timer);
    rota_immediate_cancel(handle->immediate);
}

static void run_handle(rota_loop *unused, void *arg)
{
    struct named_handle *handle = arg;
    if (--handle->runs_left == 0)
        clear(handle);
    run_callback(unused, handle->body);
}

static void start_timeout(struct named_handle *handle)
{
    check("timeout", rota_timer_start(loop, handle->delay, run_handle, handle, &handle->timer));
}

/* Node's refresh revives a timeout that has fired. */
static void refresh(struct named_handle *handle)
{
    if (!handle->cleared && rota_timer_restart(handle->timer, handle->delay) == -ESTALE)
        start_timeout(handle);
}

static void start_handle(const struct form *form)
{
    struct named_handle *handle = keep(sizeof *handle);
    struct form *rest = operands(form);
    *handle = (struct named_handle){handles, word(rest), rest->next};
    handles = handle;
    if (is(form, "immediate")) {
        check("immediate", rota_immediate_start(loop, run_handle, handle, &handle->immediate));
        return;
    }
    handle->delay = rota_ms(integer(handle->body));
    handle->body = handle->body->next;
    if (is(form, "timeout")) {
        start_timeout(handle);
        return;
    }
    handle->runs_left = integer(handle->body);
    handle->body = handle->body->next;
    check("interval", rota_timer_repeat(loop, handle->delay, run_handle, handle, &handle->timer));
}

static void with_handle(const char *name, void (*action)(struct named_handle *handle))
{
    struct named_handle *handle = handles;
    while (handle && strcmp(handle->name, name) != 0)
        handle = handle->older;
    if (handle)
        action(handle);
}

static void close_pipe(rota_watcher watcher, const struct ready_pipe *ready)
{
    check("close", rota_watcher_close(watcher));
    close(ready->fds[0]);
    close(ready->fds[1]);
}

static void on_ready(rota_watcher watcher, int events, void *arg)
{
    (void)events;
    const struct ready_pipe *ready = arg;
    close_pipe(watcher, ready);
    run_callback(loop, ready->body);
}

static void on_close(rota_loop *unused, int status, void *arg)
{
    check("close callback", status);
    run_callback(unused, ((struct ready_pipe *)arg)->body);
}

/* Runs `body` when a pipe is found readable, or else as its watcher's close callback. */
static void watch_pipe(struct form *body, bool closing)
{
    struct ready_pipe *ready = keep(sizeof *ready);
    ready->body = body;
    if (pipe(ready->fds) != 0 || write(ready->fds[1], "", 1) != 1)
        check("pipe", -errno);
    rota_watcher_options options = {on_ready, closing ? on_close : NULL};
    rota_watcher watcher;
    check("watch", rota_watch(loop, ready->fds[0], ROTA_READABLE, &options, ready, &watcher));
    if (closing)
        close_pipe(watcher, ready);
}

/* Promises */

static struct named_promise *named(const char *name)
{
    struct named_promise *entry = promises;
    while (entry && strcmp(entry->name, name) != 0)
        entry = entry->older;
    if (entry)
        return entry;
    entry = keep(sizeof *entry);
    *entry = (struct named_promise){promises, name};
    entry->promise = rota_promise_new(loop, &entry->resolver);
    return promises = entry;
}

static rota_promise evaluate_promise(struct form *form)
{
    return rota_promise_of(loop, evaluate(form));
}

static rota_value run_handler(rota_loop *unused, rota_value received, void *body)
{
    (void)unused;
    return run(body, received);
}

static rota_value run_either(rota_loop *unused, rota_value received, void *arg)
{
    struct form *first = need(arg);
    return run_handler(unused, received, (received.result < 0 ? need(first->next) : first)->first);
}

static rota_value run_block(rota_loop *unused, void *body)
{
    return run_handler(unused, rota_result(0), body);
}

static rota_promise add_link(rota_promise promise, const struct form *link)
{
    struct form *body = operands(link);
    if (is(link, "then"))
        return rota_then(promise, run_handler, body, NULL);
    if (is(link, "catch"))
        return rota_catch(promise, run_handler, body, NULL);
    if (is(link, "either"))
        return rota_then_catch(promise, run_either, run_either, body, NULL);
    if (is(link, "finally"))
        return rota_finally(promise, run_block, body, NULL);
    if (is(link, "pass"))
        return rota_then(promise, NULL, NULL, NULL);
    die(word(link->first), "unknown link");
}

static rota_promise chain(struct form *rest)
{
    rota_promise promise = evaluate_promise(rest);
    for (const struct form *link = rest->next; link; link = link->next)
        promise = add_link(promise, link);
    return promise;
}

static rota_promise combine(const struct form *form)
{
    size_t count = 0;
    for (const struct form *input = operands(form); input; input = input->next)
        count++;
    rota_promise *inputs = keep(count * sizeof *inputs);
    count = 0;
    for (struct form *input = operands(form); input; input = input->next)
        inputs[count++] = evaluate_promise(input);

    if (is(form, "all"))
        return rota_all(loop, inputs, count);
    if (is(form, "race"))
        return rota_race(loop, inputs, count);
    if (is(form, "any"))
        return rota_any(loop, inputs, count);
    if (!is(form, "all-settled"))
        die(word(form->first), "unknown form");
    rota_promise promise = rota_all_settled(loop, inputs, count);
    rota_promise_drop(rota_then(rota_promise_dup(promise), remember_settled_list, NULL, NULL));
    return promise;
}

static rota_promise make_promise(const struct form *form)
{
    if (form->atom)
        return rota_promise_dup(named(form->atom)->promise);
    if (is(form, "resolved"))
        return rota_promise_of(loop, rota_result(integer(operands(form))));
    if (is(form, "rejected"))
        return rota_promise_of(loop, rota_result(reason(operands(form))));
    if (is(form, "chain"))
        return chain(need(operands(form)));
    if (is(form, "async"))
        return rota_async(loop, run_block, operands(form));
    return combine(form);
}

static rota_value evaluate(struct form *form)
{
    if (need(form)->atom && is_integer(form->atom))
        return rota_result(integer(form));
    return rota_result_of(make_promise(form));
}

/* Statements */

static void execute(struct form *form, const rota_value *received)
{
    struct form *rest = form->atom ? form : operands(form);
    if (is(form, "log")) {
        puts(word(rest));
    } else if (is(form, "show")) {
        show(word(rest), received);
    } else if (is(form, "busy")) {
        check("busy", rota_advance_clock(loop, rota_ms(integer(rest))));
    } else if (is(form, "next-tick")) {
        check("next-tick", rota_next_tick(loop, run_callback, rest));
    } else if (is(form, "microtask")) {
        check("microtask", rota_microtask(loop, run_callback, rest));
    } else if (is(form, "timeout") || is(form, "interval") || is(form, "immediate")) {
        start_handle(form);
    } else if (is(form, "io") || is(form, "close")) {
        watch_pipe(rest, is(form, "close"));
    } else if (is(form, "clear") || is(form, "refresh")) {
        with_handle(word(rest), is(form, "clear") ? clear : refresh);
    } else if (is(form, "resolve")) {
        rota_resolver resolver = named(word(rest))->resolver;
        rota_promise_resolve(resolver, evaluate(rest->next));
    } else if (is(form, "reject")) {
        rota_resolver resolver = named(word(rest))->resolver;
        rota_promise_reject(resolver, reason(rest->next));
    } else {
        check("drop", rota_promise_drop(make_promise(form)));
    }
}

static rota_value run(struct form *body, rota_value received)
{
    rota_value result = rota_result(0);
    for (struct form *form = body; form && !over; form = form->next) {
        if (is(form, "return") || is(form, "throw")) {
            struct form *rest = operands(form);
            result = is(form, "return") ? evaluate(rest) : rota_result(reason(rest));
            break;
        }
        if (!is(form, "await")) {
            execute(form, &received);
            continue;
        }
        rota_value_free(&received);
        if (rota_await(evaluate_promise(operands(form)), &received) < 0)
            return received;
    }
    rota_value_free(&received);
    return result;
}

int main(int argc, char **argv)
{
    bool per_phase = argc == 3 && strcmp(argv[1], "--drain=phase") == 0;
    if (argc != 2 && !per_phase && (argc != 3 || strcmp(argv[1], "--drain=callback") != 0))
        die("usage", "scenario [--drain=callback|phase] FILE");
    rota_loop_options options = {
        .clock = ROTA_CLOCK_VIRTUAL, .drain_per_phase = per_phase, .no_nested_clamp = true};
    int error = rota_loop_new(&options, &loop);
    if (error) {
        fprintf(stderr, "scenario: no loop: %s\n", rota_strerror(error));
        return 77;
    }
    check("hook", rota_on_unhandled_rejection(loop, on_unhandled, NULL));
    run_callback(loop, parse_file(argv[argc - 1]));
    check("run", rota_loop_run(loop));

    over = true;
    for (struct settled_list *entry = settled_lists; entry; entry = entry->older)
        rota_value_free(&entry->list);
    settled_lists = NULL;
    rota_loop_free(loop);
    free_kept();
    return 0;
}
