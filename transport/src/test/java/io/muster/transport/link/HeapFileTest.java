package io.muster.transport.link;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.DType;
import io.muster.core.Tensor;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.SharedHeap;
import io.muster.core.memory.Tensors;
import io.muster.transport.CpuSet;
import io.muster.transport.PeerAddress;
import io.muster.transport.host.ShmDirectory;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.net.InetAddress;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

class HeapFileTest {
  private static final int BYTES = 1 << 20;

  private final PeerAddress owner =
      new PeerAddress(
          1,
          InetAddress.getLoopbackAddress(),
          1,
          1,
          1,
          1,
          CpuSet.ofFirst(1),
          Map.of(HeapFile.TRANSPORT, ShmDirectory.folderName(1)));

  /** Half of the share, which is 2 MiB, is for the heap. */
  private SharedHeap heap(long linkBytes) {
    return HeapFile.heapOf(
        owner, CompletableFuture.completedFuture(new ShmBudget(5 * BYTES, 1, 1)), _ -> linkBytes);
  }

  @Test
  void aPeerReadsWhatTheOwnerWroteEvenAfterItHasGone() {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment theirs;
      try (SharedHeap heap = heap(0)) {
        assertThat(heap.open()).isTrue();
        theirs = HeapFile.mapHeapOf(owner, arena);
        heap.allocate(BYTES).segment().fill((byte) 7);
      }

      assertThat(HeapFile.mapHeapOf(owner, arena).byteSize()).as("once its name has gone").isZero();
      assertThat(theirs.isReadOnly()).isTrue();
      assertThat(theirs.get(ValueLayout.JAVA_BYTE, BYTES - 1)).isEqualTo((byte) 7);
    }
  }

  @Test
  void itKeepsToItsBudgetAndUsesFreedBlocksAgain() {
    try (SharedHeap heap = heap(0)) {
      HostMemory first = heap.allocate(BYTES + 1);
      assertThat(heap.allocate(BYTES)).isNull();
      heap.free(first);
      assertThat(heap.allocate(2 * BYTES)).isNotNull();
    }
  }

  @Test
  void itLeavesRoomForLinksThatAreNotOpenYet() {
    try (SharedHeap heap = heap(3 * BYTES)) {
      assertThat(heap.allocate(BYTES)).isNotNull();
      assertThat(heap.allocate(1)).isNull();
    }
  }

  @Test
  void aTensorIsZeroedOutlivesTheHeapAndWithoutRoomIsPrivate() {
    SharedHeap heap = heap(0);
    long[] shape = {2, BYTES};
    try (Tensor earlier = heap.allocateTensor(DType.INT8, shape)) {
      earlier.segment().fill((byte) 1);
    }
    try (Tensor shared = heap.allocateTensor(DType.INT8, shape);
        Tensor other = heap.allocateTensor(DType.INT8, shape)) {
      heap.close();

      assertThat(Tensors.readable(shared.slice(5, 5)).offsetIn(heap)).isEqualTo(5);
      assertThat(Tensors.readable(other).offsetIn(heap)).isNegative();
      assertThat(shared.segment().mismatch(other.segment())).isEqualTo(-1);
    }
  }

  @Test
  void anInterruptNeitherStopsItNorIsLost() {
    Thread.currentThread().interrupt();
    try (SharedHeap heap = heap(0);
        Tensor tensor = heap.allocateTensor(DType.INT8, new long[] {BYTES})) {
      assertThat(Tensors.readable(tensor).offsetIn(heap)).isZero();
      assertThat(Thread.interrupted()).isTrue();
    }
  }
}
