# The suites on aarch64, under qemu-user. It has no io_uring, so they run on epoll.
# Packages: gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user gdb-multiarch

root=$cache/arm64
unpack_packages arm64 "$root" check libsubunit-dev
libraries=$root/usr/lib/aarch64-linux-gnu

# Recent compilers define the macro under that option. Without GCS at run time, stacks must still
# be switched the fast way.
configure_in aarch64 --host=aarch64-linux-gnu --enable-werror --disable-shared "${lean[@]}" \
    --without-{liburing,cares,openssl,jansson} --with-check \
    'CC=ccache aarch64-linux-gnu-gcc' CFLAGS='-O1 -mbranch-protection=standard' \
    CPPFLAGS=-D__ARM_FEATURE_GCS_DEFAULT CHECK_CFLAGS="-isystem $root/usr/include" \
    CHECK_LIBS="-L$libraries -lcheck_pic -l:libsubunit.a -lm"
build_with_tests

# An emulated program cannot start another that is built for aarch64.
all=()
for suite in $(suites); do
    if grep -sqE 'examples/[a-z]|bench/rota-bench' "$top/$suite.c"; then
        skip "$suite starts other programs of this build"
    else
        all+=("$suite")
    fi
done
export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu CK_TIMEOUT_MULTIPLIER=4
run_suites qemu-aarch64 "${all[@]}"
# This processor does not sign return addresses. qemu does not tell gdb how to read signed ones.
export EMULATOR=qemu-aarch64 QEMU_CPU=cortex-a72 GDB=gdb-multiarch
make -s check TESTS='tests/async/debugger.sh tests/async/registers.sh'
