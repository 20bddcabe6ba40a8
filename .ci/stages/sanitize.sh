# Everything built by clang with warnings as errors, and tested under ASan and UBSan.
# Packages: clang libclang-rt-dev libuv1-dev libev-dev libevent-dev

flags='-O1 -gline-tables-only -fno-omit-frame-pointer -fsanitize=address,undefined'
configure_in sanitize "${everything[@]}" --disable-shared 'CC=ccache clang' \
    'CXX=ccache clang++' CFLAGS="$flags -fno-sanitize-recover=all" CXXFLAGS="$flags"
build_with_tests
export UBSAN_OPTIONS=print_stacktrace=1 CK_TIMEOUT_MULTIPLIER=3
run_all_tests
