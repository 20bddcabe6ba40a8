# shellcheck shell=bash
# A PostgreSQL and a Redis of a script's own, in $scratch. PostgreSQL has only a Unix socket, and
# Redis a port on loopback. The script calls end_databases before it exits.

# Debian keeps PostgreSQL's server out of the path.
for directory in /usr/lib/postgresql/*/bin; do PATH=$PATH:$directory; done
# shellcheck disable=SC2034 # for those who source this
database_programs=(initdb postgres psql redis-server redis-cli)
databases=${scratch:?}/databases
postgres_pid='' redis_pid='' redis_port=''
# PostgreSQL refuses to run as root.
as_owner=(env)
((EUID)) || as_owner=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)

unset "${!PG@}"
conninfo="host=$databases user=notes dbname=postgres"
sql() { psql -XAtq -v ON_ERROR_STOP=1 -d "$conninfo" -c "$1"; }
redis() { redis-cli -h 127.0.0.1 -p "$redis_port" "$@"; }

# launch_database NAME COMMAND...: sets $launched, and fails if the command ends before it is ready.
launch_database() {
    local log=$scratch/$1.log
    : >"$log"
    # A client's socket that the script has open must not be kept open by the database.
    (cd "$databases" && exec "${as_owner[@]}" "${@:2}") >>"$log" 2>&1 3>&- 4>&- &
    launched=$!
    disown
    until grep -qi 'ready to accept connections' "$log"; do
        kill -0 "$launched" 2>/dev/null || return
        sleep 0.02
    done
}

# end_database SIGNAL PID
end_database() {
    kill -s "$1" "$2" 2>/dev/null || return 0
    while kill -CONT "$2" 2>/dev/null; do sleep 0.02; done
}

launch_postgres() {
    launch_database postgres postgres -D data -k "$databases" -h '' -F -c shared_buffers=16MB \
        -c autovacuum=off -c jit=off || { cat "$scratch/postgres.log"; exit 1; }
    postgres_pid=$launched
}

# end_postgres [SIGNAL]: QUIT is as abrupt as a crash.
end_postgres() {
    end_database "${1:-INT}" "$postgres_pid"
    postgres_pid=
}

# The first start chooses the port.
launch_redis() {
    local choice
    for _ in 1 2 3 4 5 6 7 8; do
        choice=${redis_port:-$((10000 + RANDOM % 20000))}
        launch_database redis redis-server --bind 127.0.0.1 --port "$choice" --save '' || continue
        redis_pid=$launched redis_port=$choice
        return
    done
    cat "$scratch/redis.log"
    exit 1
}

end_redis() {
    end_database TERM "$redis_pid"
    redis_pid=
}

# create_databases SCHEMA_FILE
create_databases() {
    mkdir -m 700 "$databases"
    ((EUID)) || { chown nobody "$databases" && chmod o+x "$scratch"; }
    (cd "$databases" && "${as_owner[@]}" initdb -D data -U notes -A trust -E UTF8 --no-locale \
        --no-sync) >/dev/null || exit 1
    launch_postgres
    launch_redis
    sql "$(cat "$1")" || exit 1
}

end_databases() {
    end_redis
    end_postgres QUIT
}
