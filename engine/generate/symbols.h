#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nodediff/graph.h"

// Exporters write arithmetic into the names of dimensions: "past + seq", "2*n", "(h - 1)//2 + 1".

namespace nodediff::inputs {

/// The value of such an expression; nothing if the text is none. `size_of` gives the value of a name in it.
std::optional<std::int64_t> evaluate_symbol(std::string_view symbol,
                                            const std::function<std::int64_t(const std::string&)>& size_of);

/// The names in an expression, or else just the symbol itself.
std::vector<std::string> names_in(const std::string& symbol);

/// The symbols of a graph's inputs, and the names in them, each once.
std::vector<std::string> symbols_of(const Graph& graph);

}  // namespace nodediff::inputs
