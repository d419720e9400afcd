#include "standin.h"

#include <nvml.h>

nvmlReturn_t nvmlInit() { return setting("STANDIN_BUSY", 0) ? NVML_SUCCESS : NVML_ERROR_DRIVER_NOT_LOADED; }
nvmlReturn_t nvmlShutdown() { return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetHandleByPciBusId(const char* bus, nvmlDevice_t*) {
  return bus[4] == ':' ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t, nvmlUtilization_t* rates) {
  return rates->gpu = setting("STANDIN_BUSY", 0), rates->memory = rates->gpu / 2, NVML_SUCCESS;
}
