#!/bin/sh
# Every C example in the manual, the README and docs/ compiles on its own. A guide may spread
# one program over several blocks, each after a roff comment that reads "program".
. "${srcdir:-.}/tests/tree/report.sh"

# Writes each example to DOCUMENT:LINE.c or DOCUMENT:program.c, with roff's escapes undone.
extract() {
    awk -v directory="$scratch" '
        function begin(    parts, count) {
            count = split(FILENAME, parts, "/")
            file = directory "/" parts[count] ":" (FNR == piece ? "program" : FNR) ".c"
            printf "#line %d \"%s\"\n", FNR + 1, FILENAME >>file
        }
        function unescape(text,    parts, count, i, result) {
            gsub(/\\&/, "", text)
            gsub(/\\-/, "-", text)
            gsub(/\\\(aq/, "\047", text)
            gsub(/\\\(dq/, "\"", text)
            if (text ~ /\\[^e]/)
                return "#error roff eats this backslash; write it as backslash e"
            count = split(text, parts, /\\e/)
            result = parts[1]
            for (i = 2; i <= count; i++)
                result = result "\\" parts[i]
            return result
        }
        FNR == 1 { markdown = FILENAME ~ /\.md$/; section = "" }
        file && (markdown ? /^ *```/ : /^\.Ed/) { close(file); file = ""; next }
        file { print (markdown ? $0 : unescape($0)) >>file; next }
        $1 == ".Sh" { section = $2 }
        /^\.\\" program$/ { piece = FNR + 1 }
        markdown ? /^ *```c$/ : (section == "EXAMPLES" || FNR == piece) && /^\.Bd .*-literal/ { begin() }
    ' "$1"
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
