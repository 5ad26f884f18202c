#include "engine/decode/decoder.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "engine/analysis/structure.h"
#include "engine/generate/settings.h"
#include "engine/ir/elements.h"
#include "engine/support/text.h"

namespace nodediff::inputs {
namespace {

/// A name without the words that tell a cache's input from its output.
std::string stem_of(const std::string& name) {
  constexpr std::array kSides{"past",  "present", "new", "next", "prev",  "updated",
                              "cache", "kv",      "in",  "out",  "input", "output"};
  std::vector<std::string> words(1);
  for (const unsigned char letter : name) {
    const bool continues =
        words.back().empty() || (std::isdigit(words.back().back()) != 0) == (std::isdigit(letter) != 0);
    if (std::isalnum(letter) == 0 || !continues) words.emplace_back();
    if (std::isalnum(letter) != 0) words.back() += static_cast<char>(std::tolower(letter));
  }
  std::string stem;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const bool names_both = words[i] == "key" && i + 1 < words.size() && words[i + 1].starts_with("value");
    i += names_both ? 1 : 0;
    if (!names_both && !words[i].empty() && std::ranges::count(kSides, words[i]) == 0) stem += words[i] + ".";
  }
  return stem;
}

bool is_real_tensor(const Value& value) { return value.is_tensor() && is_real(value.dtype()); }

/// The same shape, or longer along one axis.
bool can_follow(const Value& output, const Value& input) {
  if (!is_real_tensor(input) || !is_real_tensor(output) || input.dtype() != output.dtype()) return false;
  const Shape& before = input.tensor().shape();
  const Shape& after = output.tensor().shape();
  int grown = 0;
  for (std::size_t axis = 0; axis < std::min(before.size(), after.size()); ++axis)
    grown += after[axis] == before[axis] ? 0 : after[axis] > before[axis] ? 1 : 2;
  return before.size() == after.size() && grown <= 1;
}

/// Rewrites each row along the last axis. `change` gets the row's number too, and leaves all rows equally long.
template <class Change>
Tensor by_row(const Tensor& tensor, const Change& change) {
  Shape shape = tensor.shape();
  const std::int64_t length = shape.empty() ? 1 : shape.back();
  const std::vector<double> before = tensor.to_reals();
  std::vector<double> after;
  for (std::int64_t begin = 0; begin < tensor.size(); begin += length) {
    std::vector<double> row(before.begin() + begin, before.begin() + begin + length);
    change(row, begin / length);
    if (!shape.empty()) shape.back() = std::ssize(row);
    after.insert(after.end(), row.begin(), row.end());
  }
  return Tensor::of_reals(tensor.dtype(), shape, after);
}

/// The last position along the axis before the last.
Tensor last_rows(const Tensor& tensor) {
  Shape shape = tensor.shape();
  const std::size_t axis = shape.size() - 2;
  const std::int64_t skipped = std::exchange(shape[axis], 1) - 1;
  return Tensor(tensor.dtype(), shape, tensor.strides(), tensor.offset() + skipped * tensor.strides()[axis],
                tensor.storage())
      .dense();
}

bool grows(const Edge& input, std::size_t from_end = 1) {
  const auto& dimensions = input.type.dimensions;
  return !dimensions || (dimensions->size() >= from_end && (*dimensions)[dimensions->size() - from_end].is_open());
}

}  // namespace

Decoder::Decoder(const Graph& graph, const Values& inputs, const Values& outputs)
    : graph_(graph), cache_(inputs.size()) {
  find_cache(inputs, outputs);
  find_tokens(inputs, outputs);
  if (!cached_ && !tokens_)
    throw NoDecoder(text("--steps: no output can be fed back, as a cache or as the next token. The model takes {}",
                         wanted_inputs(graph)));
  if (!tokens_) return;
  const Edge& tokens = graph.edges[graph.inputs[*tokens_]];
  if (!grows(tokens) && !(cached_ && inputs[*tokens_].tensor().shape().back() == 1))
    throw NoDecoder(text("--steps: input '{}' has a fixed length, so it cannot take the next token", tokens.name));
}

void Decoder::find_cache(const Values& inputs, const Values& outputs) {
  for (const bool by_name : {true, false}) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const std::string stem = stem_of(graph_.edges[graph_.inputs[i]].name);
      const bool fresh = mentions(graph_.edges[graph_.inputs[i]].name, {"embed", "encoder", "mask"});
      for (std::size_t o = 0; o < outputs.size() && !cache_[i]; ++o) {
        const std::string& name = graph_.edges[graph_.outputs[o]].name;
        // Where names say nothing, the first output is taken for the result and the first input for the data.
        const bool fits = by_name ? stem == stem_of(name) && (!stem.empty() || mentions(name, {"present", "cache"}))
                                  : i > 0 && o > 0 && !fresh;
        if (fits && std::ranges::count(cache_, o) == 0 && can_follow(outputs[o], inputs[i])) cache_[i] = o;
      }
    }
    cached_ = std::ranges::any_of(cache_, [](const auto& output) { return output.has_value(); });
    if (cached_) return;
  }
}

