package devstack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	// startTimeout allows for crash recovery of a large data set on a busy machine.
	startTimeout = 5 * time.Minute
	// stopTimeout is how long a store may take to shut down before it is killed.
	stopTimeout = 30 * time.Second
	// probeTimeout bounds one check of whether a starting store is ready.
	probeTimeout = 10 * time.Second
)

// errRefused marks a failed probe that waiting will not mend.
var errRefused = errors.New("refused")

// store is the life cycle that the three stores share.
type store struct {
	state
	name string
	dir  string
	// launch writes the store's configuration and spawns it.
	launch func(ctx context.Context) (*process, error)
	// probe succeeds once the store accepts its password and answers.
	probe func(ctx context.Context) error
	// died carries the exit of a process that nobody asked to end.
	died chan error

	mu    sync.Mutex
	owner *os.File // the claim on dir; nil once stopped
	proc  *process // nil once stopped or killed
	// portClaims is as in claimPort, and empty once stopped.
	portClaims []net.PacketConn
}

// open claims dir, settles the password and ports, and starts the store.
func (s *store) open(ctx context.Context, dir, password string) (err error) {
	s.died = make(chan error, 1)
	if s.dir, err = makeDir(dir); err != nil {
		return err
	}
	if s.owner, err = claimDir(s.dir); err != nil {
		return err
	}
	// The processes of an owner that was just killed may still hold the ports.
	if err = s.awaitExit(ctx); err == nil {
		s.state, err = s.loadState(ctx, password)
	}
	if err == nil {
		err = s.Start(ctx)
	}
	if err != nil {
		return errors.Join(err, s.Stop())
	}
	return nil
}

// Addr is the host:port that the store listens on.
func (s *store) Addr() string { return loopback(s.Port) }

// PID is the id of the store's main process, or 0 when it is not running.
func (s *store) PID() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.running() {
		return 0
	}
	return s.proc.cmd.Process.Pid
}

// Start runs a stopped, killed or crashed store again, on the same port and
// data, and returns once it answers. It does nothing to a running store.
func (s *store) Start(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.start(ctx)
}

// Stop shuts the store down cleanly and frees its folder. A repeat is harmless.
func (s *store) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.shutDown()
	for _, claim := range s.portClaims {
		err = errors.Join(err, claim.Close())
	}
	s.portClaims = nil
	if s.owner != nil {
		err = errors.Join(err, s.owner.Close())
		s.owner = nil
	}
	return err
}

// Kill ends all of the store's processes with SIGKILL, and returns once they are gone.
func (s *store) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kill()
}

func (s *store) running() bool { return s.proc != nil && !s.proc.hasExited() }

func (s *store) start(ctx context.Context) (err error) {
	if s.running() {
		return nil
	}
	if s.owner == nil {
		if s.owner, err = claimDir(s.dir); err != nil {
			return err
		}
	}
	if err := s.awaitExit(ctx); err != nil {
		return err
	}
	// Whatever holds the port must not be sent the password by the probe.
	if err := checkPort(s.Port); err != nil {
		return fmt.Errorf("start %s: %w", s.name, err)
	}
	proc, err := s.launch(ctx)
	if err != nil {
		return fmt.Errorf("start %s: %w", s.name, err)
	}
	s.proc = proc
	if err := s.awaitReady(ctx); err != nil {
		s.kill()
		return fmt.Errorf("start %s: %w%s", s.name, err, s.logTail())
	}
	go func() {
		<-proc.exited
		if proc.asked.Load() {
			return
		}
		select {
		case s.died <- fmt.Errorf("%s died (%s)%s", s.name, proc.cmd.ProcessState, s.logTail()):
		default:
		}
	}()
	return nil
}

func (s *store) awaitReady(ctx context.Context) error {
	giveUp := time.After(startTimeout)
	for {
		probeCtx, cancel := context.WithTimeout(ctx, probeTimeout)
		err := s.probe(probeCtx)
		cancel()
		if err == nil || errors.Is(err, errRefused) {
			return err
		}
		select {
		case <-s.proc.exited:
			return fmt.Errorf("it ended (%s)", s.proc.cmd.ProcessState)
		case <-ctx.Done():
			return ctx.Err()
		case <-giveUp:
			return fmt.Errorf("no answer after %s: %w", startTimeout, err)
		case <-time.After(pollInterval):
		}
	}
}

func (s *store) shutDown() error {
	defer s.kill()
	if !s.running() {
		return nil
	}
	s.proc.asked.Store(true)
	s.proc.askToStop()
	select {
	case <-s.proc.exited:
		return nil
	case <-time.After(stopTimeout):
		return fmt.Errorf("%s did not stop in %s and was killed%s", s.name, stopTimeout, s.logTail())
	}
}

func (s *store) kill() {
	if s.proc == nil {
		return
	}
	s.proc.kill()
	s.proc = nil
	// A process that outlasts this wait is reported by the next start.
	_ = s.awaitExit(context.Background())
}

// lockRun takes the lock that each of the store's processes inherits. It is
// free only when all have gone, whoever started them.
func (s *store) lockRun(ctx context.Context) (*os.File, error) {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	f, err := lockFile(ctx, filepath.Join(s.dir, "run.lock"), nil)
	if err != nil {
		return nil, fmt.Errorf("wait for an earlier %s to exit: %w", s.name, err)
	}
	return f, nil
}

func (s *store) awaitExit(ctx context.Context) error {
	f, err := s.lockRun(ctx)
	if err != nil {
		return err
	}
	return f.Close()
}

func (s *store) logPath() string { return filepath.Join(s.dir, "log") }

func (s *store) logTail() string {
	const window = 64 << 10
	f, err := os.Open(s.logPath())
	if err != nil {
		return ""
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return ""
	}
	end := make([]byte, min(window, info.Size()))
	n, _ := f.ReadAt(end, info.Size()-int64(len(end)))
	if n == 0 {
		return ""
	}
	// When the engine library crashes, Go's traceback follows the cause and buries it.
	cause, _, _ := bytes.Cut(end[:n], []byte("\ngoroutine "))
	return "; the end of " + f.Name() + ":" + tail(cause)
}
