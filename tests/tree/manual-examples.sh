#!/bin/sh
# Every C example in the manual, the README and docs/ compiles on its own.
. "${srcdir:-.}/tests/tree/report.sh"

extract() {
    awk -v directory="$scratch" -f "$srcdir/tests/tree/examples.awk" "$1"
}

compile() {
    # shellcheck disable=SC2086 # lists of words
    $CC $EXAMPLE_CFLAGS -I"$srcdir/lib" -Wall -Wno-unused -Werror=implicit-function-declaration \
        -Werror=incompatible-pointer-types -Werror=int-conversion -fsyntax-only "$1"
}

has_other_libraries() {
    grep -E '^#include <(openssl/|hiredis/|curl/|event2/|uv\.h|ev\.h)' "$1" >"$scratch/others.h" ||
        return 0
    compile "$scratch/others.h" 2>/dev/null
}

for page in $MAN_PAGES; do
    case $page in *.[37]) extract "$srcdir/$page" || exit 1 ;; esac
done
for document in "$srcdir"/README.md "$srcdir"/docs/*.md; do
    [ ! -f "$document" ] || extract "$document"
done

# If none was found, the pattern stays as it is and fails to compile.
for example in "$scratch"/*.c; do
    if has_other_libraries "$example"; then
        check "${example##*/}" compile "$example"
    else
        skip "${example##*/} uses a library that is not installed"
    fi
done
finish
