package devstack

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// Ports come from below the range that the kernel gives to outgoing connections,
// so that none of those takes a store's port while it restarts.
const (
	firstPort = 12000
	portCount = 20000
	portTries = 100
)

// state is what a store keeps from one start to the next, beside its data.
type state struct {
	Password string `json:"password"`
	Port     int    `json:"port"`
	// SidePort is ClickHouse's HTTP port, or Redis's cluster bus.
	SidePort int `json:"side_port"`
}

// loadState returns the saved state, with a password if it had none and
// other ports if its own are taken. The result is on disk when it returns.
func (s *store) loadState(ctx context.Context, password string) (state, error) {
	var st state
	path := filepath.Join(s.dir, "state.json")
	saved, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(saved, &st)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return st, fmt.Errorf("read %s: %w", path, err)
	}
	if password != "" {
		st.Password = password
	}
	if st.Password == "" {
		st.Password = rand.Text()
	}
	if st.Port, err = s.claimPort(ctx, st.Port); err != nil {
		return st, err
	}
	if st.SidePort, err = s.claimPort(ctx, st.SidePort); err != nil {
		return st, err
	}
	encoded, err := json.Marshal(st)
	if err != nil {
		return st, err
	}
	return st, writeFile(path, encoded)
}

// claimPort returns preferred if it is free, or else any free port. A store takes a while to bind its port,
// and frees it when it restarts, so the UDP port of the same number is held to keep other stores off.
func (s *store) claimPort(ctx context.Context, preferred int) (int, error) {
	var err error
	for port, try := preferred, 0; try < portTries; port, try = firstPort+mathrand.IntN(portCount), try+1 {
		if port == 0 {
			continue
		}
		var claim net.PacketConn
		if claim, err = new(net.ListenConfig).ListenPacket(ctx, "udp", loopback(port)); err != nil {
			continue
		}
		if err = checkPort(port); err == nil {
			s.portClaims = append(s.portClaims, claim)
			return port, nil
		}
		claim.Close()
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

// checkPort only binds. A process that is being forked holds a copy of every socket until it execs,
// and the copy of a listening one would keep the store out.
func checkPort(port int) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(socket)
	if err = syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err == nil {
		err = syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", loopback(port), err)
	}
	return nil
}

func loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}
