package looppool

import (
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/loop"
)

// A member is one loop of a pool. It implements env.Lifecycle.
type member[S any] struct {
	mailbox[S]
	pool     *Pool[S]
	index    int
	launched env.Launched
	handler  func(error) // the user's, if any
}

func newMember[S any](p *Pool[S], index int, cfg *env.Config) (*member[S], error) {
	m := &member[S]{pool: p, index: index, handler: cfg.ErrorHandler}
	cfg.ErrorHandler, cfg.Backlog = m.report, m.backlog
	l, err := loop.New(func(c *env.Config) { *c = *cfg })
	if err != nil {
		return nil, err
	}
	m.init(l)
	return m, nil
}

func (m *member[S]) startSetup(setup func(*loop.Task, *Pool[S], int) (S, error)) {
	loop.Spawn(m.loop, func(t *loop.Task) (S, error) {
		m.inner.NoteUserCode(setup)
		return setup(t, m.pool, m.index)
	}).OnDone(func(state S, err error) {
		if err == nil {
			m.open(state)
			m.pool.countDown(&m.pool.starting)
			return
		}
		if !m.pool.excuses(err) {
			m.Failed(err)
		}
		m.dropAll()
	})
}

// report is the loop's error handler.
func (m *member[S]) report(err error) {
	switch {
	case m.pool.excuses(err):
	case m.handler != nil:
		m.handler(err)
	default:
		m.Failed(err)
	}
}

func (m *member[S]) Failed(err error) { m.pool.fail(m.index, err) }

// Closing can come before the pool's own close, if the loop's simulated process has gone down.
func (m *member[S]) Closing() {
	m.pool.closing.Store(true)
	m.close()
}

func (m *member[S]) Closed(err error) {
	if err != nil {
		m.Failed(err)
	}
	m.pool.countDown(&m.pool.open)
}
