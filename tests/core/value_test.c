/* The version, errors and durations. */
#include "tests/support/core.h"

#include <limits.h>
#include <string.h>

START_TEST(the_library_is_the_version_of_its_header)
{
    ck_assert_int_eq(rota_version(), ROTA_VERSION);
}
END_TEST

START_TEST(an_errno_of_either_sign_is_described_as_the_system_does)
{
    ck_assert_str_eq(rota_strerror(-ENOENT), strerror(ENOENT));
    ck_assert_str_eq(rota_strerror(ENOENT), strerror(ENOENT));
    ck_assert_ptr_nonnull(strstr(rota_strerror(-ESTALE), "gone"));
    ck_assert_str_ne(rota_strerror(INT_MIN), "");
    ck_assert_str_ne(rota_strerror(INT_MAX), "");
}
END_TEST

START_TEST(each_code_has_a_description_of_its_own)
{
    for (int code = ROTA_EEOF; code <= ROTA_ETRUNCATED; code++) {
        ck_assert_str_ne(rota_strerror(-code), strerror(code));
        for (int other = ROTA_EEOF; other < code; other++)
            ck_assert_str_ne(rota_strerror(-code), rota_strerror(-other));
    }
}
END_TEST

START_TEST(durations_scale_and_saturate)
{
    rota_duration (*const units[])(int64_t) = {rota_us, rota_ms, rota_seconds};
    int64_t unit = 1;
    for (int i = 0; i < COUNT_OF(units); i++) {
        unit *= 1000;
        int64_t largest = INT64_MAX / unit;
        ck_assert_int_eq(units[i](-7).ns, -7 * unit);
        ck_assert_int_eq(units[i](largest).ns, largest * unit);
        ck_assert_int_eq(units[i](largest + 1).ns, rota_forever().ns);
        ck_assert_int_eq(units[i](INT64_MIN).ns, INT64_MIN);
    }
    ck_assert_int_eq(rota_forever().ns, INT64_MAX);
}
END_TEST

void add_tests(void)
{
    add_plain_test(the_library_is_the_version_of_its_header);
    add_plain_test(an_errno_of_either_sign_is_described_as_the_system_does);
    add_plain_test(each_code_has_a_description_of_its_own);
    add_plain_test(durations_scale_and_saturate);
}
