package routes

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/caddyserver/caddy/v2"
)

// jsonObject is a JSON object whose members are left undecoded.
type jsonObject map[string]json.RawMessage

// edit calls change on the named member, if that is an object. If the member is missing,
// it is added only if change puts something in it.
func (o jsonObject) edit(name string, change func(jsonObject)) {
	member := jsonObject{}
	if raw, exists := o[name]; exists {
		// JSON's null sets the map to nil without an error.
		if err := json.Unmarshal(raw, &member); err != nil || member == nil {
			return
		}
	}
	change(member)
	if len(member) > 0 || o[name] != nil {
		o[name] = marshalRaw(member)
	}
}

func marshalRaw[T jsonObject | []json.RawMessage](value T) json.RawMessage {
	// This cannot fail, because the parts are valid JSON.
	encoded, _ := json.Marshal(value)
	return encoded
}

// ProvisionOffline provisions a JSON configuration for caddy ard preview, so that its
// routes can serve requests in memory. It first removes everything with a side effect: no
// port is bound, no certificate is requested, no log is opened and nothing is stored.
func ProvisionOffline(config []byte) (caddy.Context, error) {
	var root jsonObject
	if err := json.Unmarshal(caddy.RemoveMetaFields(config), &root); err != nil {
		return caddy.Context{}, fmt.Errorf("the configuration is not a JSON object: %w", err)
	}
	if root == nil {
		return caddy.Context{}, errors.New("the configuration is null, not a JSON object")
	}
	root["admin"] = []byte(`{"disabled": true}`)
	root["logging"] = []byte(`{"logs": {"default": {"level": "fatal"}}}`)
	root["storage"] = wrapReadOnly(root["storage"])
	root.edit("apps", func(apps jsonObject) {
		delete(apps, "tls")
		delete(apps, "events")
		// Keep the pki app if a reverse_proxy trusts Caddy's own CA. The proxy needs the root
		// certificate, and only reads it.
		if !bytes.Contains(apps["http"], []byte(`"pki_root"`)) && !bytes.Contains(apps["http"], []byte(`"pki_intermediate"`)) {
			delete(apps, "pki")
		}
		apps.edit("http", func(app jsonObject) {
			delete(app, "metrics")
			app.edit("servers", func(servers jsonObject) {
				for name := range servers {
					servers.edit(name, disableServerEffects)
				}
			})
		})
	})

	var cfg *caddy.Config
	if err := caddy.StrictUnmarshalJSON(marshalRaw(root), &cfg); err != nil {
		return caddy.Context{}, fmt.Errorf("decoding the configuration: %w", err)
	}
	return caddy.ProvisionContext(cfg)
}

// disableServerEffects removes a server's logs, metrics, listener wrappers and certificate
// management.
func disableServerEffects(server jsonObject) {
	for _, name := range []string{"logs", "metrics", "listener_wrappers", "packet_conn_wrappers"} {
		delete(server, name)
	}
	// Routes may depend on whether the server uses TLS, and a site that asks for a client's
	// certificate is private. The rest of a policy may need the tls app.
	var policies []jsonObject
	if json.Unmarshal(server["tls_connection_policies"], &policies) == nil {
		kept := []json.RawMessage{}
		for _, policy := range policies {
			bare := jsonObject{}
			if policy["match"] != nil {
				bare["match"] = policy["match"]
			}
			if policy["client_authentication"] != nil {
				bare["client_authentication"] = []byte(`{"mode": "request"}`)
			}
			kept = append(kept, marshalRaw(bare))
		}
		server["tls_connection_policies"] = marshalRaw(kept)
	}
	server.edit("automatic_https", func(auto jsonObject) {
		auto["disable_certificates"], auto["disable_redirects"] = []byte("true"), []byte("true")
	})
	for name, member := range server {
		server[name] = disableHandlerEffects(member)
	}
}

// disableHandlerEffects finds the handlers anywhere in value that do work in the
// background or write to disk, and turns that off.
func disableHandlerEffects(value json.RawMessage) json.RawMessage {
	var items []json.RawMessage
	if json.Unmarshal(value, &items) == nil && items != nil {
		for i := range items {
			items[i] = disableHandlerEffects(items[i])
		}
		return marshalRaw(items)
	}
	var o jsonObject
	if json.Unmarshal(value, &o) != nil || o == nil {
		return value
	}
	switch string(o["handler"]) {
	case `"acme_server"`, `"tracing"`:
		// A vars handler without variables does nothing.
		return []byte(`{"handler": "vars"}`)
	case `"ard"`:
		o["persist"] = []byte("false")
	case `"reverse_proxy"`:
		o.edit("health_checks", func(checks jsonObject) { delete(checks, "active") })
		o.edit("transport", func(transport jsonObject) {
			transport.edit("tls", func(tls jsonObject) { delete(tls, "client_certificate_automate") })
		})
	}
	for name, member := range o {
		o[name] = disableHandlerEffects(member)
	}
	return marshalRaw(o)
}
