// The other tests show that nothing assumes 4 KiB pages only if the emulator really gave them larger ones.

#include <stdio.h>
#include <unistd.h>

int main(void) {
  const long bytes = sysconf(_SC_PAGESIZE);
  printf("A page has %ld bytes.\n", bytes);
  return bytes == 65536 ? 0 : 1;
}
