package devstack

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"
)

// launchSpec says how to run a store and how to end it.
type launchSpec struct {
	cmd *exec.Cmd
	// stopSignal asks for a clean shutdown.
	stopSignal syscall.Signal
	// orphanSignal ends the store at once when its parent dies.
	orphanSignal syscall.Signal
	// console runs the store under a pseudo-terminal.
	console bool
}

// process is one run of a store.
type process struct {
	launchSpec
	terminal *os.File
	exited   chan struct{} // closed once it is reaped and its log is complete
	asked    atomic.Bool   // its exit was asked for
}

// spawn starts a store's process in a session of its own, so that Ctrl-C reaches
// only the parent, which can then stop things in order.
func (s *store) spawn(ctx context.Context, spec launchSpec) (*process, error) {
	runLock, err := s.lockRun(ctx)
	if err != nil {
		return nil, err
	}
	defer runLock.Close()
	// Keep the last run's log, which explains a crash. The first run has none.
	_ = os.Rename(s.logPath(), s.logPath()+".1")
	log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}

	p := &process{launchSpec: spec, exited: make(chan struct{})}
	p.cmd.ExtraFiles = append(p.cmd.ExtraFiles, runLock)
	started := make(chan error)
	go func() {
		defer close(p.exited)
		defer log.Close()
		err := runTied(p.cmd, p.orphanSignal, func() (err error) {
			if !p.console {
				p.cmd.Stdout, p.cmd.Stderr = log, log
				return p.cmd.Start()
			}
			p.terminal, err = pty.StartWithSize(p.cmd, &pty.Winsize{Rows: 50, Cols: 200})
			return err
		}, func() {
			close(started)
			if p.terminal != nil {
				// The copy ends, with EIO on Linux, when the process does.
				_, _ = io.Copy(log, p.terminal)
			}
		})
		if p.cmd.Process == nil {
			started <- err
		}
		if p.terminal != nil {
			_ = p.terminal.Close()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// runTied starts cmd with start, calls running, and waits for cmd to end. If
// this process dies first, cmd gets orphanSignal.
func runTied(cmd *exec.Cmd, orphanSignal syscall.Signal, start func() error, running func()) error {
	// Linux sends the signal when the thread that forked ends, so that thread is
	// kept from any goroutine that might end it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	release, err := startTied(cmd, orphanSignal, start)
	if err != nil {
		return err
	}
	defer release()
	running()
	return cmd.Wait()
}

// runTool runs a short-lived command made by exec.CommandContext. A failure's
// error carries the end of the output.
func runTool(cmd *exec.Cmd) (string, error) {
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second
	if err := runTied(cmd, syscall.SIGKILL, cmd.Start, func() {}); err != nil {
		return "", fmt.Errorf("%s: %w%s", filepath.Base(cmd.Path), err, tail([]byte(out.String())))
	}
	return out.String(), nil
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// askToStop can fail only if the process has gone, which is what it asks for.
func (p *process) askToStop() {
	_ = p.cmd.Process.Signal(syscall.SIGCONT)
	_ = p.cmd.Process.Signal(p.stopSignal)
}

func (p *process) kill() {
	p.asked.Store(true)
	// PostgreSQL's children each lead a session, so no group signal reaches them.
	// Freezing the parent keeps it from forking or reaping while they are listed.
	if p.cmd.Process.Signal(syscall.SIGSTOP) == nil {
		for _, child := range childrenOf(p.cmd.Process.Pid) {
			_ = syscall.Kill(child, syscall.SIGKILL)
		}
		_ = p.cmd.Process.Kill()
	}
	<-p.exited
}
