#include "driver/hunt/baseline.h"

#include <filesystem>

#include "driver/report/fields.h"
#include "engine/platform/files.h"
#include "engine/platform/folder_lock.h"

namespace nodediff::hunt {

static void list_fields(Fields& field, Baseline& baseline) {
  field.version("hunt_baseline", 1, "baseline of a hunt");
  field.required("groups", baseline.groups);
}

Baseline read_baseline(const std::string& path, bool to_be_updated) {
  std::error_code missing;
  const bool exists = std::filesystem::exists(path, missing);
  if (to_be_updated && (!exists || std::filesystem::file_size(path, missing) == 0)) return {};
  require(exists, "{}: there is no such baseline; --update makes it", path);
  return read_json<Baseline>(JsonValue::parse(read_text(path), path));
}

void update_baseline(const std::string& path, const Result& result) {
  const FolderLock lock(path);
  Baseline baseline = read_baseline(path, true);
  for (const Group& group : result.groups) baseline.groups[group.label].insert(group.key);
  write_file(path, document_of(baseline));
}

}  // namespace nodediff::hunt
