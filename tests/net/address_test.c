/* Addresses, parsed and printed. */
#include "tests/support/core.h"

#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

static void expect_address(const char *text, const char *printed, int port)
{
    rota_address address;
    rota_address again;
    ck_assert_msg(rota_address_parse(text, &address) == 0, "%s was refused", text);
    rota_address_text result = rota_address_format(&address);
    ck_assert_str_eq(result.text, printed);
    ck_assert_int_eq(rota_address_port(&address), port);
    ck_ok(rota_address_parse(printed, &again));
    ck_assert_uint_eq(again.length, address.length);
    ck_assert_mem_eq(&again.storage, &address.storage, address.length);
}

START_TEST(ordinary_spellings_are_parsed_and_printed)
{
    expect_address("127.0.0.1:80", "127.0.0.1:80", 80);
    expect_address("255.100.10.0:65535", "255.100.10.0:65535", 65535);
    expect_address("0.0.0.0:0", "0.0.0.0:0", 0);
    expect_address("LocalHost:0080", "127.0.0.1:80", 80);
    expect_address(":443", "[::]:443", 443);
    expect_address("*:443", "[::]:443", 443);
    expect_address("[::1]:80", "[::1]:80", 80);
    expect_address("[2001:DB8:0:0:0:0:0:A]:1", "[2001:db8::a]:1", 1);
    expect_address("[::ffff:127.0.0.1]:1", "[::ffff:127.0.0.1]:1", 1);
    expect_address("[fe80::1%4294967295]:1", "[fe80::1%4294967295]:1", 1);
    expect_address("/run/a b:80", "unix:/run/a b:80", -EAFNOSUPPORT);
    expect_address("./a", "unix:./a", -EAFNOSUPPORT);
    expect_address("../a", "unix:../a", -EAFNOSUPPORT);
    expect_address("UNIX:a", "unix:a", -EAFNOSUPPORT);
    expect_address("unix:@a", "unix:@a", -EAFNOSUPPORT);
}
END_TEST

START_TEST(white_space_around_an_address_is_ignored)
{
    expect_address("127.0.0.1:80\n", "127.0.0.1:80", 80);
    expect_address(" \t127.0.0.1:80 \r\n", "127.0.0.1:80", 80);
    expect_address(" localhost:80 ", "127.0.0.1:80", 80);
    expect_address(" [::1]:80\n", "[::1]:80", 80);
    expect_address(" :80", "[::]:80", 80);
    expect_address("127.0.0.1\n:80", "127.0.0.1:80", 80);
    expect_address("[::1\n]:80", "[::1]:80", 80);
    expect_address(" /run/a b \n", "unix:/run/a b", -EAFNOSUPPORT);
    expect_address("unix:@a\r\n", "unix:@a", -EAFNOSUPPORT);
    expect_address(" unix:a ", "unix:a", -EAFNOSUPPORT);
    expect_address("unix: a ", "unix: a ", -EAFNOSUPPORT);
    char padded[1000];
    snprintf(padded, sizeof padded, "%400s%400s", "127.0.0.1:80", "");
    expect_address(padded, "127.0.0.1:80", 80);
}
END_TEST

START_TEST(a_zone_may_be_the_name_of_an_interface)
{
    char name[IF_NAMESIZE];
    char text[64];
    if (!if_indextoname(1, name))
        skip_test("there is no interface 1");
    snprintf(text, sizeof text, "[fe80::1%%%s]:1", name);
    expect_address(text, "[fe80::1%1]:1", 1);
}
END_TEST

START_TEST(an_address_is_what_the_system_calls_take)
{
    rota_address address;
    struct sockaddr_in v4;
    ck_ok(rota_address_parse("127.0.0.1:258", &address));
    ck_assert_uint_eq(address.length, sizeof v4);
    memcpy(&v4, &address.storage, sizeof v4);
    ck_assert_int_eq(v4.sin_family, AF_INET);
    ck_assert_mem_eq(&v4.sin_port, "\1\2", 2);
    ck_assert_mem_eq(&v4.sin_addr, "\177\0\0\1", 4);
}
END_TEST

