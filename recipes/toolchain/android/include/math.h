#pragma once
#include <limits.h>
#include <sys/cdefs.h>

// The compiler evaluates all of these, so none of their values is passed to Bionic.
#define FP_INFINITE 1
#define FP_NAN 2
#define FP_NORMAL 4
#define FP_SUBNORMAL 8
#define FP_ZERO 16
#define HUGE_VAL __builtin_huge_val()
#define HUGE_VALF __builtin_huge_valf()
#define HUGE_VALL __builtin_huge_vall()
#undef INFINITY
#define INFINITY __builtin_inff()
#undef NAN
#define NAN __builtin_nanf("")
#define M_E 2.718281828459045
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_LOG2E 1.4426950408889634
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

#define isfinite(x) __builtin_isfinite(x)
#define isinf(x) __builtin_isinf(x)
#define isnan(x) __builtin_isnan(x)
#define isnormal(x) __builtin_isnormal(x)
#define signbit(x) __builtin_signbit(x)

typedef float float_t;
typedef double double_t;

#define __ONE(name) double name(double); float name##f(float); long double name##l(long double);
#define __TWO(name) double name(double, double); float name##f(float, float); long double name##l(long double, long double);
#define __WHOLE(type, name) type name(double); type name##f(float); type name##l(long double);
#define __AND(type, name) double name(double, type); float name##f(float, type); long double name##l(long double, type);

__BEGIN_DECLS
__ONE(acos) __ONE(acosh) __ONE(asin) __ONE(asinh) __ONE(atan) __ONE(atanh) __ONE(cbrt) __ONE(ceil) __ONE(cos) __ONE(cosh)
__ONE(erf) __ONE(erfc) __ONE(exp) __ONE(exp2) __ONE(expm1) __ONE(fabs) __ONE(floor) __ONE(lgamma) __ONE(log) __ONE(log10)
__ONE(log1p) __ONE(log2) __ONE(logb) __ONE(nearbyint) __ONE(rint) __ONE(round) __ONE(sin) __ONE(sinh) __ONE(sqrt) __ONE(tan)
__ONE(tanh) __ONE(tgamma) __ONE(trunc)
__TWO(atan2) __TWO(copysign) __TWO(fmax) __TWO(fmin) __TWO(fmod) __TWO(hypot) __TWO(nextafter) __TWO(pow) __TWO(remainder)
__WHOLE(int, ilogb) __WHOLE(long, lrint) __WHOLE(long, lround) __WHOLE(long long, llrint) __WHOLE(long long, llround)
__AND(int *, frexp) __AND(int, ldexp) __AND(int, scalbn)
double fma(double, double, double);
float fmaf(float, float, float);
double modf(double, double *);
float modff(float, float *);
double nan(const char *);
float nanf(const char *);
void sincosf(float, float *, float *);
__END_DECLS
