#!/bin/sh
# HAProxy's side of the jobs in ../common/job.h.
set -eu
PATH=$PATH:/usr/sbin:/usr/local/sbin

if ! command -v haproxy >/dev/null; then
    echo 'haproxy is not installed'
    exit 1
fi
if [ "$1" = describe ]; then
    haproxy -v | sed -n '1s/.* version \([0-9.]*\).*/HAProxy \1/p'
    echo proxy spliced
    exit
fi
job=$1 endpoint=$2 connections=$5 upstream=$9

splice=
[ "$job" = proxy ] || splice='option splice-request
    option splice-response'

# HAProxy does not say when it listens, and the process that is measured must be its own.
(
    listening=$(printf ':%04X 00000000:0000 0A' "${endpoint##*:}")
    until grep -q "$listening" /proc/net/tcp; do
        kill -0 $$ 2>/dev/null || exit
        sleep 0.01
    done
    echo ready
) &

# Its buffers and pipes are as large as the other peers'. The defaults suit small messages only.
exec haproxy -db -f /dev/stdin <<END
global
    nbthread 1
    maxconn $((connections + 16))
    maxpipes $((2 * connections))
    tune.bufsize 262144
    tune.pipesize 1048576
listen proxy
    mode tcp
    $splice
    timeout connect 30s
    timeout client 1h
    timeout server 1h
    bind $endpoint
    server upstream 127.0.0.1:$upstream
END
