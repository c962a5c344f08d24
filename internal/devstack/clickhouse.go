package devstack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// clickHouseSpec names no package: Debian's is years old, and conda-forge has none.
var clickHouseSpec = Spec{Name: "clickhouse", MinVersion: 25}

// ClickHouseOptions configures [StartClickHouse].
type ClickHouseOptions struct {
	// Dir holds the store's data. It is created if missing.
	Dir string
	// Progress receives a line for each step of an install. Nil discards them.
	Progress io.Writer
	// Config is XML merged over the built-in configuration: a <clickhouse>
	// document, or only the elements inside one.
	Config string
	// Password replaces the admin's generated one.
	Password string
}

// ClickHouse is a ClickHouse server, or the engine library acting as one.
type ClickHouse struct {
	store
	server  string // the path of an installed clickhouse, or
	library string // that of the engine library
	config  string
}

// StartClickHouse runs a ClickHouse by itself, and returns once it takes queries.
func StartClickHouse(ctx context.Context, opts ClickHouseOptions) (*ClickHouse, error) {
	c := &ClickHouse{config: opts.Config}
	c.name, c.launch, c.probe = "ClickHouse", c.launchServer, c.createDatabase
	var err error
	if c.server, err = clickHouseSpec.find(ctx, installedDirs()); err != nil {
		if c.library, err = engineLibrary(ctx, orDiscard(opts.Progress)); err != nil {
			return nil, err
		}
	}
	if err := c.open(ctx, opts.Dir, opts.Password); err != nil {
		return nil, err
	}
	return c, nil
}

// URL is clickhouse://admin:PASSWORD@127.0.0.1:PORT/callfold, for the native protocol.
func (c *ClickHouse) URL() string {
	return (&url.URL{Scheme: "clickhouse", User: url.UserPassword("admin", c.Password), Host: c.Addr(), Path: database}).String()
}

// HTTPAddr is the host:port of the HTTP interface.
func (c *ClickHouse) HTTPAddr() string { return loopback(c.SidePort) }

// Exec runs one statement as the admin, on a connection of its own.
func (c *ClickHouse) Exec(ctx context.Context, sql string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+c.HTTPAddr(), strings.NewReader(sql))
	if err != nil {
		return err
	}
	req.SetBasicAuth("admin", c.Password)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%w: %s", errRefused, bytes.TrimSpace(body))
	}
	return err
}

// SetUsers replaces the profiles and users that ClickHouse has beside the
// built-in ones with those of a <clickhouse> document, in the form of users.xml.
// They are on disk and in force when it returns. The engine cannot reload them,
// so a change restarts it and a repeat does nothing. If ClickHouse refuses the
// document, it is left running with the users it had.
func (c *ClickHouse) SetUsers(ctx context.Context, xml []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	path := filepath.Join(c.dir, "users.d", "extra.xml")
	old, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		old = clickHouseDocument("")
	} else if err != nil {
		return fmt.Errorf("read ClickHouse's users: %w", err)
	}
	xml = clickHouseDocument(string(xml))
	if bytes.Equal(old, xml) {
		return nil
	}
	restartWith := func(ctx context.Context, users []byte) error {
		if err := errors.Join(c.shutDown(), writeFile(path, users)); err != nil {
			return err
		}
		return c.start(ctx)
	}
	if err := restartWith(ctx, xml); err != nil {
		return errors.Join(fmt.Errorf("set ClickHouse's users: %w", err), restartWith(context.WithoutCancel(ctx), old))
	}
	return nil
}

// clickHouseDocument gives XML the root element that ClickHouse wants, if it has none.
func clickHouseDocument(xml string) []byte {
	if !strings.Contains(xml, "<clickhouse") {
		xml = "<clickhouse>" + xml + "</clickhouse>\n"
	}
	return []byte(xml)
}

// createDatabase is also the probe: HTTP is the last port to open.
func (c *ClickHouse) createDatabase(ctx context.Context) error {
	if c.library != "" {
		if err := c.openEngine(); err != nil {
			return err
		}
	}
	return c.Exec(ctx, "CREATE DATABASE IF NOT EXISTS "+database)
}

func (c *ClickHouse) launchServer(ctx context.Context) (*process, error) {
	// The engine would run on without the port, and never answer.
	if err := checkPort(c.SidePort); err != nil {
		return nil, err
	}
	for _, sub := range []string{"data", "config.d", "users.d"} {
		if err := os.MkdirAll(filepath.Join(c.dir, sub), 0o700); err != nil {
			return nil, err
		}
	}
	config := filepath.Join(c.dir, "config.xml")
	values := struct {
		state
		Dir     string
		Library bool
	}{c.state, c.dir, c.library != ""}
	err := errors.Join(
		renderTo(config, "clickhouse.xml", values),
		renderTo(filepath.Join(c.dir, "users.xml"), "clickhouse-users.xml", values),
		writeFile(filepath.Join(c.dir, "config.d", "extra.xml"), clickHouseDocument(c.config)),
	)
	if err != nil {
		return nil, err
	}
	if c.library != "" {
		return c.launchEngine(ctx, config)
	}
	cmd := commandAs(context.WithoutCancel(ctx), nil, c.server, "server", "--config-file="+config)
	cmd.Dir = c.dir
	// Its watchdog would fork, and leave us holding the wrong process.
	cmd.Env = append(os.Environ(), "CLICKHOUSE_WATCHDOG_ENABLE=0")
	return c.spawn(ctx, launchSpec{cmd: cmd, stopSignal: syscall.SIGTERM, orphanSignal: syscall.SIGKILL})
}
