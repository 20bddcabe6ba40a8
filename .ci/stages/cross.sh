# The libraries, examples, tests and rota-bench, compiled and linked for the systems that use kqueue.
# Packages: clang clang-tidy

zig_version=0.15.2
zig=zig
if [[ $(zig version 2>/dev/null) != "$zig_version" ]]; then
    install_from_conda "$cache/zig-$zig_version" "zig=$zig_version"
    zig=$cache/zig-$zig_version/bin/zig
fi
export ZIG_GLOBAL_CACHE_DIR=$cache/zig-objects ZIG_LOCAL_CACHE_DIR=$cache/zig-objects

# Debian has the optional libraries only for Linux. Their headers serve for any 64-bit system, and
# programs are linked with a stand-in that exports the same functions. Any other name must come
# from the target's own C library.
root=$work/cross-root
multiarch=$(gcc -print-multiarch)
rm -rf "$root"
mkdir -p "$root/openssl"
ln -s /usr/include/{ares*.h,check{,_stdint}.h,jansson{,_config}.h,hiredis} "$root"
ln -s "/usr/include/$multiarch/curl" "$root"
ln -s /usr/include/{,"$multiarch"/}openssl/* "$root/openssl"
{
    nm -D --defined-only "/usr/lib/$multiarch"/lib{ssl,crypto,cares,jansson,hiredis,curl}.so
    nm -g --defined-only "/usr/lib/$multiarch/libcheck_pic.a"
    # Each system's own compiler links the unwinder, and zig does not.
    nm -D --defined-only "$(gcc -print-file-name=libgcc_s.so.1)" | grep ' _Unwind_'
} | awk '$2 == "T" { sub(/@.*/, "", $3); print "void " $3 "(void) {}" }' | sort -u >"$root/stand_in.c"

# cross_build ZIG-TARGET HOST LIBRARY-SUFFIX
cross_build() {
    local cc="$zig cc -target $1" flags='-O0 -g0 -fno-sanitize=undefined' libraries=$root/$1
    mkdir "$libraries"
    # shellcheck disable=SC2086 # lists of words
    $cc $flags -w -shared -o "$libraries/libstand_in.$3" "$root/stand_in.c"
    configure_in "cross-$1" --host="$2" --enable-werror --disable-static --without-benchmark CXX=no \
        --with-{cares,openssl,check,jansson,hiredis,libcurl} --disable-dependency-tracking \
        {CARES,OPENSSL,CHECK,JANSSON,HIREDIS,LIBCURL}_LIBS=-lstand_in \
        CC="$cc" CFLAGS="$flags" CPPFLAGS="-isystem $root" LDFLAGS="-L$libraries" \
        AR="$zig ar" RANLIB="$zig ranlib"
    build clean >/dev/null
    # The second builds what it can even if the first has failed.
    build || status=1
    build_with_tests || status=1
    ls examples/echo bench/rota-bench tests/{tls/stream,net/lookup,bench/run}_test || status=1
}

status=0
cross_build x86_64-freebsd x86_64-unknown-freebsd14 so
cross_build x86_64-netbsd x86_64-unknown-netbsd10 so
cross_build aarch64-macos aarch64-apple-darwin dylib

# This compiler knows register files that Debian's do not.
srcdir=$top CC="$zig cc -target x86_64-linux" "$top/.ci/suite" "$top/tests/async/registers.sh" ||
    status=1

cd "$top"
headers=$("$zig" env | sed -n 's/.*lib_dir = "\(.*\)",/\1/p')/libc/include
for file in $(git grep -l -e '<sys/event.h>' -e '<sys/sysctl.h>' '*.c'); do
    in_background .ci/tidy "$file" --target=x86_64-unknown-freebsd14 -nostdlibinc \
        -isystem "$headers/x86_64-freebsd-none" -isystem "$headers/generic-freebsd" \
        -D__FreeBSD_version=1400500 -I"$work/cross-x86_64-freebsd" || status=1
done
exit $status
