# Installs from the tarball and from a clone, and uses the result as a program would.
# Packages: cmake man-db

# serves PROGRAM: the echo server starts and returns a line. A port that is taken fails the start.
serves() {
    local port ready reply server
    for _ in 1 2 3 4 5; do
        port=$((20000 + RANDOM % 10000))
        exec 3< <(exec timeout 20 "$1" $port)
        server=$!
        read -r -t 10 ready <&3 || continue
        [[ $ready == ready ]]
        exec 4<>"/dev/tcp/127.0.0.1/$port"
        echo hello >&4
        read -r -t 10 reply <&4
        exec 4>&-
        kill $server
        [[ $reply == hello ]]
        say "count 1 0 0"
        return
    done
    return 1
}

# link_with_pkg_config PROGRAM SOURCE MODULE [static]
link_with_pkg_config() {
    # shellcheck disable=SC2046 # a list of flags
    gcc ${4:+-static} -o "$1" "$2" $(pkg-config ${4:+--static} --cflags --libs "$3")
}

use_with_cmake() {
    mkdir cmake
    cat >cmake/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.10)
project(user C)
find_package(rota 0.1 REQUIRED COMPONENTS tls)
add_executable(echo $source_dir/examples/echo.c)
target_link_libraries(echo rota::rota)
add_executable(tls ../tls.c)
target_link_libraries(tls rota::tls)
END
    cmake -S cmake -B cmake/build -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
    grep -e '-fstack-clash-protection.*echo\.c' cmake/build/compile_commands.json
    cmake --build cmake/build
    serves cmake/build/echo
    cmake/build/tls
    rm -r cmake
}

# A program that needs every function of librota-tls, and so all that the library itself needs.
write_tls_user() {
    echo '#include <rota-tls.h>'
    echo 'void *volatile function;'
    echo 'int main(void) {'
    "$top/tools/public-functions" "$prefix/include/rota-tls.h" | sed 's/.*/function = (void *)&;/'
    echo 'return 0; }'
}

# A program that has AddressSanitizer, which the installed library lacks.
spawn_under_sanitizer() {
    cat >spawn.c <<'END'
#include <rota.h>
static int run(rota_loop *loop, void *argv)
{
    return (int)rota_await(rota_process_spawn_async(loop, argv, NULL, NULL), NULL);
}
int main(void)
{
    return rota_main(NULL, run, (const char *[]){"true", NULL});
}
END
    # shellcheck disable=SC2046 # a list of flags
    gcc -fsanitize=address -o user spawn.c $(pkg-config --cflags --libs rota)
    ./user
}

# Both sources take a turn at one path, so that the second is compiled from the cache.
install_and_use() {
    rm -rf "$prefix" "${work:?}/install/build"
    configure_in install/build --prefix="$prefix" "${lean[@]}" 'CC=ccache gcc' CFLAGS=-O0
    build install

    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
    readelf -d "$prefix/lib/librota.so" | grep 'SONAME.*\[librota\.so\.0\]'
    "$prefix/bin/rota-bench" --help
    man -M "$prefix/share/man" -w rota_loop_free
    pkg-config --cflags rota | grep -e -fstack-clash-protection

    write_tls_user >tls.c
    for linking in '' static; do
        link_with_pkg_config user "$source_dir/examples/echo.c" rota $linking
        serves ./user
        link_with_pkg_config user tls.c rota-tls $linking
        ./user
    done
    spawn_under_sanitizer
    use_with_cmake
    rm "$prefix"/lib/*.so*
    use_with_cmake

    build uninstall
    find "$prefix" ! -type d | { ! grep .; }
    unset PKG_CONFIG_PATH LD_LIBRARY_PATH
}

prefix=$work/install/prefix
unpack_tarball install
rm -rf source
mv "$source_dir" source
source_dir=$PWD/source
# The tarball needs no autotools.
AUTOCONF=false AUTOMAKE=false ACLOCAL=false AUTOHEADER=false install_and_use

rm -rf "$source_dir"
git clone -q "file://$top" "$source_dir"
in_background autoreconf -i "$source_dir"
install_and_use
