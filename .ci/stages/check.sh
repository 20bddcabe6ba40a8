# The README's test command, with gcc's warnings as errors and the benchmarks' rivals.
# Packages: libuv1-dev libev-dev libevent-dev gdb golang-go cargo librust-tokio-dev

BUILD_DIR=$work/default ./bootstrap check "${default_options[@]}"
