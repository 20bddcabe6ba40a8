#!/bin/sh
# Every man page is clean mdoc.
. "${srcdir:-.}/tests/tree/report.sh"

if command -v mandoc >/dev/null; then
    for page in $MAN_PAGES; do
        check "$page" mandoc -T lint -W warning "$srcdir/$page"
    done
else
    skip "mandoc is not installed"
fi

# groff is what most readers' man runs, and it breaks on tables that mandoc accepts.
groff_warnings() {
    groff -k -mandoc -Tutf8 -z "$1" 2>&1
}

if groff -mandoc -Tutf8 -z </dev/null >/dev/null 2>&1; then
    for page in $MAN_PAGES; do
        check "$page in groff" groff_warnings "$srcdir/$page"
    done
else
    skip "groff is not installed"
fi
finish
