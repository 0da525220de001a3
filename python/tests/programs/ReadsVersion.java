import io.muster.core.Tensor;
import io.muster.store.PublishedVersion;
import io.muster.store.TensorStore;

void main(String[] args) {
  try (TensorStore store = TensorStore.connect(args[0]);
      PublishedVersion version = store.awaitVersion("model", 0, Duration.ZERO).orElseThrow()) {
    float[] values = new float[6];
    version.getInto(Map.of("weight", Tensor.of(values)));
    store.putTensor("answer", Tensor.of(values));
    store.put("shape", Arrays.toString(version.get("weight").shape()).getBytes(StandardCharsets.UTF_8));
  }
}
