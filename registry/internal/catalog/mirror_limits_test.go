package catalog

import (
	"crypto/sha256"
	"slices"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/storageutil/storagetest"
	"github.com/caddyard/caddy-ard/registry/internal/inspect"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

func TestAPartOfAMirrorHasItsOwnLimitOfTools(t *testing.T) {
	const toolsEach = 2000
	const servers = maxPartTools/toolsEach + 1
	inFirstPart := slices.DeleteFunc(manyNames(1000), func(name string) bool {
		identifier := strings.Replace(name, "test.shop/", "urn:air:shop.test:", 1)
		return sha256.Sum256([]byte(identifier))[0]%record.MirrorParts != 0
	})
	runOn(t, storagetest.Plain, "", func(f *fixture) {
		f.mirror("hub.test", inFirstPart[:servers]...)
		f.Set("servers.test/mcp", f.mcpServer(manyNames(toolsEach)...))
		f.Inspect = inspect.All
		f.start()
		f.wantMirror(record.Indexed, servers, "tools-cut")
		if got := Sources(f.Context(), []*Run{f.run}, "", 1).Sources[0].Tools; got != maxPartTools {
			f.Errorf("the mirror has %d tools, want %d", got, maxPartTools)
		}
	})
}
