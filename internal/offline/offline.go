// Package offline provisions a Caddy configuration without any of its effects:
// it binds no port, asks for no certificate, opens no log and stores nothing.
package offline

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/caddyserver/caddy/v2"
)

// object is a JSON object whose members stay as they are written.
type object map[string]json.RawMessage

// edit changes the member at a name, if that is an object. A missing one is added
// only if change fills it.
func (o object) edit(name string, change func(object)) {
	member := object{}
	if raw, exists := o[name]; exists && json.Unmarshal(raw, &member) != nil || member == nil {
		return
	}
	if change(member); len(member) > 0 || o[name] != nil {
		o[name] = encode(member)
	}
}

func encode[T object | []json.RawMessage](value T) json.RawMessage {
	encoded, _ := json.Marshal(value) // whose parts are valid JSON
	return encoded
}

// Provision loads a copy of a JSON configuration, and starts none of it. Its
// routes then work in memory.
func Provision(config []byte) (caddy.Context, error) {
	var root object
	if err := json.Unmarshal(caddy.RemoveMetaFields(config), &root); err != nil || root == nil {
		return caddy.Context{}, fmt.Errorf("the configuration is not a JSON object: %w", err)
	}
	root["admin"] = []byte(`{"disabled": true}`)
	root["logging"] = []byte(`{"logs": {"default": {"level": "fatal"}}}`)
	root["storage"] = readOnly(root["storage"])
	root.edit("apps", func(apps object) {
		delete(apps, "tls")
		delete(apps, "events")
		// A proxy that trusts Caddy's own CA needs its root, which is only read.
		if !bytes.Contains(apps["http"], []byte(`"pki_root"`)) && !bytes.Contains(apps["http"], []byte(`"pki_intermediate"`)) {
			delete(apps, "pki")
		}
		apps.edit("http", func(app object) {
			delete(app, "metrics")
			app.edit("servers", func(servers object) {
				for name := range servers {
					servers.edit(name, quietServer)
				}
			})
		})
	})

	var cfg *caddy.Config
	if err := caddy.StrictUnmarshalJSON(encode(root), &cfg); err != nil {
		return caddy.Context{}, fmt.Errorf("decoding the configuration: %w", err)
	}
	return caddy.ProvisionContext(cfg)
}

func quietServer(server object) {
	for _, name := range []string{"logs", "metrics", "listener_wrappers", "packet_conn_wrappers"} {
		delete(server, name)
	}
	// The server must still count as one with TLS, since routes may go by that.
	if server["tls_connection_policies"] != nil {
		server["tls_connection_policies"] = []byte(`[{}]`)
	}
	server.edit("automatic_https", func(auto object) {
		auto["disable_certificates"], auto["disable_redirects"] = []byte("true"), []byte("true")
	})
	for name, member := range server {
		server[name] = quietHandlers(member)
	}
}

// quietHandlers changes the handlers that act on their own, wherever in value they are.
func quietHandlers(value json.RawMessage) json.RawMessage {
	var items []json.RawMessage
	if json.Unmarshal(value, &items) == nil && items != nil {
		for i := range items {
			items[i] = quietHandlers(items[i])
		}
		return encode(items)
	}
	var o object
	if json.Unmarshal(value, &o) != nil || o == nil {
		return value
	}
	switch string(o["handler"]) {
	case `"acme_server"`, `"tracing"`:
		return []byte(`{"handler": "vars"}`) // which does nothing
	case `"ard"`:
		o["persist"] = []byte("false")
	case `"reverse_proxy"`:
		o.edit("health_checks", func(checks object) { delete(checks, "active") })
		o.edit("transport", func(transport object) {
			transport.edit("tls", func(tls object) { delete(tls, "client_certificate_automate") })
		})
	}
	for name, member := range o {
		o[name] = quietHandlers(member)
	}
	return encode(o)
}
