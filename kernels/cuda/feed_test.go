package cuda

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/convoy/convoy/internal/cudatest"
	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/internal/suite"
)

func TestTheGPUShufflesAsTheHostDoes(t *testing.T) {
	keepOpen(t)
	random := rand.New(rand.NewPCG(1, 2))
	for _, rows := range []int{1, 2, 17, 256, 257, 4096, 4097, 20_001} {
		p := suite.NewProblem[float32](mlp(kernels.Identity, kernels.MSE, 1, 1), rows)
		for row := range rows {
			p.Samples.X.Set(row, 0, float64(row))
		}
		d, err := openDevice(p.Net, p.Parameters, testOptions(kernels.Options{Capacity: rows, Forward: true}))
		if err != nil {
			t.Fatal(err)
		}
		// Rows this long are shuffled in windows of 6144, which are made of blocks of 3.
		set := sampler.Whole(kernels.Samples{X: simd.Table{Element: simd.Uint8, Rows: rows, Stride: 40_000}})
		order := set.Shuffled(random.Uint64(), random.IntN(100))
		order.Start = rows / 7
		want := make([]int, rows-order.Start)
		order.Rows(want, 0)

		d.Load(&p.Samples, &order, len(want))
		d.deliver(0, 1)
		d.gather()
		gathered := d.pin[float32](unit * len(want))
		receive(simd.As[byte](gathered), d.Inputs, d.compute)
		d.Wait()
		var got []int
		for row := range slices.Chunk(gathered, unit) {
			got = append(got, int(row[0]))
		}
		if !slices.Equal(got, want) || !d.staging.feed.shuffles {
			t.Errorf("of %d rows, the GPU's order is not the host's", rows)
		}
		d.Close()
	}
}

func TestListsThatDoNotFitAreSentWithEachBatch(t *testing.T) {
	cudatest.UseStandIn(t)
	net := mlp(kernels.Tanh, kernels.MSE, 30, 6, 2)
	net.EmbeddingBag = &kernels.EmbeddingBag{Bags: 1, Join: kernels.Plain}
	var gradients [2][]float64
	for i, memory := range []string{"1000000000", "1000000"} {
		t.Setenv("STANDIN_MEMORY", memory)
		p := suite.NewProblem[float64](net, 20_000)
		d, err := openDevice(net, p.Parameters, testOptions(kernels.Options{Capacity: 20, Entries: 200}))
		if err != nil {
			t.Fatal(err)
		}
		_, gradients[i] = p.Gradient(d, 1)
		if d.staging.feed.isResident != (i == 0) {
			t.Errorf("with %s bytes, resident is %v", memory, d.staging.feed.isResident)
		}
		d.Close()
	}
	if !slices.Equal(gradients[0], gradients[1]) || distance(gradients[0], nil) == 0 {
		t.Error("the gradients differ, or are zero")
	}
}
