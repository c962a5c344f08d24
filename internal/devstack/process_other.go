//go:build !linux

package devstack

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

// startTied stands in for Linux's parent-death signal with a shell that waits on
// a pipe from this process, and signals cmd if the pipe closes.
func startTied(cmd *exec.Cmd, orphanSignal syscall.Signal, start func() error) (release func(), err error) {
	if err := start(); err != nil {
		return nil, err
	}
	watcher := exec.CommandContext(context.Background(), "/bin/sh", "-c", `read -r line; kill "-$0" "$1"`,
		strconv.Itoa(int(orphanSignal)), strconv.Itoa(cmd.Process.Pid))
	watcher.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err = watcher.StdinPipe(); err == nil {
		err = watcher.Start()
	}
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	return func() {
		_ = watcher.Process.Kill()
		_ = watcher.Wait()
	}, nil
}

func childrenOf(parent int) []int {
	var children []int
	// pgrep fails when it finds none.
	out, _ := exec.CommandContext(context.Background(), "pgrep", "-P", strconv.Itoa(parent)).Output()
	for field := range strings.FieldsSeq(string(out)) {
		if pid, err := strconv.Atoi(field); err == nil {
			children = append(children, pid)
		}
	}
	return children
}

// inheritedDir is the path by which a child reaches dir, its first extra file.
func inheritedDir(dir *os.File) string { return dir.Name() }
