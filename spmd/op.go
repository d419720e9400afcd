package spmd

import "github.com/convoy/convoy/internal/reduce"

// An Op combines two numbers, in a reduction or an atomic update.
// It is one of [Sum], [Prod], [Min] and [Max], or for integers [And], [Or] or [Xor].
type Op int

// The operations. An operation that the element type lacks panics.
const (
	Sum  Op = iota // a + b; integers wrap
	Prod           // a * b; integers wrap
	Min            // of integers and floats; unspecified for a NaN
	Max            // of integers and floats; unspecified for a NaN
	And            // a & b, of integers
	Or             // a | b, of integers
	Xor            // a ^ b, of integers
)

// String returns the operation's name.
func (op Op) String() string {
	if op < Sum || op > Xor {
		return "no operation"
	}
	return reduce.Op(op).String()
}
