package cuda

import (
	"testing"
	"time"

	"github.com/convoy/convoy/internal/cudatest"
)

func TestUtilisationIsNVMLsOrNone(t *testing.T) {
	cudatest.UseStandIn(t)
	gpu, err := Find(0)
	if err != nil {
		t.Fatal(err)
	}
	if u := gpu.Watch()(); u.Readings != 0 {
		t.Errorf("without NVML there is %+v", u)
	}
	t.Setenv("STANDIN_BUSY", "50")
	var u Utilisation
	for wait := 250 * time.Millisecond; u.Readings == 0 && wait < 10*time.Second; wait *= 2 {
		stop := gpu.Watch()
		time.Sleep(wait)
		u = stop()
	}
	if u.GPU/u.Readings != 0.5 || u.Memory/u.Readings != 0.25 {
		t.Errorf("%+v", u)
	}
}
