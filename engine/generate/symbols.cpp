#include "engine/generate/symbols.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>

namespace nodediff::inputs {
namespace {

constexpr std::size_t kLongestExpression = 256;

/// Works in doubles, which hold any real size exactly and cannot overflow. A malformed text gives NaN.
class Expression {
 public:
  Expression(std::string_view symbol, const std::function<std::int64_t(const std::string&)>& size_of)
      : rest_(symbol), size_of_(size_of) {}

  double whole() {
    const double value = sum();
    return rest_.empty() ? value : NAN;
  }

 private:
  bool take(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  double sum() {
    double value = product();
    while (true) {
      if (take("+")) {
        value += product();
      } else if (take("-")) {
        value -= product();
      } else {
        return value;
      }
    }
  }

  double product() {
    double value = atom();
    while (true) {
      if (take("*")) {
        value *= atom();
      } else if (take("//") || take("/")) {
        value = std::floor(value / atom());
      } else {
        return value;
      }
    }
  }

  double atom() {
    if (take("(") || take("floor(")) {
      const double value = sum();
      return take(")") ? value : NAN;
    }
    std::string word;
    while (!rest_.empty() && (std::isalnum(static_cast<unsigned char>(rest_.front())) != 0 || rest_.front() == '_')) {
      word += rest_.front();
      rest_.remove_prefix(1);
    }
    if (word.empty()) return NAN;
    if (word.find_first_not_of("0123456789") == std::string::npos) return std::strtod(word.c_str(), nullptr);
    return static_cast<double>(size_of_(word));
  }

  std::string_view rest_;
  const std::function<std::int64_t(const std::string&)>& size_of_;
};

/// A hyphen between two words, as in "batch-size", is part of a name.
bool looks_like_arithmetic(std::string_view symbol) {
  const std::size_t hyphen = symbol.find('-');
  const bool subtracts = hyphen != std::string_view::npos && hyphen + 1 < symbol.size() &&
                         std::isalpha(static_cast<unsigned char>(symbol[hyphen + 1])) == 0;
  return symbol.size() <= kLongestExpression && (subtracts || symbol.find_first_of("+*/") != std::string_view::npos);
}

}  // namespace

std::optional<std::int64_t> evaluate_symbol(std::string_view symbol,
                                            const std::function<std::int64_t(const std::string&)>& size_of) {
  if (!looks_like_arithmetic(symbol)) return std::nullopt;
  const double value = Expression(symbol, size_of).whole();
  return std::abs(value) < 0x1p53 ? std::optional(static_cast<std::int64_t>(value)) : std::nullopt;
}

std::vector<std::string> names_in(const std::string& symbol) {
  std::vector<std::string> names;
  const auto value = evaluate_symbol(symbol, [&](const std::string& name) {
    names.push_back(name);
    return 64;
  });
  return value ? names : std::vector{symbol};
}

std::vector<std::string> symbols_of(const Graph& graph) {
  std::vector<std::string> symbols;
  const auto add = [&](const std::string& name) {
    if (!name.empty() && std::ranges::count(symbols, name) == 0) symbols.push_back(name);
  };
  for (const ValueId input : graph.inputs) {
    for (const Dimension& dimension : graph.edges[input].type.dimensions.value_or(std::vector<Dimension>())) {
      std::ranges::for_each(names_in(dimension.symbol), add);
      add(dimension.symbol);
    }
  }
  return symbols;
}

}  // namespace nodediff::inputs
