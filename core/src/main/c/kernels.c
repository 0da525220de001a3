// The reduce kernels. `build` compiles this file once for each instruction set, with INSTRUCTION_SET
// as its name, and once without, for the code that lists those that the processor has.
//
// Results must have the bits of JavaKernels, because ranks with and without this library work
// together. NativeKernels.java is the only caller, and has checked every length.

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// The ordinals of DType and ReduceOp.
typedef enum {
  BOOL,
  INT8,
  UINT8,
  INT16,
  INT32,
  INT64,
  FLOAT16,
  BFLOAT16,
  FLOAT32,
  FLOAT64,
  FLOAT8_E4M3,
  FLOAT8_E5M2,
  UINT16,
  UINT32,
  UINT64
} DType;
typedef enum { SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR } Op;

// output = (operands[0] op operands[1] op ...) / divisor. Java fills this in as a long[].
typedef struct {
  int64_t operand_dtype;
  int64_t output_dtype;  // The same, or one of the two is FLOAT32 and the other a narrower float.
  int64_t op;
  int64_t divisor;
  char *undo;         // If not null, it gets the output's old bytes.
  char *mirror;       // If not null, it gets the output's new bytes.
  int64_t streaming;  // Whether those two are written with non-temporal stores.
  int64_t operand_count;
  int64_t input_index;  // The operand that is `input`, whose address Java cannot know.
  const char *operands[];
} Task;

// All entry points have this type, because linking each further type takes the JVM milliseconds.
// `input` and `output` may be arrays on the Java heap. `bytes` is the length of the output.
typedef void Kernel(const char *input, int64_t input_offset, char *output, int64_t output_offset, int64_t bytes,
                    Task *task);

typedef struct {
  const char *name;
  Kernel *reduce;
  Kernel *copy;
  Kernel *stream;  // A copy with non-temporal stores.
} InstructionSet;

#ifndef INSTRUCTION_SET

// Those that this processor has, best first, and then nulls.
__attribute__((visibility("default"))) InstructionSet muster_kernels[3];

#ifdef __x86_64__
#include <cpuid.h>

extern const InstructionSet avx512, avx2;

__attribute__((constructor)) static void list_kernels(void) {
  unsigned eax, ebx, ecx, edx;
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_F16C)) return;
  int count = 0;
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) muster_kernels[count++] = avx512;
  muster_kernels[count] = avx2;
}
#else
extern const InstructionSet neon;

__attribute__((constructor)) static void list_kernels(void) { muster_kernels[0] = neon; }
#endif

#else

#if defined __AVX512F__
#include <immintrin.h>
#define NAME "AVX-512"
#define VECTOR_BYTES 64
#elif defined __AVX2__
#include <immintrin.h>
#define NAME "AVX2"
#define VECTOR_BYTES 32
#else
#include <arm_neon.h>
#define NAME "NEON"
#define VECTOR_BYTES 16
#endif

// Inlined with a constant dtype and op, these functions lose their switches.
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 4")
#define VECTOR(element) element __attribute__((vector_size(VECTOR_BYTES)))

typedef VECTOR(uint32_t) Bits;
typedef VECTOR(float) Floats;
typedef VECTOR(double) Doubles;
typedef uint16_t Halves __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef uint8_t Quarters __attribute__((vector_size(VECTOR_BYTES / 4)));

// A loop works on this many vectors at a time. Narrower floats have been widened to floats in them.
enum { VECTORS = 4, BLOCK_BYTES = VECTORS * VECTOR_BYTES };
typedef struct {
  Bits vectors[VECTORS];
} Block;

INLINE bool is_half(DType dtype) { return dtype == FLOAT16 || dtype == BFLOAT16; }

INLINE bool is_float8(DType dtype) { return dtype == FLOAT8_E4M3 || dtype == FLOAT8_E5M2; }
INLINE bool is_real(DType dtype) { return dtype >= FLOAT16 && dtype <= FLOAT8_E5M2; }

INLINE int64_t width(DType dtype) {
  if (dtype <= UINT8 || is_float8(dtype)) return 1;
  if (dtype == INT16 || dtype == UINT16 || is_half(dtype)) return 2;
  return dtype == INT32 || dtype == UINT32 || dtype == FLOAT32 ? 4 : 8;
}

// ---- What differs between instruction sets

