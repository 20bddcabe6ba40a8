#!/bin/sh
# A set-id program takes neither its backend nor a trace file from the environment.
. "${srcdir:-.}/tests/tree/report.sh"

# To the C library, a program is set-id if it starts with an effective group that is not its own.
[ "$(id -g)" = 65534 ] && other_group=65533 || other_group=65534
set_id() { setpriv --egid "$other_group" --keep-groups "$@"; }
plainly() { "$@"; }

: >"$scratch/empty.scn"
runs() { "$1" tests/scenario "$scratch/empty.scn" >/dev/null 2>&1; }
heeds_backend() { (export ROTA_BACKEND=nonsense && ! runs "$1"); }
heeds_trace() { (export ROTA_TRACE="$scratch/$1" && runs "$1" && [ -f "$ROTA_TRACE" ]); }
ignores() { runs set_id && ! "$1" set_id; }

if set_id true 2>/dev/null; then
    for variable in backend trace; do
        check "an ordinary program heeds its $variable" "heeds_$variable" plainly
        check "a set-id program ignores its $variable" ignores "heeds_$variable"
    done
else
    skip "only root can start a set-id program here, with setpriv"
fi
finish
