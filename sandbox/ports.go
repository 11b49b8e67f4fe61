package sandbox

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
)

const loopback = "127.0.0.1"

// A port that is handed to another process lies idle until that process listens. These are below the range from which
// the kernel picks, so it cannot give one away meanwhile.
const firstPort, portCount = 20000, 10000

var lastPort atomic.Int32

func init() { lastPort.Store(rand.Int32N(portCount)) }

func listen() (net.Listener, error) { return net.Listen("tcp", net.JoinHostPort(loopback, "0")) }

// FreePort returns a loopback port that nothing listens on, and a different one each time.
func FreePort() (port string, err error) {
	for range portCount {
		port = strconv.Itoa(firstPort + int(lastPort.Add(1))%portCount)
		var listener net.Listener
		if listener, err = net.Listen("tcp", net.JoinHostPort(loopback, port)); err == nil {
			return port, listener.Close()
		}
	}
	return "", fmt.Errorf("no port from %d to %d is free: %w", firstPort, firstPort+portCount-1, err)
}
