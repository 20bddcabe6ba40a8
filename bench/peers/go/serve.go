// The "await" job: a goroutine for each connection, with buffered reads and writes.

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
)

// The default of 4 KiB would split a deep pipeline over several system calls.
const bufferSize = 64 * 1024

func answerFrames(connection net.Conn, size int, work *work) {
	defer connection.Close()
	reader := bufio.NewReaderSize(connection, bufferSize)
	writer := bufio.NewWriterSize(connection, bufferSize)
	frame := make([]byte, size)
	for {
		if _, err := io.ReadFull(reader, frame); err != nil {
			return
		}
		if work != nil {
			work.do()
		}
		if _, err := writer.Write(frame); err != nil {
			return
		}
		if reader.Buffered() < size && writer.Flush() != nil {
			return
		}
	}
}

func serve(endpoint string, size int, work *work) {
	runtime.GOMAXPROCS(1)
	network, address := "tcp", endpoint
	if strings.HasPrefix(endpoint, "/") {
		network, address = "unix", endpoint
	}
	listener, err := net.Listen(network, address)
	check(err)
	fmt.Println("ready")
	for {
		// Go sets TCP_NODELAY by default.
		connection, err := listener.Accept()
		check(err)
		go answerFrames(connection, size, work)
	}
}
