// Declarations shared by compiled shaders, dispatch.cc and gpu.py.
#pragma once
template <class T, int N> using vec = T __attribute__((ext_vector_type(N)));

struct Texture { char *texels; long row, width, height, format, usage; };
struct Bindings { char *buffers[31]; Texture textures[31]; };
struct Thread {
  vec<unsigned, 3> thread_position_in_grid, thread_position_in_threadgroup, threadgroup_position_in_grid,
      threads_per_threadgroup;
  unsigned thread_index_in_simdgroup;
};

extern "C" Thread *running_thread;
extern "C" void yield_thread();