START_TEST(what_is_not_an_address_is_refused_and_changes_nothing)
{
    const char *const texts[] = {
        "",
        ":",
        "80",
        "127.0.0.1",
        "127.0.0.1:",
        "127.0.0.1:65536",
        "127.0.0.1:-1",
        "127.0.0.1:+1",
        "127.0.0.1: 1",
        " \r\n",
        "127.0. 0.1:1",
        "127.0.0.1:1\n127.0.0.1:2",
        "unix:\n",
        "127.0.0.1:http",
        "127.0.0.1:4294967376",
        "127.0.0.1:18446744073709551696",
        "127.1:1",
        "256.0.0.1:1",
        "1.2.3.4.5:1",
        "::1:80",
        "[::1]",
        "[::1]80",
        "[::1:80",
        "::1]:80",
        "[]:1",
        "[:1",
        "[127.0.0.1]:1",
        "[::1%]:1",
        "[::1%4294967296]:1",
        "[::1%no such]:1",
        "name.invalid:1",
        "unix:",
        "unix:@",
        "unix:80",
    };
    rota_address address;
    ck_ok(rota_address_parse("127.0.0.1:7", &address));
    for (int i = 0; i < COUNT_OF(texts); i++) {
        ck_assert_msg(rota_address_parse(texts[i], &address) == -ROTA_EADDRESS, "%s", texts[i]);
        ck_assert_int_eq(rota_address_port(&address), 7);
    }
    ck_assert_int_eq(rota_address_parse(NULL, &address), -EINVAL);
    ck_assert_int_eq(rota_address_parse(":1", NULL), -EINVAL);
}
END_TEST

START_TEST(the_longest_path_fits_and_longer_text_is_refused)
{
    enum { PREFIX = 5, LONGEST = sizeof(struct sockaddr_un){0}.sun_path - 1 };
    rota_address address;
    char text[1000] = "unix:";
    memset(text + PREFIX, 'a', LONGEST);
    expect_address(text, text, -EAFNOSUPPORT);
    text[PREFIX + LONGEST] = 'a';
    ck_assert_int_eq(rota_address_parse(text, &address), -ENAMETOOLONG);
    memset(text, 'a', sizeof text);
    memcpy(text + sizeof text - 3, ":1", 3);
    ck_assert_int_eq(rota_address_parse(text, &address), -ROTA_EADDRESS);
}
END_TEST

START_TEST(an_unset_or_unnamed_address_prints_harmlessly)
{
    rota_address address = {0};
    rota_address_text result = rota_address_format(NULL);
    ck_assert_str_eq(result.text, "");
    ck_assert_int_eq(rota_address_port(NULL), -EINVAL);
    result = rota_address_format(&address);
    ck_assert_str_eq(result.text, "");
    ck_assert_int_eq(rota_address_port(&address), -EAFNOSUPPORT);
    address.storage.ss_family = AF_UNIX;
    result = rota_address_format(&address);
    ck_assert_str_eq(result.text, "unix:");
}
END_TEST

START_TEST(random_text_is_refused_or_survives_a_round_trip)
{
    const char *const pieces[] = {"[", "]", ":", "::", "%",  "1",   "80",    ".",   "1.2.3.4",
                                  "a", "/", "@", "*",  "]:", "[::", "unix:", "\377"};
    uint64_t random = 1;
    int accepted = 0;
    for (int round = 0; round < 20000; round++) {
        char text[64] = "";
        size_t used = 0;
        for (uint64_t count = next_random(&random) % 7; count > 0; count--)
            used += (size_t)snprintf(text + used, sizeof text - used, "%s",
                                     pieces[next_random(&random) % COUNT_OF(pieces)]);
        rota_address address;
        if (rota_address_parse(text, &address) != 0)
            continue;
        rota_address_text printed = rota_address_format(&address);
        expect_address(text, printed.text, rota_address_port(&address));
        accepted++;
    }
    ck_assert_int_gt(accepted, 100);
}
END_TEST

void add_tests(void)
{
    add_plain_test(ordinary_spellings_are_parsed_and_printed);
    add_plain_test(white_space_around_an_address_is_ignored);
    add_plain_test(a_zone_may_be_the_name_of_an_interface);
    add_plain_test(an_address_is_what_the_system_calls_take);
    add_plain_test(what_is_not_an_address_is_refused_and_changes_nothing);
    add_plain_test(the_longest_path_fits_and_longer_text_is_refused);
    add_plain_test(an_unset_or_unnamed_address_prints_harmlessly);
    add_plain_test(random_text_is_refused_or_survives_a_round_trip);
}
