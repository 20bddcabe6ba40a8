# Every test on 32-bit x86, where rota has 64-bit time and offsets and Debian's libraries do not.
# Packages: gcc-i686-linux-gnu libc6-dev-i386-cross

runtime=/usr/i686-linux-gnu/lib
"$runtime/ld-linux.so.2" --version || skip_stage "this machine cannot run 32-bit x86 programs"
root=$cache/i386
unpack_packages i386 "$root" check lib{subunit,uring,c-ares,ssl,jansson}-dev
libraries=$root/usr/lib/i386-linux-gnu
# Only the static libraries are here.
rm -f "$libraries"/*.so

configure_in i386 --{build,host}=i686-linux-gnu --enable-werror --disable-shared "${lean[@]}" \
    PKG_CONFIG=false --with-{check,liburing,cares,openssl,jansson} \
    'CC=ccache i686-linux-gnu-gcc' CFLAGS=-O1 \
    CPPFLAGS="-isystem $root/usr/include -isystem $root/usr/include/i386-linux-gnu" \
    LDFLAGS="-L$libraries -Wl,--dynamic-linker=$runtime/ld-linux.so.2,--disable-new-dtags,-rpath,$runtime" \
    CHECK_LIBS='-lcheck_pic -lsubunit -lm'
build_with_tests
run_all_tests
