// One rank of `benchmarks/compare job` on MPI. It runs the same job as WholeJob.java and prints the
// same figures; job.py describes both, and their arguments. Compiled with -DCOPY, each call only
// copies its tensor within the rank's own memory.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifdef __F16C__
#include <immintrin.h>
#endif

// Values repeat after PERIOD elements. Tensors are written and checked TILE elements at a time.
enum { PERIOD = 31, TILE = 128 * PERIOD, MAX_RANKS = 8 };
enum { INT32, INT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64, DTYPES };

typedef struct {
  const char *name;
  long width;
  MPI_Datatype type;
  MPI_Op sum;
  char *values[MAX_RANKS + 1];  // The input values of each rank, followed by their sums.
} dtype;

typedef struct {
  dtype *dtype;
  int gathers;
  long count, growth, length;
  char *data, *out;
} call;

static int rank, ranks, steps;
static dtype dtypes[DTYPES];

static float from_bfloat16(uint16_t half) {
  return (union {
           uint32_t bits;
           float real;
         }){.bits = (uint32_t)half << 16}
      .real;
}

static uint16_t to_bfloat16(float real) {
  uint32_t bits = (union {
                    float real;
                    uint32_t bits;
                  }){.real = real}
                      .bits;
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Standard MPI has no half floats, so they get user-defined operations, on vector instructions.
static void sum_bfloat16(void *in, void *inout, int *count, MPI_Datatype *type) {
  const uint16_t *restrict a = in;
  uint16_t *restrict b = inout;
  for (int i = 0, n = *count; i < n; i++) b[i] = to_bfloat16(from_bfloat16(a[i]) + from_bfloat16(b[i]));
}

static void sum_float16(void *in, void *inout, int *count, MPI_Datatype *type) {
  _Float16 *a = in, *b = inout;
  int i = 0, n = *count;
#ifdef __F16C__
  for (; i + 8 <= n; i += 8) {
    __m256 x = _mm256_cvtph_ps(_mm_loadu_si128((__m128i *)(a + i)));
    __m256 y = _mm256_cvtph_ps(_mm_loadu_si128((__m128i *)(b + i)));
    _mm_storeu_si128((__m128i *)(b + i), _mm256_cvtps_ph(x + y, _MM_FROUND_TO_NEAREST_INT));
  }
#endif
  for (; i < n; i++) b[i] += a[i];
}

static MPI_Op operation(MPI_User_function *function) {
  MPI_Op op;
  MPI_Op_create(function, 1, &op);
  return op;
}

static void set(int kind, void *values, int index, int value) {
  switch (kind) {
    case INT32: ((int32_t *)values)[index] = value; break;
    case INT64: ((int64_t *)values)[index] = value; break;
    case FLOAT16: ((_Float16 *)values)[index] = value; break;
    case BFLOAT16: ((uint16_t *)values)[index] = to_bfloat16(value); break;
    case FLOAT32: ((float *)values)[index] = value; break;
    case FLOAT64: ((double *)values)[index] = value; break;
  }
}

static void define_dtypes(void) {
  dtypes[INT32] = (dtype){"int32", 4, MPI_INT32_T, MPI_SUM};
  dtypes[INT64] = (dtype){"int64", 8, MPI_INT64_T, MPI_SUM};
  dtypes[FLOAT16] = (dtype){"float16", 2, MPI_UINT16_T, operation(sum_float16)};
  dtypes[BFLOAT16] = (dtype){"bfloat16", 2, MPI_UINT16_T, operation(sum_bfloat16)};
  dtypes[FLOAT32] = (dtype){"float32", 4, MPI_FLOAT, MPI_SUM};
  dtypes[FLOAT64] = (dtype){"float64", 8, MPI_DOUBLE, MPI_SUM};
  for (int kind = 0; kind < DTYPES; kind++) {
    for (int owner = 0; owner <= ranks; owner++) {
      char *values = dtypes[kind].values[owner] = malloc((TILE + PERIOD) * dtypes[kind].width);
      for (int i = 0; i < TILE + PERIOD; i++)
        set(kind, values, i, owner < ranks ? i % PERIOD + owner : ranks * (i % PERIOD) + ranks * (ranks - 1) / 2);
    }
  }
}

static void fail(const char *reason) {
  fprintf(stderr, "mpi_job: %s\n", reason);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

// Returns memory that is aligned and whose pages have been touched, as those of Muster's tensors are.
static char *allocate(long bytes) { return memset(aligned_alloc(64, (bytes + 63) & -64), 1, bytes); }

static call parse(char *words) {
  call c = {.gathers = !strcmp(strtok(words, ":"), "all_gather")};
  const char *name = strtok(NULL, ":");
  for (int kind = 0; kind < DTYPES; kind++)
    if (!strcmp(name, dtypes[kind].name)) c.dtype = &dtypes[kind];
  if (!c.dtype) fail("unknown dtype");
  c.count = c.length = atol(strtok(NULL, ":"));
  c.growth = atol(strtok(NULL, ":"));
  c.data = allocate(c.count * c.dtype->width);
#ifdef COPY
  c.out = allocate((c.count + c.growth * steps) * c.dtype->width * (c.gathers ? ranks : 1));
#else
  c.out = c.gathers ? allocate(c.count * c.dtype->width * ranks) : NULL;
#endif
  return c;
}

static long tile_bytes(const call *c, long done) {
  return (c->length - done < TILE ? c->length - done : TILE) * c->dtype->width;
}

static void write_input(call *c, int step, int phase) {
  long width = c->dtype->width;
  if (c->growth) {
    free(c->data);
    c->length = c->count + c->growth * ((step * 7919L + steps / 2) % steps);
    c->data = malloc(c->length * width);
  }
  for (long done = 0; done < c->length; done += TILE)
    memcpy(c->data + done * width, c->dtype->values[rank] + phase * width, tile_bytes(c, done));
}

static void compare(const call *c, const char *result, int owner, int phase) {
  long width = c->dtype->width;
  for (long done = 0; done < c->length; done += TILE)
    if (memcmp(result + done * width, c->dtype->values[owner] + phase * width, tile_bytes(c, done)))
      fail("wrong values");
}

#ifdef COPY
static void run(call *c) {
  long bytes = c->length * c->dtype->width;
  for (int block = 0; block < (c->gathers ? ranks : 1); block++) memcpy(c->out + block * bytes, c->data, bytes);
}

static void check(const call *c, int phase) { compare(c, c->out, rank, phase); }
#else
static void run(call *c) {
  MPI_Datatype type = c->dtype->type;
  if (c->gathers) MPI_Allgather(c->data, c->length, type, c->out, c->length, type, MPI_COMM_WORLD);
  else MPI_Allreduce(MPI_IN_PLACE, c->data, c->length, type, c->dtype->sum, MPI_COMM_WORLD);
}

static void check(const call *c, int phase) {
  if (!c->gathers) compare(c, c->data, ranks, phase);
  for (int owner = 0; c->gathers && owner < ranks; owner++)
    compare(c, c->out + owner * c->length * c->dtype->width, owner, phase);
}
#endif

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Barrier(MPI_COMM_WORLD);
  struct timespec ready;
  clock_gettime(CLOCK_REALTIME, &ready);

  if (ranks > MAX_RANKS) fail("the sums of more than 8 ranks are not exact in BFLOAT16");
  define_dtypes();
  steps = atoi(argv[1]);
  int count = argc - 2;
  call *calls = malloc(count * sizeof *calls);
  for (int i = 0; i < count; i++) calls[i] = parse(argv[i + 2]);

  double *inside = malloc(steps * sizeof *inside), total = 0;
  for (int step = 0; step < steps; step++) {
    for (int i = 0; i < count; i++) write_input(&calls[i], step, (step + i) % PERIOD);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < count; i++) run(&calls[i]);
    inside[step] = total += MPI_Wtime() - start;
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < count; i++) check(&calls[i], (step + i) % PERIOD);
  }

  MPI_Allreduce(MPI_IN_PLACE, inside, steps, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  if (rank == 0) {
    printf("ready,%ld\n", ready.tv_sec * 1000 + ready.tv_nsec / 1000000);
    for (int step = 1; step <= steps; step *= 10) printf("%d,%.3f\n", step, inside[step - 1] * 1e3);
  }
  return MPI_Finalize();
}
