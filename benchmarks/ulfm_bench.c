// Open MPI's ULFM, measured as FirstFailure.java measures Muster: rank 1 sends itself SIGKILL after a
// barrier, and rank 0 prints the milliseconds until an all-reduce over the survivors has finished.
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int count_survivors(MPI_Comm *group) {
  for (int one = 1, sum;; MPIX_Comm_shrink(*group, group)) {
    if (MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, *group) == MPI_SUCCESS) return sum;
    MPIX_Comm_revoke(*group);
  }
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm group = MPI_COMM_WORLD;
  MPI_Comm_set_errhandler(group, MPI_ERRORS_RETURN);
  int rank;
  MPI_Comm_rank(group, &rank);
  for (int i = atoi(argv[1]); i >= 0; i--) count_survivors(&group);
  sleep(1);

  MPI_Barrier(group);
  double killed = MPI_Wtime();
  if (rank == 1) kill(getpid(), SIGKILL);
  int survivors = count_survivors(&group);
  if (rank == 0) printf("recovery,%d,%.1f\n", survivors, (MPI_Wtime() - killed) * 1e3);
  fflush(stdout);
  return MPI_Finalize();
}
