// Runs the reductions that EmulatedKernels.java sends it, with the library that it is linked to.
//
// A request is the operands' and the output's length, the fixed fields of a Task, each operand, and
// the output's old bytes. The reply is the output, the undo copy and the mirror.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { UNDO = 4, MIRROR = 5, OPERAND_COUNT = 7, INPUT_INDEX = 8, OPERANDS = 9 };
enum { MAX_OPERANDS = 8, MAX_BYTES = 1 << 18 };

extern struct {
  const char *name;
  void (*reduce)(const char *, int64_t, char *, int64_t, int64_t, int64_t *);
  void *copy, *stream;
} muster_kernels[3];

static char operands[MAX_OPERANDS][MAX_BYTES], results[3][MAX_BYTES];

static void receive(void *target, size_t bytes) {
  if (fread(target, 1, bytes, stdin) != bytes) exit(0);
}

int main(void) {
  for (;;) {
    int64_t operand_bytes, output_bytes, task[OPERANDS + MAX_OPERANDS];
    receive(&operand_bytes, sizeof operand_bytes);
    receive(&output_bytes, sizeof output_bytes);
    receive(task, OPERANDS * sizeof *task);
    if (operand_bytes > MAX_BYTES || output_bytes > MAX_BYTES || task[OPERAND_COUNT] > MAX_OPERANDS) return 1;
    for (int i = 0; i < task[OPERAND_COUNT]; i++) {
      receive(operands[i], operand_bytes);
      task[OPERANDS + i] = (int64_t)operands[i];
    }
    receive(results[0], output_bytes);
    if (task[UNDO]) task[UNDO] = (int64_t)results[1];
    if (task[MIRROR]) task[MIRROR] = (int64_t)results[2];
    muster_kernels[0].reduce(operands[task[INPUT_INDEX]], 0, results[0], 0, output_bytes, task);
    for (int i = 0; i < 3; i++) fwrite(results[i], 1, output_bytes, stdout);
    fflush(stdout);
  }
}
