#!/bin/sh
# Runs each fuzz target on its samples, without libFuzzer.

unset ROTA_BACKEND # the calls target has a backend of its own
passed=0
failed=0
for target in $FUZZ_TARGETS; do
    if "$target" "${srcdir:-.}/tests/fuzz/samples/${target##*/}"/*; then
        passed=$((passed + 1))
    else
        echo "FAIL: $target"
        failed=$((failed + 1))
    fi
done
echo "$passed passed, $failed failed, 0 skipped"
[ "$failed" -eq 0 ] && [ "$passed" -gt 0 ]
