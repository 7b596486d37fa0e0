package memory

import (
	"context"
	"errors"
	"runtime"

	"github.com/caddyard/caddy-ard/registry/internal/turns"
)

// long has a place for each query, in all indexes together, that needs more than one turn. Only these
// hold memory while they wait, and a query that needs one turn never has many of them ahead of it.
var long = make(turns.Places, cap(turns.Running))

// turnBytes is how much JSON a query may read in one turn, which takes about 10 ms.
const turnBytes = 8 << 20

var errStartAgain = errors.New("the query must wait for a place among the long ones")

// turn is a query's claim on a core.
type turn struct {
	ctx               context.Context
	isRunning, isLong bool
	bytesRead         int
	// err says why the query must stop.
	err error
}

// inTurns calls query, at once unless it is costly. It may call it twice.
func inTurns(ctx context.Context, costly bool, query func(*turn) error) error {
	t := &turn{ctx: ctx}
	defer func() {
		t.stop()
		if t.isLong {
			long.Release()
		}
	}()
	for {
		if costly && !t.start() {
			return t.err
		}
		if err := query(t); !errors.Is(err, errStartAgain) {
			return err
		}
		t.stop()
		if err := long.Take(ctx); err != nil {
			return err
		}
		t.isLong = true
	}
}

// start waits for a turn, and reports whether it has come.
func (t *turn) start() bool {
	t.err = turns.Running.Take(t.ctx)
	t.isRunning, t.bytesRead = t.err == nil, 0
	return t.isRunning
}

func (t *turn) stop() {
	if t.isRunning {
		turns.Running.Release()
		t.isRunning = false
	}
}

// read reports whether a costly query may read n more bytes. It may wait for the next turn,
// so the caller must not hold the index's lock.
func (t *turn) read(n int) bool {
	if t.err == nil {
		t.err = t.ctx.Err()
	}
	if t.bytesRead += n; t.err != nil || t.bytesRead <= turnBytes {
		return t.err == nil
	}
	if t.isLong = t.isLong || long.TryTake(); !t.isLong {
		t.err = errStartAgain
		return false
	}
	t.stop()
	runtime.Gosched() // With only one core, this is when other requests run.
	return t.start()
}

// failure returns why the query's result is not complete, or nil.
func (t *turn) failure() error {
	if t.err != nil {
		return t.err
	}
	return t.ctx.Err()
}
