#!/bin/bash
# The chat example, with clients on the shell's own sockets.
# shellcheck source=tests/tree/report.sh
. "${srcdir:?run this with make check}/tests/tree/report.sh"
trap 'kill "$pid" 2>/dev/null; rm -rf "$scratch"' EXIT

hears() {
    local line
    read -r -t 60 line <&"$1"
    [ "$line" = "$2" ] || echo "expected '$2', heard '$line'"
}

# Far more than the kernel and the server will hold for a client that does not read.
flood() { yes "$(printf '%4000s' x)" | head -n 8000 >&3; }

for _ in 1 2 3 4 5 6 7 8; do
    port=$((10000 + RANDOM % 20000))
    coproc examples/chat "$port"
    pid=$!
    read -r -t 60 <&"${COPROC[0]}" && break
done

exec 3<>"/dev/tcp/127.0.0.1/$port"
check "the first client is greeted" hears 3 "you are 0"
exec 4<>"/dev/tcp/127.0.0.1/$port"
check "the second has a name of its own" hears 4 "you are 1"
echo hello >&4
check "a line is passed on" hears 3 "1: hello"

flood
exec 5<>"/dev/tcp/127.0.0.1/$port"
check "a client that does not read loses its seat" hears 5 "you are 1"
exec 4<&- 5<&-

kill -TERM "$pid"
check "clients are told of a shutdown" hears 3 goodbye
exec 3<&-
wait "$pid"
check "the server exits 0" test $? -eq 0
finish
