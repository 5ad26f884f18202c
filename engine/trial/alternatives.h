#pragma once

#include "nodediff/executor.h"

// An executor that has several kernels for a node may take turns with them. Each answer but the last then carries one
// more event, and the engine runs the window again and judges every answer. Being an event, it passes through any
// wrapper, and through the process protocol.

namespace nodediff {

inline constexpr std::size_t kMostAlternatives = 256;

inline Event alternative_follows() { return {Event::Kind::Kernel, kAbsent, "another kernel follows"}; }

inline bool announces_alternative(const Event& event) {
  return event.kind == Event::Kind::Kernel && event.node == kAbsent && event.text == alternative_follows().text;
}

}  // namespace nodediff
