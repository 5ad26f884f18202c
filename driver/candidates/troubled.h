#pragma once

#include <functional>
#include <memory>
#include <string>

#include "nodediff/executor.h"

namespace nodediff {

using OnTrouble = std::function<void(const std::string&)>;

/// The same executor, which tells `on_trouble` of an ExecutorTrouble and refuses the window, instead of throwing.
std::shared_ptr<Executor> reporting_trouble(std::shared_ptr<Executor> executor, OnTrouble on_trouble);

}  // namespace nodediff
