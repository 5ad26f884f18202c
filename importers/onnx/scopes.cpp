#include "importers/onnx/scopes.h"

#include <onnx/onnx_pb.h>

#include "engine/support/text.h"
#include "importers/onnx/origin.h"

namespace nodediff {
namespace {

/// "['', 'layer1', 'layer1.0.conv', 'conv2d']" ends with the node's own name.
std::string path_in_scopes(const std::string& scopes) {
  const std::vector<std::string> parts = split(scopes, '\'');
  constexpr std::size_t kFromEnd = 4;
  if (parts.size() <= kFromEnd) return "";
  const std::string& path = parts[parts.size() - kFromEnd];
  return path.empty() ? "." : path;
}

/// "/layer1/layer1.0/conv/Conv": an item of a container repeats the container's name.
std::string path_in_name(const std::string& name) {
  if (!name.starts_with('/')) return "";
  std::vector<std::string> scopes = split(name.substr(1), '/');
  if (!scopes.empty()) scopes.pop_back();
  std::vector<std::string> path;
  for (std::string& scope : scopes) {
    if (!path.empty() && scope.starts_with(path.back() + ".")) path.pop_back();
    path.push_back(std::move(scope));
  }
  return path.empty() ? "." : join(path, ".");
}

}  // namespace

std::vector<std::string> module_paths(const Graph& graph) {
  std::vector<std::string> paths;
  for (const onnx::NodeProto* node : onnx_io::origin_of(graph).nodes) {
    paths.push_back(path_in_name(node->name()));
    for (const auto& property : node->metadata_props()) {
      if (property.key() == "pkg.torch.onnx.name_scopes") paths.back() = path_in_scopes(property.value());
    }
  }
  return paths;
}

}  // namespace nodediff
