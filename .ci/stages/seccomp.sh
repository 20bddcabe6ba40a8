# The suites with newer system calls denied, as containers and old kernels deny them.
# Packages: libseccomp-dev strace

enter_default_build
read -ra all <<<"$(suites)"
gcc -O1 -Wall -Wextra -Werror -o "$work/deny" "$top/.ci/deny.c" -lseccomp

# It is the C library that calls clone3, and it needs ENOSYS from that.
newer=io_uring_setup,pidfd_open,close_range,openat2
run_suites "$work/deny ENOSYS $newer,clone3" "${all[@]}"
run_suites "$work/deny EPERM $newer" "${all[@]}"

# run_denying ERROR CALL SUITE: denying a call that the suite never makes would prove nothing.
run_denying() {
    strace -f -qq -e signal=none -e trace="$2" -o "$work/calls" "$3" >/dev/null
    if grep -q "$2(" "$work/calls"; then
        run_suites "$work/deny $1 $2" "$3"
    else
        skip "$3 does not call $2 here"
    fi
}

# Then one at a time.
for call in io_uring_setup io_uring_enter io_uring_register; do
    run_denying EPERM "$call" tests/core/loop_test
done
for call in pidfd_open close_range; do
    run_denying EPERM "$call" tests/system/process_test
done
run_denying ENOSYS clone3 tests/system/process_test
run_denying EPERM openat2 tests/system/file_test
