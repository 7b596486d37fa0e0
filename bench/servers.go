package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/internal/testbed/codec"
)

// server is one process: a Caddy, or an nginx without a master.
type server struct {
	cmd         *exec.Cmd
	addr, admin string
	caddyfile   string
	startedIn   time.Duration
	// log may be read once the process has stopped.
	log strings.Builder
}

func freeAddr() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

func (b *bench) caddy(ctx context.Context, site string) (*server, error) {
	return b.caddyWith(ctx, "", func(port string) string { return "http://:" + port + " {\n" + site + "\n}\n" })
}

// caddyWith starts a Caddy whose site blocks are made for its port.
func (b *bench) caddyWith(ctx context.Context, global string, sites func(port string) string) (*server, error) {
	addr, addrErr := freeAddr()
	admin, adminErr := freeAddr()
	_, port, _ := net.SplitHostPort(addr)
	config := fmt.Sprintf("{\nadmin %s\npersist_config off\nauto_https off\ndefault_bind 127.0.0.1\nstorage file_system data\n%s\n}\n%s", admin, global, sites(port))
	if err := errors.Join(addrErr, adminErr, b.write("Caddyfile", config)); err != nil {
		return nil, err
	}
	s := &server{cmd: exec.CommandContext(ctx, cmp.Or(b.program, "./caddy"), "run", "--config", "Caddyfile"), addr: addr, admin: admin, caddyfile: config}
	s.cmd.Env = append(slices.Concat(os.Environ(), b.env), "XDG_DATA_HOME="+filepath.Join(b.dir, "data-"+port))
	return s, b.start(s)
}

// restart starts a Caddy that has stopped again, with the same configuration and ports.
func (b *bench) restart(ctx context.Context, stopped *server) (*server, error) {
	s := &server{cmd: exec.CommandContext(ctx, stopped.cmd.Args[0], stopped.cmd.Args[1:]...), addr: stopped.addr, admin: stopped.admin, caddyfile: stopped.caddyfile}
	s.cmd.Env = stopped.cmd.Env
	return s, errors.Join(b.write("Caddyfile", s.caddyfile), b.start(s))
}

func (b *bench) nginx(ctx context.Context, locations string) (*server, error) {
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	config := "daemon off; master_process off; pid nginx.pid; error_log stderr; events {} http { access_log off; sendfile on; keepalive_requests 1000000;\n"
	config += "client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;\n"
	if b.upstream != "" {
		config += "upstream app { server " + b.upstream + "; keepalive 64; }\n"
	}
	if err := b.write("nginx.conf", config+"server { listen "+addr+"; "+locations+" } }"); err != nil {
		return nil, err
	}
	program, err := exec.LookPath("nginx")
	if err != nil {
		program = "/usr/sbin/nginx" // which Debian leaves off a user's PATH
	}
	s := &server{cmd: exec.CommandContext(ctx, program, "-p", b.dir, "-c", "nginx.conf", "-e", "stderr"), addr: addr}
	return s, b.start(s)
}

func (b *bench) start(s *server) error {
	s.cmd.Dir, s.cmd.Stderr = b.dir, &s.log
	began := time.Now()
	if err := s.cmd.Start(); err != nil {
		return err
	}
	for ; time.Since(began) < 2*time.Minute; time.Sleep(time.Millisecond) {
		if conn, err := net.Dial("tcp", s.addr); err == nil {
			s.startedIn = time.Since(began)
			return conn.Close()
		}
	}
	s.stop()
	return fmt.Errorf("%s did not start: %s", s.cmd, s.log.String())
}

func (s *server) stop() {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait() // which reports the kill
}

// cpuSeconds adds up the time that the process's threads have run for.
func (s *server) cpuSeconds() float64 {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", s.cmd.Process.Pid))
	var total float64
	for _, path := range threads {
		var nanoseconds float64
		stat, _ := os.ReadFile(path)
		_, _ = fmt.Sscan(string(stat), &nanoseconds)
		total += nanoseconds
	}
	return total / 1e9
}

// peakMegabytes returns the most resident memory that the process has had.
func (s *server) peakMegabytes() float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	_, after, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, _ = fmt.Sscan(after, &kibibytes)
	return kibibytes * 1024 / 1e6
}

// reload loads the first Caddyfile again, with changes.
func (s *server) reload(ctx context.Context, changes *strings.Replacer) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.admin+"/load", strings.NewReader(changes.Replace(s.caddyfile)))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "text/caddyfile")
	req.Close = true
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("reloading: %s", resp.Status)
	}
	return nil
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections}, Timeout: time.Minute}

// open returns a 200 response whose body is in a coding, or in none if that is empty.
func (s *server) open(ctx context.Context, host, path, coding string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.addr+path, nil)
	if err != nil {
		return nil, err
	}
	req.Host = host
	req.Header.Set("Accept-Encoding", cmp.Or(coding, "identity"))
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	if got := resp.Header.Get("Content-Encoding"); resp.StatusCode != http.StatusOK || got != coding {
		_ = resp.Body.Close()
		return nil, fmt.Errorf("%s%s: %s, coding %q", host, path, resp.Status, got)
	}
	return resp, nil
}

// get returns an uncompressed 200 response as text.
func (s *server) get(ctx context.Context, host, path string) (string, error) {
	return s.getEncoded(ctx, host, path, "")
}

// getEncoded is like get, but the body must come in a coding, and is decoded.
func (s *server) getEncoded(ctx context.Context, host, path, coding string) (string, error) {
	resp, err := s.open(ctx, host, path, coding)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := codec.Decode(coding, resp.Body)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	out.WriteString(resp.Status + "\r\n")
	_ = resp.Header.Write(&out) // a Builder does not fail
	out.WriteString("\r\n")
	_, err = io.Copy(&out, body)
	return out.String(), err
}
