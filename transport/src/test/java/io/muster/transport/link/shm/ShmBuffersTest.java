package io.muster.transport.link.shm;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.transport.CpuSet;
import io.muster.transport.PeerAddress;
import io.muster.transport.SharedBuffer;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.link.ShmBudget;
import java.lang.foreign.ValueLayout;
import java.net.InetAddress;
import java.util.Map;
import org.junit.jupiter.api.Test;

class ShmBuffersTest {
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
          Map.of(ShmProvider.NAME, ShmDirectory.folderName(1)));

  /** Half of its share holds one shared buffer. */
  private final SharedBuffer.Factory factory =
      new ShmBuffers(owner, owner, new ShmBudget(4 * BYTES, 1));

  @Test
  void aPeerReadsWhatTheOwnerWroteEvenAfterItHasGone() {
    SharedBuffer own = factory.create(BYTES);
    assertThat(own.commit(BYTES)).isTrue();
    assertThat(factory.map(own.id(), BYTES - 1)).isNull();
    try (SharedBuffer theirs = factory.map(own.id(), BYTES)) {
      own.unlink();
      assertThat(factory.map(own.id(), BYTES)).isNull();
      own.memory().fill((byte) 7);
      own.close();
      assertThat(theirs.memory().isReadOnly()).isTrue();
      assertThat(theirs.memory().get(ValueLayout.JAVA_BYTE, BYTES - 1)).isEqualTo((byte) 7);
    }
  }

  @Test
  void aSharedBufferGrowsUnderItsReadersAndKeepsWhatItHolds() {
    try (SharedBuffer own = factory.create(BYTES);
        SharedBuffer theirs = factory.map(own.id(), BYTES)) {
      own.unlink();
      assertThat(own.commit(4096)).isTrue();
      own.memory().set(ValueLayout.JAVA_BYTE, 4095, (byte) 1);
      assertThat(own.commit(BYTES)).isTrue();
      own.memory().set(ValueLayout.JAVA_BYTE, BYTES - 1, (byte) 2);
      assertThat(theirs.memory().get(ValueLayout.JAVA_BYTE, 4095)).isEqualTo((byte) 1);
      assertThat(theirs.memory().get(ValueLayout.JAVA_BYTE, BYTES - 1)).isEqualTo((byte) 2);
    }
  }

  @Test
  void sharedBuffersKeepToTheirBudget() {
    for (int turn = 0; turn < 2; turn++) {
      try (SharedBuffer first = factory.create(64L * BYTES);
          SharedBuffer second = factory.create(64L * BYTES)) {
        assertThat(ShmProvider.file(owner, first.id())).exists();
        assertThat(first.commit(BYTES)).isTrue();
        assertThat(first.commit(2 * BYTES)).isFalse();
        assertThat(first.committedBytes()).isEqualTo(BYTES);
        assertThat(second.commit(BYTES)).isFalse();
        assertThat(factory.hasRoom(BYTES + 4096, BYTES)).isTrue();
        assertThat(factory.hasRoom(2 * BYTES, BYTES)).isFalse();
      }
    }
  }

  @Test
  void sharedBuffersLeaveRoomForRingsThatAreNotOpenYet() {
    SharedBuffer.Factory crowded = new ShmBuffers(owner, owner, new ShmBudget(64 << 20, 16));
    assertThat(crowded.hasRoom(1536 << 10, 0)).isTrue();
    assertThat(crowded.hasRoom(1792 << 10, 0)).isFalse();
  }

  @Test
  void anInterruptNeitherStopsItNorIsLost() {
    Thread.currentThread().interrupt();
    try (SharedBuffer sharedBuffer = factory.create(BYTES)) {
      assertThat(sharedBuffer.commit(BYTES)).isTrue();
      assertThat(Thread.interrupted()).isTrue();
    }
  }
}
