package devstack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ebitengine/purego"
)

const (
	// engineVersion is pinned because the package's "latest" tag is older.
	engineVersion = "26.7.3-stable.1"
	engineFile    = "libchdb.so"
	// engineEnv holds the library's path in a child that is to become the engine.
	engineEnv = "CALLFOLD_CLICKHOUSE_ENGINE"
)

// enginePlatforms holds the platforms that ClickHouse's makers publish the engine for.
var enginePlatforms = map[string]string{
	"linux/amd64":  "linux-x64-gnu",
	"linux/arm64":  "linux-arm64-gnu",
	"darwin/amd64": "darwin-x64",
	"darwin/arm64": "darwin-arm64",
}

var npmSpec = Spec{Name: "npm", Conda: "nodejs", Apt: "npm", Brew: "node"}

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

// runEngine runs ClickHouse's console until it is told to exit.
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
	if err := keepWorkingFolderRestorable(); err != nil {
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

// workingFolder is where the engine starts, and is removed once it has. Unlike a server, the engine lets
// every user read any file through the function file(). That function begins by resolving the working
// folder, so without one it always fails.
func (c *ClickHouse) workingFolder() string { return filepath.Join(c.dir, "start") }

// restoreWorkingFolder asks the engine to take a working folder again, since it aborts if it exits with none.
func (c *ClickHouse) restoreWorkingFolder(p *process) {
	_ = p.cmd.Process.Signal(syscall.SIGUSR1) // this fails only if it has gone
	for giveUp := time.After(10 * time.Second); !exists(c.workingFolder()); {
		select {
		case <-time.After(time.Millisecond):
		case <-p.exited:
			return
		case <-giveUp:
			return
		}
	}
}

// keepWorkingFolderRestorable is the engine's side of restoreWorkingFolder.
func keepWorkingFolderRestorable() error {
	folder, err := os.Getwd()
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	go func() {
		<-asked
		if os.Chdir(filepath.Dir(folder)) == nil {
			_ = os.Mkdir(folder, 0o700) // only the sign that it is done, which the parent stops waiting for in the end
		}
	}()
	return err
}

// launchEngine runs this program again as the engine. Only its interactive
// console can listen, and without a terminal that aborts when a client drops.
func (c *ClickHouse) launchEngine(ctx context.Context, config string) (*process, error) {
	if !canBeEngine.Load() {
		return nil, errors.New("this program must call devstack.RunIfChild first (in tests, testenv.Main does)")
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := commandAs(context.WithoutCancel(ctx), nil, self,
		"--path="+filepath.Join(c.dir, "data"), "--config-file="+config, "--listen_host=127.0.0.1",
		"--tcp_port="+strconv.Itoa(c.Port), "--http_port="+strconv.Itoa(c.SidePort),
		"--log-level=warning", "--interactive", "--disable_suggestion",
		"--query=SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP")
	cmd.Dir = c.workingFolder()
	if err := os.MkdirAll(cmd.Dir, 0o700); err != nil {
		return nil, err
	}
	// The console keeps a history in HOME, and reads settings from there.
	cmd.Env = []string{engineEnv + "=" + c.library, "HOME=" + c.dir, "TERM=dumb", "TZ=UTC"}
	return c.spawn(ctx, launchSpec{cmd: cmd, stopLine: "exit\n", beforeStop: c.restoreWorkingFolder, orphanSignal: syscall.SIGKILL})
}

// engineLibrary returns the path of the engine in the user's cache, fetching it
// with npm if it is not there.
func engineLibrary(ctx context.Context, progress io.Writer) (string, error) {
	const cure = "put a current clickhouse on PATH"
	platform, ok := enginePlatforms[runtime.GOOS+"/"+runtime.GOARCH]
	if !ok {
		return "", fmt.Errorf("no ClickHouse engine is published for %s/%s: %s", runtime.GOOS, runtime.GOARCH, cure)
	}
	cache, err := cacheDir(ctx, nil)
	if err != nil {
		return "", err
	}
	library := filepath.Join(cache, "clickhouse-"+engineVersion, engineFile)
	if exists(library) {
		return library, nil
	}
	lock, err := lockInstall(ctx, filepath.Join(cache, "clickhouse.lock"), "ClickHouse", progress)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if exists(library) {
		return library, nil
	}
	npm, err := Program(ctx, npmSpec, progress)
	if err != nil {
		return "", fmt.Errorf("ClickHouse is not on PATH, and is installed with npm: %w", err)
	}
	err = withProgress(progress, "ClickHouse", "with npm into "+filepath.Dir(library)+" (about 180 MB)", func() error {
		return fetchEngine(ctx, npm, "@chdb/lib-"+platform+"@"+engineVersion, library)
	})
	if err != nil {
		return "", fmt.Errorf("install ClickHouse (or %s): %w", cure, err)
	}
	return library, nil
}

// fetchEngine puts the library of an npm package in place, whole or not at all.
// npm checks the download's digest, and runs none of its scripts.
func fetchEngine(ctx context.Context, npm, pkg, library string) (err error) {
	work := filepath.Join(filepath.Dir(library), "download")
	if err := errors.Join(os.RemoveAll(work), os.MkdirAll(work, 0o755)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()

	pack := exec.CommandContext(ctx, npm, "pack", "--ignore-scripts", "--loglevel=error", pkg)
	pack.Dir = work
	// An npm from the cache needs the node beside it.
	pack.Env = append(os.Environ(), "PATH="+filepath.Dir(npm)+string(os.PathListSeparator)+os.Getenv("PATH"))
	if _, err := runTool(pack); err != nil {
		return err
	}
	files, err := os.ReadDir(work)
	if err != nil {
		return err
	}
	if len(files) != 1 {
		return fmt.Errorf("npm pack left %d files where one archive was expected", len(files))
	}
	unpack := exec.CommandContext(ctx, "tar", "--no-same-owner", "-xzf", files[0].Name(), "package/"+engineFile)
	unpack.Dir = work
	if _, err := runTool(unpack); err != nil {
		return err
	}
	unpacked, err := os.Open(filepath.Join(work, "package", engineFile))
	if err != nil {
		return err
	}
	if err := errors.Join(unpacked.Sync(), unpacked.Close()); err != nil {
		return err
	}
	return os.Rename(unpacked.Name(), library)
}
