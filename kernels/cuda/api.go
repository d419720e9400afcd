package cuda

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/convoy/convoy/internal/memory"
)

// The tests check every function and constant of this file against NVIDIA's headers.

type (
	handle  uintptr // of a context, module, function, stream, event, graph or program
	address uint64  // in the device's memory
	status  int32
)

var driver struct {
	Init           func(flags uint32) status                                 `c:"cuInit"`
	Version        func(version *int32) status                               `c:"cuDriverGetVersion"`
	ErrorString    func(s status, text **byte) status                        `c:"cuGetErrorString"`
	DeviceCount    func(count *int32) status                                 `c:"cuDeviceGetCount"`
	Device         func(device *int32, ordinal int32) status                 `c:"cuDeviceGet"`
	DeviceName     func(name *byte, length, device int32) status             `c:"cuDeviceGetName"`
	Bus            func(bus *byte, length, device int32) status              `c:"cuDeviceGetPCIBusId"`
	UUID           func(uuid *[16]byte, device int32) status                 `c:"cuDeviceGetUuid_v2"`
	Attribute      func(value *int32, attribute, device int32) status        `c:"cuDeviceGetAttribute"`
	RetainContext  func(context *handle, device int32) status                `c:"cuDevicePrimaryCtxRetain"`
	ReleaseContext func(device int32) status                                 `c:"cuDevicePrimaryCtxRelease_v2"`
	SetContext     func(context handle) status                               `c:"cuCtxSetCurrent"`
	LoadModule     func(module *handle, image *byte) status                  `c:"cuModuleLoadData"`
	UnloadModule   func(module handle) status                                `c:"cuModuleUnload"`
	Function       func(function *handle, module handle, name string) status `c:"cuModuleGetFunction"`
	MemoryInfo     func(free, total *uint64) status                          `c:"cuMemGetInfo_v2"`
	Allocate       func(memory *address, bytes uint64) status                `c:"cuMemAlloc_v2"`
	Free           func(memory address) status                               `c:"cuMemFree_v2"`
	AllocatePinned func(memory **byte, bytes uint64, flags uint32) status    `c:"cuMemHostAlloc"`
	FreePinned     func(memory *byte) status                                 `c:"cuMemFreeHost"`
	CreateStream   func(stream *handle, flags uint32) status                 `c:"cuStreamCreate"`
	DestroyStream  func(stream handle) status                                `c:"cuStreamDestroy_v2"`
	StreamWait     func(stream, event handle, flags uint32) status           `c:"cuStreamWaitEvent"`
	CreateEvent    func(event *handle, flags uint32) status                  `c:"cuEventCreate"`
	DestroyEvent   func(event handle) status                                 `c:"cuEventDestroy_v2"`
	Record         func(event, stream handle) status                         `c:"cuEventRecord"`
	Query          func(event handle) status                                 `c:"cuEventQuery"`
	Elapsed        func(milliseconds *float32, start, end handle) status     `c:"cuEventElapsedTime_v2 cuEventElapsedTime"`
	BeginCapture   func(stream handle, mode int32) status                    `c:"cuStreamBeginCapture_v2"`
	EndCapture     func(stream handle, graph *handle) status                 `c:"cuStreamEndCapture"`
	Instantiate    func(replay *handle, graph handle, flags uint64) status   `c:"cuGraphInstantiateWithFlags"`
	DestroyGraph   func(graph handle) status                                 `c:"cuGraphDestroy"`
	DestroyReplay  func(replay handle) status                                `c:"cuGraphExecDestroy"`
	Replay         func(replay, stream handle) status                        `c:"cuGraphLaunch"`

	Upload   func(dst address, src *byte, bytes uint64, stream handle) status   `c:"cuMemcpyHtoDAsync_v2"`
	Download func(dst *byte, src address, bytes uint64, stream handle) status   `c:"cuMemcpyDtoHAsync_v2"`
	Fill     func(dst address, value uint8, bytes uint64, stream handle) status `c:"cuMemsetD8Async"`

	Launch func(function handle, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes uint32,
		stream handle, parameters, extra *unsafe.Pointer) status `c:"cuLaunchKernel"`

	LaunchTogether func(function handle, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes uint32,
		stream handle, parameters *unsafe.Pointer) status `c:"cuLaunchCooperativeKernel"`

	SetFunction func(function handle, attribute, value int32) status      `c:"cuFuncSetAttribute"`
	Share       func(shared *Handle, memory address) status               `c:"cuIpcGetMemHandle"`
	OpenShared  func(memory *address, shared Handle, flags uint32) status `c:"cuIpcOpenMemHandle_v2"`
	CloseShared func(memory address) status                               `c:"cuIpcCloseMemHandle"`
}

