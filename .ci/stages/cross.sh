# The library, the examples and rota-bench, compiled and linked for the systems that use kqueue.
# Packages: clang clang-tidy

zig_version=0.15.2
zig_home=$cache/zig-$zig_version
if [[ $(zig version 2>/dev/null) != "$zig_version" ]]; then
    if ! "$zig_home/bin/zig" version; then
        command -v micromamba || skip_stage "needs zig $zig_version, or micromamba to install it"
        rm -rf "$zig_home"
        micromamba create -y -q -p "$zig_home" -c conda-forge "zig=$zig_version"
    fi
    zig=$zig_home/bin/zig
fi
: "${zig:=zig}"
export ZIG_GLOBAL_CACHE_DIR=$cache/zig-objects ZIG_LOCAL_CACHE_DIR=$cache/zig-objects

# cross_build ZIG-TARGET HOST
cross_build() {
    configure_in "cross-$1" --host="$2" --enable-werror --disable-static "${lean[@]}" \
        --without-{cares,openssl,check,jansson} --disable-dependency-tracking \
        CC="$zig cc -target $1" CFLAGS='-O0 -g0 -fno-sanitize=undefined' \
        AR="$zig ar" RANLIB="$zig ranlib"
    build clean >/dev/null
    build || status=1
    [[ -f examples/echo && -f bench/rota-bench ]] || status=1
}

status=0
cross_build x86_64-freebsd x86_64-unknown-freebsd14
cross_build x86_64-netbsd x86_64-unknown-netbsd10
cross_build aarch64-macos aarch64-apple-darwin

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
