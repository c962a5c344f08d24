package devstack

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// startTied has the kernel signal cmd when the calling thread ends. A change of
// user clears that request, but Go makes it after applying cmd's credential.
func startTied(cmd *exec.Cmd, orphanSignal syscall.Signal, start func() error) (release func(), err error) {
	cmd.SysProcAttr.Pdeathsig = orphanSignal
	return func() {}, start()
}

func childrenOf(parent int) []int {
	var children []int
	paths, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range paths {
		status, err := os.ReadFile(path)
		if err != nil || !strings.Contains(string(status), "\nPPid:\t"+strconv.Itoa(parent)+"\n") {
			continue
		}
		if pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path))); err == nil {
			children = append(children, pid)
		}
	}
	return children
}

// inheritedDir is the path by which a child reaches dir, its first extra file.
// It leads straight there, even if the child may not enter the folders above.
func inheritedDir(*os.File) string { return "/proc/self/fd/3" }
