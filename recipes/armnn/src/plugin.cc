// The entry points and the backends. Nothing references a backend's static registration object, so the linker would
// not extract it from its archive. Including it here links it together with the entry points.

#include <armnn_external_delegate.cpp>

#define g_RegisterHelper g_RegisterCpuRef
#include <reference/RefRegistryInitializer.cpp>
#undef g_RegisterHelper

#ifdef ARMCOMPUTENEON_ENABLED
#define g_RegisterHelper g_RegisterCpuAcc
#include <neon/NeonRegistryInitializer.cpp>
#undef g_RegisterHelper
#endif

#ifdef ARMCOMPUTECL_ENABLED
#define g_RegisterHelper g_RegisterGpuAcc
#include <cl/ClRegistryInitializer.cpp>
#undef g_RegisterHelper
#endif
