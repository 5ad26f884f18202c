#pragma once

namespace nodediff {

/// Makes the C library reuse freed memory, in huge pages where the system has them. A check allocates and frees
/// large blocks all the time, ONNX Runtime included, and would spend a third of its time in page faults. This holds
/// for the whole process, so it is for a program's `main` and not for the library.
void tune_allocator();

}  // namespace nodediff
