/* Included before XNNPACK's configuration files in a selective build. A configuration that xnnpack.bzl omits then
   returns NULL, as on a processor that lacks the instructions. The conditions below are compile-time constants, so the
   compiler removes that configuration's references to its microkernels. */
#include "recipe/xnnpack_omitted.h"
#include "src/xnnpack/init-once.h"

#define HAS(text, part) (__builtin_strstr(text, part) != 0)
#define HAS_WORD(name, word) (HAS(name, " " word "_") || HAS(name, "_" word "_"))
#define HALF(name) \
  (XNN_ARCH_X86_64 && !HAS_HALF_MODEL && HAS_WORD(name, "f16") && !HAS(" f16_to_f32_cvt f32_to_f16_cvt ", name))
#define OMITTED(name) (HAS(OMITTED_CONFIGS, name) || OMITTED_TYPES(name) || HALF(name))

#if XNN_PLATFORM_WINDOWS
#define RUN_ONCE(name) InitOnceExecuteOnce(&name##_guard, &name##_windows_wrapper, NULL, NULL)
#else
#define RUN_ONCE(name) pthread_once(&name##_guard, &init_##name##_config)
#endif

#undef XNN_INIT_ONCE
#define XNN_INIT_ONCE(name)                \
  if (OMITTED(" " #name " ")) return NULL; \
  RUN_ONCE(name)
