package faults

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// A gateway is one `callfold serve` process, and its successors.
type gateway struct {
	name, log    string
	command, env []string
	// conn is nil while the process is down.
	conn atomic.Pointer[grpc.ClientConn]

	cmd    *exec.Cmd
	exited chan struct{}
}

// start returns once the gateway is ready. One that finds a store down exits, and is started again, as a supervisor would.
func (g *gateway) start(ctx context.Context) error {
	var grpcAddr, httpAddr string
	var failed error
	err := await(ctx, g.name+" to be ready; see "+g.log, func() bool {
		if !g.running() {
			grpcAddr, httpAddr, failed = g.spawn(ctx)
		}
		return failed != nil || ready(ctx, httpAddr)
	})
	if failed != nil {
		return fmt.Errorf("starting %s: %w", g.name, failed)
	} else if err != nil {
		return err
	}
	conn, err := grpc.NewClient(grpcAddr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	g.conn.Store(conn)
	return err
}

func (g *gateway) spawn(ctx context.Context) (grpcAddr, httpAddr string, err error) {
	var addrs [2]string
	for i := range addrs {
		free, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return "", "", err
		}
		addrs[i] = free.Addr().String()
		_ = free.Close() // if another program takes the port first, the gateway exits and is given a new one
	}
	log, err := os.OpenFile(g.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return "", "", err
	}
	defer log.Close()
	cmd := exec.Command(g.command[0], g.command[1:]...)
	// The user's own settings could point the gateway at their Kafka, or change what is being measured.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "CALLFOLD_") })
	cmd.Env = append(append(cmd.Env, g.env...), "CALLFOLD_GRPC="+addrs[0], "CALLFOLD_HTTP="+addrs[1], "PGAPPNAME="+g.name)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = filepath.Dir(g.log), log, log, tiedToParent()
	started, exited := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // the process is tied to the thread that starts it
		defer close(exited)
		started <- cmd.Start()
		_ = cmd.Wait() // ProcessState has the result
	}()
	if err := <-started; err != nil {
		return "", "", err
	}
	g.cmd, g.exited = cmd, exited
	return addrs[0], addrs[1], nil
}

func ready(ctx context.Context, addr string) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/readyz", nil)
	if err != nil {
		return false
	}
	req.Close = true
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return false
	}
	defer res.Body.Close()
	return res.StatusCode == http.StatusOK
}

func (g *gateway) running() bool {
	select {
	case <-g.exited:
		return false
	default:
		return g.cmd != nil
	}
}

// end sends a signal and waits for the process to exit. Requests go on reaching it until then.
func (g *gateway) end(signal syscall.Signal) {
	if g.cmd != nil {
		_ = g.cmd.Process.Signal(signal) // it fails only if the process has gone
		force := time.AfterFunc(patience, func() { _ = g.cmd.Process.Kill() })
		<-g.exited
		force.Stop()
	}
	if conn := g.conn.Swap(nil); conn != nil {
		_ = conn.Close() // its requests fail, and are sent again
	}
}

func (g *gateway) kill() { g.end(syscall.SIGKILL) }

// crashed is an error if the process has exited although no fault ended it.
func (g *gateway) crashed() error {
	if g.running() {
		return nil
	}
	return fmt.Errorf("%s ended by itself (%s); see %s", g.name, g.cmd.ProcessState, g.log)
}
