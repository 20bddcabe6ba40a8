# The suites in THREADED_TESTS under ThreadSanitizer.
# Packages: clang libclang-rt-dev
# Packages: libnghttp2-dev nghttp2-client

configure_in threads "${lean[@]}" --with-nghttp2 --disable-shared 'CC=ccache clang' \
    CFLAGS='-O1 -gline-tables-only -fsanitize=thread'
read -ra threaded <<<"$(variable THREADED_TESTS)"
build
build "${threaded[@]}"
export TSAN_OPTIONS="halt_on_error=1 die_after_fork=0"
export CK_TIMEOUT_MULTIPLIER=4
run_suites '' "${threaded[@]}"
