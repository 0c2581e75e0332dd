#include <immintrin.h>

#define NAME fast_avx512
#define LANES 16
#define ROWS 7
#define HAS_MASKS 1
typedef __m512 Vector;
typedef __mmask16 Mask;
#define make_lane_mask(count) ((count) < LANES ? (1u << (count)) - 1 : 0xffff)
#define load _mm512_loadu_ps
#define load_masked _mm512_maskz_loadu_ps
#define store_masked(mask, to, value) _mm512_mask_storeu_ps(to, mask, value)
#define multiply_add _mm512_fmadd_ps
#define vector_min _mm512_min_ps
#define vector_max _mm512_max_ps

#include "vector.inc"
