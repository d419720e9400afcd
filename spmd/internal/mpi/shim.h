// Helpers for what cgo cannot express: MPI's macros, and counts past INT_MAX.
#include <limits.h>
#include <mpi.h>
#include <stdint.h>

// A span is a count and a datatype that together cover some bytes.
typedef struct {
  int count;
  MPI_Datatype type;
} span;

static inline span span_of(size_t bytes) {
  if (bytes <= INT_MAX) return (span){(int)bytes, MPI_BYTE};
  enum { block = 1 << 30 };
  span s = {1, MPI_DATATYPE_NULL};
  MPI_Datatype parts[2] = {MPI_DATATYPE_NULL, MPI_BYTE};
  int counts[2] = {bytes / block, bytes % block};
  MPI_Aint offsets[2] = {0, bytes - bytes % block};
  MPI_Type_contiguous(block, MPI_BYTE, &parts[0]);
  MPI_Type_create_struct(2, counts, offsets, parts, &s.type);
  MPI_Type_free(&parts[0]);
  MPI_Type_commit(&s.type);
  return s;
}

// span_done releases a span and passes on the code of the call that used it.
static inline int span_done(span s, int code) {
  if (s.type != MPI_BYTE) MPI_Type_free(&s.type);
  return code;
}

// A number is a class (signed, unsigned, floating or complex) and a size in bytes.
typedef struct {
  char class, size;
} number;

static inline MPI_Datatype type_of(number n) {
  int s = n.size;
  if (n.class == 'c') return s == 8 ? MPI_C_FLOAT_COMPLEX : MPI_C_DOUBLE_COMPLEX;
  if (n.class == 'f') return s == 4 ? MPI_FLOAT : MPI_DOUBLE;
  if (n.class == 'i') return s == 1 ? MPI_INT8_T : s == 2 ? MPI_INT16_T : s == 4 ? MPI_INT32_T : MPI_INT64_T;
  return s == 1 ? MPI_UINT8_T : s == 2 ? MPI_UINT16_T : s == 4 ? MPI_UINT32_T : MPI_UINT64_T;
}

// op_of follows the order of reduce.Op.
static inline MPI_Op op_of(int op) {
  return (MPI_Op[]){MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_REPLACE, MPI_NO_OP}[op];
}
