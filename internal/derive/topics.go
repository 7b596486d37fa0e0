package derive

import (
	"cmp"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/manifest"
)

// byTopic groups the operations that are worth finding. If a choice has to be
// made among them, each group has its most telling operations first.
func byTopic(all []operation, isHousekeeping []bool) [][]operation {
	var topics [][]operation
	places, total := map[string]int{}, 0
	for i, op := range all {
		if op.deprecated || isHousekeeping[i] {
			continue
		}
		name := op.topic()
		if _, known := places[name]; !known {
			places[name] = len(topics)
			topics = append(topics, nil)
		}
		topics[places[name]] = append(topics[places[name]], op)
		total++
	}
	if total > manifest.MaxQueries {
		for _, topic := range topics {
			sortTopic(topic)
		}
	}
	return topics
}

// topic is an operation's first tag, or else the first part of its path that says something.
func (op operation) topic() string {
	if len(op.tags) > 0 {
		return op.tags[0]
	}
	for _, segment := range op.segments() {
		if !isParameter(segment) && !isGeneric(segment) {
			return segment
		}
	}
	return ""
}

// sortTopic puts first the operations that name their topic, and among those the
// ones nearest the root, which act on the thing itself and not on a detail of it.
// Of two equals the shorter summary is the more general. Webhooks, which a client
// cannot call, come last.
func sortTopic(topic []operation) {
	// The start of a word matches its plural too: repository, repositories.
	stem := cmp.Or(words(topic[0].topic())...)
	stem = head(stem, max(4, len(stem)-3))
	const (
		perSegment  = 2
		offTopic    = 100
		notCallable = 1000
	)
	type ranked struct {
		operation
		rank int
	}
	all := make([]ranked, len(topic))
	for i, op := range topic {
		rank := perSegment*len(op.segments()) + strings.Count(op.path, "{")
		if op.method != "get" && op.method != "post" {
			rank++
		}
		if !strings.Contains(strings.ToLower(cmp.Or(op.summary, op.description)), stem) {
			rank += offTopic
		}
		if op.webhook {
			rank += notCallable
		}
		all[i] = ranked{op, rank}
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Or(a.rank-b.rank, len(a.summary)-len(b.summary)) })
	for i := range all {
		topic[i] = all[i].operation
	}
}
