# The suites on aarch64, under qemu-user. It has no io_uring, so they run on epoll.
# Packages: gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user

root=$cache/arm64
unpack_packages arm64 "$root" check libsubunit-dev
libraries=$root/usr/lib/aarch64-linux-gnu

configure_in aarch64 --host=aarch64-linux-gnu --enable-werror --disable-shared "${lean[@]}" \
    --without-{liburing,cares,openssl,jansson} --with-check \
    'CC=ccache aarch64-linux-gnu-gcc' CFLAGS=-O1 CHECK_CFLAGS="-isystem $root/usr/include" \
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
