package testenv

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// liveFile is locked in a root folder for as long as its test binary runs.
const liveFile = "live"

// makeRoot creates the folder for this binary's stores, which is its own until
// the returned file is closed. It first removes the folders of binaries that
// panicked, timed out or were killed, and so never cleaned up.
func makeRoot() (*os.File, error) {
	pattern := fmt.Sprintf("callfold-test-%d-*", os.Getuid())
	leftovers, _ := fs.Glob(os.DirFS(os.TempDir()), pattern)
	for _, name := range leftovers {
		removeIfAbandoned(filepath.Join(os.TempDir(), name))
	}
	var err error
	if root, err = os.MkdirTemp("", pattern); err != nil {
		return nil, err
	}
	// The file takes its name only once locked, or a sweep could find it free.
	lock, err := os.CreateTemp(root, "")
	if err != nil {
		return nil, err
	}
	return lock, errors.Join(tryLock(lock), os.Rename(lock.Name(), filepath.Join(root, liveFile)))
}

func removeIfAbandoned(dir string) {
	lock, err := os.Open(filepath.Join(dir, liveFile))
	if err != nil {
		return
	}
	defer lock.Close()
	if tryLock(lock) == nil {
		_ = os.RemoveAll(dir) // only disk space depends on it
	}
}

func tryLock(f *os.File) error {
	return syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
}
