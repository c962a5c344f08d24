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

// loadState returns the saved state of dir, with a password if it had none and
// other ports if its own are taken. The result is on disk when it returns.
func loadState(ctx context.Context, dir, password string) (state, error) {
	var st state
	path := filepath.Join(dir, "state.json")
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
	if st.Port, err = freePort(ctx, st.Port, st.SidePort); err != nil {
		return st, err
	}
	if st.SidePort, err = freePort(ctx, st.SidePort, st.Port); err != nil {
		return st, err
	}
	encoded, err := json.Marshal(st)
	if err != nil {
		return st, err
	}
	return st, writeFile(path, encoded)
}

// freePort returns preferred if it is free, or else any free port but avoid.
func freePort(ctx context.Context, preferred, avoid int) (int, error) {
	var err error
	port := preferred
	for range portTries {
		if port != 0 && port != avoid {
			if err = checkPort(ctx, port); err == nil {
				return port, nil
			}
		}
		port = firstPort + mathrand.IntN(portCount)
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

func checkPort(ctx context.Context, port int) error {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback(port))
	if err != nil {
		return err
	}
	return l.Close()
}

func loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}
