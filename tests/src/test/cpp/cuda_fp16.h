// As much of CUDA C++ as the kernels use, for the CPU. It takes the place of the header they include.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#define __global__
#define __device__
#define __forceinline__ inline

using std::signbit;

struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

struct Index {
  unsigned x;
};
inline Index gridDim, blockDim, blockIdx, threadIdx;

inline float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline uint32_t __float_as_uint(float x) { return std::bit_cast<uint32_t>(x); }
inline double __longlong_as_double(int64_t bits) { return std::bit_cast<double>(bits); }
inline int64_t __double_as_longlong(double x) { return std::bit_cast<int64_t>(x); }
inline _Float16 __ushort_as_half(uint16_t bits) { return std::bit_cast<_Float16>(bits); }
inline uint16_t __half_as_ushort(_Float16 x) { return std::bit_cast<uint16_t>(x); }
inline float __half2float(_Float16 x) { return x; }
inline _Float16 __float2half_rn(float x) { return _Float16(x); }
