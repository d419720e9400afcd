// Package spmd runs one Go program on many ranks, over the system's MPI.
//
// [Run] starts the runtime and hands each rank the [Team] of all ranks. Ranks
// share data through a [Window], which they read and write one-sidedly with
// global pointers ([Ptr]), or they exchange messages ([Team.Send], [Team.Receive]),
// or they call each other's functions ([Team.Register]). Within a node a put is a copy
// and all of these go through shared memory; between nodes they go through MPI.
// Package collectives has the broadcasts and reductions.
//
// # Goroutines
//
// Call this package only from the goroutine that Run gives the team to: a call from
// another ends the job. Other goroutines may compute, also on window memory, and may
// put, get and use atomic operations in a window whose team is on one node.
//
// # Collective calls
//
// A call marked collective is made by all ranks of its team, in the same order.
// If ranks disagree on the call or its length, the job ends with an error.
//
// # Failure
//
// No operation returns an error, since a job cannot go on without one of its
// ranks. A failed operation, an error or panic from the program, and a stall
// (see [Config]) each end the whole job with one message that names the rank.
//
// # Element types
//
// Any type without Go pointers can go between ranks: numbers, a [Ptr], and arrays and
// structs of them. Other types panic. Both ends of a message name the same type.
package spmd
