#include <zip.h>

#include <mutex>

#include "engine/platform/memory.h"
#include "engine/support/text.h"
#include "importers/tensors/formats.h"

namespace nodediff {
namespace {

/// Deflate cannot do better than this.
constexpr std::size_t kBestCompression = 1032;

class Archive {
 public:
  Archive(std::string_view bytes, Owner owner) : size_(bytes.size()), owner_(std::move(owner)) {
    zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
    if (source != nullptr) zip_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
    if (!zip_) zip_source_free(source);
    require(zip_ && !bytes.empty(), "this is not a .npz archive, or it is truncated");
  }

  std::vector<std::string> names() const {
    std::vector<std::string> names;
    for (zip_int64_t i = 0; i < zip_get_num_entries(zip_.get(), 0); ++i) {
      const char* name = zip_get_name(zip_.get(), i, 0);
      names.emplace_back(name != nullptr ? name : "");
    }
    return names;
  }

  Tensor read(std::size_t index, DType expected) {
    const std::scoped_lock lock(mutex_);
    zip_stat_t status;
    require(zip_stat_index(zip_.get(), index, 0, &status) == 0, "{}", zip_strerror(zip_.get()));
    require(status.size / kBestCompression <= size_, "it claims {} bytes, which the archive cannot hold", status.size);
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(zip_.get(), index, 0), zip_fclose);
    require(file != nullptr, "{}", zip_strerror(zip_.get()));
    // Asking for a byte more reaches the end, where the checksum is verified.
    const auto storage = allocate(status.size + 1);
    const zip_int64_t got = zip_fread(file.get(), storage->data(), status.size + 1);
    char past = 0;
    require(got == status.size && zip_fread(file.get(), &past, 1) == 0, "the archive is damaged");
    return read_npy({reinterpret_cast<const char*>(storage->data()), status.size}, storage, expected);
  }

 private:
  std::size_t size_;
  Owner owner_;
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip_{nullptr, zip_discard};
  std::mutex mutex_;
};

}  // namespace

StoredValues read_npz(std::string_view bytes, const Owner& owner) {
  const auto archive = std::make_shared<Archive>(bytes, owner);
  const std::vector<std::string> names = archive->names();
  StoredValues values;
  for (std::size_t i = 0; i < names.size(); ++i) {
    require(!names[i].ends_with("data.pkl"), "this is a PyTorch checkpoint; save the tensors with numpy.savez");
    if (!names[i].ends_with(".npy")) continue;
    values.push_back({names[i].substr(0, names[i].size() - 4),
                      [archive, i](const Type& expected) { return archive->read(i, expected.dtype); }});
  }
  return values;
}

}  // namespace nodediff
