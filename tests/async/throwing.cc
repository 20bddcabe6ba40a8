#include "throwing.h"

#include <exception>

namespace
{

enum { AWAITS = 3 };

void await_steps(rota_loop *loop, int count)
{
    while (count--)
        rota_await(rota_promise_of(loop, rota_result(0)), nullptr);
}

template <typename Body> int rethrow_after(int number, Body body)
{
    try {
        try {
            throw number;
        } catch (int) {
            body();
            throw;
        }
    } catch (int rethrown) {
        return rethrown;
    }
}

struct awaits_when_destroyed {
    rota_loop *loop;
    int *uncaught;

    ~awaits_when_destroyed()
    {
        await_steps(loop, AWAITS);
        *uncaught = std::uncaught_exceptions();
    }
};

} // namespace

rota_value await_in_handler(rota_loop *loop, void *arg)
{
    return rota_result(rethrow_after(*static_cast<int *>(arg), [=] { await_steps(loop, AWAITS); }));
}

rota_value sleep_in_handler(rota_loop *loop, void *arg)
{
    auto sleep = [=] { rota_await(rota_sleep(loop, rota_ms(1)), nullptr); };
    return rota_result(rethrow_after(*static_cast<int *>(arg), sleep));
}

rota_value await_while_unwinding(rota_loop *loop, void *arg)
{
    int uncaught = -1;
    try {
        [[maybe_unused]] awaits_when_destroyed local{loop, &uncaught};
        throw *static_cast<int *>(arg);
    } catch (int) {
        return rota_result(uncaught);
    }
}

rota_value count_exceptions_seen(rota_loop *loop, void *)
{
    int seen = thread_has_exception();
    for (int i = 0; i < AWAITS; i++) {
        await_steps(loop, 1);
        seen += thread_has_exception();
    }
    return rota_result(seen);
}

int call_in_handler(int number, void (*body)(void))
{
    return rethrow_after(number, body);
}

int thread_has_exception(void)
{
    return std::current_exception() || std::uncaught_exceptions();
}
