// Command caddy is standard Caddy with the ard and ard_registry directives built in.
package main

import (
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/caddyard/caddy-ard/registry" // with the ard directive
)

func main() {
	caddycmd.Main()
}
