#include "standin.h"

#include <dlfcn.h>
#include <nvrtc.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

struct _nvrtcProgram {
  std::string source, log, cubin;
};

static std::string contentOf(const std::string& path) { return (std::stringstream() << std::ifstream(path).rdbuf()).str(); }

nvrtcResult nvrtcVersion(int* major, int* minor) { return *major = *minor = 0, NVRTC_SUCCESS; } // so that no real run takes these kernels from the cache
const char* nvrtcGetErrorString(nvrtcResult) { return "a failure of the stand-in"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int, const char* const*, const char* const*) {
  return *program = new _nvrtcProgram{source}, NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return delete *program, NVRTC_SUCCESS; }

// It compiles for the CPU, in the folder of this library, where threads.h is.
nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int, const char* const*) {
  Dl_info self;
  dladdr((void*)contentOf, &self);
  const std::string folder = std::filesystem::path(self.dli_fname).parent_path(), name = "kernels-" + std::to_string(getpid());
  std::ofstream(folder + "/" + name + ".cc") << "#include \"threads.h\"\n" << program->source << "\nGRID\n";
  const std::string command = "g++ -std=c++17 -O1 -g -fno-strict-aliasing -fcf-protection=none -fPIC -shared -o " + name + ".so " + name + ".cc 2>" + name + ".log";
  const int status = system(("cd '" + folder + "' && " + command).c_str());
  const std::string code = contentOf(folder + "/" + name + ".so");
  const size_t size = code.size();
  program->log = contentOf(folder + "/" + name + ".log"), program->cubin = std::string((char*)&size, sizeof size) + code;
  return status ? NVRTC_ERROR_COMPILATION : NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) { return *size = program->log.size() + 1, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return strcpy(log, program->log.c_str()), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) { return *size = program->cubin.size(), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) { return program->cubin.copy(cubin, std::string::npos), NVRTC_SUCCESS; }