#if defined __AVX512F__
INLINE Bits widen_float16(Halves x) { return (Bits)_mm512_cvtph_ps((__m256i)x); }
INLINE Halves narrow_float16(Bits x) { return (Halves)_mm512_cvtps_ph((__m512)x, _MM_FROUND_TO_NEAREST_INT); }
INLINE void store_streaming(char *to, Bits x) { _mm512_stream_si512((__m512i *)to, (__m512i)x); }
INLINE void finish_streaming(void) { _mm_sfence(); }
#elif defined __AVX2__
INLINE Bits widen_float16(Halves x) { return (Bits)_mm256_cvtph_ps((__m128i)x); }
INLINE Halves narrow_float16(Bits x) { return (Halves)_mm256_cvtps_ph((__m256)x, _MM_FROUND_TO_NEAREST_INT); }
INLINE void store_streaming(char *to, Bits x) { _mm256_stream_si256((__m256i *)to, (__m256i)x); }
INLINE void finish_streaming(void) { _mm_sfence(); }
#else
INLINE Bits widen_float16(Halves x) { return (Bits)vcvt_f32_f16((float16x4_t)x); }
INLINE Halves narrow_float16(Bits x) { return (Halves)vcvt_f16_f32((float32x4_t)x); }
INLINE void store_streaming(char *to, Bits x) { memcpy(to, &x, sizeof x); }
INLINE void finish_streaming(void) {}
#endif

// ---- Arithmetic on one vector

#define AS(type, x) ((VECTOR(type))(x))

// Lane by lane, as vectors of `type`. A comparison gives all ones or all zeros.
#define LANES(type, a, symbol, b) ((Bits)(AS(type, a) symbol AS(type, b)))

INLINE Bits choose(Bits mask, Bits yes, Bits no) { return (yes & mask) | (no & ~mask); }

// Sums and products are unsigned, so that they wrap around.
#define COMBINE_INTEGERS(type, unsigned_type)            \
  switch (op) {                                          \
    case SUM:                                            \
    case AVG: return LANES(unsigned_type, a, +, b);      \
    case PRODUCT: return LANES(unsigned_type, a, *, b);  \
    case MIN: return choose(LANES(type, a, <, b), a, b); \
    case MAX: return choose(LANES(type, a, >, b), a, b); \
    case BAND: return a & b;                             \
    case BOR: return a | b;                              \
    case BXOR: return a ^ b;                             \
  }

// As Math.min: where neither is greater, "or" of the bits keeps a NaN, and prefers -0 to 0.
#define MINIMUM(type, a, b) (((a) & ~LANES(type, a, >, b)) | ((b) & ~LANES(type, a, <, b)))
#define NEGATE(type, a) ((Bits)(-AS(type, a)))
#define COMBINE_REALS(type)                                                         \
  switch (op) {                                                                     \
    case SUM:                                                                       \
    case AVG: return LANES(type, a, +, b);                                          \
    case PRODUCT: return LANES(type, a, *, b);                                      \
    case MIN: return MINIMUM(type, a, b);                                           \
    case MAX: return NEGATE(type, MINIMUM(type, NEGATE(type, a), NEGATE(type, b))); \
    case BAND:                                                                      \
    case BOR:                                                                       \
    case BXOR: break;                                                               \
  }

// Each lane holds 0 or 1.
#define COMBINE_BOOLEANS     \
  switch (op) {              \
    case SUM:                \
    case MAX:                \
    case BOR: return a | b;  \
    case PRODUCT:            \
    case MIN:                \
    case BAND: return a & b; \
    case BXOR: return a ^ b; \
    case AVG: break;         \
  }

// No switch on the op has a default, so the compiler names each that a new op is missing from.
INLINE Bits combine(DType dtype, Op op, Bits a, Bits b) {
  switch (dtype) {
    case BOOL: COMBINE_BOOLEANS break;
    case INT8: COMBINE_INTEGERS(int8_t, uint8_t) break;
    case UINT8: COMBINE_INTEGERS(uint8_t, uint8_t) break;
    case INT16: COMBINE_INTEGERS(int16_t, uint16_t) break;
    case INT32: COMBINE_INTEGERS(int32_t, uint32_t) break;
    case INT64: COMBINE_INTEGERS(int64_t, uint64_t) break;
    case UINT16: COMBINE_INTEGERS(uint16_t, uint16_t) break;
    case UINT32: COMBINE_INTEGERS(uint32_t, uint32_t) break;
    case UINT64: COMBINE_INTEGERS(uint64_t, uint64_t) break;
    case FLOAT8_E4M3:
    case FLOAT8_E5M2:
    case FLOAT16:
    case BFLOAT16:
    case FLOAT32: COMBINE_REALS(float) break;
    case FLOAT64: COMBINE_REALS(double) break;
  }
  __builtin_trap();  // Java refuses an op on a dtype that it is not defined on.
}

