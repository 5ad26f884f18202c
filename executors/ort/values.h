#pragma once

#include "executors/ort/library.h"
#include "nodediff/value.h"

namespace nodediff::ort {

/// Borrows the elements where it can, so a dense `value` must outlive the result.
Handle<OrtValue> to_ort(const Library& library, const Value& value);
/// A tensor keeps `value` alive and is not copied.
Value from_ort(const Library& library, Handle<OrtValue> value);

}  // namespace nodediff::ort
