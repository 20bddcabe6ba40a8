# Builds without each optional library, and then from the tarball without any of them, nor C++,
# pkg-config or GNU make.
# Packages: bmake

libraries=(liburing cares openssl check jansson hiredis libcurl libpq benchmark)
quick=(--enable-werror --disable-static 'CC=ccache gcc' CFLAGS=-O0)

# One directory serves them all, so only what a library affects is built again.
for library in "${libraries[@]}"; do
    configure_in optional -C "${quick[@]}" 'CXX=ccache g++' CXXFLAGS=-O0 "--without-$library"
    # Make does not notice that a program's flags have changed.
    find . -name '*.o' ! -path '*/.libs/*' -delete
    build
done

unpack_tarball minimal
# Check stays, found without pkg-config, to show that what is left works.
options=("${libraries[@]/#/--without-}" --with-check CHECK_LIBS='-lcheck_pic -lsubunit -lm')
configure_in minimal/build "${quick[@]}" "${options[@]}" MAKE=bmake CXX=false PKG_CONFIG=false
in_background bmake -s -j"$jobs" check TESTS= >/dev/null
# The aarch64 stage runs every suite without these libraries.
bmake -s -j"$jobs" check TESTS='tests/core/loop_test tests/net/lookup_test tests/examples.sh'
