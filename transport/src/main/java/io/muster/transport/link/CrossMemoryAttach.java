package io.muster.transport.link;

import static io.muster.core.memory.Segments.offHeap;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Span;
import io.muster.transport.RemoteKey;
import io.muster.transport.RemoteMemory;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Objects;

/**
 * Reads another process's memory with Linux's {@code process_vm_readv}, in one copy rather than the
 * two through a link. It works if this JVM has native access and the kernel would let it trace the
 * peer. Muster changes no setting to that end. A key is an address.
 */
final class CrossMemoryAttach implements RemoteMemory {
  private static final int BOUNCE_BYTES = 64 << 10;

  /**
   * Each system call looks the peer and its pages up again, so fewer and longer ones are faster.
   */
  private static final int MAX_READ_BYTES = 1 << 20;

  private final int pid;
  private final Arena arena = Arena.ofShared();

  /** Two {@code iovec}s, each an address and a length: the local one, then the remote one. */
  private final MemorySegment vectors = arena.allocate(JAVA_LONG, 4);

  /**
   * Takes the bytes for a target whose address the kernel cannot be given. It is allocated when
   * first needed.
   */
  private final Span bounce = new Span();

  private boolean refused;

  /** Creates a reader of the process with this pid, or of none if that is zero. */
  CrossMemoryAttach(int pid) {
    this.pid = pid;
  }

  @Override
  public boolean canExport(Memory source) {
    return pid != 0 && !refused && isNative(source);
  }

  private static boolean isNative(Memory memory) {
    return memory instanceof HostMemory host && host.segment().isNative();
  }

  @Override
  public void startExport(Memory source, long offset, long length, RemoteKey key) {
    key.set(Kind.CROSS_MEMORY, length, source.address() + offset);
  }

  @Override
  public void onRefused() {
    refused = true;
  }

  @Override
  public int maxReadBytes() {
    return MAX_READ_BYTES;
  }

  @Override
  public boolean startRead(RemoteKey key, long skip, Memory target, long offset, int length) {
    long address = key.word(0) + skip;
    if (isNative(target)) {
      return read(address, target.segment(), offset, length);
    } else if (bounce.segment().byteSize() == 0) {
      bounce.point(arena.allocate(BOUNCE_BYTES), 0, 0);
    }
    for (int done = 0; done < length; done += BOUNCE_BYTES) {
      bounce.resize(Math.min(BOUNCE_BYTES, length - done));
      if (!read(address + done, bounce.segment(), 0, bounce.length())) {
        return false;
      }
      target.write(offset + done, bounce);
    }
    return true;
  }

  private boolean read(long address, MemorySegment local, long offset, int length) {
    // The kernel checks neither bounds nor whether the target may be written.
    Objects.checkFromIndexSize(offset, length, local.isReadOnly() ? 0 : local.byteSize());
    offHeap(vectors).setAtIndex(JAVA_LONG, 0, local.address() + offset);
    offHeap(vectors).setAtIndex(JAVA_LONG, 1, length);
    offHeap(vectors).setAtIndex(JAVA_LONG, 2, address);
    offHeap(vectors).setAtIndex(JAVA_LONG, 3, length);
    return pid != 0
        && Libc.processVmReadv(pid, vectors.address(), vectors.address() + 2 * Long.BYTES, local)
            == length;
  }

  void close() {
    arena.close();
  }
}
