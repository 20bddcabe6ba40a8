#!/bin/sh
# Each public header stands alone as strict C11 and C++17.
. "${srcdir:-.}/tests/tree/report.sh"

# compile COMPILER LANGUAGE STANDARD HEADER
compile() {
    printf '#include <%s>\n#include <%s>\n' "$4" "$4" |
        $1 -x "$2" -std="$3" -pedantic -Wall -Wextra -Werror -I"$srcdir/lib" -fsyntax-only -
}

for header in $PUBLIC_HEADERS; do
    header=${header##*/}
    check "$header as C11" compile "$CC" c c11 "$header"
    if echo | $CXX -x c++ -std=c++17 -fsyntax-only - 2>/dev/null; then
        check "$header as C++17" compile "$CXX" c++ c++17 "$header"
    else
        skip "$header as C++17: there is no such compiler"
    fi
done

# start_timer DELAY
start_timer() {
    printf '#include <rota.h>\nint f(void) { return rota_timer_start(0, %s, 0, 0, 0); }\n' "$1" |
        $CC -x c -I"$srcdir/lib" -fsyntax-only -
}
needs_a_unit() { start_timer 'rota_ms(100)' && ! start_timer 100 2>/dev/null; }
check "a bare number is no duration" needs_a_unit

header_version() {
    printf '#include <rota.h>\nROTA_VERSION_MAJOR ROTA_VERSION_MINOR ROTA_VERSION_PATCH\n' |
        $CC -E -P -I"$srcdir/lib" - | tail -n 1 | tr ' ' .
}
check "rota.h and configure.ac give one version" test "$(header_version)" = "$VERSION"
finish
