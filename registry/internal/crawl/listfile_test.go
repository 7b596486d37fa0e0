package crawl

import (
	"strings"
	"testing"
	"unicode/utf16"
)

func asUTF16(text string, bigEndian bool) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if bigEndian {
			unit = unit<<8 | unit>>8
		}
		encoded = append(encoded, byte(unit), byte(unit>>8))
	}
	return string(encoded)
}

func TestAListMeansTheSameHoweverItIsSaved(t *testing.T) {
	const plain = "shop.test\nbücher.test\nhttp://app.internal:8080/a.json\n"
	windows := "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n")
	for name, content := range map[string]string{
		"plain":               plain,
		"no last line break":  strings.TrimSpace(plain),
		"BOM and CRLF":        windows,
		"CR":                  strings.ReplaceAll(plain, "\n", "\r"),
		"UTF-16 LE":           asUTF16(windows, false),
		"UTF-16 BE":           asUTF16(windows, true),
		"comments":            "\ufeff# Our partners\n\n" + strings.ReplaceAll(plain, "\n", " # checked\n \t\n"),
		"pasted":              "  SHOP.test\u00a0\n\thttps://bücher.test/\nhttp://app.internal:8080/a.json \n",
		"a heading":           "Domain\n" + plain,
		"a title and columns": "Partners as of today,\n,\nSite / URL,Owner\nshop.test,\"Ann, \"\"A\"\" #1\nsecond.line\"\n,nobody\nbücher.test,5\" disks\nhttp://app.internal:8080/a.json,Owner\n",
		"semicolons":          "sep=;\nSite;Owner\n" + strings.ReplaceAll(plain, "\n", ";Doe, Ann\n"),
		"tabs in UTF-16":      asUTF16("\ufeffSite\tOwner\r\n\tother.test\r\n"+strings.ReplaceAll(plain, "\n", "\tDoe, Ann\r\n"), false),
		"quotes in comments":  "# a,\"b\n\"shop.test\" # c,\"d\nbücher.test\t# \"e\"\nhttp://app.internal:8080/a.json",
		"a spreadsheet":       "\"shop.test\",,\r\nbücher.test;\r\n,,\r\nhttp://app.internal:8080/a.json\t\r\n",
	} {
		targets, err := parseList("list.txt", []byte(content))
		var got []string
		for _, target := range targets {
			got = append(got, target.URL.String())
		}
		if err != nil || strings.Join(got, " ") != "https://shop.test https://xn--bcher-kva.test http://app.internal:8080/a.json" {
			t.Errorf("%s gives %v (%v)", name, got, err)
		}
	}
}

func TestAListThatCannotBeReadNamesTheLine(t *testing.T) {
	for content, want := range map[string]string{
		"Domain\nwiki\nshop.test":                `list.txt:2: "wiki" is not a domain`,
		"Name,Domain\nShop,shop.test":            `list.txt:2: "Shop" is not a domain; put domains in the first column`,
		",a.test\n,b.test":                       `list.txt: the first column has no domain`,
		"a.test,\"Ann\nb.test,Bob":               `list.txt:1: extraneous or missing " in quoted-field`,
		"shop.test\r\n\r\na.test b.test":         `list.txt:3: "a.test b.test" is neither a domain nor`,
		"https://a.test/ https://b.test/":        `list.txt:1: "https://a.test/ https://b.test/" is neither`,
		"b\xfccher.test":                         `list.txt:1: "b\xfccher.test" is neither`,
		asUTF16("\ufeffa.test\r\n*.test", false): `list.txt:2: "*.test" is neither`,
	} {
		if _, err := parseList("list.txt", []byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", content, err, want)
		}
	}
}

func TestACommaEndsAURLUnlessItIsQuoted(t *testing.T) {
	targets, err := parseList("list.csv", []byte("http://site/,Owner\n\"http://site/a,b\",Owner"))
	if err != nil || len(targets) != 2 || targets[0].URL.String() != "http://site" || targets[1].URL.String() != "http://site/a,b" {
		t.Errorf("got %v (%v)", targets, err)
	}
}
