# Nothing in the recorded ABI has changed or gone. `make update-abi` records what was added.
# Packages: abigail-tools

[[ $(uname -m) == x86_64 ]] || skip_stage "the baseline is for x86-64"
compgen -G 'lib/*.abi' || skip_stage "no baseline is recorded; run make update-abi"

enter_default_build
for baseline in "$top"/lib/*.abi; do
    library=$(basename "$baseline" .abi)
    "$top/tools/dump-abi" "lib/.libs/$library.so" >"$library.abi"
    abidiff --no-added-syms --suppressions "$top/tools/private.abignore" "$baseline" "$library.abi"
    say "count 1 0 0"
done
