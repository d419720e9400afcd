// Hashtable spreads a map over the ranks, and reaches it by remote calls.
// Each rank inserts some keys, and then looks up those of the next rank.
package main

import (
	"fmt"
	"hash/crc32"
	"strconv"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/spmd"
)

const keys = 20_000

type entry struct{ key, value string }

func main() { spmd.Run(run) }

func run(world *spmd.Team) error {
	table := map[string]string{}
	insert := world.RegisterProcedure(func(e entry) { table[e.key] = e.value })
	find := world.Register(func(key string) string { return table[key] })
	owner := func(key string) int { return int(crc32.ChecksumIEEE([]byte(key))) % world.Size() }

	for i := world.Rank(); i < keys; i += world.Size() {
		key := strconv.Itoa(i)
		insert.Send(owner(key), entry{key, "value of " + key})
	}
	world.Drain()

	var lookups []spmd.Result[bool]
	for i := (world.Rank() + 1) % world.Size(); i < keys; i += world.Size() {
		key := strconv.Itoa(i)
		isRight := func(value string) bool { return value == "value of "+key }
		lookups = append(lookups, find.CallAsync(owner(key), key).Then(isRight))
	}
	found := 0
	for _, right := range spmd.WhenAll(lookups...).Wait() {
		if right {
			found++
		}
	}
	found = collectives.AllreduceValue(world, found, spmd.Sum)
	if world.Rank() == 0 {
		fmt.Printf("found %d of %d keys\n", found, keys)
	}
	return nil
}