// Divides an average, and makes every NaN the canonical one: which payload the hardware keeps
// depends on the processor and on the order of operands.
INLINE Bits finish(DType dtype, Op op, int64_t divisor, Bits x) {
  if (dtype == FLOAT64) {
    if (op == AVG) x = (Bits)((Doubles)x / (double)divisor);
    return choose(LANES(double, x, ==, x), x, (Bits)((VECTOR(uint64_t)){0} + 0x7ff8000000000000));
  }
  if (!is_real(dtype)) return x;
  if (op == AVG) x = (Bits)((Floats)x / (float)divisor);
  return choose(LANES(float, x, ==, x), x, (Bits){0} + 0x7fc00000);
}

// Rounds a float's upper half to the nearest BFLOAT16; a tie goes to the even one.
INLINE Bits round_bfloat16(Bits x) { return x + 0x7fff + (x >> 16 & 1); }

// ---- The 8-bit floats. Float8.java explains the rounding.

INLINE Bits splat(uint32_t x) { return (Bits){0} + x; }
INLINE Bits at_most(Bits x, uint32_t limit) { return choose(LANES(int32_t, x, <, splat(limit)), x, splat(limit)); }

// FLOAT8_E5M2 is the upper half of a FLOAT16. FLOAT8_E4M3, moved into the same places, is 256 times too small.
INLINE Bits widen_float8(DType dtype, Quarters codes) {
  Halves x = __builtin_convertvector(codes, Halves);
  if (dtype == FLOAT8_E5M2) return widen_float16(x << 8);
  Halves magnitude = x & 0x7f, nan = (Halves)(magnitude == 0x7f) & 0x7e00;
  return (Bits)((Floats)widen_float16((x & 0x80) << 8 | magnitude << 7 | nan) * 256);
}

// NaNs must be canonical.
INLINE Quarters narrow_float8(DType dtype, Bits x) {
  bool e4m3 = dtype == FLOAT8_E4M3;
  uint32_t mantissa_bits = e4m3 ? 3 : 2, min_exponent = e4m3 ? 127 - 6 : 127 - 14;
  Bits magnitude = at_most(x & 0x7fffffff, (127 + 17) << 23), exponent = magnitude >> 23;
  Bits binade = exponent - at_most(exponent, min_exponent);
  Bits anchor = (binade + (min_exponent - mantissa_bits + 23)) << 23;
  Bits code = at_most((binade << mantissa_bits) + LANES(float, magnitude, +, anchor) - anchor, e4m3 ? 0x7f : 0x7c);
  return __builtin_convertvector(code | (x >> 24 & 0x80) | (LANES(float, x, !=, x) & 0x7f), Quarters);
}

// ---- Loading and storing a block

INLINE Bits load_vector(const char *from) {
  Bits x;
  memcpy(&x, from, sizeof x);
  return x;
}

// From BFLOAT16 to BFLOAT16 the order of lanes does not matter. Even elements then go in one vector
// and odd ones in the next, which needs no shuffles.
INLINE bool is_interleaved(DType in, DType out) { return in == BFLOAT16 && out == BFLOAT16; }

INLINE Block load(DType in, DType out, const char *from) {
  Block block;
  UNROLLED for (int i = 0; i < VECTORS; i++) {
    if (is_interleaved(in, out)) {
      Bits pairs = load_vector(from + i / 2 * VECTOR_BYTES);
      block.vectors[i] = i % 2 ? pairs & 0xffff0000 : pairs << 16;
    } else if (is_float8(in)) {
      Quarters x;
      memcpy(&x, from + i * sizeof x, sizeof x);
      block.vectors[i] = widen_float8(in, x);
    } else if (is_half(in)) {
      Halves x;
      memcpy(&x, from + i * sizeof x, sizeof x);
      block.vectors[i] = in == FLOAT16 ? widen_float16(x) : __builtin_convertvector(x, Bits) << 16;
    } else {
      Bits x = load_vector(from + i * VECTOR_BYTES);
      block.vectors[i] = in == BOOL ? LANES(uint8_t, x, !=, (Bits){0}) & 0x01010101 : x;
    }
  }
  return block;
}

