#include "standin.h"

#include <cublasLt.h>

#include <bit>
#include <cstring>
#include <vector>

struct Layout {
  cudaDataType type;
  size_t rows, columns, stride;

  size_t size() const { return type == CUDA_R_16BF ? 2 : type == CUDA_R_32F ? 4 : 8; }
};

struct Product {
  cublasComputeType_t arithmetic;
  cudaDataType factorType;
  int32_t firstOp, secondOp;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias;
};

struct Preference {
  uint32_t alignments[4] = {256, 256, 256, 256};
};

#define SUCCEED return CUBLAS_STATUS_SUCCESS

template <class Object, class Handle> static cublasStatus_t create(Handle* handle, Object object) {
  *handle = (Handle) new Object(object);
  SUCCEED;
}

template <class Object> static cublasStatus_t destroy(void* handle) {
  delete (Object*)handle;
  SUCCEED;
}

template <class Value> static cublasStatus_t set(Value& field, const void* value, size_t bytes) {
  if (bytes != sizeof field) return CUBLAS_STATUS_INVALID_VALUE;
  memcpy(&field, value, bytes);
  SUCCEED;
}

const char* cublasLtGetStatusString(cublasStatus_t) { return "a failure of the stand-in"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* blas) {
  return setting("STANDIN_NO_BLAS", 0) ? CUBLAS_STATUS_NOT_INITIALIZED : create(blas, 0);
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t blas) { return destroy<int>(blas); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy<Layout>(layout); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) { return destroy<Product>(product); }
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, Preference());
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t stride) {
  return (size_t)stride < rows ? CUBLAS_STATUS_INVALID_VALUE
                               : create(layout, Layout{type, rows, columns, (size_t)stride});
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product, cublasComputeType_t arithmetic,
                                        cudaDataType factorType) {
  return create(product, Product{arithmetic, factorType});
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  Product& product = *(Product*)handle;
  switch (name) {
  case CUBLASLT_MATMUL_DESC_TRANSA: return set(product.firstOp, value, bytes);
  case CUBLASLT_MATMUL_DESC_TRANSB: return set(product.secondOp, value, bytes);
  case CUBLASLT_MATMUL_DESC_EPILOGUE: return set(product.epilogue, value, bytes);
  case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return set(product.bias, value, bytes);
  default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t name, const void* value,
                                                    size_t bytes) {
  uint64_t workspace;
  if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return set(workspace, value, bytes);
  const unsigned matrix = name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  return matrix < 4 ? set(((Preference*)handle)->alignments[matrix], value, bytes) : CUBLAS_STATUS_NOT_SUPPORTED;
}

// The algorithm remembers the alignments that were promised for it.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t handle, cublasLtMatrixLayout_t a,
                                              cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t d, cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t best[], int* found) {
  const Product& product = *(Product*)handle;
  const cudaDataType type = ((Layout*)a)->type, result = ((Layout*)d)->type;
  const bool isDouble = product.arithmetic == CUBLAS_COMPUTE_64F;
  const bool typesFit = type == ((Layout*)b)->type && (type == CUDA_R_64F) == isDouble &&
                        product.factorType == (isDouble ? CUDA_R_64F : CUDA_R_32F) &&
                        (result == type || (type == CUDA_R_16BF && result == CUDA_R_32F));
  const bool hasEpilogue = product.epilogue != CUBLASLT_EPILOGUE_DEFAULT;
  if (!typesFit || (hasEpilogue && setting("STANDIN_NO_EPILOGUE", 0))) return CUBLAS_STATUS_NOT_SUPPORTED;
  memcpy(&best->algo, (Preference*)preference, sizeof(Preference));
  *found = 1;
  SUCCEED;
}

static float rounded(float x, int droppedBits) {
  const unsigned bits = std::bit_cast<unsigned>(x);
  return x != x ? x : std::bit_cast<float>((bits + (1u << (droppedBits - 1))) >> droppedBits << droppedBits);
}

