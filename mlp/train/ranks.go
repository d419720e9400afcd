package train

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/mlp/checkpoint"
	"github.com/convoy/convoy/mlp/data"
	"github.com/convoy/convoy/spmd"
)

// A node is the ranks that load one copy of the data, as a [data.Group].
type node struct {
	*spmd.Team
	threads int
}

func (n node) Cores() int { return n.threads }

func (n node) Allgather(block []byte) [][]byte {
	all, lengths := collectives.Allgatherv(n.Team, nil, block)
	blocks := make([][]byte, n.Size())
	for rank, length := range lengths {
		blocks[rank], all = all[:length:length], all[length:]
	}
	return blocks
}

func (c *Common) group(team *spmd.Team) data.Group { return node{team.Node(), c.threads(team)} }

// warnOfThreads names the first rank that is to run more threads than it has cores. It is collective.
func (c *Common) warnOfThreads(team *spmd.Team) {
	type load struct{ threads, cores int }
	loads := make([]load, team.Size())
	collectives.Allgather(team, loads, []load{{c.threads(team), team.Cores()}})
	rank := slices.IndexFunc(loads, func(l load) bool { return l.threads > l.cores })
	if rank >= 0 {
		c.logger(team).Warnf("--threads is %d, but rank %d's share of the cores that it is bound to is %d, "+
			"so its threads take turns; lower --threads, or give it more cores, as with mpirun --bind-to none "+
			"or srun --cpus-per-task", loads[rank].threads, rank, loads[rank].cores)
	}
}

// source leaves half of the memory to the model and to other programs.
func (c *Common) source(float64s bool) data.Source {
	return data.Source{Path: c.Data, Header: c.Header, Float64: float64s, Memory: c.memory() / 2}
}

// fromRoot returns on every rank what read returns on rank 0. An error is rank 0's alone, and must end the job.
func fromRoot(team *spmd.Team, read func() ([]byte, error)) (content []byte, err error) {
	if team.Rank() == 0 {
		if err := team.Busy(func() (err error) { content, err = read(); return err }); err != nil {
			return nil, err
		}
	}
	length := []int{len(content)}
	if collectives.Broadcast(team, length, 0); team.Rank() > 0 {
		content = make([]byte, length[0])
	}
	collectives.Broadcast(team, content, 0)
	return content, nil
}

// onRoot returns when rank 0 has done the work.
func onRoot(team *spmd.Team, work func() error) error {
	_, err := fromRoot(team, func() ([]byte, error) { return nil, work() })
	return err
}

// passToRoot copies a rank's values over rank 0's.
func passToRoot[T any](team *spmd.Team, from int, values []T) {
	if from > 0 && team.Rank() == from {
		spmd.Send(team, 0, 0, values)
	} else if from > 0 && team.Rank() == 0 {
		spmd.Receive(team, from, 0, values)
	}
}

// agree fails on a rank whose settings are not rank 0's.
func agree(team *spmd.Team, own []checkpoint.Setting) error {
	encoded, err := fromRoot(team, func() ([]byte, error) { return json.Marshal(own) })
	var first []checkpoint.Setting
	if err == nil {
		err = json.Unmarshal(encoded, &first)
	}
	if was, is, differs := checkpoint.Difference(first, own); differs && err == nil {
		return fmt.Errorf("ranks disagree: %s is %s on rank 0, but %s on rank %d", was.Name, was.Value, is.Value, team.Rank())
	}
	team.Barrier()
	return err
}

// evenShare returns part i of n things dealt among parts, the earlier of which get any extra.
func evenShare(n, i, parts int) (lo, hi int) {
	each, extra := n/parts, n%parts
	return i*each + min(i, extra), (i+1)*each + min(i+1, extra)
}

// onAllRanks reports whether every rank says yes.
func (j *job) onAllRanks(yes bool) bool {
	answer := []float64{truth(yes)}
	collectives.Allreduce(j.team, answer, answer, spmd.Min)
	return answer[0] > 0
}
