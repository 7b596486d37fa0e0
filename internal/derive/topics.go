package derive

import (
	"cmp"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/manifest"
)

// groupByTopic groups the operations by topic, and leaves out those that are deprecated or
// housekeeping. If there are more than can become queries, each group is sorted with
// sortTopic.
func groupByTopic(all []operation, isHousekeeping []bool) [][]operation {
	var topics [][]operation
	indexes, total := map[string]int{}, 0
	for i, op := range all {
		if op.deprecated || isHousekeeping[i] {
			continue
		}
		name := op.topic()
		if _, known := indexes[name]; !known {
			indexes[name] = len(topics)
			topics = append(topics, nil)
		}
		topics[indexes[name]] = append(topics[indexes[name]], op)
		total++
	}
	if total > manifest.MaxQueries {
		for _, topic := range topics {
			sortTopic(topic)
		}
	}
	return topics
}

// topic returns an operation's first tag, or else the first segment of its path that is
// neither a parameter nor generic.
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

// sortTopic sorts a topic's operations so that those that make the best queries come
// first. It prefers operations whose summary mentions the topic. Among those it prefers
// short paths, which act on a resource and not on a detail of it, and then short
// summaries, which are more general. Webhooks come last, because a client cannot call
// them.
func sortTopic(topic []operation) {
	// The stem is the start of the topic's first word, so that "repositories" also matches
	// "repository".
	stem := cmp.Or(words(topic[0].topic())...)
	stem = prefixBytes(stem, max(4, len(stem)-3))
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
