#include "standin.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "grid.h"

using Work = std::function<void()>;

struct CUgraph_st {
  std::vector<Work> work;
};
struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  std::deque<Work> queue;
  size_t queued = 0, done = 0;
  bool eager;
  CUgraph capture = nullptr;
  bool isBranch = false; // it has been drawn into another stream's capture

  void runTo(size_t count) {
    for (; done < count; done++) {
      Work next = std::move(queue.front());
      queue.pop_front();
      next();
    }
  }
};

struct CUevent_st {
  bool timed, asked = false;
  CUstream stream = nullptr;
  size_t count = 0;
  bool captured = false;
};

struct CUfunc_st {
  void* code;
  const standin::Module* module;
  unsigned mostSharedBytes = 48 << 10;
};

static struct CUctx_st {
  long users, streams, allocations, kernels, used, handles, bytesUp, bytesDown;
  CUresult fault;
  std::map<char*, size_t> memory, opened;
  std::set<CUstream> live;
} primary;
static thread_local CUcontext current;

// A call needs the calling thread's context, and fails for good after a fault.
#define IN_CONTEXT                                 \
  if (!current) return CUDA_ERROR_INVALID_CONTEXT; \
  if (primary.fault) return primary.fault
#define OK return CUDA_SUCCESS
// Each call that takes memory counts, and the one that STANDIN_REFUSE names fails.
#define ALLOCATES                                            \
  if (++primary.allocations == setting("STANDIN_REFUSE", 0)) \
  return setting("STANDIN_TELL", 0) && puts("refused") && fflush(stdout), CUDA_ERROR_OUT_OF_MEMORY

constexpr size_t PAGE = 4096;

static size_t pagesFor(size_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE + PAGE; }

char* guarded(size_t bytes) {
  const size_t size = pagesFor(bytes);
  char* base = (char*)mmap(nullptr, size + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + PAGE;
  require(mprotect(base, size, PROT_READ | PROT_WRITE) == 0, "the host is out of memory");
  return (char*)memset(base, 0xff, size) + size - bytes;
}

void unguard(char* block, size_t bytes) {
  char* base = block + bytes - pagesFor(bytes);
  for (char* p = base; p < block; p++) require(*p == (char)0xff, "a write before the start of a block");
  munmap(base - PAGE, pagesFor(bytes) + 2 * PAGE);
}

void requireOnDevice(const void* start, size_t bytes) {
  auto after = primary.memory.upper_bound((char*)start);
  require(after != primary.memory.begin() && (--after, (char*)start + bytes <= after->first + after->second),
          "an access outside any allocation");
}

static void drain() {
  for (CUstream stream : primary.live) stream->runTo(stream->queued);
}

CUresult enqueue(CUstream stream, Work work) {
  IN_CONTEXT;
  require(primary.live.count(stream), "work on the default stream, or on a destroyed one");
  if (stream->capture) {
    stream->capture->work.push_back(work);
    OK;
  }
  stream->queue.push_back(work), stream->queued++;
  if (stream->eager) stream->runTo(stream->queued);
  OK;
}

CUresult enqueueKernel(CUstream stream, Work work) {
  return enqueue(stream, [=] {
    if (++primary.kernels == setting("STANDIN_FAULT", 0)) primary.fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    if (!setting("STANDIN_DRY", 0)) work();
  });
}

template <class Handle> static CUresult made(Handle** result, Handle* handle) {
  IN_CONTEXT;
  *result = handle, primary.handles++;
  OK;
}

template <class Handle> static CUresult destroyed(Handle* handle) {
  IN_CONTEXT;
  delete handle, primary.handles--;
  OK;
}

CUresult cuInit(unsigned) {
  if (setting("STANDIN_BROKEN", 0)) return CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
  return setting("STANDIN_GPUS", 2) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char** text) { return *text = "a failure of the stand-in", CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return *count = setting("STANDIN_GPUS", 2), CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int i) {
  return *device = i, i < setting("STANDIN_GPUS", 2) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  return snprintf(name, length, "%sstand-in", setting("STANDIN_WRONG", 0) ? "a faulty " : "a "), CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* bus, int length, CUdevice device) {
  return snprintf(bus, length, "0000:%02x:00.0", device), CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) { return *uuid = {{char(device + 1)}}, CUDA_SUCCESS; }

static int arch() { return setting("STANDIN_ARCH", 90); }
static unsigned processors() { return setting("STANDIN_PROCESSORS", 3); }

static int sharedLimit() {
  const int kibibytes = arch() < 80 ? 64 : arch() == 80 ? 163 : arch() == 90 || arch() == 100 ? 227 : 99;
  return kibibytes << 10;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  const std::map<CUdevice_attribute, int> known = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, arch() / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, arch() % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, processors()},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, sharedLimit()},
      {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 1},
  };
  if (!known.count(which)) return CUDA_ERROR_INVALID_VALUE;
  *value = known.at(which);
  OK;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  if (primary.users == 0 || primary.fault) primary = {};
  return primary.users++, *context = &primary, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
  if (--primary.users > 0) OK;
  require(primary.fault || (primary.handles == 0 && primary.memory.empty() && primary.opened.empty()),
          "the context is released with resources in it");
  if (FILE* counts = getenv("STANDIN_COUNTS") ? fopen(getenv("STANDIN_COUNTS"), "a") : nullptr) {
    fprintf(counts, "%ld %ld %ld\n", primary.kernels, primary.bytesUp, primary.bytesDown);
    fclose(counts);
  }
  return current = nullptr, CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) { return current = context, CUDA_SUCCESS; }

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  IN_CONTEXT;
  ALLOCATES;
  static std::map<std::string, void*> loaded;
  const Image head = *(const Image*)image;
  if (head.portable ? head.arch > arch() : head.arch != arch()) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  const std::string code((const char*)image + sizeof head, head.size);
  if (!loaded[code]) {
    const int file = memfd_create("kernels", 0);
    require(write(file, code.data(), code.size()) == (ssize_t)code.size(), "cannot write the kernels");
    loaded[code] = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
  }
  return loaded[code] ? made(module, (CUmodule)loaded[code]) : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleUnload(CUmodule) { return destroyed((int*)nullptr); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  IN_CONTEXT;
  *function = new CUfunc_st{dlsym(module, name), (const standin::Module*)dlsym(module, "module")};
  return (*function)->code ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  IN_CONTEXT;
  if (which != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > sharedLimit())
    return CUDA_ERROR_INVALID_VALUE;
  function->mostSharedBytes = value;
  OK;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  IN_CONTEXT;
  *total = setting("STANDIN_MEMORY", 1 << 30), *free = *total - primary.used;
  OK;
}

