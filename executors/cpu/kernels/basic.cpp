#include "engine/ir/ops/basic.h"

#include "executors/cpu/call.h"

namespace nodediff::cpu {
namespace {

void constant(const op::Constant& op, Call& call) { call.set(0, op.value); }

void identity(const op::Identity& /*op*/, Call& call) { call.set(0, call.value(0)); }

const Kernels kKernels{kernel(constant), kernel(identity)};

}  // namespace
}  // namespace nodediff::cpu
