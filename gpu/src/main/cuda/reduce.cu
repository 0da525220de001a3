// The reduce kernels: one for each dtype and operation, named reduce_<DType>_<ReduceOp>.
// They give the same bits as the host's. After a change, run gpu/ptx.
//
// A kernel combines one operand from each rank, in rank order. It touches only this process's
// memory and waits for nothing, so no peer can hang it.

#include <cuda_fp16.h>
#include <stdint.h>

#define INLINE __device__ __forceinline__

enum Op { SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR };

// False, but only once a template is instantiated, so that a kernel for a new op fails to compile.
template <Op>
constexpr bool unhandled = false;

// The 16 bytes that one instruction loads, or a single element.
template <typename Stored, int lanes>
struct alignas(sizeof(Stored) * lanes) Pack {
  Stored lane[lanes];
};

// A dtype says how an element is Stored, the Wide type in which it is combined, and how.

template <typename T, typename Bits, typename Sum>
struct Integer {
  using Stored = T;
  using Wide = Sum;  // Holds the sum over any group.

  static INLINE Wide widen(Stored value) { return value; }
  static INLINE Stored narrow(Wide value) { return Stored(value); }

  template <Op op>
  static INLINE Wide combine(Wide a, Wide b) {
    if constexpr (op == SUM) return Stored(Bits(a) + Bits(b));
    else if constexpr (op == AVG) return a + b;
    else if constexpr (op == PRODUCT) return Stored(Bits(a) * Bits(b));
    else if constexpr (op == MIN) return Stored(a) < Stored(b) ? a : b;
    else if constexpr (op == MAX) return Stored(a) > Stored(b) ? a : b;
    else if constexpr (op == BAND) return a & b;
    else if constexpr (op == BOR) return a | b;
    else if constexpr (op == BXOR) return a ^ b;
    else static_assert(unhandled<op>, "Say how this op combines integers.");
  }
};

struct BOOL : Integer<uint8_t, uint32_t, int32_t> {
  static INLINE Wide widen(Stored value) { return value != 0; }

  template <Op op>
  static INLINE Wide combine(Wide a, Wide b) {
    return Integer::combine<op == SUM ? BOR : op>(a, b);
  }
};

using INT8 = Integer<int8_t, uint32_t, int32_t>;
using UINT8 = Integer<uint8_t, uint32_t, int32_t>;
using INT16 = Integer<int16_t, uint32_t, int32_t>;
using INT32 = Integer<int32_t, uint32_t, int64_t>;
using INT64 = Integer<int64_t, uint64_t, __int128>;
using UINT16 = Integer<uint16_t, uint32_t, int32_t>;
using UINT32 = Integer<uint32_t, uint32_t, int64_t>;
using UINT64 = Integer<uint64_t, uint64_t, __int128>;

template <typename T>
struct Real {
  using Wide = T;

  // As in Java, NaN wins, and -0 is less than +0.
  template <Op op>
  static INLINE Wide combine(Wide a, Wide b) {
    if constexpr (op == SUM || op == AVG) return a + b;
    else if constexpr (op == PRODUCT) return a * b;
    else if constexpr (op == MIN) return a != a || a < b || (a == b && signbit(a)) ? a : b;
    else if constexpr (op == MAX) return a != a || a > b || (a == b && !signbit(a)) ? a : b;
    else static_assert(unhandled<op>, "Say how this op combines floating-point numbers.");
  }
};

// Reals are stored as their bits, and every NaN is written as the canonical one.

struct FLOAT16 : Real<float> {
  using Stored = uint16_t;
  static INLINE Wide widen(Stored bits) { return __half2float(__ushort_as_half(bits)); }
  static INLINE Stored narrow(Wide x) {
    return x != x ? 0x7e00 : __half_as_ushort(__float2half_rn(x));
  }
};

struct BFLOAT16 : Real<float> {
  using Stored = uint16_t;
  static INLINE Wide widen(Stored bits) { return __uint_as_float(uint32_t(bits) << 16); }
  static INLINE Stored narrow(Wide x) {
    uint32_t bits = __float_as_uint(x);
    return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;  // A tie goes to even.
  }
};

// Float8.java explains the rounding. `overflow` is the first code that is not finite.
template <uint32_t mantissaBits, uint32_t minExponent, uint32_t overflow>
struct Float8 : Real<float> {
  using Stored = uint8_t;
  static INLINE Stored narrow(Wide x) {
    uint32_t bits = __float_as_uint(x), magnitude = bits & 0x7fffffff;
    magnitude = magnitude < (127 + 17) << 23 ? magnitude : (127 + 17) << 23;
    uint32_t binade = magnitude >> 23 > minExponent ? (magnitude >> 23) - minExponent : 0;
    uint32_t anchor = (binade + minExponent - mantissaBits + 23) << 23;
    uint32_t steps = __float_as_uint(__uint_as_float(magnitude) + __uint_as_float(anchor)) - anchor;
    uint32_t code = (binade << mantissaBits) + steps;
    return x != x ? 0x7f : (code < overflow ? code : overflow) | (bits >> 24 & 0x80);
  }
};

