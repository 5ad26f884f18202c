name: nodediff
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - libonnx=1.22
  - libprotobuf=7.35
  - tbb-devel=2023.1
  - gtest=1.17
  - gmock=1.17
  - benchmark=1.9
  - cli11=2.7
  - nlohmann_json=3.12
  - fmt=12.2
  - tomlplusplus=3.3
  - libhwy=1.4
  - gperftools=2.18
  - libzip=1.12
  - xxhash=0.8
  - onnxruntime-cpp=1.24.2=*cpu*
