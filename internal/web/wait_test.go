package web

import (
	"testing"
	"time"
)

func TestBackoffGrowsToItsLimit(t *testing.T) {
	for failures, want := range map[int]time.Duration{0: 1, 1: 1, 2: 4, 3: 16, 4: 60, 1_000_000: 60} {
		if got := (Backoff{First: time.Second, Max: time.Minute, Factor: 4}).After(failures); got != want*time.Second {
			t.Errorf("after %d failures the wait is %s", failures, got)
		}
	}
}
