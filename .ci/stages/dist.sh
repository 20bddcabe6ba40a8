# make distcheck, which also covers DESTDIR and uninstall, with Debian's hardening flags. The tests
# run without privileges, as they do for package builders.
# Packages: dpkg-dev

hardening=()
for name in CPPFLAGS CFLAGS CXXFLAGS LDFLAGS; do
    # The prefix map names the directory, and would keep the compiler's cache from ever hitting.
    hardening+=("$name=$(DEB_BUILD_MAINT_OPTIONS='hardening=+all reproducible=-all' \
        dpkg-buildflags --get "$name")")
done
export "${hardening[@]}" CC='ccache gcc' CXX='ccache g++'

configure_in dist
if ((EUID == 0)); then
    as_nobody='setpriv --reuid=nobody --regid=nogroup --clear-groups env HOME=/ CCACHE_DISABLE=1'
    if $as_nobody test -r "$PWD/Makefile"; then
        LOG_COMPILER+=" $as_nobody"
    else
        skip "the user nobody cannot reach $PWD, so the tests run as root"
    fi
fi
make -s -j$((jobs + 1)) distcheck LIBTOOLFLAGS=--silent \
    DISTCHECK_CONFIGURE_FLAGS='--quiet --enable-werror --disable-static' >/dev/null

# The ABI baselines, like the hidden files, are only for CI.
missing=$(comm -23 <(git -C "$top" ls-files | grep -Ev '^\.|/\.[a-z]|\.abi$' | sort) \
    <(tar -tzf rota-*.tar.gz | cut -d / -f 2- | sort))
[[ -z $missing ]] || { printf 'The tarball lacks:\n%s\n' "$missing"; exit 1; }