INLINE void store(DType in, DType out, Block block, char *to) {
  UNROLLED for (int i = 0; i < VECTORS; i++) {
    Bits x = block.vectors[i];
    if (is_interleaved(in, out)) {
      if (i % 2 == 0) continue;
      Bits pairs = (round_bfloat16(x) & 0xffff0000) | round_bfloat16(block.vectors[i - 1]) >> 16;
      memcpy(to + i / 2 * VECTOR_BYTES, &pairs, sizeof pairs);
    } else if (is_float8(out)) {
      Quarters codes = narrow_float8(out, x);
      memcpy(to + i * sizeof codes, &codes, sizeof codes);
    } else if (is_half(out)) {
      Halves halves = out == FLOAT16 ? narrow_float16(x) : __builtin_convertvector(round_bfloat16(x) >> 16, Halves);
      memcpy(to + i * sizeof halves, &halves, sizeof halves);
    } else {
      memcpy(to + i * VECTOR_BYTES, &x, sizeof x);
    }
  }
}

INLINE bool is_aligned(const char *address) { return (uintptr_t)address % VECTOR_BYTES == 0; }

// Copies whole vectors. Streaming needs an aligned target.
INLINE void copy_vectors(char *to, const char *from, int64_t bytes, bool streaming) {
  UNROLLED for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) {
    Bits x = load_vector(from + at);
    if (streaming) store_streaming(to + at, x);
    else memcpy(to + at, &x, sizeof x);
  }
}

// ---- Loops

// Does the whole blocks, and returns how many elements that was. Each block of every operand is
// read before the output's is written, so any operand may be the output.
INLINE int64_t reduce_blocks(DType in, DType out, Op op, const Task *task, char *output, int64_t elements) {
  int64_t step = BLOCK_BYTES / (is_half(in) || is_float8(in) ? width(FLOAT32) : width(in));
  int64_t end = elements / step * step, count = task->operand_count, divisor = task->divisor;
  char *undo = task->undo, *mirror = task->mirror;
  bool streaming = task->streaming && is_aligned(undo) && is_aligned(mirror);
  for (int64_t first = 0; first < end; first += step) {
    int64_t from = first * width(in), to = first * width(out);
    Block result = load(in, out, task->operands[0] + from);
    for (int64_t operand = 1; operand < count; operand++) {
      Block next = load(in, out, task->operands[operand] + from);
      UNROLLED for (int i = 0; i < VECTORS; i++) {
        result.vectors[i] = combine(in, op, result.vectors[i], next.vectors[i]);
      }
    }
    UNROLLED for (int i = 0; i < VECTORS; i++) result.vectors[i] = finish(in, op, divisor, result.vectors[i]);
    if (undo) copy_vectors(undo + to, output + to, step * width(out), streaming);
    store(in, out, result, output + to);
    if (mirror) copy_vectors(mirror + to, output + to, step * width(out), streaming);
  }
  if (streaming) finish_streaming();
  return end;
}

// Does what is less than a block, through a padded copy. It is compiled once, with its switches.
static void reduce_rest(const Task *task, char *output, int64_t first, int64_t elements) {
  DType in = task->operand_dtype, out = task->output_dtype;
  char padded[BLOCK_BYTES] = {0};
  Block result = {0};
  for (int64_t operand = 0; operand < task->operand_count; operand++) {
    memcpy(padded, task->operands[operand] + first * width(in), (elements - first) * width(in));
    Block next = load(in, out, padded);
    for (int i = 0; i < VECTORS; i++)
      result.vectors[i] = operand ? combine(in, task->op, result.vectors[i], next.vectors[i]) : next.vectors[i];
  }
  for (int i = 0; i < VECTORS; i++) result.vectors[i] = finish(in, task->op, task->divisor, result.vectors[i]);
  store(in, out, result, padded);
  int64_t to = first * width(out), bytes = (elements - first) * width(out);
  if (task->undo) memcpy(task->undo + to, output + to, bytes);
  memcpy(output + to, padded, bytes);
  if (task->mirror) memcpy(task->mirror + to, padded, bytes);
}

// The exact mean, rounded towards zero. No instruction set divides vectors of integers.
#define AVERAGE(type, sum_type)                                           \
  for (int64_t at = 0; at < bytes; at += sizeof(type)) {                  \
    type value;                                                           \
    sum_type sum = 0;                                                     \
    for (int64_t operand = 0; operand < task->operand_count; operand++) { \
      memcpy(&value, task->operands[operand] + at, sizeof value);         \
      sum += value;                                                       \
    }                                                                     \
    value = sum / (sum_type)task->divisor;                                \
    memcpy(output + at, &value, sizeof value);                            \
  }

