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
finish