void Decoder::find_tokens(const Values& inputs, const Values& outputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = graph_.edges[graph_.inputs[i]].name;
    if (!inputs[i].is_tensor() || !is_integer(inputs[i].dtype()) || inputs[i].tensor().rank() == 0 ||
        inputs[i].tensor().size() == 0 || mentions(name, {"mask", "pos", "type", "len"}))
      continue;
    if (!tokens_ || mentions(name, {"decoder"})) tokens_ = i;
  }
  for (std::size_t o = 0; o < outputs.size() && tokens_; ++o) {
    if (!is_real_tensor(outputs[o]) || std::ranges::count(cache_, o) > 0) continue;
    const Tensor& scores = outputs[o].tensor();
    const Tensor& tokens = inputs[*tokens_].tensor();
    const bool fits = scores.rank() > 0 && scores.size() > 0 &&
                      scores.size() / scores.shape().back() % (tokens.size() / tokens.shape().back()) == 0;
    // A model without a cache is a decoder only if it says so, since an encoder has the same shapes.
    const bool named = mentions(graph_.edges[graph_.outputs[o]].name, {"logit", "score", "prob"});
    if (fits && (named || (cached_ && !logits_))) logits_ = o;
    if (fits && named) break;
  }
  if (!logits_) tokens_.reset();
}

std::vector<std::int64_t> Decoder::chosen(const Values& outputs) const {
  if (!logits_ || !outputs[*logits_].is_tensor() || outputs[*logits_].tensor().size() == 0) return {};
  const Tensor logits = outputs[*logits_].tensor().dense();
  const bool by_position = logits.rank() > 2;
  std::vector<std::int64_t> tokens;
  by_row(by_position ? last_rows(logits) : logits, [&](std::vector<double>& row, std::int64_t /*number*/) {
    tokens.push_back(std::ranges::max_element(row) - row.begin());
  });
  return tokens;
}

/// An input other than the cache and the tokens, after a step that took this many of those.
Tensor Decoder::advanced(std::size_t input, const Tensor& tensor, std::int64_t taken) const {
  const Edge& edge = graph_.edges[graph_.inputs[input]];
  if (tensor.size() == 0 || mentions(edge.name, {"encoder", "cross"})) return tensor;
  if (mentions(edge.name, {"mask"})) {
    const bool square = tensor.rank() > 2 && cached_;
    return by_row(square ? last_rows(tensor) : tensor, [&](std::vector<double>& row, std::int64_t /*number*/) {
      const auto unused = std::ranges::find(row, 0);
      if (grows(edge)) row.push_back(square ? row.back() : 1);
      if (!grows(edge) && !square && unused != row.end()) *unused = 1;
    });
  }
  if (tensor.dtype() == DType::Bool)
    return mentions(edge.name, {"cache", "past"}) ? by_row(tensor, [](auto& row, auto) { row.assign(row.size(), 1); })
                                                  : tensor;
  if (!is_integer(tensor.dtype()))
    return mentions(edge.name, {"embed"}) && tensor.rank() > 2 && grows(edge, 2) ? last_rows(tensor) : tensor;
  const bool position = mentions(edge.name, {"pos"});
  return by_row(tensor, [&](std::vector<double>& row, std::int64_t /*number*/) {
    if (position || mentions(edge.name, {"type"})) {
      row.push_back(row.back() + (position ? 1 : 0));
      if (cached_) row = {row.back()};
    } else if (mentions(edge.name, {"len"})) {
      for (double& length : row) length += mentions(edge.name, {"past"}) ? static_cast<double>(taken) : 1;
    }
  });
}

Values Decoder::next(Values inputs, const Values& outputs, const std::vector<std::int64_t>& tokens) const {
  const std::int64_t taken = tokens_ ? inputs[*tokens_].tensor().shape().back() : 1;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].is_tensor()) continue;
    const Tensor tensor = inputs[i].tensor().dense();
    if (cache_[i]) {
      // A decoder that has taken its encoder's keys from the cache gives nothing in their place.
      if (outputs[*cache_[i]].tensor().size() > 0) inputs[i] = outputs[*cache_[i]];
    } else if (i == tokens_) {
      const std::int64_t rows = tensor.size() / taken;
      inputs[i] = by_row(tensor, [&](std::vector<double>& row, std::int64_t number) {
        if (cached_) row.clear();
        row.push_back(static_cast<double>(tokens.at((number + 1) * std::ssize(tokens) / rows - 1)));
      });
    } else {
      inputs[i] = advanced(i, tensor, taken);
    }
  }
  return inputs;
}

}  // namespace nodediff::inputs
