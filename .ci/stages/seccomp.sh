# The suites with newer system calls denied, as containers and old kernels deny them.
# Packages: libseccomp-dev

enter_default_build
read -ra all <<<"$(suites)"
gcc -O1 -Wall -Wextra -Werror -o "$work/deny" "$top/.ci/deny.c" -lseccomp

newer=(io_uring_setup io_uring_enter io_uring_register epoll_pwait2 pidfd_open pidfd_send_signal
    close_range openat2 faccessat2)
list=$(IFS=,; echo "${newer[*]}")
# The C library itself needs ENOSYS from clone3.
run_suites "$work/deny ENOSYS $list,clone3" "${all[@]}"
run_suites "$work/deny EPERM $list" "${all[@]}"

# Then one at a time, on the suites that reach them.
# shellcheck disable=SC2046 # a list of suites
run_denying() {
    run_suites "$work/deny EPERM $1" $(printf '%s\n' "${all[@]}" | grep -E "/($2)_test$")
}
for call in io_uring_setup io_uring_enter io_uring_register; do
    run_denying "$call" 'loop'
done
ROTA_BACKEND=epoll run_denying epoll_pwait2 'loop|timer'
for call in pidfd_open pidfd_send_signal close_range; do
    run_denying "$call" 'process'
done
