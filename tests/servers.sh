# shellcheck shell=bash
# What the scripts that run the example servers share.
# shellcheck source=tests/tree/report.sh
. "${srcdir:?run this with make check}/tests/tree/report.sh"
export no_proxy='*'
servers=()
started=0
trap 'kill "${servers[@]}" 2>/dev/null; rm -rf "$scratch"' EXIT

# wait_for PATTERN FILE [COUNT]: until that many lines of the file match, or for about a minute.
wait_for() {
    for _ in {1..6000}; do
        [ "$(grep -a -c -- "$1" "$2" 2>/dev/null)" -ge "${3:-1}" ] 2>/dev/null && return
        sleep 0.01
    done
    return 1
}

# start EXAMPLE ARGUMENT...: runs it on a free port. Sets $port and $pid, and the files $output and
# $errors. Any other server can be named by its absolute path.
start() {
    local example=$1
    [[ $example == /* ]] || example=examples/$example
    shift
    output=$scratch/$((++started)).output errors=$scratch/$started.errors
    for _ in 1 2 3 4 5 6 7 8; do
        port=$((10000 + RANDOM % 20000))
        "$example" "$port" "$@" >>"$output" 2>"$errors" &
        pid=$!
        while [ ! -s "$output" ] && kill -0 "$pid" 2>/dev/null; do sleep 0.01; done
        grep -q '^ready$' "$output" && servers+=("$pid") && return
        grep -q 'in use' "$errors" || break
    done
    cat "$errors"
    exit 1
}

stop_servers() {
    [ ${#servers[@]} -eq 0 ] || check "the servers are still running" kill "${servers[@]}"
    wait
    check "the servers reported nothing" cat "$scratch"/*.errors
    servers=()
}

# on_each_backend FUNCTION: with ROTA_BACKEND set to each that works here.
on_each_backend() {
    local backend
    for backend in ${ROTA_BACKEND:-io_uring epoll kqueue}; do
        export ROTA_BACKEND=$backend
        case $(examples/echo no-port 2>&1) in
        *'Not an address'*) "$1"; stop_servers ;;
        *'No backend'*) ;;
        'echo: 127.0.0.1:no-port: '*) skip "$backend does not work here" ;;
        *) check "echo explains a bad port on $backend" false ;;
        esac
    done
}

# needs PROGRAM...: skips, saying why, unless they are all there.
needs() {
    for program; do
        command -v "$program" >/dev/null || { skip "there is no $program"; return 1; }
    done
}

needs_tls() {
    [ -f lib/librota-tls.la ] || { skip "built without OpenSSL"; return 1; }
    needs openssl
}

# make_certificate NAME [KEY_TYPE]: makes NAME.cert, which is its own issuer, and NAME.key.
make_certificate() {
    local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256)
    [ $# -eq 1 ] || key=(-newkey "$2")
    openssl req -x509 "${key[@]}" -nodes -days 1 -subj "/CN=$1" -addext subjectAltName=IP:127.0.0.1 \
        -out "$scratch/$1.cert" -keyout "$scratch/$1.key" 2>/dev/null
}

# prints EXPECTED COMMAND...
prints() {
    local expected=$1 actual
    shift
    actual=$("$@" 2>&1)
    [ "$actual" = "$expected" ] || printf 'expected: %s\nactual: %s\n' "$expected" "$actual"
}

# eventually EXPECTED COMMAND...: as `prints`, but tries again for up to a minute.
eventually() {
    local limit=$((SECONDS + 60))
    while [ -n "$(prints "$@")" ]; do
        ((SECONDS < limit)) || { prints "$@"; return; }
        sleep 0.02
    done
}

port_is_closed() { (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null || echo yes; }
get() { curl -sS --max-time 60 "$@"; }

# gives FILE COMMAND...
gives() {
    local file=$1
    shift
    "$@" | cmp - "$file"
}

# raw TEXT...: sends each with a pause between, and prints all until the server closes.
raw() {
    exec 3<>"/dev/tcp/127.0.0.1/$port"
    for text; do
        printf '%b' "$text" >&3
        sleep 0.02
    done
    timeout 60 cat <&3 | tr -d '\r'
}

# A crash is not a report.
fails() {
    "$@" 2>"$scratch/report"
    [ $? -eq 1 ] && [ -s "$scratch/report" ]
}

# Sets $status.
await_server() {
    wait "$pid"
    status=$?
    unset 'servers[${#servers[@]}-1]'
}

# peak_under MIB: of the latest server's memory, where that is known and no sanitizer adds to it.
peak_under() {
    grep -qs -e __asan_init -e __tsan_init examples/echo && return
    [ -r "/proc/$pid/status" ] || return 0
    awk -v limit="$1" '/^VmHWM/ && $2 > limit * 1024 { print "its peak was", $2, "KiB" }' "/proc/$pid/status"
}

connect() { exec {client}<>"/dev/tcp/127.0.0.1/$port"; }
zeros() { head -c $(($1 << 20)) /dev/zero; }
# word MIB
word() { printf '$%d\r\n' $(($1 << 20)) && zeros "$1" && printf '\r\n'; }

reply() {
    local line
    read -r -t 60 line <&"$client" && echo "${line%$'\r'}"
}

# unread_flood TEXT: sends up to 200 MiB of such lines for half a second, and reads nothing.
unread_flood() {
    connect
    yes "$1" | timeout 0.5 head -c $((200 << 20)) >&"$client"
    peak_under 40
} 2>/dev/null

cli() { timeout 60 redis-cli -h 127.0.0.1 -p "$port" "$@"; }
converse() { printf '%s\n' "$@" | cli --raw | xargs; }

# ends_cleanly NAME: waits for the latest server, which has been told to end.
ends_cleanly() {
    await_server
    check "$1 exits 0 after SIGTERM" test "$status" -eq 0
}
