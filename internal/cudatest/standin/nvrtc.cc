#include "standin.h"

#include <dlfcn.h>
#include <nvrtc.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

struct _nvrtcProgram {
  std::string source, log, image;
  bool portable;
};

static std::string contentOf(const std::string& path) {
  return (std::stringstream() << std::ifstream(path).rdbuf()).str();
}

nvrtcResult nvrtcVersion(int* major, int* minor) {
  return *major = *minor = 0, NVRTC_SUCCESS;
} // so that no real run takes these kernels from the cache
const char* nvrtcGetErrorString(nvrtcResult) { return "a failure of the stand-in"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int, const char* const*,
                               const char* const*) {
  return *program = new _nvrtcProgram{source}, NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return delete *program, NVRTC_SUCCESS; }

// This NVRTC knows the GPUs of CUDA 12.4.
constexpr int ARCHS[] = {50, 60, 70, 75, 80, 86, 89, 90};

nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return *count = std::size(ARCHS), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetSupportedArchs(int* archs) { return memcpy(archs, ARCHS, sizeof ARCHS), NVRTC_SUCCESS; }

// It compiles for the CPU, in the folder of this library, where threads.h is. A misaligned access traps.
nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  const std::string target = options[count - 1];
  const int arch = atoi(target.substr(target.rfind('_') + 1).c_str());
  if (!std::count(std::begin(ARCHS), std::end(ARCHS), arch)) return NVRTC_ERROR_INVALID_OPTION;
  if (arch < 80 && program->source.find("\"tensor.cu\"") != std::string::npos) return NVRTC_ERROR_COMPILATION;
  program->portable = target.find("compute_") != std::string::npos;
  Dl_info self;
  dladdr((void*)contentOf, &self);
  const std::filesystem::path folder = std::filesystem::path(self.dli_fname).parent_path();
  const std::string name = folder / ("kernels-" + std::to_string(gettid()));
  std::ofstream(name + ".cc") << "#include \"threads.h\"\n" << program->source << "\nMODULE\n";
  const std::string flags =
      "-std=c++17 -O1 -fno-strict-aliasing -fsanitize=alignment -fsanitize-undefined-trap-on-error -fPIC -shared "
      "-Wl,-Bsymbolic";
  const std::string command =
      "g++ " + flags + " -o '" + name + ".so' '" + name + ".cc' '" + self.dli_fname + "' 2>'" + name + ".log'";
  const int status = system(command.c_str());
  const std::string code = contentOf(name + ".so");
  const Image head = {code.size(), arch, program->portable};
  program->log = contentOf(name + ".log");
  program->image = std::string((const char*)&head, sizeof head) + code;
  for (const char* ending : {".cc", ".so", ".log"}) std::filesystem::remove(name + ending);
  return status ? NVRTC_ERROR_COMPILATION : NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return *size = program->log.size() + 1, NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return strcpy(log, program->log.c_str()), NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return *size = program->portable ? 0 : program->image.size(), NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  return program->portable ? NVRTC_SUCCESS : nvrtcGetPTX(program, cubin);
}
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) { return *size = program->image.size(), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* text) {
  return program->image.copy(text, std::string::npos), NVRTC_SUCCESS;
}
