package spmd

import (
	"fmt"
	"os"
	"strings"

	"github.com/convoy/convoy/spmd/internal/mpi"
)

// avoidSharedSessionFolder keeps a process that has no launcher out of Open MPI's session folder.
// All of a user's processes on a host share that folder, so one that finishes can remove it while another starts.
// A lone process keeps nothing there. Call undo when MPI has started.
func avoidSharedSessionFolder() (undo func(), err error) {
	switch version := mpi.Version(); {
	case strings.HasPrefix(version, "Open MPI v4"):
		return setDefault("OMPI_MCA_orte_create_session_dirs", "0"), nil
	case strings.HasPrefix(version, "Open MPI"):
		return usePrivateTMPDIR()
	}
	return func() {}, nil
}

// usePrivateTMPDIR points TMPDIR at a new folder inside it. Undoing that removes the folder.
func usePrivateTMPDIR() (undo func(), err error) {
	var private string
	if err = os.MkdirAll(os.TempDir(), 0o700); err == nil {
		private, err = os.MkdirTemp("", "convoy-")
	}
	if err != nil {
		return nil, fmt.Errorf("MPI cannot use the temporary folder %s; set TMPDIR to one that you can write to: %w",
			os.TempDir(), err)
	}
	restore := set("TMPDIR", private)
	return func() {
		restore()
		_ = os.RemoveAll(private) // at worst, empty folders remain
	}, nil
}
