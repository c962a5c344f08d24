//go:build !static

package devstack

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"syscall"

	"github.com/ebitengine/purego"
)

// canBeEngine records that this program calls RunIfChild. One that does not
// would start its own work over again in each child.
var canBeEngine atomic.Bool

// RunIfChild turns this process into the ClickHouse engine, never to return, if
// it was started for that. Call it first in main and in TestMain.
func RunIfChild() {
	library := os.Getenv(engineEnv)
	if library == "" {
		canBeEngine.Store(true)
		return
	}
	status := 0
	if err := runEngine(library, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	// os.Exit would first run the race detector's and the coverage tool's hooks.
	syscall.Exit(status)
}

// runEngine runs ClickHouse's console until it is killed.
func runEngine(library string, args []string) error {
	runtime.LockOSThread()
	handle, err := purego.Dlopen(library, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	if err != nil {
		return fmt.Errorf("load the ClickHouse engine (delete %s to have it installed again): %w", filepath.Dir(library), err)
	}
	var (
		setSignalHandlers func(enabled int32)
		runCommandLine    func(argc int32, argv []*byte) uintptr
		resultError       func(result uintptr) string
	)
	purego.RegisterLibFunc(&setSignalHandlers, handle, "chdb_set_signal_handlers_enabled")
	purego.RegisterLibFunc(&runCommandLine, handle, "chdb_query_cmdline")
	purego.RegisterLibFunc(&resultError, handle, "chdb_result_error")

	argv, err := syscall.SlicePtrFromStrings(append([]string{"clickhouse"}, args...))
	if err != nil {
		return err
	}
	setSignalHandlers(0) // they would displace the Go runtime's
	result := runCommandLine(int32(len(argv)-1), argv)
	runtime.KeepAlive(argv)
	if message := resultError(result); message != "" {
		return errors.New(message)
	}
	return nil
}

// hostProgram returns the program that loads the engine, which is this one.
func (*ClickHouse) hostProgram() (string, error) {
	if !canBeEngine.Load() {
		return "", errors.New("this program must call devstack.RunIfChild first (in tests, testenv.Main does)")
	}
	return os.Executable()
}
