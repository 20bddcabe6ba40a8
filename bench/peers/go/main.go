// Go's side of the jobs in ../../common/job.h, and of rota-micro's cases.
package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
)

func fail(why any) {
	fmt.Fprintln(os.Stderr, why)
	os.Exit(1)
}

func check(err error) {
	if err != nil {
		fail(err)
	}
}

func number(text string) int {
	value, err := strconv.Atoi(text)
	check(err)
	return value
}

func main() {
	args := os.Args[1:]
	switch {
	case len(args) == 1 && args[0] == "describe":
		fmt.Printf("Go %s\nawait work\n", strings.TrimPrefix(runtime.Version(), "go"))
	case len(args) == 4 && args[0] == "micro":
		fmt.Println(measure(args[1], number(args[2]), args[3]))
	case len(args) == 9 && args[0] == "await":
		serve(args[1], number(args[2]), parseWork(args[7]))
	default:
		fail("no such job")
	}
}
