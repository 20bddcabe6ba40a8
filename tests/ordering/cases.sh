#!/bin/sh
# Holds the scenario runner to the logs that Node printed for the fixed cases, on every backend.
. "${srcdir:-.}/tests/tree/report.sh"

same_log() {
    ROTA_BACKEND=$1 tests/scenario "--drain=$2" "$3" >"$scratch/log" && diff "$4" "$scratch/log"
}

for backend in ${ROTA_BACKEND:-io_uring epoll kqueue}; do
    reason=$(ROTA_BACKEND=$backend tests/scenario /dev/null 2>&1)
    if [ $? -eq 77 ]; then
        skip "$backend: $reason"
        continue
    fi
    for file in "$srcdir"/tests/ordering/cases/*.scn; do
        name=${file%.scn}
        check "$backend: ${name##*/}" same_log "$backend" callback "$file" "$name.out"
        if [ -f "$name.phase.out" ]; then
            check "$backend: ${name##*/}, draining per phase" \
                same_log "$backend" phase "$file" "$name.phase.out"
        fi
    done
done
finish
