package directive

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestHeaderValues(t *testing.T) {
	t.Setenv("FROM_A_FILE", "zq7\r\n")
	t.Setenv("BLANK", " ")
	for _, test := range []struct {
		rules               HeaderRules
		written, want, says string
	}{
		{written: "Bearer {env.FROM_A_FILE}", want: "Bearer zq7"},
		{written: "{env.FROM_A_FILE}Evil: 1", says: "HTTP does not allow"},
		{written: "zq7 {env.NEVER_SET}", says: "NEVER_SET is not set"},
		{written: "{env.BLANK}", says: "is empty"},
		{written: "{env.BLANK}", rules: HeaderRules{MayBeEmpty: true}},
		{written: "zq7 {host}", rules: HeaderRules{MayBeEmpty: true}, says: "{host} is not available"},
		{written: "{host}", rules: HeaderRules{MayHaveHost: true}, want: HostMarker},
	} {
		header, err := test.rules.Expand(http.Header{"x-key": {test.written}})
		if test.says == "" && (err != nil || !slices.Equal(header["X-Key"], []string{test.want})) ||
			!strings.Contains(fmt.Sprint(err), test.says) || strings.Contains(fmt.Sprint(err), "zq7") {
			t.Errorf("%+v gives %q, %v", test, header, err)
		}
	}
}

func TestAValueWrittenIntoTheNameIsNotRepeated(t *testing.T) {
	_, err := HeaderRules{}.Expand(http.Header{"Authorization: Bearer zq7": {""}})
	if text := fmt.Sprint(err); !strings.Contains(text, "remove any colon") || strings.Contains(text, "zq7") {
		t.Errorf("got %v", err)
	}
}

func TestAHeaderInTwoSpellingsKeepsBothValues(t *testing.T) {
	header, err := HeaderRules{}.Expand(http.Header{"x-key": {"b"}, "X-Key": {"a"}})
	if err != nil || !slices.Equal(header["X-Key"], []string{"a", "b"}) {
		t.Errorf("got %q, %v", header, err)
	}
}
