// Preloaded as libcuda.so.1. Some of cuDNN's engines compile their kernels with NVRTC while a plan is built, and hand
// them to the driver. This one takes them, and has no device. cuDNN looks up all of these names.

namespace {

constexpr int kSuccess = 0;
constexpr int kNoDevice = 100;

int give_handle(void** handle) {
  *handle = handle;
  return kSuccess;
}

}  // namespace

#define NODEDIFF_ANSWERS(name, status) \
  int name() { return status; }

extern "C" {

int cuLibraryLoadData(void** library) { return give_handle(library); }
int cuLibraryGetKernel(void** kernel) { return give_handle(kernel); }
int cuKernelGetFunction(void** function) { return give_handle(function); }
NODEDIFF_ANSWERS(cuLibraryUnload, kSuccess)
NODEDIFF_ANSWERS(cuKernelSetAttribute, kSuccess)
NODEDIFF_ANSWERS(cuFuncSetAttribute, kSuccess)
NODEDIFF_ANSWERS(cuCtxGetCurrent, kNoDevice)
NODEDIFF_ANSWERS(cuCtxGetLimit, kNoDevice)
NODEDIFF_ANSWERS(cuCtxPopCurrent, kNoDevice)
NODEDIFF_ANSWERS(cuCtxPushCurrent, kNoDevice)
NODEDIFF_ANSWERS(cuDeviceGet, kNoDevice)
NODEDIFF_ANSWERS(cuDeviceGetCount, kNoDevice)
NODEDIFF_ANSWERS(cuDriverGetVersion, kNoDevice)
NODEDIFF_ANSWERS(cuGetErrorName, kNoDevice)
NODEDIFF_ANSWERS(cuGetErrorString, kNoDevice)
NODEDIFF_ANSWERS(cuKernelGetAttribute, kNoDevice)
NODEDIFF_ANSWERS(cuLaunchCooperativeKernel, kNoDevice)
NODEDIFF_ANSWERS(cuLaunchKernel, kNoDevice)
NODEDIFF_ANSWERS(cuLaunchKernelEx, kNoDevice)
NODEDIFF_ANSWERS(cuLibraryLoadFromFile, kNoDevice)
NODEDIFF_ANSWERS(cuLinkAddData, kNoDevice)
NODEDIFF_ANSWERS(cuLinkComplete, kNoDevice)
NODEDIFF_ANSWERS(cuLinkCreate, kNoDevice)
NODEDIFF_ANSWERS(cuLinkDestroy, kNoDevice)
NODEDIFF_ANSWERS(cuOccupancyMaxPotentialClusterSize, kNoDevice)
NODEDIFF_ANSWERS(cuStreamGetCtx, kNoDevice)

}  // extern "C"
