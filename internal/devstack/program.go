package devstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// systemDirs are patterns for where packages put programs that may not be on PATH.
var systemDirs = []string{
	"/usr/sbin",
	"/usr/lib/postgresql/*/bin",
	"/usr/pgsql-*/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
}

// Spec names a program and the packages that hold it. An installer whose package
// is left empty is not tried.
type Spec struct {
	// Name is the executable's name.
	Name string
	// Aliases are other executables that do as well.
	Aliases []string
	// Conda is a conda-forge package, with a version constraint if needed.
	Conda string
	// Apt is a Debian package.
	Apt string
	// Brew is a Homebrew formula.
	Brew string
	// MinVersion, if set, is the lowest major version that --version may print.
	MinVersion int

	// maxVersion, if set, is the highest major version that will do.
	maxVersion int
	// sibling is a program that must be in the same folder.
	sibling string
	// runAs, if set, is another user who must be able to run the program.
	runAs *syscall.Credential
}

// Program returns the path of a program, installing it if none that fits is
// there: with a conda client into the user's cache, or else with apt-get (as
// root) or Homebrew. If all fail, the error gives the command to run. Several
// processes may ask for the same program at once.
func Program(ctx context.Context, spec Spec, progress io.Writer) (string, error) {
	if path, err := spec.find(ctx, installedDirs()); err == nil {
		return path, nil
	}
	progress = orDiscard(progress)
	cache, err := cacheDir(ctx, spec.runAs)
	if err != nil {
		return "", err
	}
	find := func() (string, error) {
		dirs := installedDirs()
		markers, _ := fs.Glob(os.DirFS(cache), "conda-*/"+completeMarker)
		for _, marker := range markers {
			prefix := filepath.Join(cache, filepath.Dir(marker))
			dirs = append(dirs, filepath.Join(prefix, "bin"), filepath.Join(prefix, "sbin"))
		}
		return spec.find(ctx, dirs)
	}
	path, reason := find()
	if reason == nil {
		return path, nil
	}
	installers := spec.installers(cache)
	if len(installers) == 0 {
		return "", cmp.Or[error](ctx.Err(), missingError{{spec, reason}})
	}

	lock, err := lockInstall(ctx, filepath.Join(cache, "packages.lock"), spec.Name, progress)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if path, reason = find(); reason == nil {
		return path, nil
	}
	var failures strings.Builder
	for _, in := range installers {
		// A search cut short finds nothing, which is no reason to replace a good install.
		if ctx.Err() != nil {
			break
		}
		err := withProgress(progress, spec.Name, in.how, func() error { return in.run(ctx) })
		if err == nil {
			if path, err = find(); err == nil {
				return path, nil
			}
		}
		fmt.Fprintf(&failures, "\nInstalling it %s failed: %v", in.how, err)
	}
	return "", cmp.Or(ctx.Err(), fmt.Errorf("%s%s", missingError{{spec, reason}}.Error(), failures.String()))
}

func installedDirs() []string {
	dirs := filepath.SplitList(os.Getenv("PATH"))
	for _, pattern := range systemDirs {
		matches, _ := filepath.Glob(pattern)
		slices.Reverse(matches) // the newest version first
		dirs = append(dirs, matches...)
	}
	return dirs
}

// find returns the first program in dirs that fits, or says why none does.
func (s Spec) find(ctx context.Context, dirs []string) (string, error) {
	var unfit error
	for _, name := range append([]string{s.Name}, s.Aliases...) {
		for _, dir := range dirs {
			if !filepath.IsAbs(dir) {
				continue
			}
			path, err := exec.LookPath(filepath.Join(dir, name))
			if err != nil {
				continue
			}
			if unfit = s.check(ctx, path); unfit == nil {
				return path, nil
			}
		}
	}
	if unfit != nil {
		return "", fmt.Errorf("%s is not installed (%w)", s.wanted(), unfit)
	}
	return "", fmt.Errorf("%s is not installed", s.wanted())
}

var majorVersion = regexp.MustCompile(`[ =v](\d+)(\.\d|beta|rc|devel)`)

func (s Spec) check(ctx context.Context, path string) error {
	if s.sibling != "" && !exists(beside(path, s.sibling)) {
		return fmt.Errorf("%s has no %s beside it", path, s.sibling)
	}
	if s.MinVersion == 0 {
		return nil
	}
	out, err := runTool(commandAs(ctx, s.runAs, path, "--version"))
	if err != nil {
		return err
	}
	match := majorVersion.FindStringSubmatch(out)
	if match == nil {
		return errors.New(path + " prints no version")
	}
	major, err := strconv.Atoi(match[1])
	if err != nil || major < s.MinVersion || (s.maxVersion != 0 && major > s.maxVersion) {
		return fmt.Errorf("%s is version %s", path, match[1])
	}
	return nil
}

func (s Spec) wanted() string {
	switch s.MinVersion {
	case 0:
		return s.Name
	case s.maxVersion:
		return fmt.Sprintf("%s %d", s.Name, s.MinVersion)
	default:
		return fmt.Sprintf("%s %d or later", s.Name, s.MinVersion)
	}
}

// beside is the path of name in the folder where program really is.
func beside(program, name string) string {
	if target, err := filepath.EvalSymlinks(program); err == nil {
		program = target
	}
	return filepath.Join(filepath.Dir(program), name)
}

// commandAs prepares a command to run as user, or as the caller if that is nil.
func commandAs(ctx context.Context, user *syscall.Credential, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir = "/" // another user may be unable to enter ours
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
	return cmd
}
