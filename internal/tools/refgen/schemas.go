package main

import (
	"bytes"
	"encoding"
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"github.com/invopop/jsonschema"
	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/diff"
	"bundlectl.dev/internal/addon/plan"
	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/doctor"
	"bundlectl.dev/internal/catalog/gc"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/verify"
	"bundlectl.dev/internal/cli"
	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/internal/cluster/helm"
	"bundlectl.dev/internal/fleet"
	"bundlectl.dev/internal/fleet/channelsync"
	"bundlectl.dev/internal/fleet/upgrade"
	"bundlectl.dev/internal/server"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

// typed are the documents that people type, by kind.
var typed = map[string]any{
	"AddonList":    addon.List{},
	"Bundle":       pack.Spec{},
	"ChannelSpec":  channelsync.Spec{},
	"Policy":       trust.Policy{},
	"ServerConfig": server.Config{},
}

// written are the documents that programs write.
var written = map[string]any{
	"BundleConfig":   bundle.Config{},
	"BundleReport":   cli.BundleReport{},
	"Catalog":        channel.Catalog{},
	"ChannelChange":  publish.Change{},
	"ChannelHead":    channel.Head{},
	"ChannelIndex":   channel.Index{},
	"ChannelList":    cli.ChannelList{},
	"ChannelListing": routes.Listing{},
	"ChannelLog":     cli.ChannelLog{},
	"ChannelTable":   cli.ChannelTable{},
	"Diff":           diff.Report{},
	"DoctorReport":   doctor.Report{},
	"EntryList":      channel.EntryList{},
	"FleetPlan":      upgrade.Plan{},
	"FleetStatus":    fleet.Status{},
	"GCReport":       gc.Report{},
	"HelmImport":     helm.Export{},
	"ImportReport":   cli.ImportReport{},
	"InitReport":     cli.InitReport{},
	"InstallReport":  apply.Report{},
	"Inventory":      apply.Inventory{},
	"Key":            cli.KeyReport{},
	"Lock":           addon.Lock{},
	"MirrorReceipt":  receipt.Receipt{},
	"MirrorReport":   mirror.Report{},
	"PickList":       routes.PickList{},
	"Plan":           plan.Plan{},
	"PublishReport":  publish.Report{},
	"Resolution":     channel.Resolution{},
	"SyncReport":     channelsync.Report{},
	"Status":         apply.Status{},
	"Tag":            layout.Tag{},
	"UpdateReport":   cli.UpdateReport{},
	"VerifyReport":   verify.Report{},
	"Version":        cli.VersionReport{},
}

func generateSchemas() (map[string][]byte, error) {
	r := &jsonschema.Reflector{Anonymous: true, DoNotReference: true, Mapper: scalar}
	for _, dir := range []string{"internal", "pkg"} {
		if err := r.AddGoComments("bundlectl.dev", dir); err != nil {
			return nil, err
		}
	}
	for key, comment := range r.CommentMap {
		r.CommentMap[key] = strings.Join(strings.Fields(comment), " ")
	}
	files := map[string][]byte{}
	for open, documents := range map[bool]map[string]any{false: typed, true: written} {
		r.AllowAdditionalProperties = open
		for kind, doc := range documents {
			schema := r.Reflect(doc)
			schema.Title = kind
			schema.Properties.Value("apiVersion").Const = document.APIVersion
			schema.Properties.Value("kind").Const = kind
			if !open {
				allowBareVersions(schema)
			}
			var buf bytes.Buffer
			if data, err := json.Marshal(schema); err != nil {
				return nil, err
			} else if err := json.Indent(&buf, []byte(unescape.Replace(string(data))), "", "  "); err != nil {
				return nil, err
			}
			files["schemas/"+kind+".json"] = append(buf.Bytes(), '\n')
		}
	}
	return files, nil
}

var unescape = strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// scalar describes the types that are spelt as text.
func scalar(t reflect.Type) *jsonschema.Schema {
	switch {
	case t == reflect.TypeFor[digest.Digest]():
		return &jsonschema.Schema{Type: "string", Pattern: "^sha(256|384|512):[0-9a-f]+$"}
	case t != reflect.TypeFor[time.Time]() && t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return &jsonschema.Schema{Type: "string"}
	}
	return nil
}

// allowBareVersions keeps editors from marking `version: 1.10`, which is read as typed.
func allowBareVersions(s *jsonschema.Schema) {
	if s.Items != nil {
		allowBareVersions(s.Items)
	}
	if s.Properties == nil {
		return
	}
	for p := s.Properties.Oldest(); p != nil; p = p.Next() {
		if p.Key == "version" || p.Key == "kubernetes" || p.Key == "upgradeFrom" {
			p.Value.Type, p.Value.AnyOf = "", []*jsonschema.Schema{{Type: "string"}, {Type: "number"}}
		}
		if p.Key == "default" || p.Key == "example" { // a parameter's, of any of its types
			p.Value.Type, p.Value.AnyOf = "", []*jsonschema.Schema{{Type: "string"}, {Type: "number"}, {Type: "boolean"}}
		}
		if values := p.Value.AdditionalProperties; p.Key == "parameters" && values != nil {
			values.Type, values.AnyOf = "", []*jsonschema.Schema{{Type: "string"}, {Type: "number"}, {Type: "boolean"}}
		}
		allowBareVersions(p.Value)
	}
}
