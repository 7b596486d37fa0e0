package derive

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/manifest"
)

const (
	maxSkills = 500
	maxDigest = 200

	// typeUnknownArchive is used for an archive of unknown format. A client then has to rely
	// on the Content-Type of the response.
	typeUnknownArchive = "application/octet-stream"

	codeTooManySkills    manifest.Code = "too-many-skills"
	codeUnknownSkillType manifest.Code = "unknown-skill-type"
	codeArchiveFormat    manifest.Code = "archive-format"
)

func readSkillsIndex(doc object, at Location) *Document {
	out := &Document{Kind: Skills, Manifest: &manifest.Manifest{File: at.Path}}
	report := func(severity manifest.Severity, code manifest.Code, entry, message, fix string) {
		if len(out.Findings) < maxSkills || code == codeTooManySkills {
			out.Findings = append(out.Findings, manifest.Finding{Code: code, Severity: severity, Place: manifest.Place{File: at.Path, Entry: entry}, Message: message, Fix: fix})
		}
	}
	for _, item := range items(doc["skills"]) {
		if len(out.Manifest.Entries) == maxSkills {
			report(manifest.Warning, codeTooManySkills, "", fmt.Sprintf("only the first %d skills are listed", maxSkills), "list the others in a manifest of the app's own")
			break
		}
		listed := membersOf(item)
		e, ok := skillEntry(listed)
		if !ok {
			continue
		}
		e.URL = skillURL(listed, at)
		e.Type = skillType(listed["type"].String(), e.URL)
		switch path, _, _ := strings.Cut(strings.ToLower(cmp.Or(listed["url"].Str, listed["path"].Str)), "?"); {
		case e.Type == "" && strings.HasSuffix("/"+path, "/skill.md"):
			e.Type = manifest.TypeSkill
			report(manifest.Note, codeUnknownSkillType, e.Identifier, fmt.Sprintf("its type %.50q is unknown, but it is listed, since its url is a SKILL.md", listed["type"].String()), "use skill-md")
		case e.Type == "":
			report(manifest.Note, codeUnknownSkillType, e.Identifier, fmt.Sprintf("the skill is left out, since its type %.50q is unknown", listed["type"].String()), "use skill-md or archive")
			continue
		case e.Type == typeUnknownArchive:
			report(manifest.Warning, codeArchiveFormat, e.Identifier, "the index does not say what format the archive has, so its type is "+typeUnknownArchive+", which a search for skills may miss",
				"end its url in .zip or .tar.gz")
		}
		if digest := listed["digest"].Str; digest != "" && len(digest) <= maxDigest {
			e.Extra = []manifest.Member{{Name: "metadata", Value: json.RawMessage(`{"digest":` + jsondoc.Quote(digest) + `}`)}}
		}
		out.Manifest.Entries = append(out.Manifest.Entries, e)
	}
	return out
}

// skillEntry derives an entry from an item of a skills index, or from the front matter of
// a SKILL.md. It returns false if the skill has no name.
func skillEntry(fields object) (manifest.Entry, bool) {
	name, metadata := shortText(fields["name"]), membersOf(fields["metadata"])
	// A name without ASCII letters or digits cannot be part of an identifier, so it is
	// written in hexadecimal.
	part := cmp.Or(manifest.Name(name), fmt.Sprintf("%x", name))
	quoted := quotations(stripMarkup(prefixBytes(fields["description"].Str, 4*maxDescription)))
	return manifest.Entry{
		Identifier:  "skill-" + part,
		DisplayName: cmp.Or(title(fields, metadata), name),
		Type:        manifest.TypeSkill,
		Description: description(fields["description"].Str),
		Version:     cmp.Or(shortText(fields["version"]), shortText(metadata["version"])),
		Queries:     pickQueries(equalGroups(only(quoted, isRequest))),
	}, name != ""
}

// skillURL resolves a skill's URL against the index. An invalid URL is returned as it is,
// for Check to report.
func skillURL(listed object, at Location) string {
	ref := cmp.Or(listed["url"].Str, listed["path"].Str)
	if ref == "" && listed["type"].Str != "archive" {
		ref = url.PathEscape(listed["name"].Str) + "/SKILL.md"
	}
	if ref == "" || len(ref) > maxURL {
		return ""
	}
	if resolved, ok := at.resolve(ref); ok {
		return resolved
	}
	return strings.Clone(ref)
}

// skillType returns the media type for a skill's type in an index, or "" if that type is
// unknown. Older indexes have no type, and then the URL decides.
func skillType(listed, address string) string {
	address, _, _ = strings.Cut(strings.ToLower(address), "#")
	path, _, _ := strings.Cut(address, "?")
	switch {
	case listed == "skill-md":
		return manifest.TypeSkill
	case listed != "" && listed != "archive":
		return ""
	case strings.HasSuffix(path, ".zip"):
		return manifest.TypeSkillZip
	case strings.HasSuffix(path, ".tar.gz"), strings.HasSuffix(path, ".tgz"):
		return manifest.TypeSkillGzip
	case listed == "archive":
		return typeUnknownArchive
	}
	return manifest.TypeSkill
}
