// Package e2e tests the module in a real Caddy, over loopback sockets.
package e2e
