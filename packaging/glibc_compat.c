// Newer headers, and the static C++ runtime that was built with them, call functions that glibc 2.35 lacks.
// These hidden definitions take those calls, so that what is built on a newer host still loads in an older image.
// packaging/check-binary names any such function that is missing here.

// Neither C23 nor _GNU_SOURCE, under which the headers would turn the calls below back into the new functions.
#undef _GNU_SOURCE
#undef _FORTIFY_SOURCE
#define _POSIX_C_SOURCE 200809L

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#pragma GCC visibility push(hidden)

// glibc 2.38. They differ from the old ones only in reading "0b" as the prefix of a binary number.
#define SPARK_AS_BEFORE_C23(type, name) \
  type __isoc23_##name(const char* text, char** end, int base) { return name(text, end, base); }

SPARK_AS_BEFORE_C23(long, strtol)
SPARK_AS_BEFORE_C23(long long, strtoll)
SPARK_AS_BEFORE_C23(unsigned long, strtoul)
SPARK_AS_BEFORE_C23(unsigned long long, strtoull)
SPARK_AS_BEFORE_C23(intmax_t, strtoimax)
SPARK_AS_BEFORE_C23(uintmax_t, strtoumax)

int __isoc23_sscanf(const char* text, const char* pattern, ...) {
  va_list targets;
  va_start(targets, pattern);
  const int count = vsscanf(text, pattern, targets);
  va_end(targets);
  return count;
}

// glibc 2.36; std::random_device uses it. It has no way to report a failure, so glibc's too ends the process.
uint32_t arc4random(void) {
  uint32_t value = 0;
  while (getrandom(&value, sizeof value, 0) != sizeof value) {
    if (errno == EINTR) continue;
    perror("spark-net: getrandom");
    abort();
  }
  return value;
}

#pragma GCC visibility pop
