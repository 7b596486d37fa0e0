package site

import (
	"context"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/publish/source"
)

// NewAppLimiter returns a limiter for the reads of apps. The whole process shares one.
// Its limits are tighter than those for tenants, because each read sends the app dozens of requests.
func NewAppLimiter() *source.Limiter {
	return source.NewLimiter(source.Limits{Total: 32, Named: 28, BestEffort: 18, Unknown: 10, UnknownRate: 50, UnknownBurst: 500})
}

// Shared is what all the blocks of one configuration have in common.
type Shared struct {
	ctx    context.Context
	epoch  uint32
	apps   *source.Limiter
	folder *source.Folder
	onRead func(kind string, outcome source.Outcome)
	logged loggedFindings

	// AcceptBrokenFiles lets a block load although one of the operator's files has errors, if a
	// server has run with that file before and has saved a copy. The errors are then logged.
	AcceptBrokenFiles bool

	mu    sync.Mutex
	files map[fileKey]*fileSet
}

// epochs numbers the configurations of this process.
var epochs atomic.Uint32

// NewShared returns the shared state of a configuration that lasts until ctx is done.
// Copies are saved in folder, and onRead is called after each read of a source.
func NewShared(ctx context.Context, log *zap.Logger, apps *source.Limiter, folder string, onRead func(kind string, outcome source.Outcome)) *Shared {
	warn := func(err error) {
		log.Warn("the copies on disk cannot be used, so a restart may forget a site until its source answers", zap.Error(err))
	}
	return &Shared{ctx: ctx, epoch: epochs.Add(1), apps: apps, folder: source.NewFolder(ctx, folder, warn), onRead: onRead, files: map[fileKey]*fileSet{}}
}

// Start lets the copies of the operator's files be saved. Until it is called, the
// configuration may yet be refused, or may only be under test.
func (s *Shared) Start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, set := range s.files {
		set.startSaving()
	}
}

// counter returns the OnRead function for one kind of source.
func (s *Shared) counter(kind string) func(source.Outcome) {
	return func(outcome source.Outcome) { s.onRead(kind, outcome) }
}