var nvrtc struct {
	Version     func(major, minor *int32) status                                                      `c:"nvrtcVersion"`
	ErrorString func(s status) string                                                                 `c:"nvrtcGetErrorString"`
	Create      func(program *handle, source, name string, count int32, headers, names **byte) status `c:"nvrtcCreateProgram"`
	Destroy     func(program *handle) status                                                          `c:"nvrtcDestroyProgram"`
	Compile     func(program handle, count int32, options **byte) status                              `c:"nvrtcCompileProgram"`
	LogSize     func(program handle, size *uint64) status                                             `c:"nvrtcGetProgramLogSize"`
	Log         func(program handle, log *byte) status                                                `c:"nvrtcGetProgramLog"`
	CubinSize   func(program handle, size *uint64) status                                             `c:"nvrtcGetCUBINSize"`
	Cubin       func(program handle, cubin *byte) status                                              `c:"nvrtcGetCUBIN"`
	PTXSize     func(program handle, size *uint64) status                                             `c:"nvrtcGetPTXSize"`
	PTX         func(program handle, text *byte) status                                               `c:"nvrtcGetPTX"`
	ArchCount   func(count *int32) status                                                             `c:"nvrtcGetNumSupportedArchs"`
	Archs       func(archs *int32) status                                                             `c:"nvrtcGetSupportedArchs"`
}

var cublas struct {
	ErrorString       func(s status) string           `c:"cublasLtGetStatusString"`
	Create            func(blas *handle) status       `c:"cublasLtCreate"`
	Destroy           func(blas handle) status        `c:"cublasLtDestroy"`
	DestroyLayout     func(layout handle) status      `c:"cublasLtMatrixLayoutDestroy"`
	DestroyProduct    func(product handle) status     `c:"cublasLtMatmulDescDestroy"`
	NewPreference     func(preference *handle) status `c:"cublasLtMatmulPreferenceCreate"`
	DestroyPreference func(preference handle) status  `c:"cublasLtMatmulPreferenceDestroy"`

	NewLayout     func(layout *handle, kind int32, rows, columns uint64, stride int64) status `c:"cublasLtMatrixLayoutCreate"`
	NewProduct    func(product *handle, arithmetic, factorKind int32) status                  `c:"cublasLtMatmulDescCreate"`
	SetProduct    func(product handle, attribute int32, value *byte, bytes uint64) status     `c:"cublasLtMatmulDescSetAttribute"`
	SetPreference func(preference handle, attribute int32, value *byte, bytes uint64) status  `c:"cublasLtMatmulPreferenceSetAttribute"`

	Suggest func(blas, product, a, b, c, d, preference handle, wanted int32, best *suggestion,
		found *int32) status `c:"cublasLtMatmulAlgoGetHeuristic"`

	Multiply func(blas, product handle, alpha *byte, a, aLayout, b, bLayout handle, beta *byte, c, cLayout, d, dLayout handle,
		chosen *algorithm, workspace handle, workspaceBytes uint64, stream handle) status `c:"cublasLtMatmul"`
}

type algorithm struct{ _ [8]uint64 }

type suggestion struct {
	algorithm algorithm
	_         [4]uint64
}

var nccl struct {
	ErrorString func(s status) string                                                      `c:"ncclGetErrorString"`
	NewGroup    func(group *NCCLGroup) status                                              `c:"ncclGetUniqueId"`
	Join        func(communicator *handle, count int32, group NCCLGroup, own int32) status `c:"ncclCommInitRank"`
	Leave       func(communicator handle) status                                           `c:"ncclCommDestroy"`

	Allreduce func(src, dst handle, n uint64, element, op int32, communicator, stream handle) status `c:"ncclAllReduce"`
}

