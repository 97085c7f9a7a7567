// Calls the stand-ins for newer glibc functions by name, since this host's headers may never do so.

#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>

long __isoc23_strtol(const char* text, char** end, int base);
unsigned long long __isoc23_strtoull(const char* text, char** end, int base);
int __isoc23_sscanf(const char* text, const char* pattern, ...);
uint32_t arc4random(void);

static int fail(const char* why) {
  fprintf(stderr, "%s\n", why);
  return 1;
}

int main(void) {
  char* end = NULL;
  if (__isoc23_strtol("-42 Gb/s", &end, 10) != -42 || *end != ' ') return fail("strtol misread a number");
  if (__isoc23_strtoull("0x10000000000000000", NULL, 0) != ULLONG_MAX || errno != ERANGE)
    return fail("strtoull missed an overflow");

  int major = 0;
  int minor = 0;
  if (__isoc23_sscanf("2.28", "%d.%d", &major, &minor) != 2 || major != 2 || minor != 28)
    return fail("sscanf misread a version");

  uint32_t everSet = 0;
  uint32_t everClear = 0;
  for (int draw = 0; draw < 100; draw++) {
    const uint32_t value = arc4random();
    everSet |= value;
    everClear |= ~value;
  }
  return (everSet & everClear) == UINT32_MAX ? 0 : fail("a bit of arc4random never changed");
}
