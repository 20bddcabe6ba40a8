# The name and TLS suites with conda-forge's newest c-ares and OpenSSL.

prefix=$work/newest-libraries
rm -rf "$prefix" "$work/newest"
install_from_conda "$prefix" c-ares openssl
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
say "c-ares $(pkg-config --modversion libcares), OpenSSL $(pkg-config --modversion openssl)"

configure_in newest "${lean[@]}" --enable-assertions --enable-werror --disable-static \
    --with-{cares,openssl,check} 'CC=ccache gcc' CFLAGS=-O1 "LDFLAGS=-Wl,-rpath,$prefix/lib"
# shellcheck disable=SC2016 # make's syntax
read -ra chosen <<<"$(variable NAME_SUITES) $(variable 'filter tests/tls/%,$(SUITES)')"
build "${chosen[@]}"

# Passing with the system's libraries would prove nothing.
loaded=$(ldd lib/.libs/librota.so lib/.libs/librota-tls.so)
grep -F "$prefix/lib/libcares." <<<"$loaded"
grep -F "$prefix/lib/libssl." <<<"$loaded"
run_suites '' "${chosen[@]}"
