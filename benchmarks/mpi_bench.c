// Open MPI, measured as `muster bench` measures Muster. Usage: mpi_bench OPERATION BYTES...
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MIN_ROUNDS = 5, MAX_ROUNDS = 1 << 16, PAGE = 4096 };
static const double SPELL_SECONDS = 0.5;
static int rank, ranks;

typedef void operation(float *data, float *out, int count);

static void all_reduce(float *data, float *out, int count) {
  MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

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

static double one_round(operation *run, float *data, float *out, int count) {
  long calls = (32L << 20) / (count ? 4L * count : 1);
  calls = calls < 2 ? 2 : calls > 2000 ? 2000 : calls;
  for (int i = 0; i < count; i++) data[i] = (rank % 2 ? -1.f : 1.f) * (i % 251 + 1);
  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  for (long i = 0; i < calls; i++) run(data, out, count);
  return slowest((MPI_Wtime() - start) / calls);
}

static int by_value(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Runs rounds for a while, and returns their median.
static double spell(operation *run, float *data, float *out, int count) {
  static double rounds[MAX_ROUNDS];
  int n = 0;
  double start = MPI_Wtime();
  while (n < MIN_ROUNDS || (n < MAX_ROUNDS && slowest(MPI_Wtime() - start) < SPELL_SECONDS))
    rounds[n++] = one_round(run, data, out, count);
  qsort(rounds, n, sizeof *rounds, by_value);
  return rounds[n / 2];
}

static double median_seconds(operation *run, long bytes) {
  float *data = aligned_alloc(PAGE, (bytes / PAGE + 1) * PAGE);
  float *out = aligned_alloc(PAGE, (bytes / PAGE + 1) * PAGE);
  spell(run, data, out, bytes / 4);  // A warm-up.
  double seconds = spell(run, data, out, bytes / 4);
  free(data);
  free(out);
  return seconds;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const char *name = argv[1];
  operation *run = !strcmp(name, "send_recv") ? send_recv : !strcmp(name, "batch_ring") ? batch_ring : all_reduce;
  if (rank == 0) puts("op,bytes,time_us");
  for (int i = 2; i < argc; i++) {
    double seconds = median_seconds(run, atol(argv[i])) / (run == send_recv ? 2 : 1);
    if (rank == 0) printf("%s,%s,%.3f\n", name, argv[i], seconds * 1e6);
  }
  return MPI_Finalize();
}
