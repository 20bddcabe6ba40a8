/* A classic JavaScript puzzle, in C: in what order do these lines print?
 *
 *     console.log('script start');
 *     setTimeout(() => {
 *         console.log('timer');
 *         setTimeout(() => console.log('second timer'));
 *         setImmediate(() => console.log('immediate'));
 *     });
 *     Promise.resolve().then(() => console.log('then 1')).then(() => console.log('then 2'));
 *     (async () => { console.log('async start'); await 0; console.log('async end'); })();
 *     queueMicrotask(() => {
 *         console.log('microtask');
 *         process.nextTick(() => console.log('late tick'));
 *     });
 *     process.nextTick(() => console.log('tick'));
 *     console.log('script end');
 */
#include <rota.h>

#include <stdio.h>

struct line {
    const char *text;
    const char *why;
};

static void print(const char *text, const char *why)
{
    printf("%-13s %s\n", text, why);
}

static void print_line(rota_loop *loop, void *arg)
{
    (void)loop;
    const struct line *line = arg;
    print(line->text, line->why);
}

static rota_value print_then(rota_loop *loop, rota_value value, void *line)
{
    print_line(loop, line);
    return value;
}

static void timer(rota_loop *loop, void *arg)
{
    (void)arg;
    static struct line immediate = {"immediate", "immediates follow the poll of the same turn"};
    static struct line second = {"second timer", "a timer started by a timer waits for a new turn"};
    print("timer", "the loop turns only when both queues are empty");
    rota_timer_start(loop, rota_ms(0), print_line, &second, NULL);
    rota_immediate_start(loop, print_line, &immediate, NULL);
}

static rota_value async_function(rota_loop *loop, void *arg)
{
    (void)arg;
    print("async start", "an async function runs at once, as far as its first await");
    rota_await(rota_promise_of(loop, rota_result(0)), NULL);
    print("async end", "an await is one microtask, even if its promise has settled");
    return rota_result(0);
}

static void microtask(rota_loop *loop, void *arg)
{
    (void)arg;
    static struct line late = {"late tick", "a tick queued by a microtask waits for all of them"};
    print("microtask", "plain microtasks share a queue with promises");
    rota_next_tick(loop, print_line, &late);
}

int main(void)
{
    static struct line tick = {"tick", "ticks come before microtasks, whenever they were queued"};
    static struct line then_1 = {"then 1", "microtasks run in the order they were queued"};
    static struct line then_2 = {"then 2", "it joined the queue only when then 1 had returned"};

    rota_loop *loop;
    int error = rota_loop_new(NULL, &loop);
    if (!error) {
        print("script start", "code runs to its end before any callback does");
        rota_timer_start(loop, rota_ms(0), timer, NULL, NULL);
        rota_promise chain = rota_promise_of(loop, rota_result(0));
        chain = rota_then(chain, print_then, &then_1, NULL);
        rota_promise_drop(rota_then(chain, print_then, &then_2, NULL));
        rota_async_start(loop, async_function, NULL);
        rota_microtask(loop, microtask, NULL);
        rota_next_tick(loop, print_line, &tick);
        print("script end", "everything else has only been queued");
        error = rota_loop_run(loop);
    }
    if (error)
        fprintf(stderr, "order: %s\n", rota_strerror(error));
    rota_loop_free(loop);
    return error ? 1 : 0;
}
