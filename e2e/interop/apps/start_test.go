//go:build outside

package apps

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// installed returns the full path of a file under .ci/tools.
func installed(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("../../../.ci/tools", name))
	testbed.Must(t, err)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("run \".ci/run apps\" to install the apps: %v", err)
	}
	return path
}

// start runs an app until the test ends, and waits until it listens on its ports.
// It returns the address of the first.
func start(t *testing.T, cmd *exec.Cmd, ports ...string) string {
	t.Helper()
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	testbed.Must(t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the end of the test's context kills it
		close(ended)
	}()
	t.Cleanup(func() {
		if <-ended; t.Failed() {
			t.Logf("%s\n%s", cmd, output.String())
		}
	})
	for _, port := range ports {
		testbed.Eventually(t, "the app listens", func() bool {
			select {
			case <-ended:
				t.Fatalf("the app has ended: %v", cmd.ProcessState)
			default:
			}
			conn, err := net.Dial("tcp", "127.0.0.1:"+port)
			return err == nil && conn.Close() == nil
		})
	}
	return "127.0.0.1:" + ports[0]
}

// sdkExample returns the command for one of the TypeScript SDK's example servers.
func sdkExample(t *testing.T, name, port string, args ...string) *exec.Cmd {
	t.Helper()
	example := installed(t, "mcp-sdk/node_modules/@modelcontextprotocol/sdk/dist/esm/examples/server/"+name+".js")
	cmd := exec.CommandContext(t.Context(), "node", append([]string{"--import", "./node/loopback.mjs", example}, args...)...)
	cmd.Env = append(os.Environ(), "MCP_PORT="+port)
	return cmd
}

func startSDKExample(t *testing.T, name string) string {
	t.Helper()
	port := testbed.FreePort()
	return start(t, sdkExample(t, name, port), port)
}

// startPython serves one of the modules in the python folder.
func startPython(t *testing.T, module string, env ...string) string {
	t.Helper()
	port := testbed.FreePort()
	cmd := exec.CommandContext(t.Context(), installed(t, "python/bin/python"), "-B", "-m", "uvicorn",
		"--app-dir", "python", "--host", "127.0.0.1", "--port", port, module+":app")
	cmd.Env = append(os.Environ(), env...)
	return start(t, cmd, port)
}
