// The instructions that CUDA C has no words for. The stand-in of the tests has its own model of each.
#ifdef __CUDACC__

// mma adds a (16 x 8) times b (8 x 8) to c, and ignores the low 13 bits of each factor. With g = lane / 4 and
// t = lane % 4, a lane holds a[g][t], a[g+8][t], a[g][t+4], a[g+8][t+4]; b[t][g], b[t+4][g]; and c[g][2t], c[g][2t+1],
// c[g+8][2t], c[g+8][2t+1].
__device__ __forceinline__ void mma(float (&c)[4], float a0, float a1, float a2, float a3, float b0, float b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(__float_as_uint(a0)), "r"(__float_as_uint(a1)), "r"(__float_as_uint(a2)), "r"(__float_as_uint(a3)),
        "r"(__float_as_uint(b0)), "r"(__float_as_uint(b1)));
}

// packBF16 rounds two floats to their high halves. The first is the low half of the result.
__device__ __forceinline__ unsigned packBF16(float first, float second) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

// copyAsync starts to copy 16 bytes into shared memory, or to write zeros there if they are not wanted.
__device__ __forceinline__ void copyAsync(void* to, const void* from, bool wanted) {
  const unsigned place = __cvta_generic_to_shared(to);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(place), "l"(from), "r"(wanted ? 16 : 0));
}

// endCopyGroup makes a group of the thread's copies since the last call.
__device__ __forceinline__ void endCopyGroup() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// awaitCopies waits for all but the thread's latest PENDING groups.
template <int PENDING> __device__ __forceinline__ void awaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// arrive adds one to a counter, after the block's earlier writes.
__device__ __forceinline__ void arrive(unsigned* counter) {
  asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter) : "memory");
}

// arrivals reads a counter, before the block's later reads.
__device__ __forceinline__ unsigned arrivals(const unsigned* counter) {
  unsigned count;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(counter) : "memory");
  return count;
}
#endif