CUresult cuMemAlloc(CUdeviceptr* result, size_t bytes) {
  IN_CONTEXT;
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  ALLOCATES;
  bytes = (bytes + 15) / 16 * 16;
  if (primary.used + (long)bytes > setting("STANDIN_MEMORY", 1 << 30)) return CUDA_ERROR_OUT_OF_MEMORY;
  char* block = guarded(bytes);
  primary.memory[block] = bytes, primary.used += bytes, *result = (CUdeviceptr)block;
  OK;
}

CUresult cuMemFree(CUdeviceptr memory) {
  IN_CONTEXT;
  auto block = primary.memory.find((char*)memory);
  if (block == primary.memory.end()) return CUDA_ERROR_INVALID_VALUE;
  drain(), unguard(block->first, block->second), primary.used -= block->second, primary.memory.erase(block);
  OK;
}

// A SharedBlock is what an IPC handle holds. The block has moved into a file, at the same address.
struct SharedBlock {
  int process, file;
  size_t bytes;
};

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr memory) {
  IN_CONTEXT;
  if (!primary.memory.count((char*)memory)) return CUDA_ERROR_INVALID_VALUE;
  const SharedBlock block = {getpid(), memfd_create("memory", 0), primary.memory[(char*)memory]};
  const size_t size = pagesFor(block.bytes);
  char* base = (char*)memory + block.bytes - size;
  require(write(block.file, base, size) == (ssize_t)size, "the host is out of memory");
  mmap(base, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, block.file, 0);
  memcpy(handle, &block, sizeof block);
  OK;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* memory, CUipcMemHandle handle, unsigned flags) {
  IN_CONTEXT;
  SharedBlock block;
  memcpy(&block, &handle, sizeof block);
  if (block.process == getpid() || flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) return CUDA_ERROR_INVALID_VALUE;
  if (setting("STANDIN_NO_IPC", 0)) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  const int file =
      open(("/proc/" + std::to_string(block.process) + "/fd/" + std::to_string(block.file)).c_str(), O_RDWR);
  if (file < 0) return CUDA_ERROR_MAP_FAILED;
  char* start = guarded(block.bytes);
  mmap(start + block.bytes - pagesFor(block.bytes), pagesFor(block.bytes), PROT_READ | PROT_WRITE,
       MAP_SHARED | MAP_FIXED, file, 0);
  close(file);
  primary.opened[start] = block.bytes;
  *memory = (CUdeviceptr)start;
  OK;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr memory) {
  IN_CONTEXT;
  const auto block = primary.opened.extract((char*)memory);
  if (!block) return CUDA_ERROR_INVALID_VALUE;
  unguard(block.key(), block.mapped());
  OK;
}

CUresult cuMemHostAlloc(void** result, size_t bytes, unsigned) {
  ALLOCATES;
  return made((char**)result, (char*)memset(operator new(bytes), 0xff, bytes));
}

CUresult cuMemFreeHost(void* memory) { return drain(), operator delete(memory), destroyed((int*)nullptr); }

