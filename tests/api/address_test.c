/* Addresses are spelled the same way wherever they are given. */
#include "tests/support/sockets.h"

START_TEST(every_name_under_localhost_is_loopback)
{
    static const char *const names[] = {"localhost.:80", "app.localhost:80", "App.LocalHost.:80"};
    rota_address address;
    ck_ok(rota_address_parse(names[_i], &address));
    rota_address_text text = rota_address_format(&address);
    ck_assert_str_eq(text.text, "127.0.0.1:80");
}
END_TEST

START_TEST(a_name_that_only_looks_like_it_is_refused)
{
    static const char *const names[] = {"notlocalhost:80", ".localhost:80", "a b.localhost:80"};
    rota_address address;
    ck_assert_int_eq(rota_address_parse(names[_i], &address), -ROTA_EADDRESS);
}
END_TEST

void add_tests(void)
{
    add_loop_test(every_name_under_localhost_is_loopback, 3);
    add_loop_test(a_name_that_only_looks_like_it_is_refused, 3);
}
