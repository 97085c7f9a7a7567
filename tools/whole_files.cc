#include "tools/whole_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "spark/failure.h"
#include "spark/owned_descriptor.h"
#include "spark/text.h"

namespace spark::inline tools {

std::optional<std::string> readWholeFile(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file && errno == ENOENT) return std::nullopt;
  if (!file) throw Failure(Failure::Kind::kSystem, "cannot read " + path + ": " + errorText(errno), errno);
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

void replaceWholeFile(const std::string& path, const std::string& content, mode_t mode) {
  // Hosts may share a home folder, so the name is not a fixed one.
  std::string draft = path + ".XXXXXX";
  const OwnedDescriptor file(mkostemp(draft.data(), O_CLOEXEC));
  ssize_t count = 0;
  size_t written = 0;
  while (file && written < content.size() &&
         (count = write(file.get(), &content[written], content.size() - written)) > 0)
    written += static_cast<size_t>(count);
  if (file && written == content.size() && fchmod(file.get(), mode) == 0 && fsync(file.get()) == 0 &&
      rename(draft.c_str(), path.c_str()) == 0)
    return;
  const int error = errno;
  if (file) unlink(draft.c_str());
  throw Failure(Failure::Kind::kSystem, "cannot write " + path + ": " + errorText(error), error);
}

void copyExactly(const std::string& from, const std::string& to) {
  struct stat status {};
  if (lstat(from.c_str(), &status) != 0)
    throw Failure(Failure::Kind::kSystem, "cannot read " + from + ": " + errorText(errno));
  if (S_ISLNK(status.st_mode)) {
    std::filesystem::remove(to);
    std::filesystem::copy_symlink(from, to);
  } else {
    replaceWholeFile(to, readWholeFile(from).value(), status.st_mode & 07777);
  }
  if (lchown(to.c_str(), status.st_uid, status.st_gid) != 0)
    throw Failure(Failure::Kind::kSystem, "cannot set the owner of " + to + ": " + errorText(errno));
}

}  // namespace spark::inline tools
