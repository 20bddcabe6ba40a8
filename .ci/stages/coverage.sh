# Line coverage of lib/ and the Linux backends. The report is left in build-ci/coverage/lines.txt.
# Packages: gcovr

floor=90

configure_in coverage "${lean[@]}" --disable-shared 'CC=ccache gcc' \
    CFLAGS='-O0 --coverage -fprofile-update=atomic'
build_with_tests
find . -name '*.gcda' -delete
CK_TIMEOUT_MULTIPLIER=3 run_all_tests

status=0
in_background gcovr -j "$jobs" --root "$top" --object-directory . --filter "$top/(lib|backends)/" \
    --fail-under-line $floor --output lines.txt lib backends || status=$?
say "$(awk -v floor=$floor '$1 == "TOTAL" {
    printf "%d of %d lines ran: %.1f%%, and the floor is %d%%", $3, $2, 100 * $3 / $2, floor
}' lines.txt)"
exit $status
