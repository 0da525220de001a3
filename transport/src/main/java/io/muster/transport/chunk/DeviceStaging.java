package io.muster.transport.chunk;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Log;
import io.muster.core.memory.Device;
import io.muster.core.memory.Memory;
import io.muster.core.memory.StagingRing;
import io.muster.transport.RemoteKey;
import io.muster.transport.RemoteMemory;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Objects;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The staging rings of one end of the transfers on a device, each made when it is first needed. A
 * chunk is exported by copying it to a ring that the peer maps. Its key is the buffer's number, and
 * then the ring's handle.
 */
final class DeviceStaging implements RemoteMemory, AutoCloseable {
  private static final int HANDLE_WORDS = StagingRing.HANDLE_BYTES / Long.BYTES;

  final Device device;
  private final TransferOptions options;
  private StagingRing.@Nullable Pinned pinned;
  private StagingRing.@Nullable Shared shared;
  private long exports;
  private boolean refused;

  /** The peer's ring, and the handle from which that was mapped or could not be. */
  private @Nullable StagingRing imported;

  private byte[] importedHandle = new byte[0];

  DeviceStaging(Device device, TransferOptions options) {
    this.device = device;
    this.options = options;
  }

  /** Returns the ring for chunks that cross the link. */
  StagingRing.Pinned pinned() {
    if (pinned == null) {
      pinned = device.newPinnedStagingRing(options.pinnedChunkBytes());
    }
    return pinned;
  }

  @Override
  public boolean canExport(Memory source) {
    if (shared == null && !refused) {
      shared = device.newSharedStagingRing(options.deviceChunkBytes());
    }
    return shared != null && !refused;
  }

  @Override
  public void startExport(Memory source, long offset, long length, RemoteKey key) {
    int bytes = (int) Math.min(length, options.deviceChunkBytes());
    key.set(Kind.DEVICE, bytes, ChunkEndpoint.slot(exports++));
    requireNonNull(shared).load(bufferOf(key), source, offset, bytes);
    ByteBuffer handle = ByteBuffer.wrap(shared.handle());
    while (handle.hasRemaining()) {
      key.add(handle.getLong());
    }
  }

  private static int bufferOf(RemoteKey key) {
    return Math.floorMod(key.word(0), StagingRing.BUFFERS);
  }

  @Override
  public boolean isExported(RemoteKey key) {
    return requireNonNull(shared).isDone(bufferOf(key));
  }

  @Override
  public void onRefused() {
    refused = true;
  }

  @Override
  public int maxReadBytes() {
    return options.deviceChunkBytes();
  }

  @Override
  public boolean startRead(RemoteKey key, long skip, Memory target, long offset, int length) {
    ByteBuffer handle = ByteBuffer.allocate(StagingRing.HANDLE_BYTES);
    IntStream.rangeClosed(1, HANDLE_WORDS).forEach(word -> handle.putLong(key.word(word)));
    if (!Arrays.equals(handle.array(), importedHandle)) {
      unmap();
      imported = device.importStagingRing(handle.array(), options.deviceChunkBytes());
      importedHandle = handle.array();
    }
    if (imported == null || length != key.byteSize()) {
      return false;
    }
    try {
      imported.unload(bufferOf(key), target, offset, length);
      return true;
    } catch (StagingRing.Unreadable e) {
      Log.debug("A peer's device memory cannot be read. It has most likely died.", e);
      return false;
    }
  }

  @Override
  public boolean isRead(RemoteKey key) {
    return requireNonNull(imported).isDone(bufferOf(key));
  }

  private void unmap() {
    if (imported != null) {
      imported.close();
    }
    imported = null;
    importedHandle = new byte[0];
  }

  @Override
  public void close() {
    Stream.of(pinned, shared).filter(Objects::nonNull).forEach(StagingRing::close);
    unmap();
  }
}
