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
# $errors.
start() {
    local example=$1
    shift
    output=$scratch/$((++started)).output errors=$scratch/$started.errors
    for _ in 1 2 3 4 5 6 7 8; do
        port=$((10000 + RANDOM % 20000))
        "examples/$example" "$port" "$@" >>"$output" 2>"$errors" &
        pid=$!
        while [ ! -s "$output" ] && kill -0 "$pid" 2>/dev/null; do sleep 0.01; done
        grep -q '^ready$' "$output" && servers+=("$pid") && return
        grep -q 'in use' "$errors" || break
    done
    cat "$errors"
    exit 1
}

stop_servers() {
    check "the servers reported nothing" cat "$scratch"/*.errors
    check "the servers are still running" kill "${servers[@]}"
    wait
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

get() { curl -sS --max-time 60 "$@"; }
