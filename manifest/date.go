package manifest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// These patterns are needed because time.Parse accepts more than RFC 3339 allows, such as
// an hour of one digit.
var (
	dateTimePattern = regexp.MustCompile(`^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$`)
	partialPattern  = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[Tt ](\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?(?:[Zz]|UTC|([+-]\d\d):?(\d\d)?)?)?$`)
)

func isDateTime(s string) bool {
	_, err := time.Parse(time.RFC3339, strings.ToUpper(s))
	return err == nil && dateTimePattern.MatchString(s)
}

// completeDate turns a partial ISO 8601 date into an RFC 3339 date-time. A missing time
// becomes midnight, and a missing zone becomes UTC.
func completeDate(s string) (string, bool) {
	m := partialPattern.FindStringSubmatch(strings.TrimSpace(s))
	if m == nil {
		return "", false
	}
	zone := "Z"
	if m[4] != "" {
		zone = m[4] + ":" + cmp.Or(m[5], "00")
	}
	complete := m[1] + "T" + cmp.Or(m[2], "00:00") + cmp.Or(m[3], ":00") + zone
	return complete, isDateTime(complete)
}

var (
	// A time of day and a zone may follow any date.
	timeOfDay   = `(?:[Tt, ]+(\d\d?:\d\d.*))?$`
	yearFirst   = regexp.MustCompile(`^(\d{4})(?:[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)[.日]?|(\d\d)(\d\d))` + timeOfDay)
	yearLast    = regexp.MustCompile(`^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4})` + timeOfDay)
	monthByName = regexp.MustCompile(`(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:(\d\d?)(?:st|nd|rd|th|\.)?[- ]([a-z]{3,9})\.?|([a-z]{3,9})\.? (\d\d?)(?:st|nd|rd|th)?),?[- ](\d{4})` + timeOfDay)
)

// interpretDate returns the possible meanings of a date in another notation, each in RFC
// 3339 form. Only a date such as 03/04/2026, with a numeric month and the year last, can
// have two.
func interpretDate(written string) (readings []string) {
	add := func(year, month, day, clock string) {
		if clock != "" {
			clock = strings.Replace(strings.ToUpper(clock), "GMT", "UTC", 1)
			if t, err := time.Parse("3:04PM", strings.ReplaceAll(clock, " ", "")); err == nil {
				clock = t.Format("15:04")
			}
			// Pad an hour of one digit with a zero.
			clock = " " + strings.Repeat("0", 2-strings.IndexByte(clock, ':')) + clock
		}
		if complete, ok := completeDate(fmt.Sprintf("%s-%02s-%02s%s", year, month, day, clock)); ok && !slices.Contains(readings, complete) {
			readings = append(readings, complete)
		}
	}
	written = strings.TrimSpace(written)
	// Where two groups are joined, as in m[2]+m[4], they are alternatives and one is empty.
	if m := yearFirst.FindStringSubmatch(written); m != nil {
		add(m[1], m[2]+m[4], m[3]+m[5], m[6])
	}
	if m := yearLast.FindStringSubmatch(written); m != nil {
		add(m[3], m[2], m[1], m[4])
		add(m[3], m[1], m[2], m[4])
	}
	if m := monthByName.FindStringSubmatch(written); m != nil {
		for month := time.January; month <= time.December; month++ {
			if strings.HasPrefix(strings.ToLower(month.String()), strings.ToLower(m[2]+m[3])) {
				add(m[5], strconv.Itoa(int(month)), m[1]+m[4], m[6])
			}
		}
	}
	return readings
}

func (c *checker) checkDate(written string) {
	if written == "" || isDateTime(written) {
		return
	}
	message, fix := "updatedAt "+quote(written)+" is not an RFC 3339 date", "write year, month and day, such as 2026-03-31 or 2026-03-31T09:30:00Z"
	switch readings := interpretDate(written); len(readings) {
	case 1:
		fix = "write " + quote(readings[0])
	case 2:
		inWords := func(reading string) string {
			// interpretDate only returns valid dates.
			t, _ := time.Parse(time.RFC3339, reading)
			return t.Format("2 January 2006")
		}
		message = fmt.Sprintf("updatedAt %s may be %s or %s", quote(written), inWords(readings[0]), inWords(readings[1]))
		fix = "write " + quote(readings[0]) + " or " + quote(readings[1])
	}
	c.add(Error, codeInvalidDate, memberUpdatedAt, message, fix)
}
