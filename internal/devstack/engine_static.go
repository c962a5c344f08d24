//go:build static

package devstack

import (
	_ "embed"
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// packedHost is ./host, which scripts/build compiles first. Only a dynamically linked program can load
// a library, so a static callfold carries a small one, and needs the C library only while that runs.
//
//go:embed host/host
var packedHost []byte

// RunIfChild does nothing, since a static program is never the engine.
func RunIfChild() {}

// hostProgram unpacks the program that loads the engine.
func (c *ClickHouse) hostProgram() (string, error) {
	if glibc, _ := filepath.Glob("/lib*/ld-linux-*"); len(glibc) == 0 {
		return "", errors.New("the ClickHouse engine needs a system with glibc; put a current clickhouse on PATH")
	}
	path := filepath.Join(c.dir, "callfold-clickhouse")
	// A child forked while the file is open for writing would keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	_ = os.Remove(path) // an engine that was killed may not have let go of it yet
	return path, os.WriteFile(path, packedHost, 0o700)
}
