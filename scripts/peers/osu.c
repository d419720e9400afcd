// The peer of osu/main.go, which gives the method: the same calls, made from C on MPI.
//   mpicc -O2 -o osu-c osu.c
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
#define REAL MPI_DOUBLE
#define COUNT(array) (int)(sizeof array / sizeof *array)

enum { batches = 5 };

static const struct {
  int n, rounds, burst;
} loads[] = {{1, 600, 32}, {128, 300, 32}, {8 << 10, 50, 1}, {512 << 10, 3, 1}};

typedef struct {
  double value;
  int at;
} pair;

static int me, size, last, before, after, n, burst, round_number, *counts, *starts;
static double *src, *dst, *exposed;
static MPI_Comm ring;
static MPI_Win window;

static double input(int rank, int i) { return round_number + 3 * rank + i; }

static void fill(double *data, int length, int rank) {
  for (int i = 0; i < length; i++) data[i] = input(rank, i);
}

static void expect(double got, double want) {
  if (got == want) return;
  fprintf(stderr, "rank %d: round %d of %d elements: got %g, want %g\n", me, round_number, n, got, want);
  MPI_Abort(WORLD, 1);
}

static void expect_sum(const double *data, int length, int first_rank, int ranks, int from) {
  for (int i = 0; i < length; i++) expect(data[i], ranks * input(first_rank, from + i) + 3 * ranks * (ranks - 1) / 2);
}

static void fill_src(void) { fill(src, n * size, me); }

static void fill_pairs(void) {
  for (int i = 0; i < (n + 1) / 2; i++) ((pair *)src)[i] = (pair){-input(me, i), me};
}

static void fill_window(void) {
  fill(src, n * burst, 0);
  fill(exposed, n * burst, 1);
  MPI_Win_sync(window);
}

static void barrier(void) { MPI_Barrier(WORLD); }
static void broadcast(void) { MPI_Bcast(src, n, REAL, 0, WORLD); }
static void gather(void) { MPI_Gather(src, n, REAL, dst, n, REAL, 0, WORLD); }
static void gatherv(void) { MPI_Gatherv(src, n, REAL, dst, counts, starts, REAL, 0, WORLD); }
static void allgather(void) { MPI_Allgather(src, n, REAL, dst, n, REAL, WORLD); }
static void allgatherv(void) { MPI_Allgatherv(src, n, REAL, dst, counts, starts, REAL, WORLD); }
static void scatter(void) { MPI_Scatter(src, n, REAL, dst, n, REAL, 0, WORLD); }
static void scatterv(void) { MPI_Scatterv(src, counts, starts, REAL, dst, n, REAL, 0, WORLD); }
static void alltoall(void) { MPI_Alltoall(src, n, REAL, dst, n, REAL, WORLD); }
static void alltoallv(void) { MPI_Alltoallv(src, counts, starts, REAL, dst, counts, starts, REAL, WORLD); }
static void reduce(void) { MPI_Reduce(src, dst, n, REAL, MPI_SUM, 0, WORLD); }
static void allreduce(void) { MPI_Allreduce(src, dst, n, REAL, MPI_SUM, WORLD); }
static void reduce_scatter(void) { MPI_Reduce_scatter_block(src, dst, n, REAL, MPI_SUM, WORLD); }
static void scan(void) { MPI_Scan(src, dst, n, REAL, MPI_SUM, WORLD); }
static void exclusive_scan(void) { MPI_Exscan(src, dst, n, REAL, MPI_SUM, WORLD); }
static void allreduce_xor(void) { MPI_Allreduce(src, dst, n, MPI_UINT64_T, MPI_BXOR, WORLD); }
static void allreduce_minloc(void) { MPI_Allreduce(src, dst, (n + 1) / 2, MPI_DOUBLE_INT, MPI_MINLOC, WORLD); }
static void neighbours(void) { MPI_Neighbor_alltoall(src, n, REAL, dst, n, REAL, ring); }

