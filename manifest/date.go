package manifest

import (
	"cmp"
	"regexp"
	"strings"
	"time"
)

// time.Parse takes more than RFC 3339 allows, such as an hour of one digit.
var (
	dateTimePattern = regexp.MustCompile(`^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$`)
	partialPattern  = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[Tt ](\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?(?:[Zz]|UTC|([+-]\d\d):?(\d\d)?)?)?$`)
)

func isDateTime(s string) bool {
	_, err := time.Parse(time.RFC3339, strings.ToUpper(s))
	return err == nil && dateTimePattern.MatchString(s)
}

// completeDate supplies the time and zone that an ISO date lacks: midnight, UTC.
func completeDate(s string) (string, bool) {
	m := partialPattern.FindStringSubmatch(strings.TrimSpace(s))
	if m == nil {
		return "", false
	}
	zone := "Z"
	if m[4] != "" {
		zone = m[4] + ":" + cmp.Or(m[5], "00")
	}
	whole := m[1] + "T" + cmp.Or(m[2], "00:00") + cmp.Or(m[3], ":00") + zone
	return whole, isDateTime(whole)
}
