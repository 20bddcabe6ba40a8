#!/bin/sh
# Holds the scenario runner to Node on random scenarios, on every backend.
#
#   generated.sh RUNNER FIRST_SEED COUNT
compared=0
for backend in ${ROTA_BACKEND:-io_uring epoll kqueue}; do
    export ROTA_BACKEND="$backend"
    reason=$("$1" /dev/null 2>&1)
    if [ $? -eq 77 ]; then
        echo "SKIP: $backend: $reason"
        continue
    fi
    echo "$backend, $3 seeds from $2:"
    "$(dirname "$0")/compare" "$@" || exit
    compared=$((compared + 1))
done
[ $compared -gt 0 ]
