package derive

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/caddyard/caddy-ard/manifest"
)

const (
	maxSkills = 500

	codeTooManySkills manifest.Code = "too-many-skills"
)

func skillsIndex(doc object, at Location) *Document {
	out := &Document{Kind: Skills, Manifest: &manifest.Manifest{File: at.Path}}
	for _, item := range items(doc["skills"]) {
		if len(out.Manifest.Entries) == maxSkills {
			out.Findings = manifest.Findings{{
				Code: codeTooManySkills, Severity: manifest.Warning, Place: manifest.Place{File: at.Path},
				Message: fmt.Sprintf("only the first %d skills are listed", maxSkills), Fix: "list the others in a manifest of the app's own",
			}}
			break
		}
		listed := index(item)
		e, ok := skill(listed)
		if !ok {
			continue
		}
		e.URL = skillURL(cmp.Or(listed["url"].Str, listed["path"].Str, url.PathEscape(listed["name"].Str)+"/SKILL.md"), at)
		path, _, _ := strings.Cut(strings.ToLower(e.URL), "?")
		switch {
		case strings.HasSuffix(path, ".zip"):
			e.Type = manifest.TypeSkillZip
		case listed["type"].Str == "archive", strings.HasSuffix(path, ".tar.gz"), strings.HasSuffix(path, ".tgz"):
			e.Type = manifest.TypeSkillGzip
		}
		out.Manifest.Entries = append(out.Manifest.Entries, e)
	}
	return out
}

// skill reads an item of an index, or the front matter of a SKILL.md.
func skill(about object) (manifest.Entry, bool) {
	name := label(about["name"])
	// A name in another script leaves nothing that an identifier can hold.
	part := cmp.Or(manifest.Name(name), fmt.Sprintf("%x", name))
	return manifest.Entry{
		Identifier:  "skill-" + part,
		DisplayName: name,
		Type:        manifest.TypeSkill,
		Description: description(about["description"].Str),
		Version:     cmp.Or(label(about["version"]), label(about["metadata"].Get("version"))),
	}, name != ""
}

// skillURL resolves ref against the index. Checking the entry catches a bad one.
func skillURL(ref string, at Location) string {
	base, err := url.Parse(at.Final)
	if err != nil || len(ref) > maxURL {
		return ""
	}
	u, err := base.Parse(strings.TrimSpace(ref))
	if err != nil {
		return strings.Clone(ref)
	}
	return u.String()
}
