// Package ranks has the small collectives by which a run's ranks share answers, texts and files.
package ranks

import (
	"encoding/json"
	"errors"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/spmd"
)

// All reports whether every rank says yes.
func All(team *spmd.Team, yes bool) bool { return Count(team, yes) == team.Size() }

// Count returns the number of ranks that say yes.
func Count(team *spmd.Team, yes bool) int {
	count := []int{0}
	if yes {
		count[0] = 1
	}
	collectives.Allreduce(team, count, count, spmd.Sum)
	return count[0]
}

// Gather returns every rank's value, on every rank. Its cost grows with the ranks, so in a step use a reduction.
func Gather[T any](team *spmd.Team, own T) []T {
	all := make([]T, team.Size())
	collectives.Allgather(team, all, []T{own})
	return all
}

// GatherBytes is [Gather] for blocks of any length.
func GatherBytes(team *spmd.Team, block []byte) [][]byte {
	all, lengths := collectives.Allgatherv(team, nil, block)
	blocks := make([][]byte, team.Size())
	for rank, length := range lengths {
		blocks[rank] = all[:length:length]
		all = all[length:]
	}
	return blocks
}

// First returns the first rank that says yes, if any does.
func First(team *spmd.Team, yes bool) (rank int, found bool) {
	rank = team.Size()
	if yes {
		rank = team.Rank()
	}
	rank = collectives.AllreduceValue(team, rank, spmd.Min)
	return rank % team.Size(), rank < team.Size()
}

// FirstText returns the first rank's text that is not empty, if there is one.
func FirstText(team *spmd.Team, own string) (rank int, text string) {
	rank, found := First(team, own != "")
	if !found {
		return 0, ""
	}
	return rank, string(broadcastBytes(team, []byte(own), rank))
}

// broadcastBytes returns root's content, of any length.
func broadcastBytes(team *spmd.Team, content []byte, root int) []byte {
	length := collectives.BroadcastValue(team, len(content), root)
	if team.Rank() != root {
		content = make([]byte, length)
	}
	collectives.Broadcast(team, content, root)
	return content
}

// FirstError returns, on every rank, the first rank that has an error and a copy of that error, or else nil.
func FirstError(team *spmd.Team, own error) (rank int, err error) {
	text := ""
	if own != nil {
		text = own.Error()
	}
	rank, text = FirstText(team, text)
	if text == "" {
		return 0, nil
	}
	return rank, errors.New(text)
}

// FromRoot returns on every rank what read returns on rank 0. An error is rank 0's alone, and must end the job.
func FromRoot(team *spmd.Team, read func() ([]byte, error)) ([]byte, error) {
	var content []byte
	if team.Rank() == 0 {
		err := team.Busy(func() (err error) {
			content, err = read()
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return broadcastBytes(team, content, 0), nil
}

// ValueFromRoot is [FromRoot] for a value that JSON can carry.
func ValueFromRoot[T any](team *spmd.Team, read func() T) (value T, err error) {
	encoded, err := FromRoot(team, func() ([]byte, error) { return json.Marshal(read()) })
	if err == nil {
		err = json.Unmarshal(encoded, &value)
	}
	return value, err
}

// OnRoot returns when rank 0 has done the work.
func OnRoot(team *spmd.Team, work func() error) error {
	_, err := FromRoot(team, func() ([]byte, error) { return nil, work() })
	return err
}

// PassToRoot copies one rank's values over rank 0's.
func PassToRoot[T any](team *spmd.Team, from int, values []T) {
	if from == 0 {
		return
	}
	switch team.Rank() {
	case from:
		spmd.Send(team, 0, 0, values)
	case 0:
		spmd.Receive(team, from, 0, values)
	}
}

// RootWindow returns a window that has n elements on the team's first rank, and none on the others.
func RootWindow[T any](team *spmd.Team, n int) *spmd.Window[T] {
	if team.Rank() > 0 {
		n = 0
	}
	return spmd.NewWindow[T](team, n)
}

// EvenShare returns part i of n things dealt among parts, the earlier of which get any extra.
func EvenShare(n, i, parts int) (lo, hi int) {
	each, extra := n/parts, n%parts
	return i*each + min(i, extra), (i+1)*each + min(i+1, extra)
}
