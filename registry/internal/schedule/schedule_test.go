package schedule

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// starts records the seconds at which jobs start, on the test's clock.
type starts struct {
	*Scheduler
	t     *testing.T
	began time.Time
	mu    sync.Mutex
	at    []int
}

func run(t *testing.T, test func(*starts)) {
	synctest.Test(t, func(t *testing.T) {
		s := &starts{Scheduler: New(func(error) {}), t: t, began: time.Now()}
		defer s.Close()
		test(s)
	})
}

// job returns a job that takes some seconds, and then returns what end does.
func (s *starts) job(seconds time.Duration, end func() error) *Job {
	return &Job{Work: func(ctx context.Context) error {
		s.mu.Lock()
		s.at = append(s.at, int(time.Since(s.began).Seconds()))
		s.mu.Unlock()
		select {
		case <-time.After(seconds * time.Second):
		case <-ctx.Done():
		}
		return end()
	}}
}

func succeed() error { return nil }

func (s *starts) want(seconds ...int) {
	s.t.Helper()
	time.Sleep(100 * time.Second)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.at, seconds) {
		s.t.Errorf("jobs start at %v, want %v", s.at, seconds)
	}
}

func TestTheEarliestTimeWinsAndAJobNeverRunsTwiceAtOnce(t *testing.T) {
	run(t, func(s *starts) {
		j, at := s.job(10, succeed), Place{Lane: &Lane{Width: 2, Limit: 2}}
		for _, seconds := range []time.Duration{9, 3, 5} {
			s.After(seconds*time.Second, j, at)
		}
		time.Sleep(4 * time.Second)
		s.After(0, j, at)
		s.want(3, 13)
	})
}

func TestAJobThatFailsOrPanicsIsTriedEverLessOften(t *testing.T) {
	for _, end := range []func() error{func() error { return errors.New("failed") }, func() error { panic("failed") }} {
		run(t, func(s *starts) {
			s.After(0, s.job(0, end), Place{Lane: &Lane{Width: 1, Limit: 1}})
			s.want(0, 1, 3, 7, 15, 31, 63, 95)
		})
	}
}

func TestARestartedJobIsDueAgainAndADroppedOneIsNot(t *testing.T) {
	run(t, func(s *starts) {
		j, at := s.job(10, succeed), Place{Lane: &Lane{Width: 1, Limit: 1}}
		s.After(0, j, at)
		time.Sleep(time.Second)
		s.Restart(j, at)
		time.Sleep(time.Second)
		s.Drop(j)
		s.After(0, j, at)
		s.After(0, s.job(0, succeed), at)
		s.want(0, 1, 2)
	})
}

func TestSlowJobsMakeWayUpToTheLimit(t *testing.T) {
	run(t, func(s *starts) {
		at := Place{Lane: &Lane{Width: 2, Limit: 4}}
		for range 5 {
			s.After(0, s.job(10, succeed), at)
		}
		s.want(0, 0, 2, 2, 10)
	})
}

func TestJobsOfOneHostTakeTurnsAndHoldUpNoOther(t *testing.T) {
	run(t, func(s *starts) {
		lane, dropped := &Lane{Width: 2, Limit: 2}, s.job(10, succeed)
		for _, j := range []*Job{s.job(10, succeed), dropped, s.job(10, succeed), s.job(10, succeed)} {
			s.After(0, j, Place{lane, "slow.test"})
		}
		s.After(time.Second, s.job(0, succeed), Place{lane, "other.test"})
		s.Drop(dropped)
		s.want(0, 1, 10, 20)
	})
}