static void average_integers(const Task *task, char *output, int64_t elements) {
  DType dtype = task->operand_dtype;
  int64_t bytes = elements * width(dtype);
  if (task->undo) memcpy(task->undo, output, bytes);
  if (dtype == INT8) AVERAGE(int8_t, int32_t)
  if (dtype == UINT8) AVERAGE(uint8_t, int32_t)
  if (dtype == INT16) AVERAGE(int16_t, int32_t)
  if (dtype == INT32) AVERAGE(int32_t, int64_t)
  if (dtype == INT64) AVERAGE(int64_t, __int128)
  if (dtype == UINT16) AVERAGE(uint16_t, int32_t)
  if (dtype == UINT32) AVERAGE(uint32_t, int64_t)
  if (dtype == UINT64) AVERAGE(uint64_t, __int128)
  if (task->mirror) memcpy(task->mirror, output, bytes);
}

// ---- Choosing a loop

INLINE int64_t reduce_with_dtypes(DType in, DType out, const Task *task, char *output, int64_t elements) {
  switch ((Op)task->op) {
    case SUM: return reduce_blocks(in, out, SUM, task, output, elements);
    case AVG: return is_real(in) ? reduce_blocks(in, out, AVG, task, output, elements) : 0;
    case PRODUCT: return reduce_blocks(in, out, PRODUCT, task, output, elements);
    case MIN: return reduce_blocks(in, out, MIN, task, output, elements);
    case MAX: return reduce_blocks(in, out, MAX, task, output, elements);
    case BAND: return !is_real(in) ? reduce_blocks(in, out, BAND, task, output, elements) : 0;
    case BOR: return !is_real(in) ? reduce_blocks(in, out, BOR, task, output, elements) : 0;
    case BXOR: return !is_real(in) ? reduce_blocks(in, out, BXOR, task, output, elements) : 0;
  }
  __builtin_trap();
}

#define LOOP(in, out) \
  if (task->operand_dtype == in && task->output_dtype == out) return reduce_with_dtypes(in, out, task, output, elements)

static int64_t reduce_all_blocks(const Task *task, char *output, int64_t elements) {
  LOOP(BOOL, BOOL);
  LOOP(INT8, INT8);
  LOOP(UINT8, UINT8);
  LOOP(INT16, INT16);
  LOOP(INT32, INT32);
  LOOP(INT64, INT64);
  LOOP(FLOAT16, FLOAT16);
  LOOP(BFLOAT16, BFLOAT16);
  LOOP(FLOAT32, FLOAT32);
  LOOP(FLOAT64, FLOAT64);
  LOOP(FLOAT16, FLOAT32);
  LOOP(BFLOAT16, FLOAT32);
  LOOP(FLOAT32, FLOAT16);
  LOOP(FLOAT32, BFLOAT16);
  LOOP(UINT16, UINT16);
  LOOP(UINT32, UINT32);
  LOOP(UINT64, UINT64);
  LOOP(FLOAT8_E4M3, FLOAT8_E4M3);
  LOOP(FLOAT8_E4M3, FLOAT32);
  LOOP(FLOAT32, FLOAT8_E4M3);
  LOOP(FLOAT8_E5M2, FLOAT8_E5M2);
  LOOP(FLOAT8_E5M2, FLOAT32);
  LOOP(FLOAT32, FLOAT8_E5M2);
  __builtin_trap();
}

// ---- Entry points

static void reduce(const char *input, int64_t input_offset, char *output, int64_t output_offset, int64_t bytes,
                   Task *task) {
  task->operands[task->input_index] = input + input_offset;
  output += output_offset;
  int64_t elements = bytes / width(task->output_dtype);
  if (task->op == AVG && !is_real(task->operand_dtype)) {
    average_integers(task, output, elements);
    return;
  }
  int64_t done = reduce_all_blocks(task, output, elements);
  if (done < elements) reduce_rest(task, output, done, elements);
}

static void copy(const char *input, int64_t input_offset, char *output, int64_t output_offset, int64_t bytes,
                 Task *unused) {
  memmove(output + output_offset, input + input_offset, bytes);
}

static void stream(const char *input, int64_t input_offset, char *output, int64_t output_offset, int64_t bytes,
                   Task *unused) {
  input += input_offset;
  output += output_offset;
  int64_t streamed = is_aligned(output) ? bytes & -VECTOR_BYTES : 0;
  copy_vectors(output, input, streamed, true);
  memcpy(output + streamed, input + streamed, bytes - streamed);
  finish_streaming();
}

const InstructionSet INSTRUCTION_SET = {NAME, reduce, copy, stream};

#endif
