// Injects faults into a process, through LD_PRELOAD. All but the clock apply only to files under
// the folder $FAULT_ROOT.
//
//   FAULT_FAIL=N        The Nth write, sync or rename fails, and "fault injected" is printed.
//   FAULT_JOURNAL=DIR   Notes there what each sync has made safe, for power.py.
//   FAULT_NO_SYNC=END   Files whose names end so are not synced.
//   FAULT_SYNC_MS=N     Each sync takes this much longer.
//   FAULT_CLOCK=FILE    The seconds in this file are added to C++'s wall clock. The kernel's stays
//                       right, because libraries give it deadlines by that.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <tuple>

namespace {

std::string_view Setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

long Number(const char* name) { return std::strtol(Setting(name).data(), nullptr, 10); }

// These go around any sanitizer, which may be the caller.
class Path {
 public:
  explicit Path(int descriptor) {
    std::array<char, 32> link;
    std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", descriptor);
    syscall(SYS_readlinkat, AT_FDCWD, link.data(), text_.data(), text_.size() - 1);
  }
  std::string_view text() const { return text_.data(); }

 private:
  std::array<char, 512> text_ = {};
};

bool IsOurs(std::string_view path) {
  return !Setting("FAULT_ROOT").empty() && path.starts_with(Setting("FAULT_ROOT"));
}

bool Fails(std::string_view path) {
  static std::atomic<long> count = 0;
  if (!IsOurs(path) || ++count != Number("FAULT_FAIL")) return false;
  dprintf(STDERR_FILENO, "fault injected into %s\n", path.data());
  errno = Number("FAULT_FAIL") % 2 == 0 ? EIO : ENOSPC;
  return true;
}

// A line of the journal. Each file is linked there by its inode, so that its bytes outlast it.
std::string Describe(int descriptor, const std::string& path, const std::string& journal) {
  struct stat file = {};
  fstat(descriptor, &file);
  if (!S_ISDIR(file.st_mode)) {
    std::ignore = link(path.c_str(), (journal + std::to_string(file.st_ino)).c_str());
    return "file " + std::to_string(file.st_ino) + ' ' + std::to_string(file.st_size) + '\n';
  }
  std::string line = "folder " + path;
  DIR* const folder = opendir(path.c_str());
  while (const dirent* entry = readdir(folder)) {
    if (entry->d_name[0] == '.') continue;
    const std::string inode = entry->d_type == DT_DIR ? "folder" : std::to_string(entry->d_ino);
    std::ignore = link((path + '/' + entry->d_name).c_str(), (journal + inode).c_str());
    line += std::string(" ") + entry->d_name + '=' + inode;
  }
  closedir(folder);
  return line + '\n';
}

int Sync(int descriptor, long call) {
  const Path path(descriptor);
  if (!IsOurs(path.text())) return static_cast<int>(syscall(call, descriptor));
  if (Fails(path.text())) return -1;
  if (!Setting("FAULT_NO_SYNC").empty() && path.text().ends_with(Setting("FAULT_NO_SYNC")))
    return 0;
  const std::string journal = std::string(Setting("FAULT_JOURNAL")) + '/';
  const std::string line = journal == "/" ? "" : Describe(descriptor, path.text().data(), journal);
  usleep(Number("FAULT_SYNC_MS") * 1000);
  if (syscall(call, descriptor) != 0) return -1;
  if (line.empty()) return 0;
  const int log = open((journal + "log").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  syscall(SYS_write, log, line.data(), line.size());
  close(log);
  return 0;
}

template <typename Function>
Function* Next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved.
extern "C" {

// One that fails has written half, as on a disk that fills.
ssize_t write(int descriptor, const void* bytes, size_t size) {
  static auto* const real = Next<decltype(write)>("write");
  if (Number("FAULT_FAIL") == 0 || !Fails(Path(descriptor).text()))
    return real(descriptor, bytes, size);
  const int error = errno;
  real(descriptor, bytes, size / 2);
  errno = error;
  return -1;
}

ssize_t pwrite(int descriptor, const void* bytes, size_t size, off_t offset) {
  if (Number("FAULT_FAIL") != 0 && Fails(Path(descriptor).text())) return -1;
  return syscall(SYS_pwrite64, descriptor, bytes, size, offset);
}

int fsync(int descriptor) { return Sync(descriptor, SYS_fsync); }
int fdatasync(int descriptor) { return Sync(descriptor, SYS_fdatasync); }

int rename(const char* from, const char* to) noexcept {
  return Fails(to) ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

std::chrono::system_clock::time_point std::chrono::system_clock::now() noexcept {
  timespec time = {};
  clock_gettime(CLOCK_REALTIME, &time);
  std::array<char, 32> text = {};
  if (const int file = open(Setting("FAULT_CLOCK").data(), O_RDONLY | O_CLOEXEC); file >= 0) {
    std::ignore = read(file, text.data(), text.size() - 1);
    close(file);
  }
  return time_point(seconds(time.tv_sec + std::strtol(text.data(), nullptr, 10)) +
                    nanoseconds(time.tv_nsec));
}
