# Every test with musl, the C library of Alpine's containers. Debian has no OpenSSL or c-ares for it.
# Packages: musl-tools

[[ $(uname -m) == x86_64 ]] || skip_stage "Debian's libraries are adapted to musl only on x86-64"
libraries=/usr/lib/x86_64-linux-gnu

# musl-gcc sees none of the machine's headers, so those that are not glibc's are linked here.
root=$work/musl-root
mkdir -p "$root"
ln -sf /usr/include/{linux,asm-generic,x86_64-linux-gnu/asm,liburing{,.h}} "$root"
ln -sf /usr/include/{check{,_stdint},jansson{,_config}}.h "$root"
musl-gcc -c -fPIC -o "$root/glibc_names.o" "$top/.ci/glibc_names.c"
ar rc "$root/libglibc_names.a" "$root/glibc_names.o"
ln -sf $libraries/lib{uring,check_pic,subunit,jansson}.a "$root"

configure_in musl --enable-werror --disable-shared "${lean[@]}" PKG_CONFIG=false \
    --without-{cares,openssl} --with-{check,liburing,jansson} \
    'CC=ccache musl-gcc' CFLAGS=-O1 CPPFLAGS="-isystem $root" LDFLAGS="-L$root -Wl,--eh-frame-hdr" \
    CHECK_LIBS='-lcheck_pic -lsubunit -lglibc_names' JANSSON_LIBS='-ljansson -lglibc_names'
build_with_tests
run_all_tests
