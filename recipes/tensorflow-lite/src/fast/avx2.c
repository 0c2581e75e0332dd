#include <immintrin.h>

#define NAME fast_avx2
#define LANES 8
#define ROWS 5
#define HAS_MASKS 0
typedef __m256 Vector;
typedef int Mask;
#define make_lane_mask(count) 0
#define load _mm256_loadu_ps
#define load_masked(mask, from) ((void)(mask), _mm256_loadu_ps(from))
#define store_masked(mask, to, value) _mm256_storeu_ps(to, value)
#define multiply_add _mm256_fmadd_ps
#define vector_min _mm256_min_ps
#define vector_max _mm256_max_ps

#include "vector.inc"