static void barrier_async(void) {
  MPI_Request request;
  MPI_Ibarrier(WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void broadcast_async(void) {
  MPI_Request request;
  MPI_Ibcast(src, n, REAL, 0, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void ping_pong(void) {
  if (me == 0) {
    MPI_Send(src, n, REAL, last, 0, WORLD);
    MPI_Recv(dst, n, REAL, last, 0, WORLD, MPI_STATUS_IGNORE);
  } else if (me == last) {
    MPI_Recv(dst, n, REAL, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Send(dst, n, REAL, 0, 0, WORLD);
  }
}

static void send_receive(void) {
  MPI_Sendrecv(src, n, REAL, after, 0, dst, n, REAL, before, 0, WORLD, MPI_STATUS_IGNORE);
}

// BURST makes a call for each block, which starts at element `at`.
#define BURST(call) for (int at = 0; me == 0 && at < n * burst; at += n) call
#define FLUSHED(call) (call, MPI_Win_flush(last, window))

static void put(void) { BURST(FLUSHED(MPI_Put(src + at, n, REAL, last, at, n, REAL, window))); }
static void get(void) { BURST(FLUSHED(MPI_Get(src + at, n, REAL, last, at, n, REAL, window))); }
static void accumulate(void) { BURST(FLUSHED(MPI_Accumulate(src + at, n, REAL, last, at, n, REAL, MPI_SUM, window))); }
static void fetch_add(void) { BURST(FLUSHED(MPI_Fetch_and_op(src + at, dst + at, REAL, last, at, MPI_SUM, window))); }

static void put_async(void) {
  BURST(MPI_Put(src + at, n, REAL, last, at, n, REAL, window));
  if (me == 0) MPI_Win_flush(last, window);
}

static void expect_joined(int from) {
  for (int rank = 0; rank < size; rank++) expect_sum(dst + rank * n, n, rank, 1, from);
}

static void expect_exposed(int ranks) {
  MPI_Win_sync(window);
  if (me == last) expect_sum(exposed, n * burst, 0, ranks, 0);
}

static void no_result(void) {}
static void is_broadcast(void) { expect_sum(src, n, 0, 1, 0); }
static void is_gathered(void) { if (me == 0) expect_joined(0); }
static void is_allgathered(void) { expect_joined(0); }
static void is_scattered(void) { expect_sum(dst, n, 0, 1, me * n); }
static void is_transposed(void) { expect_joined(me * n); }
static void is_reduced(void) { if (me == 0) expect_sum(dst, n, 0, size, 0); }
static void is_allreduced(void) { expect_sum(dst, n, 0, size, 0); }
static void is_reduced_block(void) { expect_sum(dst, n, 0, size, me * n); }
static void is_scanned(void) { expect_sum(dst, n, 0, me + 1, 0); }
static void is_scanned_before(void) { if (me > 0) expect_sum(dst, n, 0, me, 0); }
static void is_returned(void) { if (me == 0) expect_sum(dst, n, 0, 1, 0); }
static void is_shifted(void) { expect_sum(dst, n, before, 1, 0); }
static void is_put(void) { expect_exposed(1); }
static void is_got(void) { if (me == 0) expect_sum(src, n * burst, 1, 1, 0); }
static void is_added(void) { expect_exposed(2); }

static void is_fetched(void) {
  if (me == 0) expect_sum(dst, n * burst, 1, 1, 0);
  is_added();
}

// In a ring of two, MPIs differ on which of the one neighbour's blocks comes first.
static void are_halos(void) {
  int swapped = size == 2 && dst[0] == input(before, 0);
  expect_sum(dst, n, before, 1, swapped ? 0 : n);
  expect_sum(dst + n, n, after, 1, swapped ? n : 0);
}

static void is_xored(void) {
  for (int i = 0; i < n; i++) {
    union { double real; uint64_t bits; } result = {dst[i]}, operand;
    for (int rank = 1; rank < size; rank++) {
      operand.real = input(rank, i);
      result.bits ^= operand.bits;
    }
    expect(result.real, input(0, i));
  }
}

static void is_located(void) {
  for (int i = 0; i < (n + 1) / 2; i++) {
    expect(((pair *)dst)[i].value, -input(last, i));
    expect(((pair *)dst)[i].at, last);
  }
}

typedef struct {
  const char *name;
  void (*run)(void), (*check)(void), (*prepare)(void);
  int one_value;
} call;

#define CALL(run, check, ...) {#run, run, check, __VA_ARGS__}

static const call two_sided[] = {
    CALL(barrier, no_result, fill_src, 1), CALL(barrier_async, no_result, fill_src, 1),
    CALL(broadcast, is_broadcast, fill_src), CALL(broadcast_async, is_broadcast, fill_src),
    CALL(gather, is_gathered, fill_src), CALL(gatherv, is_gathered, fill_src),
    CALL(allgather, is_allgathered, fill_src), CALL(allgatherv, is_allgathered, fill_src),
    CALL(scatter, is_scattered, fill_src), CALL(scatterv, is_scattered, fill_src),
    CALL(alltoall, is_transposed, fill_src), CALL(alltoallv, is_transposed, fill_src),
    CALL(reduce, is_reduced, fill_src), CALL(allreduce, is_allreduced, fill_src),
    CALL(reduce_scatter, is_reduced_block, fill_src),
    CALL(scan, is_scanned, fill_src), CALL(exclusive_scan, is_scanned_before, fill_src),
    CALL(allreduce_xor, is_xored, fill_src), CALL(allreduce_minloc, is_located, fill_pairs),
    CALL(ping_pong, is_returned, fill_src), CALL(send_receive, is_shifted, fill_src),
    CALL(neighbours, are_halos, fill_src),
};

static const call one_sided[] = {
    CALL(put, is_put, fill_window), CALL(put_async, is_put, fill_window), CALL(get, is_got, fill_window),
    CALL(accumulate, is_added, fill_window), CALL(fetch_add, is_fetched, fill_window, 1),
};

static int64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static int by_value(const void *a, const void *b) {
  return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static void measure(call c, int rounds, const char *only) {
  if ((only && strcmp(only, c.name)) || (c.one_value && n > 1)) return;
  int repeats = c.prepare == fill_window ? burst : c.run == ping_pong ? 2 : 1;
  double means[batches];
  for (int batch = 0; batch < batches; batch++) {
    int64_t spent = 0;
    for (int i = 0; i < rounds; i++) {
      round_number++;
      c.prepare();
      MPI_Barrier(WORLD);
      int64_t start = nanoseconds();
      c.run();
      spent += nanoseconds() - start;
      MPI_Barrier(WORLD);
      c.check();
    }
    means[batch] = spent / 1e3 / (rounds * repeats);
  }
  MPI_Allreduce(MPI_IN_PLACE, means, batches, REAL, MPI_MAX, WORLD);
  qsort(means, batches, sizeof *means, by_value);
  if (me == 0) printf("%s %d %.4f\n", c.name, 8 * n, means[batches / 2]);
}

static void measure_load(int rounds, const char *only) {
  src = calloc((size_t)n * (size > burst ? size : burst), sizeof *src);
  dst = calloc((size_t)n * (size > burst ? size : burst), sizeof *dst);
  for (int rank = 0; rank < size; rank++) {
    counts[rank] = n;
    starts[rank] = rank * n;
  }
  for (int i = 0; i < COUNT(two_sided); i++) measure(two_sided[i], rounds, only);
  MPI_Win_allocate(sizeof *exposed * n * burst, sizeof *exposed, MPI_INFO_NULL, WORLD, &exposed, &window);
  MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
  for (int i = 0; i < COUNT(one_sided); i++) measure(one_sided[i], rounds, only);
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
  free(src);
  free(dst);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &me);
  MPI_Comm_size(WORLD, &size);
  last = size - 1;
  MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
  MPI_Cart_shift(ring, 0, 1, &before, &after);
  counts = calloc(size, sizeof *counts);
  starts = calloc(size, sizeof *starts);
  int share = argc > 1 ? atoi(argv[1]) : 100;
  for (int i = 0; i < COUNT(loads); i++) {
    n = loads[i].n;
    burst = loads[i].burst;
    int rounds = loads[i].rounds * share / 100;
    measure_load(rounds > 0 ? rounds : 1, argc > 2 ? argv[2] : NULL);
  }
  return MPI_Finalize();
}
