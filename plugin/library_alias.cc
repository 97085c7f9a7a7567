#include "plugin/library_alias.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <memory>

#include "spark/failure.h"
#include "spark/text.h"
#include "transport/os/descriptor.h"

namespace spark::inline plugin {
namespace {

// The least that the dynamic loader accepts. It holds no code, so it suits any machine and needs no executable mapping.
struct EmptyLibrary {
  struct Strings {
    char none[1] = "";
    char name[24] = "";
    char dependency[24] = "libnccl-net-spark.so";
  };

  Elf64_Ehdr header{};
  std::array<Elf64_Phdr, 3> segments{};
  std::array<Elf64_Dyn, 8> dynamic{};
  Elf64_Sym noSymbol{};
  std::array<Elf64_Word, 4> hash{1, 1, 0, 0};  // one bucket and one chain, both empty
  Strings strings;
};

EmptyLibrary makeEmptyLibrary(std::string_view name, const Elf64_Ehdr& ours) {
  EmptyLibrary library;
  name.copy(library.strings.name, sizeof library.strings.name - 1);

  Elf64_Ehdr& header = library.header;
  std::copy_n(ours.e_ident, EI_NIDENT, header.e_ident);
  header.e_type = ET_DYN;
  header.e_machine = ours.e_machine;
  header.e_version = EV_CURRENT;
  header.e_flags = ours.e_flags;
  header.e_ehsize = sizeof header;
  header.e_phoff = offsetof(EmptyLibrary, segments);
  header.e_phentsize = sizeof(Elf64_Phdr);
  header.e_phnum = library.segments.size();

  const auto segment = [](Elf64_Word type, size_t at, size_t bytes, size_t alignment) {
    return Elf64_Phdr{type, PF_R | PF_W, at, at, at, bytes, bytes, alignment};
  };
  library.segments = {
      segment(PT_LOAD, 0, sizeof library, static_cast<size_t>(sysconf(_SC_PAGESIZE))),
      segment(PT_DYNAMIC, offsetof(EmptyLibrary, dynamic), sizeof library.dynamic, alignof(Elf64_Dyn)),
      segment(PT_GNU_STACK, 0, 0, 0),  // without it the loader makes every stack executable
  };
  library.dynamic = {{
      {DT_SONAME, {offsetof(EmptyLibrary::Strings, name)}},
      {DT_NEEDED, {offsetof(EmptyLibrary::Strings, dependency)}},
      {DT_STRTAB, {offsetof(EmptyLibrary, strings)}},
      {DT_STRSZ, {sizeof library.strings}},
      {DT_SYMTAB, {offsetof(EmptyLibrary, noSymbol)}},
      {DT_SYMENT, {sizeof library.noSymbol}},
      {DT_HASH, {offsetof(EmptyLibrary, hash)}},
      {DT_NULL, {0}},
  }};
  return library;
}

[[noreturn]] void fail(const DefaultName& name, const std::string& cause) {
  throw Failure(Failure::Kind::kSystem,
                Warning(Cause::kPluginMayUnload,
                        format("this NCCL will drop the plugin's %s once its last communicator is destroyed, and %s",
                               name.role, cause.c_str()),
                        "keep one communicator alive, or use NCCL 2.30.7 or later"));
}

void* baseOfObjectHolding(const void* address) {
  Dl_info object{};
  return dladdr(address, &object) ? object.dli_fbase : nullptr;
}

struct CloseLibrary {
  void operator()(void* handle) const { dlclose(handle); }
};
using OpenLibrary = std::unique_ptr<void, CloseLibrary>;

void* ourBase() { return baseOfObjectHolding(reinterpret_cast<const void*>(answerTo)); }

bool leadsToUs(const OpenLibrary& library, const DefaultName& name) {
  return baseOfObjectHolding(dlsym(library.get(), name.table)) == ourBase();
}

struct MemoryFile {
  MemoryFile() = default;
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() {
    if (descriptor >= 0) close(descriptor);
  }

  const int descriptor = memfd_create("spark-net", MFD_CLOEXEC);
};

void loadForGood(const DefaultName& name, const EmptyLibrary& library) {
  DescriptorTable descriptors;
  const StandardDescriptorGuard standard(descriptors);
  const MemoryFile file;
  // A debugger reads the path too, so it must not say "self".
  std::array<char, PATH_MAX> folder{};
  if (file.descriptor < 0 || write(file.descriptor, &library, sizeof library) != sizeof library ||
      !realpath("/proc/self/fd", folder.data()))
    fail(name, "the workaround needs memfd_create and /proc (" + errorText(errno) + ")");
  // The loader knows a library by its path for ever. Spelled plainly, this one would answer for the next user of the
  // descriptor's number.
  const std::string path = format("%s/../fd/%d", folder.data(), file.descriptor);
  if (!dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE))
    fail(name, format("the workaround did not load (%s)", dlerror()));
}

}  // namespace

void answerTo(const DefaultName& name) {
  const OpenLibrary holder(dlopen(name.library, RTLD_LAZY | RTLD_NOLOAD));
  if (!holder) {
    loadForGood(name, makeEmptyLibrary(name.library, *static_cast<const Elf64_Ehdr*>(ourBase())));
  } else if (!leadsToUs(holder, name)) {
    fail(name, format("will then use the other %s in this process", name.library));
  }
}

std::string otherLibraryNamed(const DefaultName& name) {
  const OpenLibrary library(dlopen(name.library, RTLD_NOW | RTLD_LOCAL));
  if (!library || leadsToUs(library, name)) return "";
  const link_map* object = nullptr;
  return dlinfo(library.get(), RTLD_DI_LINKMAP, static_cast<void*>(&object)) == 0 ? object->l_name : name.library;
}

}  // namespace spark::inline plugin
