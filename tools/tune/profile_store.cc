#include "tools/tune/profile_store.h"

#include <unistd.h>

#include <filesystem>

#include "settings/saved_profile.h"
#include "spark/failure.h"
#include "spark/text.h"
#include "tools/whole_files.h"
#include "topology/files.h"

namespace spark::tune {

cluster::ProfileStored storeProfile(const std::string& text) {
  const std::filesystem::path path = savedProfilePath(currentEnvironment());
  if (path.empty()) throw Failure(Failure::Kind::kSystem, "there is no place for the profile, since HOME is not set");
  cluster::ProfileStored stored{path, readText(path)};
  const auto failure = [&](int error) {
    return Failure(Failure::Kind::kSystem, format("cannot change %s: %s", path.c_str(), errorText(error).c_str()));
  };
  if (text.empty()) {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) throw failure(errno);
    return stored;
  }

  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  if (error) throw failure(error.value());
  replaceWholeFile(path, text + "\n", 0644);
  return stored;
}

}  // namespace spark::tune
