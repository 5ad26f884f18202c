#include "driver/torch/messages.h"

#include "engine/support/text.h"
#include "importers/aten/import.h"

namespace nodediff::torch {
namespace {

constexpr const char* kEnded = "the messages of nodediff.torch ended early; this command is for that package to start";

std::vector<Tensor> read_tensors(std::FILE* stream, const JsonValue& list) {
  std::vector<Tensor> tensors;
  for (const JsonValue& item : list.items()) {
    const TensorType type = aten::read_type(item);
    const Tensor memory(type.dtype, {item["span"].integer()});
    require(memory.size() == 0 || std::fread(memory.bytes(), memory.byte_size(), 1, stream) == 1, "{}", kEnded);
    tensors.push_back(memory.size() == 0
                          ? Tensor(type.dtype, type.shape)
                          : Tensor(type.dtype, type.shape, aten::read_integers(item["strides"]), 0, memory.storage()));
  }
  return tensors;
}

}  // namespace

Message receive(std::FILE* stream) {
  std::string line;
  for (int byte = std::getc(stream); byte != '\n'; byte = std::getc(stream)) {
    require(byte != EOF, "{}", kEnded);
    line += static_cast<char>(byte);
  }
  Message message{JsonValue::parse(line, "a message of nodediff.torch")};
  message.inputs = read_tensors(stream, message.json["inputs"]);
  message.outputs = read_tensors(stream, message.json["outputs"]);
  for (Tensor& output : message.outputs) output = output.dense();
  return message;
}

void send(std::FILE* stream, JsonWriter& json) {
  require(std::fputs(json.finish().c_str(), stream) >= 0 && std::fflush(stream) == 0, "{}", kEnded);
}

}  // namespace nodediff::torch