CUresult cuMemcpyHtoDAsync(CUdeviceptr dst, const void* src, size_t bytes, CUstream stream) {
  return enqueue(stream,
                 [=] { requireOnDevice((void*)dst, bytes), memcpy((void*)dst, src, bytes), primary.bytesUp += bytes; });
}

CUresult cuMemcpyDtoHAsync(void* dst, CUdeviceptr src, size_t bytes, CUstream stream) {
  return enqueue(
      stream, [=] { requireOnDevice((void*)src, bytes), memcpy(dst, (void*)src, bytes), primary.bytesDown += bytes; });
}

CUresult cuMemsetD8Async(CUdeviceptr dst, unsigned char value, size_t bytes, CUstream stream) {
  return enqueue(stream, [=] { requireOnDevice((void*)dst, bytes), memset((void*)dst, value, bytes); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  CUstream s = new CUstream_st{.eager = ++primary.streams == setting("STANDIN_EAGER", 0)};
  return primary.live.insert(s), made(stream, s);
}

CUresult cuStreamDestroy(CUstream stream) {
  IN_CONTEXT;
  return drain(), primary.live.erase(stream), destroyed(stream);
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return made(event, new CUevent_st{!(flags & CU_EVENT_DISABLE_TIMING)});
}
CUresult cuEventDestroy(CUevent event) { return destroyed(event); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  IN_CONTEXT;
  event->captured = stream->capture;
  event->stream = stream, event->count = stream->queued, event->asked = false;
  OK;
}

// followInGraph starts a branch of a graph, or joins one. A branch's work runs as late as it may, at the join.
static CUresult followInGraph(CUstream stream, CUstream other) {
  if (!other->capture) return CUDA_ERROR_CAPTURED_EVENT;
  if (!stream->capture) {
    stream->capture = new CUgraph_st;
    stream->isBranch = true;
  } else if (other->isBranch) {
    for (const Work& work : other->capture->work) stream->capture->work.push_back(work);
    delete other->capture;
    other->capture = nullptr;
    other->isBranch = false;
  }
  OK;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  if (event->captured) return followInGraph(stream, event->stream);
  if (stream->capture) return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
  return enqueue(stream, [other = event->stream, count = event->count] {
    if (other) other->runTo(count);
  });
}

// The first query of unfinished work says so, and the second does it.
CUresult cuEventQuery(CUevent event) {
  IN_CONTEXT;
  if (!event->stream || event->stream->done >= event->count) OK;
  if (!event->asked) return event->asked = true, CUDA_ERROR_NOT_READY;
  event->stream->runTo(event->count);
  return primary.fault;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  IN_CONTEXT;
  if (!start->timed || !end->timed || !start->stream || !end->stream) return CUDA_ERROR_INVALID_HANDLE;
  return *milliseconds = 0, end->stream->done >= end->count ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) { return made(&stream->capture, new CUgraph_st); }

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  *graph = stream->capture;
  stream->capture = nullptr;
  for (CUstream other : primary.live)
    if (other->isBranch) return CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  OK;
}

CUresult cuGraphInstantiate(CUgraphExec* replay, CUgraph graph, unsigned long long) {
  ALLOCATES;
  return made(replay, new CUgraphExec_st{*graph});
}

CUresult cuGraphDestroy(CUgraph graph) { return destroyed(graph); }
CUresult cuGraphExecDestroy(CUgraphExec replay) { return destroyed(replay); }

CUresult cuGraphLaunch(CUgraphExec replay, CUstream stream) {
  return enqueue(stream, [work = replay->work] {
    for (const Work& next : work) next();
  });
}

static CUresult launch(CUfunction f, const standin::Launch& shape, CUstream stream, void** parameters) {
  const auto [x, y] = shape.grid;
  if (x == 0 || x >> 31 || y == 0 || y > 65535 || shape.threads == 0 || shape.sharedBytes > f->mostSharedBytes)
    return CUDA_ERROR_INVALID_VALUE;
  // As on a GPU, the argument is copied now, so a graph repeats it.
  const std::string argument((char*)parameters[0], f->module->argumentBytes);
  return enqueueKernel(stream, [=] { standin::run(shape, argument.data()); });
}

CUresult cuLaunchKernel(CUfunction f, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned blockY,
                        unsigned blockZ, unsigned sharedBytes, CUstream stream, void** parameters, void**) {
  require(z * blockY * blockZ == 1, "a shape of launch that is not modelled");
  return launch(f, {f->module, f->code, {x, y}, threads, sharedBytes, false}, stream, parameters);
}

// A block may take all of a multiprocessor's registers, so only one is sure to be resident on each.
CUresult cuLaunchCooperativeKernel(CUfunction f, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned blockY,
                                   unsigned blockZ, unsigned sharedBytes, CUstream stream, void** parameters) {
  require(y * z * blockY * blockZ == 1, "a shape of launch that is not modelled");
  if (x > processors()) return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  return launch(f, {f->module, f->code, {x, y}, threads, sharedBytes, true}, stream, parameters);
}
