package devstack

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	// completeMarker appears in a conda prefix once it is whole. A prefix has its
	// own path built into its programs, so it cannot be renamed into place.
	completeMarker = ".complete"
	// progressInterval spaces the lines that show that an install is alive.
	progressInterval = 10 * time.Second
)

// systemCache is where root installs a program that another user has to run,
// when root's own cache is closed to that user.
var systemCache = "/var/cache/callfold"

// installer is one way to get a program.
type installer struct {
	how string // completes "Installing NAME ..."
	run func(ctx context.Context) error
}

// cacheDir returns a folder to install into that runAs, if set, can enter.
func cacheDir(ctx context.Context, runAs *syscall.Credential) (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a folder to install into: %w", err)
	}
	dir := filepath.Join(base, "callfold")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", fmt.Errorf("create the cache (XDG_CACHE_HOME chooses another): %w", err)
	}
	if runAs == nil {
		return dir, nil
	}
	if _, err := runTool(commandAs(ctx, runAs, "/bin/sh", "-c", `cd "$0"`, dir)); err == nil {
		return dir, nil
	}
	if err := os.MkdirAll(systemCache, 0o755); err != nil {
		return "", fmt.Errorf("create a cache that other users can read: %w", err)
	}
	return systemCache, os.Chmod(systemCache, 0o755) // whatever the umask
}

func lockInstall(ctx context.Context, path, name string, progress io.Writer) (*os.File, error) {
	return lockFile(ctx, path, func() {
		fmt.Fprintf(progress, "Waiting for another install before looking for %s\n", name)
	})
}

// withProgress announces an install, and shows that it is alive while it runs.
func withProgress(progress io.Writer, name, how string, install func() error) error {
	fmt.Fprintf(progress, "Installing %s %s\n", name, how)
	began := time.Now()
	done := make(chan error)
	go func() { done <- install() }()
	for {
		select {
		case <-time.After(progressInterval):
			fmt.Fprintf(progress, "Still installing %s (%.0f s)\n", name, time.Since(began).Seconds())
		case err := <-done:
			if err == nil {
				fmt.Fprintf(progress, "Installed %s in %.0f s\n", name, time.Since(began).Seconds())
			}
			return err
		}
	}
}

// installers lists the ways to install s that this machine has, the least intrusive first.
func (s Spec) installers(cache string) []installer {
	var all []installer
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if client, err := exec.LookPath(name); err == nil && s.Conda != "" {
			prefix := s.condaPrefix(cache)
			all = append(all, installer{"with " + name + " into " + prefix, func(ctx context.Context) error {
				return s.condaInstall(ctx, client, prefix)
			}})
			break
		}
	}
	if apt, err := exec.LookPath("apt-get"); err == nil && s.Apt != "" && os.Geteuid() == 0 {
		all = append(all, installer{"for the whole system with `apt-get install " + s.Apt + "`", func(ctx context.Context) error {
			// One unreachable source fails the update, yet the install may still work.
			_, _ = runTool(exec.CommandContext(ctx, apt, "update"))
			cmd := exec.CommandContext(ctx, apt, "install", "-y", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300", s.Apt)
			cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
			_, err := runTool(cmd)
			return err
		}})
	}
	if brew, err := exec.LookPath("brew"); err == nil && s.Brew != "" {
		all = append(all, installer{"with `brew install " + s.Brew + "`", func(ctx context.Context) error {
			_, err := runTool(exec.CommandContext(ctx, brew, "install", s.Brew))
			return err
		}})
	}
	return all
}

var notInFileName = regexp.MustCompile(`[^\w.-]+`)

func (s Spec) condaPrefix(cache string) string {
	name := strings.ReplaceAll(s.Conda, ">=", "-from-")
	return filepath.Join(cache, "conda-"+notInFileName.ReplaceAllString(name, "-"))
}

func (s Spec) condaInstall(ctx context.Context, client, prefix string) error {
	// Whatever is there was cut short, or no longer runs.
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	_, err := runTool(exec.CommandContext(ctx, client, "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", s.Conda))
	if err == nil && s.runAs != nil {
		_, err = runTool(exec.CommandContext(ctx, "chmod", "-R", "a+rX", prefix)) // whatever the umask
	}
	if err != nil {
		return err
	}
	return writeFile(filepath.Join(prefix, completeMarker), nil)
}

// missingError lists programs that are not installed and cannot be.
type missingError []missingProgram

type missingProgram struct {
	spec   Spec
	reason error
}

// Error ends with the one command that installs them all.
func (m missingError) Error() string {
	var reasons, packages []string
	command, other := "sudo apt-get install", ""
	if os.Geteuid() == 0 {
		command = "apt-get install"
	}
	for _, program := range m {
		reasons = append(reasons, program.reason.Error())
		name := program.spec.Apt
		if runtime.GOOS == "darwin" {
			command, name = "brew install", program.spec.Brew
		}
		if name != "" {
			packages = append(packages, name)
		}
		if program.spec.Conda != "" {
			other = ", or put micromamba on PATH,"
		}
	}
	cure := fmt.Sprintf("Run `%s %s`", command, strings.Join(packages, " "))
	if len(packages) < len(m) {
		cure = "Put it on PATH"
	}
	return strings.Join(reasons, "; ") + ". " + cure + other + " and try again"
}
