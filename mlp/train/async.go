package train

import (
	"context"
	"encoding/json"
	"math/rand/v2"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/spmd"
)

// An exchange is what the ranks of an asynchronous run share. Workers draw batches by
// number from a counter on rank 0, and push to its inbox. They meet only when the run ends.
type exchange[T simd.Float] struct {
	replica[T]
	rule   rule[T]
	inbox  *collectives.Inbox[note, T]
	lanes  int
	words  *spmd.Window[int64]
	shared *spmd.Window[T] // Hogwild's weights
}

// The words on rank 0, a cache line apart.
const (
	ticketWord = 8 * iota
	versionWord
	writersWord
	words
)

// A note heads a push, and then rank 0's answer.
type note struct {
	Version int // of the weights that the worker started from; in an answer, of those that it has
	Batches int
	Done    [MaxLocalSteps]struct {
		Step int
		Loss float64
	}
	Stop    bool // a signal has come; in an answer, the run is over
	Leaving bool
}

func newExchange[T simd.Float](t *trainer[T]) *exchange[T] {
	e := &exchange[T]{replica: newReplica(t), lanes: 1, words: spmd.NewWindow[int64](t.team, words)}
	a, length := t.forWorkers(t.team.Size()-1), t.layout.Size
	switch t.Mode {
	case "async":
		e.rule = &parameterServer[T]{Asynchrony: a}
	case "delayed":
		e.rule, e.lanes = delayed[T]{a}, 2
	case "elastic":
		e.rule = &elastic[T]{Asynchrony: a}
	case "hogwild":
		e.shared = spmd.NewWindow[T](t.team, length*int(truth(t.team.Rank() == 0)))
		near := e.shared.At(0, 0).Shared(length)
		e.rule = &hogwild[T]{
			Asynchrony: a, shared: e.shared.At(0, 0), near: near != nil, writers: e.words.At(0, writersWord),
			random: rand.New(rand.NewPCG(t.Seed+uint64(t.firstStep), uint64(t.team.Rank()))),
		}
		if e.lanes, length = 4, 0; near != nil && t.team.Rank() > 0 {
			e.own = near
		}
	}
	e.inbox = collectives.NewInbox[note, T](t.team, e.lanes, length)
	return e
}

// Collect has rank 0 take a copy of Hogwild's weights. In other modes it has the true ones.
func (e *exchange[T]) Collect() {
	if e.shared != nil {
		copy(e.own, e.shared.Local())
	}
}

func (e *exchange[T]) Free() {
	if e.inbox.Free(); e.shared != nil {
		e.shared.Free()
	}
	e.words.Free()
}

// An outcome is what rank 0 tells the workers at the end.
type outcome struct {
	State   checkpoint.State
	Pushes  *Pushes
	Stopped bool
}

// run leaves all ranks with rank 0's state and weights.
func (e *exchange[T]) run(ctx context.Context) (stopped bool, err error) {
	world, result := e.team, outcome{}
	apart := world.Split(min(world.Rank(), 1), 0)
	if e.shared != nil {
		copy(e.shared.Local(), e.own)
	}
	m := e.firstMeeting()
	if world.Rank() == 0 {
		e.team = apart // so that scoring and saving wait for no worker
		result, err = newServer(e, m, world.Size()-1).serve(ctx)
		e.team = world
	} else {
		newWorker(e).work(ctx)
	}
	if err != nil {
		return false, err
	}
	encoded, err := fromRoot(world, func() ([]byte, error) { return json.Marshal(result) })
	if result = (outcome{}); err == nil {
		err = json.Unmarshal(encoded, &result)
	}
	e.Collect()
	e.state, e.pushes = result.State, result.Pushes
	weights := e.own
	if e.shared != nil && world.Rank() > 0 && e.shared.At(0, 0).Shared(1) != nil {
		weights = make([]T, len(e.own)) // its own are the window, which is right already
	}
	collectives.Broadcast(world, weights, 0)
	collectives.Broadcast(world, e.best, 0)
	apart.Free()
	return result.Stopped, err
}
