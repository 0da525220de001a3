package io.muster.transport.parcel;

import static java.util.Objects.requireNonNull;

import io.muster.core.memory.Device;
import io.muster.core.memory.Tray;
import io.muster.transport.Frame;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Takes one shipment after another from one peer's {@link Shipper}. */
public final class Consignee implements AutoCloseable {
  private enum State {
    WAITING,
    ANSWERING,
    BORROWING,
    COPYING,
    DONE
  }

  private final Channel channel;
  private final Device device;
  private final int ranks;

  /**
   * The handle last offered, and the one that {@link #borrowed} was or could not be mapped from.
   */
  private byte[] offered = new byte[0];

  private byte[] tried = new byte[0];
  private @Nullable Tray borrowed;
  private Tray.@Nullable Pinned pinned;
  private State state = State.DONE;
  private List<Run> runs = List.of();
  private Parcels parcels = Parcels.NONE;

  // Parcels that are in a tray, whose copy out of it has begun and ended, and that the peer knows
  // of.
  private long arrived;
  private long unloaded;
  private long placed;
  private long acknowledged;

  /** How much of the next parcel has crossed the link. */
  private int copiedBytes;

  private long placedBytes;

  /** Creates a consignee for a group of this many ranks, which the peer must agree on. */
  public Consignee(Channel channel, Device device, int ranks) {
    this.channel = channel;
    this.device = device;
    this.ranks = ranks;
  }

  /** Expects a shipment. The last one must be done, or the device have settled. */
  public void begin(List<Run> runs) {
    this.runs = runs;
    parcels = Parcels.NONE;
    state = State.WAITING;
    arrived = 0;
    unloaded = 0;
    placed = 0;
    acknowledged = 0;
    copiedBytes = 0;
    placedBytes = 0;
  }

  /** Ends the shipment, done or not, and lets go of its tensors. */
  public void end() {
    runs = List.of();
    parcels = Parcels.NONE;
    state = State.DONE;
  }

  /** Returns whether all the bytes are in place, and can be trusted. */
  public boolean isDone() {
    return state == State.DONE;
  }

  /** Returns how many bytes of the shipment are in place. */
  public long placedBytes() {
    return placedBytes;
  }

  /** Takes a frame of the shipper's. */
  public void onFrame(Frame frame) {
    Word word = Word.of(frame);
    boolean hasRoom = arrived < Math.min(parcels.count(), acknowledged + Tray.SLOTS);
    switch (word) {
      case OFFER -> {
        word.expect(
            state == State.WAITING && (frame.length() == 0 || frame.length() == Tray.HANDLE_BYTES));
        onOffer(frame.toByteArray());
      }
      case LOAN -> {
        word.expect(state == State.BORROWING && hasRoom);
        channel.lane().onBorrowed(parcels.get(arrived++).length());
      }
      case BYTES -> {
        word.expect(
            state == State.COPYING
                && hasRoom
                && frame.length() <= parcels.get(arrived).length() - copiedBytes);
        onBytes(frame);
      }
      default -> {
        word.expect(
            word == Word.SEAL && state == State.BORROWING && acknowledged == parcels.count());
        end();
      }
    }
  }

  private void onOffer(byte[] handle) {
    if (handle.length == 0) {
      cut(false);
    } else {
      offered = handle;
      state = State.ANSWERING;
    }
  }

  private void cut(boolean lent) {
    state = lent ? State.BORROWING : State.COPYING;
    parcels = Parcels.cut(runs, ranks, lent);
  }

  private void onBytes(Frame frame) {
    if (pinned == null) {
      pinned = device.newPinnedTray(Parcels.pinnedBytes(ranks));
    }
    frame.copyTo(pinned.slot(Parcels.slotOf(arrived)), copiedBytes);
    copiedBytes += frame.length();
    if (copiedBytes == parcels.get(arrived).length()) {
      copiedBytes = 0;
      arrived++;
    }
  }

  /** Moves a few parcels, given for how many bytes there is room. Returns the work done. */
  public int doWork(long roomBytes) {
    return switch (state) {
      case ANSWERING -> answer();
      case BORROWING -> borrow(roomBytes) + acknowledge();
      case COPYING -> (pinned == null ? 0 : place(pinned, roomBytes)) + acknowledge() + finish();
      case WAITING, DONE -> 0;
    };
  }

  private int answer() {
    if (!Arrays.equals(offered, tried)) {
      unmap();
      borrowed = device.borrowTray(offered, Parcels.lentBytes(ranks));
      tried = offered;
    }
    if (!(borrowed != null ? Word.ACCEPT : Word.REFUSE).say(channel)) {
      return 0;
    }
    cut(borrowed != null);
    return 1;
  }

  private int borrow(long roomBytes) {
    try {
      return place(requireNonNull(borrowed), roomBytes);
    } catch (Tray.Unreadable e) {
      // The peer has most likely died. If not, it is still the link that has failed.
      channel.lane().fail("its device memory cannot be read: " + e.getMessage());
      state = State.WAITING;
      return 0;
    }
  }

  private int place(Tray tray, long roomBytes) {
    long before = unloaded + placed;
    for (; unloaded < arrived && parcels.get(unloaded).end() <= roomBytes; unloaded++) {
      Parcels.Parcel parcel = parcels.get(unloaded);
      tray.unload(Parcels.slotOf(unloaded), parcel.memory(), parcel.offset(), parcel.length());
    }
    for (; placed < unloaded && tray.isDone(Parcels.slotOf(placed)); placed++) {
      placedBytes = parcels.get(placed).end();
    }
    return (int) (unloaded + placed - before);
  }

  private int acknowledge() {
    int work = 0;
    for (; acknowledged < placed && Word.ACK.say(channel); acknowledged++) {
      work++;
    }
    return work;
  }

  private int finish() {
    if (acknowledged < parcels.count()) {
      return 0;
    }
    end();
    return 1;
  }

  private void unmap() {
    if (borrowed != null) {
      borrowed.close();
    }
    borrowed = null;
    tried = new byte[0];
  }

  @Override
  public void close() {
    end();
    unmap();
    if (pinned != null) {
      pinned.close();
    }
    pinned = null;
  }
}
