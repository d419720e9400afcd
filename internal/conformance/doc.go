// Package conformance tests packages spmd and collectives together, over every transport.
// The test binary launches itself under mpirun, and its ranks run the program that a test names.
package conformance
