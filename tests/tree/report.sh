# shellcheck shell=sh
# What the checks of the source tree share. Make runs them in the build directory, with $srcdir set.

: "${srcdir:?run this with make check}"
export LC_ALL=C
passed=0 failed=0 skipped=0
scratch=$(mktemp -d "${TMPDIR:-/tmp}/rota.XXXXXX") || exit 1
trap 'rm -rf "$scratch"' EXIT

# check NAME COMMAND...: passes if the command succeeds and prints nothing.
check() {
    check_name=$1
    shift
    if ("$@") >"$scratch/complaints" 2>&1 && [ ! -s "$scratch/complaints" ]; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        echo "FAIL: $check_name"
        sed 's/^/    /' "$scratch/complaints"
    fi
}

skip() {
    skipped=$((skipped + 1))
    echo "SKIP: $1"
}

# A script's last command, which gives Automake its result.
finish() {
    echo "$passed passed, $failed failed, $skipped skipped"
    [ $failed -eq 0 ] || return 1
    [ $passed -gt 0 ] || return 77
}
