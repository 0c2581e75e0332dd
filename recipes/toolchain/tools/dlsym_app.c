/* An app that resolves the frameworks' functions as Dart does: with dlsym, and with no link-time reference. */
#include <dlfcn.h>

int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++) {
    if (!dlsym(RTLD_DEFAULT, argv[i])) return 1;
  }
  return 0;
}
