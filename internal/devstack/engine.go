package devstack

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
)

const (
	// engineVersion is pinned because the package's "latest" tag is older.
	engineVersion = "26.7.3-stable.1"
	engineFile    = "libchdb.so"
	// engineEnv holds the library's path in a child that is to become the engine.
	engineEnv = "CALLFOLD_CLICKHOUSE_ENGINE"
	// enginePrompt is what the engine's console prints once it reads statements.
	enginePrompt = "callfold-engine>"
)

// enginePlatforms holds the platforms that ClickHouse's makers publish the engine for.
var enginePlatforms = map[string]string{
	"linux/amd64":  "linux-x64-gnu",
	"linux/arm64":  "linux-arm64-gnu",
	"darwin/amd64": "darwin-x64",
	"darwin/arm64": "darwin-arm64",
}

var npmSpec = Spec{Name: "npm", Conda: "nodejs", Apt: "npm", Brew: "node"}

// workingFolder is where the engine starts. Unlike a server, the engine lets every user read any file through
// the function file(). That function begins by resolving the working folder, so without one it always fails.
func (c *ClickHouse) workingFolder() string { return filepath.Join(c.dir, "start") }

// openEngine waits for the console, which cannot start without a working folder, removes that folder, and only
// then has it listen.
func (c *ClickHouse) openEngine() error {
	if !exists(c.workingFolder()) {
		return nil
	}
	if log, err := os.ReadFile(c.logPath()); !bytes.Contains(log, []byte(enginePrompt)) {
		return cmp.Or(err, errors.New("its console is not ready"))
	}
	if err := os.RemoveAll(c.workingFolder()); err != nil {
		return err
	}
	_, err := io.WriteString(c.proc.terminal, "SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP\n")
	return err
}

// launchEngine runs the engine in a process of its own. Only its interactive
// console can listen, and without a terminal that aborts when a client drops.
func (c *ClickHouse) launchEngine(ctx context.Context, config string) (*process, error) {
	host, err := c.hostProgram()
	if err != nil {
		return nil, err
	}
	cmd := commandAs(context.WithoutCancel(ctx), nil, host,
		"--path="+filepath.Join(c.dir, "data"), "--config-file="+config, "--listen_host=127.0.0.1",
		"--tcp_port="+strconv.Itoa(c.Port), "--http_port="+strconv.Itoa(c.SidePort),
		"--log-level=warning", "--interactive", "--disable_suggestion", "--highlight=0", "--prompt="+enginePrompt)
	cmd.Dir = c.workingFolder()
	if err := os.MkdirAll(cmd.Dir, 0o700); err != nil {
		return nil, err
	}
	// The console keeps a history in HOME, and reads settings from there.
	cmd.Env = []string{engineEnv + "=" + c.library, "HOME=" + c.dir, "TERM=dumb", "TZ=UTC"}
	// An orderly exit needs the working folder back, while queries may still run. ClickHouse acknowledges
	// nothing that it has not written, so it loses nothing by a kill.
	return c.spawn(ctx, launchSpec{cmd: cmd, console: true, stopSignal: syscall.SIGKILL, orphanSignal: syscall.SIGKILL})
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
