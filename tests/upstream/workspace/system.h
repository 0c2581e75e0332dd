/* Emulates the note and the import that the start-up files and the C library add, which identify a binary's OS. */
#ifdef __ANDROID__
#define STRINGIFY_TOKEN(token) #token
#define STRINGIFY(macro) STRINGIFY_TOKEN(macro)
__attribute__((section(".note.android.ident"), aligned(4), used)) static const struct {
  int name_size, descriptor_size, type;
  char name[8];
  int api_level;
  char ndk_version[64], ndk_build_number[64];
} note = {8, 132, 1, "Android", __ANDROID_API__, STRINGIFY(NDK), ""};
#elif defined(__linux__) && defined(__x86_64__)
extern int getpid(void);
__attribute__((used)) static int import_libc_symbol(void) { return getpid(); }
#endif
