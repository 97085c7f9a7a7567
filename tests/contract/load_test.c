// The library must work in a program that has no C++ runtime, exceptions included, and stay loaded after dlclose.

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { kSuccess = 0, kInvalidUsage = 5, kPropertiesBytes = 64 };

struct NetV8Start {
  const char* name;
  int (*init)(void* logger);
  int (*devices)(int* count);
  int (*getProperties)(int device, void* properties);
};

static int fail(const char* why) {
  fprintf(stderr, "%s\n", why);
  return 1;
}

int main(int argumentCount, char** arguments) {
  if (argumentCount != 2) return fail("usage: load_test LIBRARY");
  void* library = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
  const struct NetV8Start* net = library ? dlsym(library, "ncclNetPlugin_v8") : NULL;
  if (!net) return fail(dlerror());

  int count = 0;
  _Alignas(8) char properties[kPropertiesBytes];
  if (strcmp(net->name, "spark") != 0) return fail("the name is wrong");
  if (net->init(NULL) != kSuccess || net->devices(&count) != kSuccess || count < 1) return fail("there is no device");
  if (net->getProperties(count, properties) != kInvalidUsage) return fail("a bad device number was not refused");

  dlclose(library);
  return dlopen(arguments[1], RTLD_NOW | RTLD_NOLOAD) ? 0 : fail("the library was unloaded");
}
