package metrics

import "time"

// Progress is how far a run has come. That of an ensemble adds up its members' steps and samples.
type Progress struct {
	Step, Steps      int
	Epoch, Epochs    int
	Loss             float64 // of the latest steps
	SamplesPerSecond float64
	Left             time.Duration

	Samples              int
	Members, MembersDone int // 0 for a single network
}
