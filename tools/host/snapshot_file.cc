#include "tools/host/snapshot_file.h"

#include <sys/stat.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "spark/failure.h"
#include "spark/text.h"
#include "tools/whole_files.h"

namespace spark::inline tools {
namespace {

struct SnapshotCloser {
  void operator()(FILE* file) const { std::fclose(file); }
};
using SnapshotStream = std::unique_ptr<FILE, SnapshotCloser>;

[[noreturn]] void refuseSnapshot(const std::string& text) { throw Failure(Failure::Kind::kUsage, text); }

// One byte more than a snapshot may have, at most.
std::string readSnapshotBytes(FILE* file, const std::string& source) {
  std::string text(kLargestSnapshotBytes + 1, '\0');
  if (file) text.resize(std::fread(text.data(), 1, text.size(), file));
  if (!file || std::ferror(file)) refuseSnapshot("cannot read " + source + ": " + errorText(errno));
  return text;
}

bool isUtf16(const std::string& text) {
  return text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
         (text.size() >= 4 && (text[0] == '\0') != (text[1] == '\0') && (text[0] == '\0') == (text[2] == '\0') &&
          (text[1] == '\0') == (text[3] == '\0'));
}

[[noreturn]] void refuseSyntax(const std::string& text, size_t position, const std::string& source) {
  const size_t first = text.find_first_not_of("\xef\xbb\xbf \t\r\n");
  if (first == std::string::npos) refuseSnapshot(source + " is empty; make it again with spark-net snapshot");
  if (text[first] != '{')
    refuseSnapshot(source +
                   " is not a snapshot, which begins with {; remove what is before that, or make one with "
                   "spark-net snapshot");
  // Editors and mail end a cut line with a line break.
  if (position > text.find_last_not_of(std::string_view(" \t\r\n\0", 5)) + 1)
    refuseSnapshot(format("%s is cut off after %zu bytes; copy the whole file again", source.c_str(), text.size()));
  const auto line = std::count(text.begin(), text.begin() + static_cast<ptrdiff_t>(position) - 1, '\n') + 1;
  refuseSnapshot(format("%s is not valid JSON in UTF-8 at line %td; copy the file again, with one snapshot in it",
                        source.c_str(), line));
}

void requireReplaceable(const std::string& path) {
  const std::string old = readSnapshotBytes(SnapshotStream(std::fopen(path.c_str(), "re")).get(), path);
  if (!old.empty() && old.substr(0, 256).find("\"spark-net snapshot\"") == std::string::npos)
    refuseSnapshot(path + " exists and is not a snapshot, so it was left alone; choose another name, or remove it");
}

}  // namespace

void requireModestShape(const std::string& text, const std::string& source) {
  constexpr size_t kDeepest = 32;
  constexpr size_t kMostFields = 256;
  std::vector<size_t> fields{0};
  bool inString = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') inString = !inString;
    if (inString) {
      at += letter == '\\' ? 1 : 0;
      continue;
    }
    if (letter == '{' || letter == '[') fields.push_back(0);
    if ((letter == '}' || letter == ']') && fields.size() > 1) fields.pop_back();
    if (fields.size() > kDeepest + 1)
      refuseSnapshot(format("%s is nested more than %zu deep, so it is not a snapshot", source.c_str(), kDeepest));
    if (letter == ':' && fields.size() > 1 && ++fields.back() > kMostFields)
      refuseSnapshot(
          format("%s has an object of more than %zu fields, so it is not a snapshot", source.c_str(), kMostFields));
  }
}

Examination parseSnapshot(const std::string& text, const std::string& source) {
  if (text.size() > kLargestSnapshotBytes)
    refuseSnapshot(
        format("%s is larger than %zu MiB, so it is not a snapshot", source.c_str(), kLargestSnapshotBytes >> 20));
  if (isUtf16(text))
    refuseSnapshot(source +
                   " is in UTF-16, as Windows PowerShell's > writes it; save it as UTF-8, or convert it with "
                   "iconv -f UTF-16 -t UTF-8");
  requireModestShape(text, source);
  try {
    return examinationFrom(Json::parse(text), source);
  } catch (const Json::parse_error& error) {
    refuseSyntax(text, error.byte, source);
  } catch (const Json::out_of_range&) {
    refuseSnapshot(source + " is a damaged snapshot: a number is too large; make it again with spark-net snapshot");
  }
}

Examination loadSnapshot(const std::string& path) {
  if (path == "-") return parseSnapshot(readSnapshotBytes(stdin, "standard input"), "standard input");
  return parseSnapshot(readSnapshotBytes(SnapshotStream(std::fopen(path.c_str(), "re")).get(), path), path);
}

std::string snapshotText(const Examination& examination) {
  return toJson(examination).dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

void saveSnapshot(const Examination& examination, const std::string& path) {
  const std::string text = snapshotText(examination);
  struct stat old {};
  if (stat(path.c_str(), &old) != 0) {
    const mode_t mask = umask(0);  // which can be read only by setting it
    umask(mask);
    return replaceWholeFile(path, text, 0666 & ~mask);
  }
  if (S_ISREG(old.st_mode)) {
    requireReplaceable(path);
    const std::string target = std::filesystem::is_symlink(path) ? std::filesystem::canonical(path).string() : path;
    return replaceWholeFile(target, text, old.st_mode & 0777);
  }
  // A pipe or a device must be written to, not replaced.
  const SnapshotStream stream(std::fopen(path.c_str(), "we"));
  if (!stream || std::fwrite(text.data(), 1, text.size(), stream.get()) != text.size() ||
      std::fflush(stream.get()) != 0)
    throw Failure(Failure::Kind::kSystem, "cannot write " + path + ": " + errorText(errno));
}

}  // namespace spark::inline tools
