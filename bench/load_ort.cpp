// Loads ONNX Runtime, makes its environment and exits: the least that any program pays to use it.

#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include <cstdlib>

int main() {
  void* library = dlopen(NODEDIFF_ORT_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return 1;
  const OrtApi* api = reinterpret_cast<const OrtApiBase* (*)()>(dlsym(library, "OrtGetApiBase"))()->GetApi(16);
  OrtEnv* environment = nullptr;
  std::_Exit(api->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "load", &environment) == nullptr ? 0 : 1);
}
