package io.muster.tests;

import io.muster.ProcessGroup;
import io.muster.core.DType;
import io.muster.core.memory.HostMemory;
import io.muster.group.runtime.RankSession;
import io.muster.p2p.Transfer;
import io.muster.transport.control.EventLoop;

/** What a host program can do to the Muster inside it. */
public final class HostFaults {
  private HostFaults() {}

  /** Fills the heap to its last bytes, keeps it so for a while, and frees it. */
  public static void fillHeap(long milliseconds) throws InterruptedException {
    hold(null, 1); // Links the calls while there is memory for that.
    Object[] chain = null;
    for (int length = 1 << 20; length >= 1; length /= 16) {
      try {
        while (true) {
          // Bytes need no scanning, so the full collections are too short to silence the rank.
          chain = new Object[] {chain, null};
          chain[1] = new byte[length];
        }
      } catch (OutOfMemoryError full) {
        // Smaller pieces may still fit.
      }
    }
    hold(chain, milliseconds);
  }

  private static void hold(Object chain, long milliseconds) throws InterruptedException {
    try {
      Thread.sleep(milliseconds);
    } finally {
      java.lang.ref.Reference.reachabilityFence(chain);
    }
  }

  /** Has the group's control thread throw. */
  public static void throwIntoControlThread(ProcessGroup group, Error error) {
    EventLoop loop = (EventLoop) field(sessionOf(group), "loop");
    loop.execute(
        () -> {
          throw error;
        });
  }

  /** Has the node throw in mid-cycle, on whichever thread runs it next. */
  public static void throwIntoNode(ProcessGroup group, Error error) {
    sessionOf(group)
        .engine()
        .update(
            node -> {
              Transfer receive =
                  new Transfer().set(false, HostMemory.EMPTY, DType.INT8, group.rank(), -77);
              receive.whenDone(
                  () -> {
                    throw error;
                  });
              node.group().submit(receive);
              node.group()
                  .submit(
                      new Transfer().set(true, HostMemory.EMPTY, DType.INT8, group.rank(), -77));
            });
  }

  private static RankSession sessionOf(ProcessGroup group) {
    return (RankSession) field(field(field(group, "session"), "current"), "session");
  }

  private static Object field(Object owner, String name) {
    try {
      java.lang.reflect.Field field = owner.getClass().getDeclaredField(name);
      field.setAccessible(true);
      return field.get(owner);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError(name, e);
    }
  }
}
