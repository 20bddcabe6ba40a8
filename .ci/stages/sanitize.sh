# Everything built by clang with warnings as errors, and tested under ASan and UBSan.
# Packages: clang libclang-rt-dev libuv1-dev libev-dev libevent-dev
# Packages: libnghttp2-dev nghttp2-client libglib2.0-dev

flags='-O1 -gline-tables-only -fno-omit-frame-pointer -fsanitize=address,undefined'
configure_in sanitize "${everything[@]}" --with-{nghttp2,glib} --disable-shared 'CC=ccache clang' \
    'CXX=ccache clang++' CFLAGS="$flags -fno-sanitize-recover=all" CXXFLAGS="$flags"
build_with_tests
export UBSAN_OPTIONS=print_stacktrace=1 CK_TIMEOUT_MULTIPLIER=3

# The API example's databases are unpacked rather than installed, which would start system services.
# They are copied out of the cache because root runs them as nobody, who may be unable to reach it.
# Packages: jq iproute2 libreadline8 libxml2 tzdata
postgres=$(pg_config --version | awk '{ print int($2) }')
unpack_packages "$(dpkg --print-architecture)" "$cache/databases-$postgres" \
    postgresql-{,client-}"$postgres" redis-{server,tools}
databases=$(mktemp -d)
trap 'rm -rf "$databases"' EXIT
cp -R "$cache/databases-$postgres/usr" "$databases"
chmod -R a+rX "$databases"
PATH=$databases/usr/lib/postgresql/$postgres/bin:$databases/usr/bin:$PATH

run_all_tests
grep -x ':test-result: PASS' tests/examples/api.sh.trs # and so it was not skipped
