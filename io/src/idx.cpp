#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>
#include <tapegrad/io/idx.hpp>

#include <optional>
#include <string>

#include "io/src/elements.hpp"
#include "io/src/file_errors.hpp"

namespace tapegrad {
namespace detail {
namespace {

/// The bytes of a file, unpacked if it is gzipped.
class Gunzipped final : public Source {
 public:
  explicit Gunzipped(const InputFile& file) : file_size_(file.size()) {
    const int descriptor = ::fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0);
    stream_ = gzdopen(descriptor, "rb");
    if (stream_ != nullptr) return;
    if (descriptor >= 0) ::close(descriptor);
    refuse("cannot be read: too many files are open, or memory is short");
  }
  ~Gunzipped() override { gzclose(stream_); }

 private:
  std::size_t read_some(char* into, std::size_t count) override {
    const int got = gzread(stream_, into, static_cast<unsigned>(count));
    int status = Z_OK;
    gzerror(stream_, &status);
    if (status != Z_OK) refuse("its gzip data is ", status == Z_BUF_ERROR ? "truncated" : "damaged");
    return static_cast<std::size_t>(got);
  }

  /// gzip does not state its size, so a large claim is tested by unpacking once without keeping anything.
  std::uint64_t available(std::uint64_t wanted) override {
    constexpr std::uint64_t taken_on_trust = std::uint64_t{64} << 20U;
    if (gzdirect(stream_) != 0) return file_size_ - position();
    if (wanted <= taken_on_trust) return wanted;
    std::string block(std::size_t{1} << 16U, '\0');
    std::uint64_t found = 0;
    for (std::size_t got = 1; got != 0 && found < wanted; found += got) got = read_some(block.data(), block.size());
    gzseek(stream_, static_cast<z_off_t>(position()), SEEK_SET);
    return found;
  }

  std::uint64_t file_size_;
  gzFile stream_ = nullptr;
};

/// `type` is the first three bytes: two zeros and a code.
std::optional<Encoding> idx_encoding(std::uint64_t type) {
  using Kind = Encoding::Kind;
  switch (type) {
    case 0x08: return Encoding{Kind::natural, 1, true};
    case 0x09: return Encoding{Kind::integer, 1, true};
    case 0x0B: return Encoding{Kind::integer, 2, true};
    case 0x0C: return Encoding{Kind::integer, 4, true};
    case 0x0D: return Encoding{Kind::real, 4, true};
    case 0x0E: return Encoding{Kind::real, 8, true};
    default: return std::nullopt;
  }
}

Tensor read_idx(const std::filesystem::path& path) {
  const InputFile file(path);
  Gunzipped source(file);
  const std::optional<Encoding> encoding = idx_encoding(source.read_unsigned(3, true));
  if (!encoding) file.refuse_format("an IDX file", "it does not start with two zeros and an element type");
  Shape shape;
  for (std::uint64_t axes = source.read_unsigned(1); axes > 0; --axes) {
    shape.push_back(static_cast<std::int64_t>(source.read_unsigned(4, true)));
  }
  Tensor result = read_tensor(source, shape, *encoding);
  source.expect_end();
  return result;
}

}  // namespace
}  // namespace detail

Tensor load_idx(const std::filesystem::path& path) {
  return detail::about_file("load_idx", path, [&] { return detail::read_idx(path); });
}

}  // namespace tapegrad
