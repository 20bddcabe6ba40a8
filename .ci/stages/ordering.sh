# Generated scenarios run their callbacks in the same order on rota as on Node.
# Packages: nodejs

enter_default_build
make -s check-ordering | tee ordering.out
awk '/^[0-9]+ passed, / { print "count", $1, $3, 0 }' ordering.out >>"$CI_RESULTS"
