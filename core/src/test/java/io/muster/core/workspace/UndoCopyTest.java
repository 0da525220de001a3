package io.muster.core.workspace;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.memory.BufferPool;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.SharedHeap;
import java.lang.foreign.Arena;
import org.junit.jupiter.api.Test;

class UndoCopyTest {
  private static final Memory LARGE =
      new HostMemory(Arena.ofAuto().allocate(UndoCopy.MAX_RETAINED_BYTES + 1));
  private static final Memory SMALL = LARGE.slice(0, 8);

  private static boolean staysLargeAfter(UndoCopy undo, Memory tensor, int calls) {
    for (int call = 0; call < calls; call++) {
      undo.saveUpTo(tensor, tensor.byteSize());
      undo.forget();
    }
    return undo.saved().byteSize() > UndoCopy.MAX_RETAINED_BYTES;
  }

  @Test
  void aLargeBufferIsKeptOnlyWhileLargeCallsRecur() {
    try (UndoCopy undo = new UndoCopy(new BufferPool(), SharedHeap.NONE)) {
      assertThat(staysLargeAfter(undo, LARGE, 1)).isFalse();
      assertThat(staysLargeAfter(undo, SMALL, 10)).isFalse();
      assertThat(staysLargeAfter(undo, LARGE, 1)).isTrue();
      assertThat(staysLargeAfter(undo, SMALL, UndoCopy.RETENTION_CALLS)).isTrue();
      assertThat(staysLargeAfter(undo, SMALL, 1)).isFalse();
      assertThat(staysLargeAfter(undo, LARGE, 1)).isFalse();
    }
  }
}
