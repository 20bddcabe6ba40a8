#!/bin/sh
# The headers, the libraries' exports and the manual name the same functions, and the architecture
# has the stream's states.
. "${srcdir:-.}/tests/tree/report.sh"

# only_in A B: the lines of the first sorted list that the second lacks.
only_in() {
    comm -23 "$scratch/$1" "$scratch/$2"
}

check_exports() {
    library=lib/.libs/lib$1.so
    if [ ! -f "$library" ] || ! readelf -W --dyn-syms "$library" >"$scratch/symbols" 2>&1; then
        skip "exports of lib$1: there is no ELF shared library, or no readelf"
        return
    fi
    awk '$1 ~ /^[0-9]+:$/ && $5 != "LOCAL" && !/ (UND|ABS) / { print $NF }' "$scratch/symbols" |
        grep -v '^rota__filter_.*@@ROTA_PRIVATE$' | sed 's/@@ROTA_[0-9.]*$/ versioned/' |
        sort >"$scratch/exported"
    sed 's/$/ versioned/' "$scratch/declared" | sort >"$scratch/expected"
    check "lib$1 exports all that $1.h declares" only_in expected exported
    check "lib$1 exports nothing else" only_in exported expected
}

# shellcheck disable=SC2086 # a list of files
(cd "$srcdir" && tools/man-names $MAN_PAGES) | grep '\.3$' | cut -d ' ' -f 1 |
    sort >"$scratch/documented"
check "no name has two pages" uniq -d "$scratch/documented"

for header in $PUBLIC_HEADERS; do
    name=$(basename "$header" .h)
    "$srcdir/tools/public-functions" "$srcdir/$header" >"$scratch/declared"
    check "$name.h declares functions" test -s "$scratch/declared"
    check "every function in $name.h has a page" only_in declared documented
    check_exports "$name"
done

# Pages may name types and macros too, and those of a library that this build leaves out.
for header in "$srcdir"/lib/*.h; do
    $CC -E -dD -I"$srcdir/lib" "$header"
done | tr -cs 'A-Za-z0-9_' '\n' | sort -u >"$scratch/words"
check "every name in the manual is in a header" only_in documented words

states='(LIFE|TRANSPORT|INPUT|OUTPUT|HOLD)_[A-Z]+'
sed -En "s/^    ($states)[ ,].*/\\1/p" "$srcdir/lib/stream/state.h" >"$scratch/states"
sed -En "s/^\\|([A-Za-z ]*\\|)? .($states). \\|.*/\\2/p" "$srcdir/docs/architecture.md" >"$scratch/table"
check "the stream has states" test -s "$scratch/states"
check "the architecture lists them, in order" diff "$scratch/states" "$scratch/table"
finish