// Moved into the places of a FLOAT16, it is 256 times too small.
struct FLOAT8_E4M3 : Float8<3, 127 - 6, 0x7f> {
  static INLINE Wide widen(Stored bits) {
    uint32_t magnitude = bits & 0x7f;
    return FLOAT16::widen(magnitude == 0x7f ? 0x7e00 : (bits & 0x80) << 8 | magnitude << 7) * 256;
  }
};

struct FLOAT8_E5M2 : Float8<2, 127 - 14, 0x7c> {
  static INLINE Wide widen(Stored bits) { return FLOAT16::widen(bits << 8); }
};

struct FLOAT32 : Real<float> {
  using Stored = uint32_t;
  static INLINE Wide widen(Stored bits) { return __uint_as_float(bits); }
  static INLINE Stored narrow(Wide x) { return x != x ? 0x7fc00000 : __float_as_uint(x); }
};

struct FLOAT64 : Real<double> {
  using Stored = int64_t;
  static INLINE Wide widen(Stored bits) { return __longlong_as_double(bits); }
  static INLINE Stored narrow(Wide x) { return x != x ? 0x7ff8ll << 48 : __double_as_longlong(x); }
};

// The one parameter. ReduceKernels.java writes it.
struct ReduceArgs {
  char* out;          // May be `own`.
  const char* own;    // This rank's operand.
  const char* rows;   // The others', in rank order.
  uint64_t rowBytes;  // From one of those to the next.
  uint64_t count;     // Of elements.
  int32_t self;
  int32_t ranks;      // Two or more.

  INLINE const char* operand(int32_t rank) const {
    return rank == self ? own : rows + (rank - (rank > self)) * rowBytes;
  }
};

// The compiler splits the copy of a struct into its fields, but not that of a built-in vector.
template <typename P>
static INLINE P load(const char* base, uint64_t index) {
  if constexpr (sizeof(P) == sizeof(uint4)) {
    uint4 bytes = reinterpret_cast<const uint4*>(base)[index];
    P pack;
    memcpy(&pack, &bytes, sizeof pack);
    return pack;
  } else {
    return reinterpret_cast<const P*>(base)[index];
  }
}

template <typename P>
static INLINE void store(char* base, uint64_t index, P pack) {
  if constexpr (sizeof(P) == sizeof(uint4)) {
    uint4 bytes;
    memcpy(&bytes, &pack, sizeof pack);
    reinterpret_cast<uint4*>(base)[index] = bytes;
  } else {
    reinterpret_cast<P*>(base)[index] = pack;
  }
}

// Reduces the packs from `first` up to `end`, spread over the grid.
template <typename D, Op op, int lanes>
static INLINE void reducePacks(const ReduceArgs& args, uint64_t first, uint64_t end) {
  using P = Pack<typename D::Stored, lanes>;
  uint64_t threads = uint64_t(gridDim.x) * blockDim.x;
#pragma unroll 1
  for (uint64_t i = first + uint64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < end; i += threads) {
    typename D::Wide total[lanes];
    P pack = load<P>(args.operand(0), i);
#pragma unroll
    for (int j = 0; j < lanes; j++) total[j] = D::widen(pack.lane[j]);
#pragma unroll 1
    for (int32_t rank = 1; rank < args.ranks; rank++) {
      pack = load<P>(args.operand(rank), i);
#pragma unroll
      for (int j = 0; j < lanes; j++) {
        total[j] = D::template combine<op>(total[j], D::widen(pack.lane[j]));
      }
    }
#pragma unroll
    for (int j = 0; j < lanes; j++) {
      pack.lane[j] = D::narrow(op == AVG ? total[j] / typename D::Wide(args.ranks) : total[j]);
    }
    store(args.out, i, pack);
  }
}

template <typename D, Op op>
static INLINE void reduceAll(const ReduceArgs& args) {
  constexpr int lanes = sizeof(uint4) / sizeof(typename D::Stored);
  uint64_t addresses = uint64_t(args.out) | uint64_t(args.own) | uint64_t(args.rows) | args.rowBytes;
  uint64_t packs = addresses % sizeof(uint4) == 0 ? args.count / lanes : 0;
  reducePacks<D, op, lanes>(args, 0, packs);
  reducePacks<D, op, 1>(args, packs * lanes, args.count);
}

#define KERNEL(D, op) \
  extern "C" __global__ void reduce_##D##_##op(ReduceArgs args) { reduceAll<D, op>(args); }
#define COMMON(D) KERNEL(D, SUM) KERNEL(D, PRODUCT) KERNEL(D, MIN) KERNEL(D, MAX)
#define BITWISE(D) KERNEL(D, BAND) KERNEL(D, BOR) KERNEL(D, BXOR)
#define REAL(D) COMMON(D) KERNEL(D, AVG)
#define INTEGER(D) COMMON(D) KERNEL(D, AVG) BITWISE(D)

COMMON(BOOL) BITWISE(BOOL)
INTEGER(INT8) INTEGER(UINT8) INTEGER(INT16) INTEGER(INT32) INTEGER(INT64)
INTEGER(UINT16) INTEGER(UINT32) INTEGER(UINT64)
REAL(FLOAT8_E4M3) REAL(FLOAT8_E5M2) REAL(FLOAT16) REAL(BFLOAT16) REAL(FLOAT32) REAL(FLOAT64)
