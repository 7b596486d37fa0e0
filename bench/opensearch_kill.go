package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	beforeKill, afterKill = 20 * time.Second, 40 * time.Second
	submissionInterval    = 500 * time.Millisecond
)

// traffic is searches and submissions, whose every reply is checked.
type traffic struct {
	servers  [2]*server
	requests []string
	// expected has the results that each request got before the traffic began.
	expected     []ranks
	submitters   *publishers
	acknowledged []string
	killed       atomic.Bool
	// These two have the replies before the kill, and those after it.
	searches, submissions [2]replies
}

type replies struct {
	milliseconds []float64
	unavailable  int
}

func (r replies) String() string {
	return fmt.Sprintf("%s answered and %d got a 503; %s", thousands(float64(len(r.milliseconds))), r.unavailable, latencies(r.milliseconds))
}

// note counts a reply. It returns an error unless that was a success or a 503.
func (t *traffic) note(phases *[2]replies, began time.Time, err error) error {
	r := &phases[0]
	if t.killed.Load() {
		r = &phases[1]
	}
	switch {
	case errors.Is(err, errUnavailable):
		r.unavailable++
	case err != nil:
		return err
	default:
		r.milliseconds = append(r.milliseconds, time.Since(began).Seconds()*1000)
	}
	return nil
}

func submittedIdentifier(i int) string { return fmt.Sprint("urn:air:agent.localhost:submitted:s", i) }

// killANode kills the cluster manager, as kill -9 does, while both servers get searches and submissions.
func killANode(ctx context.Context, c *cluster, servers [2]*server, text *corpus, loaded int) error {
	t := &traffic{servers: servers, requests: usualRequests(text)[:200]}
	for i := range t.requests {
		results, err := t.results(ctx, i)
		if t.expected = append(t.expected, results); err != nil {
			return err
		}
	}
	// The submitted entries have only stop words, so no search finds them.
	var err error
	t.submitters, err = startPublishers(int((beforeKill+afterKill)/submissionInterval), func(source, _ int) []entry {
		return []entry{{Identifier: submittedIdentifier(source), DisplayName: "The", Description: "Of", Type: entryTypes[0], URL: "https://tools.example/"}}
	})
	if err != nil {
		return err
	}
	defer t.submitters.stop()
	manager, err := c.call(ctx, http.MethodGet, "/_cat/cluster_manager?format=json", "")
	if err != nil {
		return err
	}

	end := time.Now().Add(beforeKill + afterKill)
	work, workCtx := errgroup.WithContext(ctx)
	work.Go(func() error { return t.search(workCtx, end) })
	work.Go(func() error { return t.submit(workCtx, end) })
	time.Sleep(beforeKill)
	t.killed.Store(true)
	c.nodes[manager.Get("0.node").Int()].stop()
	if err := work.Wait(); err != nil {
		return err
	}
	if err := t.checkNothingIsLost(ctx, loaded); err != nil {
		return err
	}
	for i, phase := range []string{fmt.Sprintf("in the %.0f s before the cluster manager is killed", beforeKill.Seconds()), fmt.Sprintf("in the %.0f s after that", afterKill.Seconds())} {
		printRow("Searches "+phase, t.searches[i].String()+"; none is wrong")
		printRow("Submissions "+phase, t.submissions[i].String()+"; none is lost")
	}
	return nil
}

// ranks is the results of a search, in order.
type ranks []rank

type rank struct {
	identifier string
	score      float64
}

// agrees reports whether r is the same answer as before. Each new entry shifts the index's statistics,
// so a score may be rounded the other way, and entries that were nearly tied may change places.
func (r ranks) agrees(before ranks) bool {
	near := func(a, b rank) bool { return math.Abs(a.score-b.score) <= 1 }
	return slices.EqualFunc(r, before, near) && !slices.ContainsFunc(before, func(was rank) bool {
		at := slices.IndexFunc(r, func(is rank) bool { return is.identifier == was.identifier })
		if at < 0 { // It may have slipped just off the page.
			at = len(r) - 1
		}
		return !near(r[at], was)
	})
}

// results returns what a request finds. The servers take turns.
func (t *traffic) results(ctx context.Context, i int) (found ranks, _ error) {
	server := t.servers[(i+i/len(t.requests))%2]
	reply, err := callJSON(ctx, http.MethodPost, "http://"+server.addr+"/search", searchBody(t.requests[i%len(t.requests)], "null"), nil)
	for _, result := range reply.Get("results").Array() {
		found = append(found, rank{result.Get("identifier").Str, result.Get("score").Num})
	}
	return found, err
}

func (t *traffic) search(ctx context.Context, end time.Time) error {
	for i := 0; time.Now().Before(end); i++ {
		began, want := time.Now(), t.expected[i%len(t.expected)]
		got, err := t.results(ctx, i)
		if err == nil && !got.agrees(want) {
			err = fmt.Errorf("a search is wrong: got %v, want %v", got, want)
		}
		if err := t.note(&t.searches, began, err); err != nil {
			return err
		}
	}
	return nil
}

// submit asks the other server for each entry as soon as its submission is acknowledged.
func (t *traffic) submit(ctx context.Context, end time.Time) error {
	for i := 0; i < len(t.submitters.origins) && time.Now().Before(end); i++ {
		began := time.Now()
		_, err := callJSON(ctx, http.MethodPost, "http://"+t.servers[i%2].addr+"/submit", `{"url":"`+t.submitters.origins[i]+`"}`,
			http.Header{"X-Forwarded-For": {fmt.Sprint("192.0.2.", i%250)}})
		if err := t.note(&t.submissions, began, err); err != nil {
			return err
		}
		if err == nil {
			t.acknowledged = append(t.acknowledged, submittedIdentifier(i))
			if err := find(ctx, t.servers[(i+1)%2], submittedIdentifier(i)); err != nil && !errors.Is(err, errUnavailable) {
				return err
			}
		}
		time.Sleep(time.Until(began.Add(submissionInterval)))
	}
	return nil
}

func find(ctx context.Context, s *server, identifier string) error {
	if _, err := callJSON(ctx, http.MethodGet, "http://"+s.addr+"/agents/"+identifier, "", nil); err != nil {
		return fmt.Errorf("an acknowledged submission is not found: %w", err)
	}
	return nil
}

func (t *traffic) checkNothingIsLost(ctx context.Context, loaded int) error {
	if slices.ContainsFunc([]replies{t.searches[1], t.submissions[1]}, func(r replies) bool { return len(r.milliseconds) == 0 }) {
		return fmt.Errorf("the registry has not recovered; searches: %s; submissions: %s", t.searches[1], t.submissions[1])
	}
	for _, s := range t.servers {
		for _, identifier := range t.acknowledged {
			if err := find(ctx, s, identifier); err != nil {
				return err
			}
		}
		list, err := callJSON(ctx, http.MethodGet, "http://"+s.addr+"/agents?pageSize=1", "", nil)
		if err != nil {
			return err
		}
		if total, want := int(list.Get("total").Int()), loaded+len(t.acknowledged); total < want {
			return fmt.Errorf("the registry has %d of %d entries", total, want)
		}
	}
	return nil
}
