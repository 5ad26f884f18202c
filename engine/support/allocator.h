#pragma once

namespace nodediff {

/// Makes the C library reuse freed memory. A check allocates and frees large blocks all the time, ONNX Runtime
/// included, and would spend a third of its time in page faults. Huge pages are not asked for: in a virtual machine
/// they can be slower to get. This holds for the whole process, so it is for a program's `main` and not for the
/// library.
void tune_allocator();

}  // namespace nodediff