// dense returns a matrix by columns, as a product reads it.
static std::vector<double> dense(const void* data, const Layout& layout, bool transposed, bool toTF32) {
  requireOnDevice(data, layout.size() * ((layout.columns - 1) * layout.stride + layout.rows));
  std::vector<double> all(layout.rows * layout.columns);
  for (size_t column = 0; column < layout.columns; column++) {
    for (size_t row = 0; row < layout.rows; row++) {
      const size_t i = column * layout.stride + row;
      const double x = layout.size() == 8   ? ((const double*)data)[i]
                       : layout.size() == 4 ? ((const float*)data)[i]
                                            : std::bit_cast<float>((unsigned)((const uint16_t*)data)[i] << 16);
      all[transposed ? row * layout.columns + column : column * layout.rows + row] = toTF32 ? rounded(x, 13) : x;
    }
  }
  return all;
}

static void multiply(const Product& product, const void* a, const Layout& aLayout, const void* b, const Layout& bLayout,
                     void* d, const Layout& layout) {
  const bool toTF32 = product.arithmetic == CUBLAS_COMPUTE_32F_FAST_TF32;
  const std::vector<double> left = dense(a, aLayout, product.firstOp, toTF32),
                            right = dense(b, bLayout, product.secondOp, toTF32);
  const size_t m = layout.rows, depth = left.size() / m;
  std::vector<double> biases(m);
  if (product.epilogue & CUBLASLT_EPILOGUE_BIAS) biases = dense(product.bias, {layout.type, m, 1, m}, false, false);
  requireOnDevice(d, layout.size() * ((layout.columns - 1) * layout.stride + m));
  for (size_t j = 0; j < layout.columns; j++) {
    std::vector<double> sums = biases;
    for (size_t k = 0; k < depth; k++)
      for (size_t i = 0; i < m; i++) sums[i] += left[k * m + i] * right[j * depth + k];
    for (size_t i = 0; i < m; i++) {
      const double x =
          product.epilogue & CUBLASLT_EPILOGUE_RELU && !(sums[i] > 0) ? 0 : sums[i]; // NaN too, as on an H100
      const size_t at = j * layout.stride + i;
      if (layout.size() == 8) ((double*)d)[at] = x;
      if (layout.size() == 4) ((float*)d)[at] = x;
      if (layout.size() == 2) ((uint16_t*)d)[at] = std::bit_cast<unsigned>(rounded(x, 16)) >> 16;
    }
  }
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t handle, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t aHandle, const void* b, cublasLtMatrixLayout_t bHandle,
                              const void* beta, const void* c, cublasLtMatrixLayout_t, void* d,
                              cublasLtMatrixLayout_t dHandle, const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspaceBytes, cudaStream_t stream) {
  const Product product = *(Product*)handle;
  const Layout first = *(Layout*)aHandle, second = *(Layout*)bHandle, result = *(Layout*)dHandle;
  const auto factor = [&](const void* x) {
    return product.factorType == CUDA_R_64F ? *(const double*)x : *(const float*)x;
  };
  require(factor(alpha) == 1 && factor(beta) == 0, "factors of a product that are not modelled");
  requireOnDevice(workspace, workspaceBytes);
  const void* matrices[] = {a, b, c, d};
  for (int i = 0; i < 4; i++)
    require((uintptr_t)matrices[i] % ((const Preference*)algorithm)->alignments[i] == 0, "a misaligned matrix");
  const size_t depth = product.firstOp ? first.rows : first.columns;
  const bool shapesFit = result.rows == (product.firstOp ? first.columns : first.rows) &&
                         depth == (product.secondOp ? second.columns : second.rows) &&
                         result.columns == (product.secondOp ? second.rows : second.columns);
  if (!shapesFit) return CUBLAS_STATUS_INVALID_VALUE;
  const CUresult queued = enqueueKernel(stream, [=] { multiply(product, a, first, b, second, d, result); });
  return queued ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}
