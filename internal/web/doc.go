// Package web has what both halves of the module need to talk HTTP: origins, header fields, the
// guarded client, redirects, bounded reads and back-off.
package web
