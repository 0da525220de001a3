package io.muster.gpu;

import io.muster.core.MusterException;
import io.muster.core.memory.Memory;
import io.muster.core.memory.StreamEvent;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** An event in each of the streams of an operation's tensors. */
final class CudaStreamEvent implements StreamEvent {
  private final List<Event> events = new ArrayList<>();

  /** Why an event could not be recorded. It is thrown later, by the operation that waits. */
  private @Nullable MusterException failure;

  CudaStreamEvent(Event.Pool pool, List<Memory> memories) {
    Set<Long> streams = new HashSet<>();
    for (Memory memory : memories) {
      if (memory instanceof CudaMemory own) {
        streams.add(own.stream());
      } else if (memory.device() != null) {
        CudaMemory.forEach(
            memory, 0, memory.byteSize(), (part, _, _) -> streams.add(part.stream()));
      }
    }
    try {
      for (long stream : streams) {
        events.add(pool.take());
        events.getLast().record(Handles.stream(stream));
      }
    } catch (MusterException e) {
      failure = e;
    }
  }

  @Override
  public boolean isPassed() {
    return recorded().stream().allMatch(Event::isReached);
  }

  @Override
  public void await() {
    recorded().forEach(Event::await);
  }

  private List<Event> recorded() {
    if (failure != null) {
      throw failure;
    }
    return events;
  }

  @Override
  public void close() {
    events.forEach(Event::close);
    events.clear();
  }
}
