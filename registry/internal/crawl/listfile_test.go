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
		"plain":              plain,
		"no last line break": strings.TrimSpace(plain),
		"BOM and CRLF":       windows,
		"CR":                 strings.ReplaceAll(plain, "\n", "\r"),
		"UTF-16 LE":          asUTF16(windows, false),
		"UTF-16 BE":          asUTF16(windows, true),
		"comments":           "\ufeff# Our partners\n\n" + strings.ReplaceAll(plain, "\n", " # checked\n \t\n"),
		"pasted":             "  SHOP.test\u00a0\n\thttps://bücher.test/\nhttp://app.internal:8080/a.json \n",
		"a spreadsheet":      "\"shop.test\",,\r\nbücher.test;\r\n,,\r\nhttp://app.internal:8080/a.json\t\r\n",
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
		"Domain\nshop.test":                      `list.txt:1: "Domain" is not a domain; remove a heading`,
		"shop.test\r\n\r\na.test b.test":         `list.txt:3: "a.test b.test" is neither a domain nor`,
		"shop.test,The Shop":                     `list.txt:1: "shop.test,The Shop" is neither`,
		"https://shop.test/a.json,The Shop":      `list.txt:1: "https://shop.test/a.json,The Shop" is neither`,
		"https://a.test/ https://b.test/":        `list.txt:1: "https://a.test/ https://b.test/" is neither`,
		"b\xfccher.test":                         `list.txt:1: "b\xfccher.test" is neither`,
		asUTF16("\ufeffa.test\r\n*.test", false): `list.txt:2: "*.test" is neither`,
	} {
		if _, err := parseList("list.txt", []byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", content, err, want)
		}
	}
}
