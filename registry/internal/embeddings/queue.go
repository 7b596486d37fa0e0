package embeddings

import "sync"

// job is to embed either the entries or the tools of a source.
type job struct {
	source string
	tools  bool
}

// queue holds each job once, in order of arrival. Those for entries go before those for tools,
// since there are fewer of them.
type queue struct {
	// wake has a value after a push.
	wake chan struct{}

	mu             sync.Mutex
	entries, tools []job
	queued         map[job]bool
}

func (q *queue) push(j job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.queued == nil {
		q.queued = map[job]bool{}
	}
	switch {
	case q.queued[j]:
	case j.tools:
		q.tools = append(q.tools, j)
	default:
		q.entries = append(q.entries, j)
	}
	q.queued[j] = true
	q.notify()
}

func (q *queue) notify() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *queue) pop() (j job, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case len(q.entries) > 0:
		j, q.entries = q.entries[0], q.entries[1:]
	case len(q.tools) > 0:
		j, q.tools = q.tools[0], q.tools[1:]
	default:
		q.entries, q.tools, q.queued = nil, nil, nil // which frees their memory
		return job{}, false
	}
	delete(q.queued, j)
	return j, true
}
