// NCCL's structures, read by member name through the file that layout.py writes.
#pragma once

#include <cstdint>
#include <fstream>
#include <string>
#include <unordered_map>
#include <utility>

namespace spark::standin {

struct Member {
  size_t bit = 0;  // for an enumerator, its value
  size_t bits = 0;
};
using Layout = std::unordered_map<std::string, Member>;

inline Layout readLayout(const std::string& file) {
  std::ifstream lines(file);
  std::string name;
  std::getline(lines, name);  // the stamp that says what the file was made from
  Layout layout;
  for (Member member; lines >> name >> member.bit >> member.bits;) layout[name] = member;
  return layout;
}

// One of the loaded NCCL's structures, in memory.
class View {
 public:
  static void useLayout(Layout layout);

  View(std::string type, void* base) : type_(std::move(type)), base_(static_cast<char*>(base)) {}

  size_t size() const;
  bool has(const std::string& member) const;
  size_t offset(const std::string& member) const;
  uint64_t operator[](const std::string& member) const;  // an integer or bit-field

  template <class T = char>
  T* address(const std::string& member) const {
    return reinterpret_cast<T*>(base_ + offset(member));
  }
  template <class T = char>
  T* pointer(const std::string& member) const {
    return *address<T*>(member);
  }

  View element(size_t index) const { return {type_, base_ + index * size()}; }
  View follow(const std::string& member, const char* type) const { return {type, pointer(member)}; }

 private:
  std::string type_;
  char* base_;
};

}  // namespace spark::standin
