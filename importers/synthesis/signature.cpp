#include "importers/synthesis/signature.h"

#include <onnx/defs/schema.h>

#include <map>
#include <optional>

namespace nodediff::synthesis {
namespace {

/// For a sequence or an optional, the types of its elements count.
std::uint32_t dtypes_of(const onnx::OpSchema::FormalParameter& formal) {
  std::uint32_t dtypes = 0;
  for (const onnx::DataType name : formal.GetTypes()) {
    const std::size_t begin = name->rfind('(') + 1;
    const std::string element = name->substr(begin, name->find(')') - begin);
    const std::optional<DType> dtype = dtype_from_name(element == "float"    ? "float32"
                                                       : element == "double" ? "float64"
                                                                             : element);
    if (dtype) dtypes |= 1U << static_cast<unsigned>(*dtype);
  }
  return dtypes;
}

std::vector<Signature::Formal> formals_of(const std::vector<onnx::OpSchema::FormalParameter>& declared) {
  std::vector<Signature::Formal> formals;
  for (const auto& formal : declared) {
    formals.push_back({formal.GetName(), formal.GetIsHomogeneous() ? formal.GetTypeStr() : "", dtypes_of(formal),
                       formal.GetOption() == onnx::OpSchema::Optional});
  }
  return formals;
}

std::optional<Signature> look_up(const std::string& op_type, int opset) {
  const std::size_t colons = op_type.find("::");
  const std::string domain = colons == std::string::npos ? "" : op_type.substr(0, colons);
  if (!domain.empty() && domain != onnx::AI_ONNX_ML_DOMAIN) {
    const Signature::Formal any{.dtypes = ~0U};
    return Signature{.inputs = {any}, .outputs = {any}};
  }
  const onnx::OpSchema* schema =
      domain.empty() ? onnx::OpSchemaRegistry::Schema(op_type, opset)
                     : onnx::OpSchemaRegistry::Schema(op_type.substr(colons + 2), kClassicalOpset, domain);
  if (schema == nullptr || schema->Deprecated()) return std::nullopt;
  Signature signature{schema->SinceVersion(), true, formals_of(schema->inputs()), formals_of(schema->outputs())};
  for (const auto& [name, attribute] : schema->attributes()) {
    signature.attributes.insert(name);
    if (attribute.required) signature.required.insert(name);
  }
  return signature;
}

}  // namespace

const Signature* signature_of(const std::string& op_type, int opset) {
  thread_local std::map<std::pair<int, std::string>, std::optional<Signature>> known;
  const auto [entry, added] = known.try_emplace({opset, op_type});
  if (added) entry->second = look_up(op_type, opset);
  return entry->second ? &*entry->second : nullptr;
}

std::vector<int> opsets_of(const std::string& op_type) {
  constexpr int kCommonOpset = 17;
  if (op_type.find("::") != std::string::npos) return {kCommonOpset};
  std::vector<int> opsets;
  const int newest = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  for (int opset = kOldestOpset; opset <= newest; ++opset) {
    const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(op_type, opset);
    if (schema != nullptr && !schema->Deprecated() && (opset == kOldestOpset || schema->SinceVersion() == opset))
      opsets.push_back(opset);
  }
  return opsets;
}

}  // namespace nodediff::synthesis
