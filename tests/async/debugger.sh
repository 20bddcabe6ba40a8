#!/bin/sh
# gdb's backtrace inside an async function ends at the start of its stack, with no unknown frame.
# For a cross build, EMULATOR names qemu-user and GDB a debugger for that processor.
. "${srcdir:-.}/tests/tree/report.sh"

program=tests/async/debuggee
: "${GDB:=gdb}"

debug() {
    DEBUGINFOD_URLS='' "$GDB" -nx -batch -ex 'set width 0' -ex 'break stop_here' "$@" \
        -ex backtrace -ex continue -ex backtrace -ex kill $program >"$scratch/output" 2>&1
}

debug_emulated() {
    timeout 60 "$EMULATOR" -g "$scratch/socket" $program 2>/dev/null &
    while [ ! -S "$scratch/socket" ] && kill -0 $! 2>/dev/null; do sleep 0.1; done
    debug -ex "set sysroot ${QEMU_LD_PREFIX:-/}" -ex "target remote $scratch/socket" -ex continue
    wait
}

backtraces_are_clean() {
    awk '
        /^#0 / && frame && frame !~ /async_stack_start/ { bad = 1 }
        /^#[0-9]/ { frame = $0 }
        /^#[0-9].*debugged_function/ { traces++ }
        /^#[0-9].*\?\?|Backtrace stopped/ { bad = 1 }
        END { exit bad || traces != 2 || frame !~ /async_stack_start/ }
    ' "$scratch/output" || cat "$scratch/output"
}

if ! command -v "$GDB" >/dev/null; then
    skip "$GDB is not installed"
else
    if [ -n "${EMULATOR:-}" ]; then debug_emulated; else debug -ex run; fi
    if grep -qE 'ptrace: |Could not trace|not in executable format' "$scratch/output"; then
        skip "$GDB cannot run the program here"
    else
        check "backtraces end at the start of the stack" backtraces_are_clean
    fi
fi
finish
