package embeddings

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/registry/internal/index/memory"
)

// embedder applies one Config to an index. It embeds entries and tools in the background, one source
// at a time, and the texts of searches as they arrive.
type embedder struct {
	Config
	memory *memory.Index
	client *client
	store  store

	// model is nil until one has been loaded or measured.
	model atomic.Pointer[model]
	// loaded is closed after the first attempt to load the model from the storage.
	loaded chan struct{}
	// modelChanged is set when the server no longer seems to have the model.
	modelChanged atomic.Bool

	// Only the goroutine of run uses measurement and progressed. measurement is nil unless the
	// model is being measured, and progressed is set when a step has got new vectors.
	measurement *measurement
	progressed  bool

	queue    queue
	searches searchState
	// The warnings are logged once a minute at most.
	entryWarning, refusalWarning, searchWarning rate.Sometimes

	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup
}

func newEmbedder(cfg Config, ix *memory.Index) *embedder {
	e := &embedder{
		Config: cfg, memory: ix, client: newClient(cfg), store: newStore(cfg),
		loaded: make(chan struct{}), queue: queue{wake: make(chan struct{}, 1)},
	}
	e.entryWarning.Interval, e.refusalWarning.Interval, e.searchWarning.Interval = time.Minute, time.Minute, time.Minute
	e.ctx, e.cancel = context.WithCancel(context.Background())
	return e
}

func (e *embedder) start(nextCleanup *time.Time) {
	e.work.Go(e.run)
	e.work.Go(e.maintain)
	e.work.Go(func() { e.cleanDaily(nextCleanup) })
}

func (e *embedder) stop() {
	e.cancel()
	e.work.Wait()
}

// run works through the queue until the embedder stops.
func (e *embedder) run() {
	m, _ := e.store.loadModel(e.ctx) // renewModel tries again, and reports the error
	if e.ctx.Err() == nil {
		e.useModel(m)
	}
	close(e.loaded)
	e.restoreAll()

	pause := web.Backoff{First: time.Second, Max: 30 * time.Second}
	for failures := 0; e.ctx.Err() == nil; {
		e.progressed = false
		err := e.step()
		if err == nil || e.ctx.Err() != nil {
			failures = 0
			continue
		}
		if errors.Is(err, errOtherModel) {
			e.modelChanged.Store(true)
			e.measurement = nil
		} else if e.progressed { // under a rate limit, every step ends in a failure
			failures = 0
		}
		failures++
		e.entryWarning.Do(func() { e.Log.Warn("embedding entries has failed; keywords still find them", zap.Error(err)) })
		web.Sleep(e.ctx, max(pause.After(failures), retryAfter(err)))
	}
}

// step does the next piece of work, or waits for one.
func (e *embedder) step() error {
	m := e.model.Load()
	if m == nil || m.Unread == nil || e.modelChanged.Load() {
		return e.renewModel()
	}
	next, ok := e.queue.pop()
	if !ok {
		select {
		case <-e.queue.wake:
		case <-e.ctx.Done():
		}
		return nil
	}
	finished, err := e.embedSource(m, next)
	if !finished {
		e.queue.push(next)
	}
	return err
}

// renewModel finds out which model the server has. It takes the stored one if that
// matches, since another Caddy server may have measured it already.
func (e *embedder) renewModel() error {
	unlock, err := e.store.lock(e.ctx, "")
	if err != nil {
		return err
	}
	defer unlock()
	m, err := e.store.loadModel(e.ctx)
	if err != nil {
		return err
	}
	if e.measurement == nil {
		check, err := e.client.embed(e.ctx, e.DocumentPrefix+checkText)
		if err != nil {
			return err
		}
		e.measurement = newMeasurement(check[0])
	}
	replaced := m != nil && !m.matches(e.measurement.model.Check)
	if m == nil || replaced {
		if m, err = e.measureModel(); err != nil {
			return err
		}
		m.Unread = nil // an earlier attempt may have set it, and then failed to store the model
	}
	// A stored model may lack only this. It keeps its ID, and so its vectors.
	if m.Unread == nil {
		if m.Unread, err = e.measureScripts(m); err != nil {
			return err
		}
		if err := e.store.saveModel(e.ctx, m); err != nil {
			return err
		}
		if len(m.Unread) > 0 {
			e.Log.Info("the model cannot read some scripts, so only keywords find texts in them", zap.String("model", e.Model), zap.Strings("scripts", m.Unread))
		}
		if replaced {
			e.Log.Warn("the embeddings server has another model under the same name, so all entries are embedded again", zap.String("model", e.Model))
		}
	}
	e.measurement = nil
	e.useModel(m)
	e.modelChanged.Store(false)
	e.restoreAll()
	return nil
}

// useModel drops the vectors of any other model. m may be nil.
func (e *embedder) useModel(m *model) {
	if m == nil {
		e.memory.UseModel("")
	} else {
		e.memory.UseModel(m.ID)
	}
	e.model.Store(m)
}

// maintain retries the entries that the server has refused once an hour, and marks the model
// as used once a day.
func (e *embedder) maintain() {
	for hour := 0; ; hour++ {
		if hour%24 == 0 {
			_ = e.store.markUsed(e.ctx) // a failure does no harm unless it lasts for keepUnused
		}
		if !web.Sleep(e.ctx, time.Hour) {
			return
		}
		if e.memory.WithoutVector() > 0 {
			e.restoreAll()
		}
	}
}

// cleanDaily deletes unused vectors at the start and then once a day. next is when that is due.
// If a reload interrupts the work, it stays due.
func (e *embedder) cleanDaily(next *time.Time) {
	for web.Sleep(e.ctx, time.Until(*next)) {
		if e.store.deleteUnused(e.ctx); e.ctx.Err() != nil {
			return
		}
		*next = time.Now().Add(24 * time.Hour)
	}
}
