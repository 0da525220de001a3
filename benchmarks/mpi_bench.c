// Times single calls of an MPI library, in the way that `muster bench` times Muster's.
// Usage: mpi_bench OPERATION[,OPERATION...] SECONDS BYTES...
// Compiled with -DBARRIERS, it follows each call with a barrier.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MIN_TRIALS = 5, MAX_TRIALS = 1 << 16, PAGE = 4096, FUSED_TENSORS = 16, MAX_RANKS = 4096 };
static double measure_seconds;
static int rank, ranks;

typedef void operation(float *data, float *out, int count);

static void all_reduce(float *data, float *out, int count) {
  MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static void all_reduce_out(float *data, float *out, int count) {
  MPI_Allreduce(data, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

// MPI cannot fuse separate tensors, so it takes a call for each.
static void all_reduce_all(float *data, float *out, int count) {
  for (long i = 0; i < FUSED_TENSORS; i++) {
    long from = count * i / FUSED_TENSORS;
    all_reduce(data + from, out, count * (i + 1) / FUSED_TENSORS - from);
  }
}

// Returns the elements of one rank's share of a tensor, rounded up.
static int block(int count) { return (count + ranks - 1) / ranks; }

static void reduce(float *data, float *out, int count) {
  MPI_Reduce(rank ? data : MPI_IN_PLACE, data, count, MPI_FLOAT, MPI_SUM, 0, MPI_COMM_WORLD);
}

static void scan(float *data, float *out, int count) { MPI_Scan(data, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }

static void exclusive_scan(float *data, float *out, int count) {
  MPI_Exscan(data, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static void broadcast(float *data, float *out, int count) { MPI_Bcast(data, count, MPI_FLOAT, 0, MPI_COMM_WORLD); }

static void all_gather(float *data, float *out, int count) {
  MPI_Allgather(data, block(count), MPI_FLOAT, out, block(count), MPI_FLOAT, MPI_COMM_WORLD);
}

static void reduce_scatter(float *data, float *out, int count) {
  MPI_Reduce_scatter_block(data, out, block(count), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static void gather(float *data, float *out, int count) {
  MPI_Gather(data, block(count), MPI_FLOAT, out, block(count), MPI_FLOAT, 0, MPI_COMM_WORLD);
}

static void scatter(float *data, float *out, int count) {
  MPI_Scatter(data, block(count), MPI_FLOAT, out, block(count), MPI_FLOAT, 0, MPI_COMM_WORLD);
}

static void all_to_all(float *data, float *out, int count) {
  MPI_Alltoall(data, block(count), MPI_FLOAT, out, block(count), MPI_FLOAT, MPI_COMM_WORLD);
}

static int counts[MAX_RANKS], starts[MAX_RANKS];

static void all_to_all_v(float *data, float *out, int count) {
  for (int i = 0; i < ranks; i++) starts[i] = i * (counts[i] = block(count));
  MPI_Alltoallv(data, counts, starts, MPI_FLOAT, out, counts, starts, MPI_FLOAT, MPI_COMM_WORLD);
}

// Like Muster's broadcastBytes, it sends the length first, and receives into new memory.
static void broadcast_bytes(float *data, float *out, int count) {
  MPI_Bcast(&count, 1, MPI_INT, 0, MPI_COMM_WORLD);
  float *result = rank ? malloc(4L * count) : data;
  broadcast(result, out, count);
  if (rank) free(result);
}

// Like Muster's allGatherBytes, it exchanges the lengths first, and receives into new memory.
static void all_gather_bytes(float *data, float *out, int count) {
  int own = block(count), total = 0;
  MPI_Allgather(&own, 1, MPI_INT, counts, 1, MPI_INT, MPI_COMM_WORLD);
  for (int i = 0; i < ranks; total += counts[i++]) starts[i] = total;
  float *result = malloc(4L * total);
  MPI_Allgatherv(data, own, MPI_FLOAT, result, counts, starts, MPI_FLOAT, MPI_COMM_WORLD);
  free(result);
}

static void barrier(float *data, float *out, int count) { MPI_Barrier(MPI_COMM_WORLD); }

static void send_recv(float *data, float *out, int count) {
  if (rank == 0) {
    MPI_Send(data, count, MPI_FLOAT, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(data, count, MPI_FLOAT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  } else if (rank == 1) {
    MPI_Recv(data, count, MPI_FLOAT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(data, count, MPI_FLOAT, 0, 0, MPI_COMM_WORLD);
  }
}

static void batch_ring(float *data, float *out, int count) {
  MPI_Request requests[2];
  MPI_Isend(data, count, MPI_FLOAT, (rank + 1) % ranks, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Irecv(out, count, MPI_FLOAT, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, &requests[1]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static double slowest(double seconds) {
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

// A trial is a run of back-to-back calls. Returns the slowest rank's mean seconds for a call.
static double one_trial(operation *run, float *data, float *out, int count) {
  long calls = (32L << 20) / (count ? 4L * count : 1);
  calls = calls < 2 ? 2 : calls > 2000 ? 2000 : calls;
  for (int i = 0; i < count; i++) data[i] = (rank % 2 ? -1.f : 1.f) * (i % 251 + 1);
  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  for (long i = 0; i < calls; i++) {
    run(data, out, count);
#ifdef BARRIERS
    MPI_Barrier(MPI_COMM_WORLD);
#endif
  }
  return slowest((MPI_Wtime() - start) / calls);
}

static int by_value(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Runs trials for measure_seconds, and returns their median.
static double median_of_trials(operation *run, float *data, float *out, int count) {
  static double trials[MAX_TRIALS];
  int n = 0;
  double start = MPI_Wtime();
  while (n < MIN_TRIALS || (n < MAX_TRIALS && slowest(MPI_Wtime() - start) < measure_seconds))
    trials[n++] = one_trial(run, data, out, count);
  qsort(trials, n, sizeof *trials, by_value);
  return trials[n / 2];
}

static double median_seconds(operation *run, long bytes) {
  float *data = aligned_alloc(PAGE, ((bytes + 4 * ranks) / PAGE + 1) * PAGE);
  float *out = aligned_alloc(PAGE, ((bytes + 4 * ranks) / PAGE + 1) * PAGE);
  median_of_trials(run, data, out, bytes / 4);  // A warm-up.
  double seconds = median_of_trials(run, data, out, bytes / 4);
  free(data);
  free(out);
  return seconds;
}

static operation *named(const char *name) {
#define TRY(op) \
  if (!strcmp(name, #op)) return op
  TRY(all_reduce);
  TRY(all_reduce_out);
  TRY(all_reduce_all);
  TRY(reduce);
  TRY(scan);
  TRY(exclusive_scan);
  TRY(broadcast);
  TRY(all_gather);
  TRY(reduce_scatter);
  TRY(gather);
  TRY(scatter);
  TRY(all_to_all);
  TRY(all_to_all_v);
  TRY(broadcast_bytes);
  TRY(all_gather_bytes);
  TRY(barrier);
  TRY(send_recv);
  TRY(batch_ring);
  fprintf(stderr, "mpi_bench: no operation %s\n", name);
  exit(2);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  measure_seconds = atof(argv[2]);
  if (rank == 0) puts("op,bytes,time_us");
  for (char *name = strtok(argv[1], ","); name; name = strtok(NULL, ",")) {
    operation *run = named(name);
    for (int i = 3; i < (run == barrier ? 4 : argc); i++) {
      long bytes = run == barrier ? 0 : atol(argv[i]);
      double seconds = median_seconds(run, bytes) / (run == send_recv ? 2 : 1);
      if (rank == 0) printf("%s,%ld,%.3f\n", name, bytes, seconds * 1e6);
    }
  }
  return MPI_Finalize();
}
