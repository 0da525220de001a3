import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;

void main() {
  try (ProcessGroup group = ProcessGroup.connect()) {
    float[] data = {1};
    group.allReduce(Tensor.of(data), ReduceOp.SUM);
    IO.println("Java has " + data[0]);
  }
}
