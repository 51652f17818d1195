//go:build linux

package node

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func namespaceOf(pid int) string { return fmt.Sprintf("/proc/%d/ns/net", pid) }

// inNetwork calls open on a thread in the cluster's network namespace, where a socket then stays.
func inNetwork[T any](n *Node, open func() (T, error)) (socket T, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // never unlocked, so that the thread ends with the goroutine
		err = unix.Setns(int(n.network.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			socket, err = open()
		}
	}()
	<-done
	return socket, err
}

func (n *Node) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if address == Registry {
		address = registryAddress
	}
	return inNetwork(n, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, address) })
}

// Client reaches the IP addresses of pods and Services, on a new connection for each request.
func (n *Node) Client() *http.Client {
	return &http.Client{
		Timeout:   30 * time.Second,
		Transport: &http.Transport{DialContext: n.dial, DisableKeepAlives: true},
	}
}

// Forward returns an address on the test's loopback that leads to an IP:PORT in the cluster.
func (n *Node) Forward(t testing.TB, address string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	relay(t, listener, func() (net.Conn, error) { return n.dial(context.Background(), "tcp", address) })
	return listener.Addr().String()
}

// Expose makes a port of the node lead to a server on the test's loopback, and returns IP:PORT.
func (n *Node) Expose(t testing.TB, port int, address string) string {
	t.Helper()
	listener := n.listen(t, fmt.Sprintf("%s:%d", IP, port))
	relay(t, listener, func() (net.Conn, error) { return net.Dial("tcp", address) })
	return listener.Addr().String()
}

func (n *Node) listen(t testing.TB, address string) net.Listener {
	t.Helper()
	listener, err := inNetwork(n, func() (net.Listener, error) { return net.Listen("tcp", address) })
	check(t, err)
	return listener
}

func relay(t testing.TB, listener net.Listener, dial func() (net.Conn, error)) {
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				server, err := dial()
				if err != nil {
					return
				}
				go func() {
					defer server.Close()
					_, _ = io.Copy(server, client)
				}()
				_, _ = io.Copy(client, server)
			}()
		}
	}()
}