var nvml struct {
	Init     func() status                              `c:"nvmlInit_v2"`
	Shutdown func() status                              `c:"nvmlShutdown"`
	Device   func(bus string, device *handle) status    `c:"nvmlDeviceGetHandleByPciBusId_v2"`
	Rates    func(device handle, percent *rates) status `c:"nvmlDeviceGetUtilizationRates"`
}

type rates struct{ gpu, memory uint32 }

const (
	outOfMemory = 2   // CUDA_ERROR_OUT_OF_MEMORY
	stubLibrary = 34  // CUDA_ERROR_STUB_LIBRARY
	noDevice    = 100 // CUDA_ERROR_NO_DEVICE
	notReady    = 600 // CUDA_ERROR_NOT_READY
	unknown     = 999 // CUDA_ERROR_UNKNOWN

	multiprocessors  = 16 // CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
	capabilityMajor  = 75 // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
	capabilityMinor  = 76 // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
	launchesTogether = 95 // CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH
	sharedForABlock  = 97 // CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
	mostSharedBytes  = 8  // CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
	enablePeerAccess = 1  // CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS

	nonBlocking   = 1 // CU_STREAM_NON_BLOCKING
	timed         = 0 // CU_EVENT_DEFAULT
	untimed       = 2 // CU_EVENT_DISABLE_TIMING
	captureThread = 1 // CU_STREAM_CAPTURE_MODE_THREAD_LOCAL

	blasNotStarted  = 1  // CUBLAS_STATUS_NOT_INITIALIZED
	blasOutOfMemory = 3  // CUBLAS_STATUS_ALLOC_FAILED
	blasUnsupported = 15 // CUBLAS_STATUS_NOT_SUPPORTED
	real32          = 0  // CUDA_R_32F
	real64          = 1  // CUDA_R_64F
	realBF16        = 14 // CUDA_R_16BF
	transposed      = 1  // CUBLAS_OP_T
	compute32       = 68 // CUBLAS_COMPUTE_32F
	compute64       = 70 // CUBLAS_COMPUTE_64F
	computeTF32     = 77 // CUBLAS_COMPUTE_32F_FAST_TF32

	firstOp         = 3 // CUBLASLT_MATMUL_DESC_TRANSA
	secondOp        = 4 // CUBLASLT_MATMUL_DESC_TRANSB
	epilogueKind    = 7 // CUBLASLT_MATMUL_DESC_EPILOGUE
	biasAddress     = 8 // CUBLASLT_MATMUL_DESC_BIAS_POINTER
	noEpilogue      = 1 // CUBLASLT_EPILOGUE_DEFAULT
	addBias         = 4 // CUBLASLT_EPILOGUE_BIAS
	addBiasAndReLU  = 6 // CUBLASLT_EPILOGUE_RELU_BIAS
	mostWorkspace   = 1 // CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES
	firstAlignment  = 5 // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES
	secondAlignment = 6 // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES
	sumAlignment    = 7 // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES
	resultAlignment = 8 // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES

	ncclSum     = 0 // ncclSum
	ncclFloat32 = 7 // ncclFloat32
	ncclFloat64 = 8 // ncclFloat64
)

// An Error is a failed call. A device's methods panic with one, since a GPU that has faulted cannot go on; see [Catch].
type Error struct {
	what, cause string
	exhausted   bool
}

// Is reports whether the cause is [memory.ErrExhausted].
func (e *Error) Is(target error) bool { return e.exhausted && target == memory.ErrExhausted }

func (e *Error) Error() string { return fmt.Sprintf("CUDA: %s: %s", e.what, e.cause) }

// Catch turns a panic with an [Error] into *err. Defer it.
func Catch(err *error) {
	switch value := recover().(type) {
	case nil:
	case *Error:
		*err = value
	default:
		panic(value)
	}
}

func check(what string, s status) {
	if s == 0 {
		return
	}
	var text *byte
	cause := fmt.Sprint("error ", s)
	if driver.ErrorString(s, &text) == 0 {
		cause = fmt.Sprintf("%s (%s)", unix.BytePtrToString(text), cause)
	}
	panic(&Error{what, cause, s == outOfMemory})
}

// checkWith is check for a library with its own statuses.
func checkWith(describe func(status) string, what string, s status) {
	if s != 0 {
		panic(&Error{what: what, cause: describe(s)})
	}
}
