// Clang calls __mulsc3 when a product of two `float _Complex` values is NaN. By C11 Annex G.5.1, an infinity times an
// infinity or a nonzero finite number is an infinity, even if its other part is NaN.
#include <stdbool.h>

// Each product is rounded by itself, so that arm64 and x86_64 agree.
#pragma STDC FP_CONTRACT OFF

typedef struct {
  float real, imaginary;
} Parts;

static Parts multiply_complex(Parts z, Parts w) {
  return (Parts){z.real * w.real - z.imaginary * w.imaginary, z.real * w.imaginary + z.imaginary * w.real};
}

static bool is_infinite(Parts z) { return __builtin_isinf(z.real) || __builtin_isinf(z.imaginary); }

static bool has_overflow(Parts z, Parts w) {
  return is_infinite((Parts){z.real * w.real, z.imaginary * w.imaginary}) ||
         is_infinite((Parts){z.real * w.imaginary, z.imaginary * w.real});
}

// Returns +/-1 for an infinite `part`, +/-0 for NaN or for a finite part of an infinite number, and otherwise `part`.
static float get_direction_part(float part, bool is_number_infinite) {
  if (__builtin_isinf(part)) return __builtin_copysignf(1, part);
  return is_number_infinite || __builtin_isnan(part) ? __builtin_copysignf(0, part) : part;
}

static Parts get_direction(Parts z) {
  return (Parts){get_direction_part(z.real, is_infinite(z)), get_direction_part(z.imaginary, is_infinite(z))};
}

__attribute__((visibility("hidden"))) float _Complex __mulsc3(float a, float b, float c, float d) {
  Parts z = {a, b}, w = {c, d};
  Parts result = multiply_complex(z, w);
  bool is_nan_result = __builtin_isnan(result.real) && __builtin_isnan(result.imaginary);
  if (is_nan_result && (is_infinite(z) || is_infinite(w) || has_overflow(z, w))) {
    result = multiply_complex(get_direction(z), get_direction(w));
    result.real *= __builtin_inff();
    result.imaginary *= __builtin_inff();
  }
  return __builtin_complex(result.real, result.imaginary);
}
