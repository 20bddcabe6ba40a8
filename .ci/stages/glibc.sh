# Every test with glibc 2.28, the oldest that rota supports, and the headers of Linux 4.18. Those
# have no io_uring. The C library, c-ares, OpenSSL and Jansson are conda-forge's.

[[ $(uname -m) == x86_64 ]] || skip_stage "the old C library is for x86-64"
prefix=$cache/glibc-2.28
install_from_conda "$prefix" sysroot_linux-64=2.28 c-ares openssl=3 jansson
sysroot=$prefix/x86_64-conda-linux-gnu/sysroot

root=$work/glibc-root
mkdir -p "$root"
ln -sf /usr/include/check{,_stdint}.h /usr/lib/x86_64-linux-gnu/lib{check_pic,subunit}.a "$root"

# Debian's gcc looks in the machine's own directories even with --sysroot, so these go first.
runtime=$sysroot/lib64:$prefix/lib
configure_in glibc --enable-werror --disable-shared "${lean[@]}" PKG_CONFIG=false \
    --without-liburing --with-{check,cares,openssl,jansson} \
    CC="ccache gcc --sysroot=$sysroot -B$sysroot/usr/lib64" CFLAGS=-O0 \
    CPPFLAGS="-isystem $root -isystem $prefix/include" \
    CHECK_LIBS='-lcheck_pic -lsubunit -lm -lrt -pthread' \
    LDFLAGS="-L$sysroot/lib64 -L$prefix/lib -L$root \
        -Wl,--dynamic-linker=$sysroot/lib64/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,$runtime"
build_with_tests

# Passing with the machine's C library would prove nothing.
LD_TRACE_LOADED_OBJECTS=1 examples/echo | grep -F "$sysroot/lib64/libc.so.6"
run_all_tests
