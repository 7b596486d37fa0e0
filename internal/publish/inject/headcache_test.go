package inject

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// spliced returns a splicer's writes and its outcome, for a page that arrives in parts of one size.
func spliced(heads *HeadCache, page string, size int, flushes bool) string {
	var out strings.Builder
	edit, s := testEdit, new(splicer)
	edit.Heads = heads
	s.init(edit, func(p []byte) error {
		_, err := out.Write(p)
		return err
	})
	defer s.release()
	for part := range slices.Chunk([]byte(page), size) {
		_ = s.write(part) // a Builder does not fail
		if flushes {
			_ = s.flush()
			out.WriteString("|")
		}
	}
	_ = s.close(true)
	return fmt.Sprint(out.String(), " ", s.outcome, " ", s.head)
}

func TestTheHeadCacheChangesNoPage(t *testing.T) {
	var short []string
	for _, marked := range pages {
		if len(marked) < 1000 {
			page := strings.Replace(marked, "§", "", 1)
			upTo, _, _ := strings.Cut(marked, "§")
			short = append(short, page, upTo, page[:min(len(upTo)+2, len(page))]+"x>")
		}
	}
	cached := 0
	for i, first := range short {
		heads := new(HeadCache)
		spliced(heads, first, []int{1, 5, 1000}[i/3%3], false)
		known := heads.latest.Load()
		if known == nil {
			continue
		}
		cached++
		// The pages nearby in the list have the longest start in common with the first.
		for _, page := range short[max(i-6, 0):min(i+7, len(short))] {
			for _, size := range []int{1, 7, 1000} {
				for _, flushes := range []bool{false, true} {
					heads.latest.Store(known)
					if got, want := spliced(heads, page, size, flushes), spliced(nil, page, size, flushes); got != want {
						t.Fatalf("after %q, in parts of %d:\ngot  %q\nwant %q", first, size, got, want)
					}
				}
			}
		}
	}
	if cached < len(short)/4 {
		t.Errorf("only %d of %d heads were cached", cached, len(short))
	}
}

func TestAKnownHeadIsNotScanned(t *testing.T) {
	const page = "<!doctype html><title>t</title></head><body>"
	edit := testEdit
	edit.Heads = new(HeadCache)
	spliced(edit.Heads, page+"first", 1000, false)
	s := new(splicer)
	s.init(edit, func([]byte) error { return nil })
	if err := s.write([]byte(page + "second")); err != nil || s.outcome != Edited || s.offset != 0 {
		t.Errorf("%d bytes were scanned, with the outcome %q: %v", s.offset, s.outcome, err)
	}
}
