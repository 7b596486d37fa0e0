// Package testbed runs real Caddy servers on loopback for tests.
//
// Start runs one inside the test process, where the race detector sees it. Caddy
// allows one configuration to a process, so such tests cannot run in parallel.
// Spawn and Command run the test binary itself as the caddy command.
package testbed

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard" // as in cmd/caddy

	_ "github.com/caddyard/caddy-ard/registry" // the modules under test
)

const asCaddy = "CADDY_ARD_TESTBED_COMMAND"

// Main is the TestMain of a package that uses testbed. It runs the tests with temporary
// data folders, or runs Caddy if Command started this process.
func Main(m *testing.M) {
	if os.Getenv(asCaddy) != "" {
		caddycmd.Main()
		return
	}
	home, err := os.MkdirTemp("", "caddy-ard-test")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	for _, name := range []string{"XDG_DATA_HOME", "XDG_CONFIG_HOME"} {
		if err := os.Setenv(name, home); err != nil {
			panic(err)
		}
	}
	caddy.DefaultStorage.Path = home
	m.Run()
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var (
	portsMu sync.Mutex
	// Ports come from below the range that the system hands to outgoing connections.
	nextPort = 10_000 + os.Getpid()%200*100
)

// FreePort returns a loopback port that nothing listens on.
func FreePort() string {
	portsMu.Lock()
	defer portsMu.Unlock()
	for {
		nextPort = 10_000 + (nextPort-9_999)%22_000
		port := strconv.Itoa(nextPort)
		if l, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && l.Close() == nil {
			return port
		}
	}
}

// App starts an HTTP server for Caddy to proxy to, and returns its address.
func App(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.Listener.Addr().String()
}

// WriteFile creates or replaces a file atomically, and returns its path.
func WriteFile(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	Must(t, os.MkdirAll(filepath.Dir(path), 0o750))
	temporary := filepath.Join(filepath.Dir(path), ".new")
	Must(t, os.WriteFile(temporary, []byte(content), 0o600))
	Must(t, os.Rename(temporary, path))
	return path
}

// Within polls a condition until it holds, and returns false if that takes more than a
// minute. The long deadline is for loaded machines: a passing test never waits for it.
func Within(holds func() bool) bool {
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Eventually waits until a condition holds, and fails the test if it does not within a
// minute.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !Within(holds) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

// Config is a Caddyfile in parts. $PORT in any of them is the server's port.
type Config struct {
	// Site is the body of a block for any host on $PORT. Sites holds whole blocks.
	Site, Sites string
	// Global is added to the global options, and Servers to the servers option.
	Global, Servers string
	// Storage is the folder of Caddy's storage, if it is to be shared.
	Storage string
	// StorageModule is file_system unless set.
	StorageModule string
	Debug         bool
}

// Caddy is a running server.
type Caddy struct {
	Client
	Port  string
	Admin Client

	t       testing.TB
	dir     string
	process *exec.Cmd
	env     []string
}

var inProcessAdmin = sync.OnceValue(FreePort)

func newCaddy(t testing.TB, adminPort string) *Caddy {
	port := FreePort()
	return &Caddy{Client: NewClient(t, port), Port: port, Admin: NewClient(t, adminPort).withoutKeepAlive(), t: t, dir: t.TempDir()}
}

// Start runs Caddy in this process until the test ends.
func Start(t testing.TB, cfg Config) *Caddy {
	t.Helper()
	c := newCaddy(t, inProcessAdmin())
	// Each test gets its own data folder, so that it does not find the copies that another
	// has saved.
	t.Setenv("XDG_DATA_HOME", c.dir)
	t.Cleanup(func() { Must(t, caddy.Stop()) })
	Must(t, c.Load(cfg))
	c.reloaded.Store(false)
	return c
}

// Site calls Start with one site block, whose body is formatted as by fmt.Sprintf.
func Site(t testing.TB, format string, args ...any) *Caddy {
	t.Helper()
	return Start(t, Config{Site: fmt.Sprintf(format, args...)})
}

// Load reloads the server with cfg, even if that has not changed.
func (c *Caddy) Load(cfg Config) error {
	adapted, err := Adapt(c.caddyfile(cfg))
	if err != nil {
		return err
	}
	defer c.AwaitReload()
	return caddy.Load(adapted, true)
}

// AwaitReload waits until the server that a reload has replaced has stopped. Caddy stops
// it in the background, and until then it still answers requests.
func (c *Caddy) AwaitReload() {
	c.reloaded.Store(true)
	c.Admin.reloaded.Store(true)
	Eventually(c.t, "the old server has stopped", func() bool { return caddy.ListenerUsage("tcp", "127.0.0.1:"+c.Port) <= 1 })
}

func (c *Caddy) caddyfile(cfg Config) string {
	if cfg.Site != "" {
		cfg.Sites += "\nhttp://:$PORT {\n" + cfg.Site + "\n}\n"
	}
	level := "INFO"
	if cfg.Debug {
		level = "DEBUG"
	}
	return strings.ReplaceAll(fmt.Sprintf(`{
	admin 127.0.0.1:%s
	persist_config off
	auto_https disable_redirects
	skip_install_trust
	local_certs
	default_bind 127.0.0.1
	grace_period 5s
	storage %s %q
	log {
		level %s
		format json
		output file %q {
			roll_disabled
		}
	}
	servers {
		protocols h1 h2 h2c h3
		%s
	}
	%s
}
%s`, c.Admin.port, cmp.Or(cfg.StorageModule, "file_system"), cmp.Or(cfg.Storage, filepath.Join(c.dir, "storage")), level, filepath.Join(c.dir, "log"), cfg.Servers, cfg.Global, cfg.Sites), "$PORT", c.Port)
}

// Adapt turns a Caddyfile into JSON.
func Adapt(caddyfile string) ([]byte, error) {
	adapted, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(caddyfile), nil)
	return adapted, err
}

// Validate does what caddy validate does with a JSON configuration.
func Validate(config []byte) error {
	var cfg *caddy.Config
	if err := caddy.StrictUnmarshalJSON(caddy.RemoveMetaFields(config), &cfg); err != nil {
		return err
	}
	cfg.Logging = &caddy.Logging{Logs: map[string]*caddy.CustomLog{"default": {BaseLog: caddy.BaseLog{WriterRaw: []byte(`{"output":"discard"}`)}}}}
	return caddy.Validate(cfg)
}

// Log returns the whole log.
func (c *Caddy) Log() string {
	log, err := os.ReadFile(filepath.Join(c.dir, "log"))
	Must(c.t, err)
	return string(log)
}

// Logs returns the module's log lines that contain every one of parts.
func (c *Caddy) Logs(parts ...string) []string {
	parts = append(parts, `"http.handlers.ard`)
	return slices.DeleteFunc(strings.Split(c.Log(), "\n"), func(line string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

// Command returns the caddy command with args.
func Command(ctx context.Context, args ...string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		panic(err)
	}
	cmd := exec.CommandContext(ctx, self, args...)
	// The race detector would otherwise sleep for a second at exit.
	cmd.Env = append(os.Environ(), asCaddy+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// Run starts cmd, which runs until the test ends, and waits until it listens on ports.
func Run(t testing.TB, cmd *exec.Cmd, ports ...string) {
	t.Helper()
	var output bytes.Buffer
	cmd.Stderr = &output
	Must(t, cmd.Start())
	t.Cleanup(func() {
		// The process is killed when the test's context ends.
		_ = cmd.Wait()
		if t.Failed() {
			t.Log(output.String())
		}
	})
	for _, port := range ports {
		Eventually(t, "caddy listens", func() bool {
			conn, err := net.Dial("tcp", "127.0.0.1:"+port)
			return err == nil && conn.Close() == nil
		})
	}
}

// Spawn runs Caddy in a process of its own until the test ends.
func Spawn(t testing.TB, cfg Config, env ...string) *Caddy {
	t.Helper()
	c := newCaddy(t, FreePort())
	c.env = append([]string{"XDG_DATA_HOME=" + c.dir}, env...)
	c.Restart(cfg)
	return c
}

// Restart kills a spawned Caddy, as kill -9 does, and starts it again on the same
// ports and data directory.
func (c *Caddy) Restart(cfg Config) {
	c.t.Helper()
	if c.process != nil {
		Must(c.t, c.process.Process.Kill())
		// The error only says that the process was killed.
		_ = c.process.Wait()
		c.reloaded.Store(true)
	}
	c.process = c.Command(cfg, "run")
	Run(c.t, c.process, c.Port)
	Eventually(c.t, "the configuration is in force", func() bool { return c.Admin.Get("/config/").Status == http.StatusOK })
}

// Command returns the caddy command with args, for cfg and a spawned Caddy's data directory.
func (c *Caddy) Command(cfg Config, args ...string) *exec.Cmd {
	cmd := Command(c.t.Context(), append(args, "--config", c.WriteCaddyfile(cfg))...)
	cmd.Env = append(cmd.Env, c.env...)
	return cmd
}

// WriteCaddyfile writes a configuration for this server's ports, and returns its path.
func (c *Caddy) WriteCaddyfile(cfg Config) string {
	return WriteFile(c.t, c.dir, "Caddyfile", c.caddyfile(cfg))
}

// Copies returns the paths of the copies that the server has saved.
func (c *Caddy) Copies() []string {
	paths, err := filepath.Glob(filepath.Join(c.dir, "caddy", "ard", "copies", "*", "*"))
	Must(c.t, err)
	return paths
}
