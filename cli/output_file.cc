#include "cli/output_file.h"

#include <fcntl.h>
#include <isa-l/igzip_lib.h>
#include <unistd.h>

#include <array>

#include "cli/terminal.h"
#include "trace/status.h"

namespace steptrace {

struct OutputFile::Deflater {
  isal_zstream stream;
  std::array<uint8_t, ISAL_DEF_LVL2_DEFAULT> tables;
  std::array<char, size_t{1} << 18> out;
};

OutputFile::OutputFile(std::filesystem::path path, Kind kind)
    : path_(std::move(path)), kind_(kind) {}

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Open(const std::filesystem::path& path,
                                                             Kind kind) {
  std::unique_ptr<OutputFile> output(new OutputFile(path, kind));
  if (path == "-") return output;
  std::error_code ignored;
  const std::filesystem::file_status found = std::filesystem::symlink_status(path, ignored);
  if (!exists(found) || is_regular_file(found))
    output->draft_ = fmt::format("{}.{}.tmp", path.string(), getpid());
  absl::StatusOr<File> file =
      File::Open(output->draft_.empty() ? path : output->draft_, O_WRONLY | O_CREAT | O_TRUNC,
                 kind == kBackup ? 0600 : 0666);
  RETURN_IF_ERROR(Within(path.string(), file.status()));
  output->file_ = *std::move(file);
  if (kind == kExport && path.extension() == ".gz") {
    Deflater& deflater = *(output->deflater_ = std::make_unique<Deflater>());
    isal_deflate_init(&deflater.stream);
    deflater.stream.gzip_flag = IGZIP_GZIP;
    deflater.stream.level = 2;
    deflater.stream.level_buf = deflater.tables.data();
    deflater.stream.level_buf_size = deflater.tables.size();
  }
  return output;
}

OutputFile::~OutputFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

absl::Status OutputFile::Put(std::string_view bytes, bool last) {
  if (!file_) {
    Print(bytes);
    return absl::OkStatus();
  }
  if (!deflater_) return Within(path_.string(), file_->Write(bytes));
  isal_zstream& stream = deflater_->stream;
  stream.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(bytes.data()));
  stream.avail_in = static_cast<uint32_t>(bytes.size());
  stream.end_of_stream = last;
  do {
    stream.next_out = reinterpret_cast<uint8_t*>(deflater_->out.data());
    stream.avail_out = deflater_->out.size();
    if (isal_deflate(&stream) != COMP_OK)
      return Error(Code::kInternal, "{}: cannot compress", path_.string());
    RETURN_IF_ERROR(
        Within(path_.string(),
               file_->Write({deflater_->out.data(), deflater_->out.size() - stream.avail_out})));
  } while (last ? stream.internal_state.state != ZSTATE_END : stream.avail_in > 0);
  return absl::OkStatus();
}

absl::Status OutputFile::Finish() {
  RETURN_IF_ERROR(Put("", true));
  if (draft_.empty()) return absl::OkStatus();
  if (kind_ == kBackup) RETURN_IF_ERROR(Within(path_.string(), file_->Sync()));
  if (rename(draft_.c_str(), path_.c_str()) != 0) return SystemError(path_.string());
  return kind_ == kBackup ? Within(path_.string(), SyncFolderOf(path_)) : absl::OkStatus();
}

}  // namespace steptrace
