#!/bin/bash
# rota-bench between two hosts: network namespaces that are made here, joined only to each other.
# This script's own is the client's. Both end with their last process.
if [ "${1-}" != inside ] && [ -x "$(command -v ip)" ] && [ -x "$(command -v nsenter)" ] &&
    unshare --net --mount true 2>/dev/null; then
    exec unshare --net --mount "$0" inside
fi
# shellcheck source=tests/servers.sh
. "${srcdir:?run this with make check}/tests/servers.sh"

give_up() {
    skip "$1"
    finish
    exit
}

needs ip unshare nsenter || { finish; exit; }
[ "${1-}" = inside ] || give_up "making network namespaces needs CAP_SYS_ADMIN"

unshare --net sh -c 'echo ready; exec sleep 1800' >"$scratch/holder" &
holder=$!
servers+=("$holder")
wait_for ready "$scratch/holder" || exit 1
on_server=(nsenter --net --target "$holder")

ip link add near type veth peer name far netns "$holder" || give_up "this kernel has no veth"
ip address add 192.0.2.2/24 dev near
ip link set near up
"${on_server[@]}" ip address add 192.0.2.1/24 dev far
"${on_server[@]}" ip link set far up

# Names come from a file, on both hosts.
echo '192.0.2.1 server.test' >"$scratch/hosts"
echo 'hosts: files' >"$scratch/nsswitch.conf"
for file in hosts nsswitch.conf; do
    [ ! -f /etc/$file ] || mount --bind "$scratch/$file" /etc/$file || exit 1
done

briefly=(--rounds 1 --duration 2ms --only rota)

# across WHERE ADDRESS ARGUMENT...: one run against a server at WHERE, which must then stop.
across() {
    : >"$scratch/server"
    "${on_server[@]}" bench/rota-bench serve "$1" --timeout 120 >"$scratch/server" 2>&1 &
    local server=$!
    wait_for . "$scratch/server"
    if ! bench/rota-bench --remote "$2" "${briefly[@]}" "${@:3}" >"$scratch/tables" 2>&1; then
        cat "$scratch/tables"
        kill "$server" 2>/dev/null
    fi
    wait "$server" || cat "$scratch/server"
    ! grep 'skipped:' "$scratch/tables"
}

has() { grep -q -- "$1" "$scratch/$2" || echo "no '$1' in $2"; }

every_workload() {
    across 192.0.2.1:7000 192.0.2.1:7000 "$@" --connections 3 --depth 2 --idle 40 \
        --json "$scratch/run.json" --html "$scratch/run.html" || return
    for workload; do
        has "^$workload:" tables
    done
    [ "$(grep -c '"kind": "rota"' "$scratch/run.json")" = "$(grep -c '"cpu_ns": {' "$scratch/run.json")" ] ||
        echo "a result lacks the server's CPU"
    has 'Running workloads for 192.0.2.2:' server
    for report in tables run.html; do
        has 'Server: Linux' $report
        has 'Client: Linux' $report
    done
}

fails_with() {
    local text=$1
    shift
    bench/rota-bench "$@" >"$scratch/error" 2>&1
    [ $? -eq 2 ] || echo "the exit status is not 2"
    has "$text" error
}

workloads=(echo mixed pipeline await bulk fanout churn idle latency load bursts neighbours
    beside-bulk accepts watchers udp)
! needs_tls || workloads+=(tls handshakes)
check "every network workload crosses" every_workload "${workloads[@]}"
check "a name stands for an address" across server.test:7000 server.test:7000 echo
check "a server can listen on every address" across 0.0.0.0:7000 192.0.2.1:7000 echo udp --depth 2
check "a datagram can be larger than a packet" across 192.0.2.1:7000 192.0.2.1:7000 udp --size 4k --depth 2

if ip address add 2001:db8::2/64 dev near nodad 2>/dev/null; then
    "${on_server[@]}" ip address add 2001:db8::1/64 dev far nodad
    check "IPv6 crosses" across '[2001:db8::1]:7000' '[2001:db8::1]:7000' echo udp --depth 2
    ip address add fe80::2/64 dev near nodad
    "${on_server[@]}" ip address add fe80::1/64 dev far nodad
    check "each host names its own end of a link" \
        across '[fe80::1%far]:7000' '[fe80::1%near]:7000' echo udp --depth 2
else
    skip "this kernel has no IPv6"
fi

check "a closed port is an error" fails_with 'cannot reach.*refused' --remote 192.0.2.1:7001
check "an unknown name is an error" fails_with 'cannot reach.*nobody.test' --remote nobody.test:7000
check "another host's address cannot be served" \
    fails_with 'cannot serve at 192.0.2.1:7000' serve 192.0.2.1:7000 --timeout 1ms
finish
