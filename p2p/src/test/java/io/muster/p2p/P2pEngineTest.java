package io.muster.p2p;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.DType;
import io.muster.core.Message;
import io.muster.core.MusterException;
import io.muster.core.RankFailedException;
import io.muster.core.memory.BufferPool;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.SharedHeap;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.Link;
import io.muster.transport.LinkMux;
import io.muster.transport.LoopbackLink;
import io.muster.transport.TrafficCounters;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Three engines on one thread, whose every frame is recorded. */
class P2pEngineTest {
  private static final int SIZE = 3;
  private static final int ANY = Transfer.ANY_SOURCE;
  private static final int EAGER_BYTES = Outbox.MAX_EAGER_BYTES;
  private static final int LONG_BYTES = 2 * Frame.MAX_PAYLOAD_BYTES + 1;

  /** How many of the longest eager messages a sender has credit for. */
  private static final int EAGER_ON_CREDIT = Credits.perSender(SIZE) / Credits.of(EAGER_BYTES);

  private final P2pEngine[] engines = new P2pEngine[SIZE];
  private final Lane[][] lanes = new Lane[SIZE][SIZE];
  private final LinkMux[][] muxes = new LinkMux[SIZE][SIZE];
  private final List<P2pFrameType> frames = new ArrayList<>();

  P2pEngineTest() {
    LoopbackLink[][] links = new LoopbackLink[SIZE][SIZE];
    for (LoopbackLink[] row : links) {
      Arrays.setAll(row, _ -> new LoopbackLink(new BufferPool()));
    }
    for (int rank = 0; rank < SIZE; rank++) {
      engines[rank] = new P2pEngine(rank, 0, SharedHeap.NONE);
      engines[rank].growTo(SIZE);
      for (int peer = 0; peer < SIZE; peer++) {
        muxes[rank][peer] = LinkMux.on(new RecordingLink(links[rank][peer], links[peer][rank]));
        lanes[rank][peer] = muxes[rank][peer].openLane(0, new TrafficCounters(), new BufferPool());
        lanes[rank][peer].allowSending();
        engines[rank].admit(peer, lanes[rank][peer], SIZE);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aReceiveTakesTheOldestMessageWithItsSourceAndTag(boolean receivesComeFirst) {
    byte[][] into = new byte[4][1];
    Runnable receives =
        () -> {
          receive(0, 2, 7, into[0]);
          receive(0, 1, 8, into[1]);
          receive(0, 1, 7, into[2]);
          receive(0, 1, 7, into[3]);
        };
    Runnable sends =
        () -> {
          send(1, 0, 7, new byte[] {1});
          send(1, 0, 7, new byte[] {2});
          send(1, 0, 8, new byte[] {3});
          send(2, 0, 7, new byte[] {4});
        };
    for (Runnable step : receivesComeFirst ? List.of(receives, sends) : List.of(sends, receives)) {
      step.run();
      settle();
    }

    assertThat(into).isDeepEqualTo(new byte[][] {{4}, {3}, {1}, {2}});
    assertThat(engines[0].holdsMessages()).isFalse();
  }

  @Test
  void aReceiveFromAnySourceGoesBeforeALaterOneThatNamesTheSender() {
    Transfer any = receive(0, ANY, 7, new byte[4]);
    Transfer named = receive(0, 2, 7, new byte[4]);
    send(2, 0, 7, new byte[3]);
    settle();

    assertThat(any.result()).isEqualTo(new Message(2, 7, 3));
    assertThat(engines[0].pending()).containsExactly(named);
  }

  @Test
  void theLongestEagerMessageNeedsNoReceive() {
    Transfer eager = send(1, 0, 0, new byte[EAGER_BYTES]);
    Transfer longer = send(1, 0, 0, new byte[EAGER_BYTES + 1]);
    settle();

    assertThat(frames).containsExactly(P2pFrameType.EAGER, P2pFrameType.RTS);
    assertThat(eager.isDone()).isTrue();
    assertThat(engines[1].pending()).containsExactly(longer);
  }

  @Test
  void aLongMessageMovesOnlyAfterItsCts() {
    byte[] message = new byte[LONG_BYTES];
    new Random(1).nextBytes(message);
    Transfer send = send(1, 0, 0, message);
    settle();
    assertThat(send.movedBytes()).isZero();

    byte[] into = new byte[LONG_BYTES];
    receive(0, 1, 0, into);
    settle();
    assertThat(frames)
        .containsExactly(
            P2pFrameType.RTS,
            P2pFrameType.CTS,
            P2pFrameType.TRANSFER,
            P2pFrameType.TRANSFER,
            P2pFrameType.TRANSFER);
    assertThat(into).isEqualTo(message);
    assertThat(send.result()).isEqualTo(new Message(1, 0, LONG_BYTES));
  }

  @Test
  void aLongMessageThatDoesNotFitIsDeclinedAndItsSendSucceeds() {
    Transfer send = send(1, 0, 0, new byte[LONG_BYTES]);
    Transfer receive = receive(0, 1, 0, new byte[LONG_BYTES - 1]);
    settle();

    assertThat(frames).containsExactly(P2pFrameType.RTS, P2pFrameType.DECLINE);
    assertThat(receive.failure()).hasMessageContaining("was dropped");
    assertThat(send.result().count()).isEqualTo(LONG_BYTES);
  }

  @Test
  void aSenderStallsAtItsCreditAndGoesOnAsMessagesAreReceived() {
    List<Transfer> sends = sendBeyondCredit(2);
    assertThat(engines[1].pending()).isEqualTo(sends.subList(EAGER_ON_CREDIT, sends.size()));
    assertThat(frames.getLast()).isEqualTo(P2pFrameType.STALLED);

    frames.clear();
    receive(0, 1, 0, new byte[EAGER_BYTES]);
    settle();
    assertThat(frames)
        .containsExactly(P2pFrameType.CREDIT, P2pFrameType.EAGER, P2pFrameType.STALLED);
    assertThat(engines[1].pending()).containsExactly(sends.getLast());
  }

  @Test
  void aStalledSenderIsAskedForTheTagThatAReceiveAwaits() {
    List<Transfer> sends = sendBeyondCredit(1);
    send(1, 0, 9, new byte[] {42});
    frames.clear();
    byte[] into = new byte[1];
    receive(0, 1, 9, into);
    settle();

    assertThat(frames)
        .containsExactly(
            P2pFrameType.WANT, P2pFrameType.SOLICITED_RTS, P2pFrameType.CTS, P2pFrameType.TRANSFER);
    assertThat(into).containsExactly(42);
    assertThat(engines[1].pending()).containsExactly(sends.getLast());
  }

  @Test
  void aSenderThatOverdrawsItsCreditLosesItsLink() {
    for (int i = 0; i <= EAGER_ON_CREDIT; i++) {
      assertThat(muxes[0][1].fault()).isNull();
      lanes[1][0].claimPushed(P2pFrameType.EAGER.ordinal(), EAGER_BYTES, 0, 0);
      lanes[1][0].commit();
      muxes[0][1].drain();
    }
    assertThat(muxes[0][1].fault()).isEqualTo("messages beyond the sender's credit");
  }

  @Test
  void anExpiredSendIsWithdrawnAndItsReceiveTakesTheNextMessage() {
    Transfer expired = send(1, 0, 0, new byte[LONG_BYTES]);
    expired.stamp(10);
    Transfer spared = send(1, 2, 0, new byte[LONG_BYTES]);
    spared.stamp(11);
    settle();
    Transfer receive = receive(0, 1, 0, new byte[LONG_BYTES]);
    engines[1].expire(15, 5, _ -> new MusterException("too late"));
    settle();
    assertThat(expired.failure()).hasMessage("too late");
    assertThat(engines[1].pending()).containsExactly(spared);
    assertThat(engines[0].pending()).containsExactly(receive);

    send(1, 0, 0, new byte[5]);
    settle();
    assertThat(receive.result()).isEqualTo(new Message(1, 0, 5));
  }

  @ParameterizedTest
  @ValueSource(ints = {1, ANY})
  void aMessageThatIsLostWithItsSenderIsNotReplacedByTheNext(int source) {
    send(1, 0, 0, new byte[LONG_BYTES]);
    send(1, 0, 0, new byte[] {42});
    send(1, 0, 0, new byte[LONG_BYTES]);
    receive(0, 1, 9, new byte[1]); // So that rank 0 reads the link.
    settle();
    engines[0].onGone(1, "has crashed");

    assertThat(receive(0, source, 0, new byte[LONG_BYTES]).failure())
        .isInstanceOf(RankFailedException.class)
        .hasMessageEndingWith("rank 1 has crashed.");
    assertThat(receive(0, source, 0, new byte[LONG_BYTES]).result())
        .isEqualTo(new Message(1, 0, 1));
    assertThat(engines[0].holdsMessages()).isFalse();
  }

  @Test
  void aLackOfMemoryInADeliveryCannotPassForTheFaultOfTheCollectiveThatPolls() {
    OutOfMemoryError lack = new OutOfMemoryError();
    receive(0, 1, 0, new byte[1])
        .whenDone(
            () -> {
              throw lack;
            });
    send(1, 0, 0, new byte[1]);
    assertThatThrownBy(this::settle).isInstanceOf(InternalError.class).hasCause(lack);
  }

  @Test
  void theLossOfAPeerFailsOnlyWhatDependsOnIt() {
    send(1, 0, 1, new byte[] {42});
    send(1, 0, 2, new byte[LONG_BYTES]);
    send(1, 0, 3, new byte[LONG_BYTES]);
    Transfer awaitingCts = send(0, 1, 0, new byte[LONG_BYTES]);
    Transfer posted = receive(0, 1, 4, new byte[1]);
    Transfer fromAny = receive(0, ANY, 5, new byte[1]);
    Transfer toAnother = send(0, 2, 0, new byte[LONG_BYTES]);
    settle();
    Transfer streaming = receive(0, 1, 3, new byte[LONG_BYTES]);

    engines[0].onGone(1, "has crashed");
    Transfer ofLostRts = receive(0, 1, 2, new byte[LONG_BYTES]);
    Transfer later = send(0, 1, 0, new byte[1]);

    for (Transfer transfer : List.of(awaitingCts, posted, streaming, ofLostRts, later)) {
      assertThat(transfer.failure())
          .isInstanceOf(RankFailedException.class)
          .hasMessage("The " + transfer + " failed: rank 1 has crashed.");
    }
    assertThat(engines[0].pending()).containsExactlyInAnyOrder(fromAny, toAnother);
    assertThat(receive(0, 1, 1, new byte[1]).result())
        .as("an eager message")
        .isEqualTo(new Message(1, 1, 1));
  }

  @Test
  void theGroupsTimeoutAppliesToAReceiveWithItsOwnOnceItIsMatched() {
    Transfer receive = new Transfer().set(false, memory(new byte[LONG_BYTES]), DType.INT8, 1, 0);
    post(0, receive.within(Long.MAX_VALUE)).stamp(0);
    engines[0].expire(100, 10, _ -> new MusterException("too early"));
    send(1, 0, 0, new byte[LONG_BYTES]);
    engines[1].doWork(true); // The sender announces its message, and then freezes.
    engines[0].doWork(true);

    engines[0].expire(200, 10, _ -> new MusterException("too early"));
    engines[0].expire(210, 10, _ -> new MusterException("too late"));
    assertThat(receive.failure()).hasMessage("too late");
  }

  @Test
  void eachLossIsReportedAfterTheMessagesOfItsOwnMember() {
    send(1, 0, 0, new byte[LONG_BYTES]);
    send(1, 0, 0, new byte[1]);
    settle();
    engines[0].onLost(1, "has crashed");
    engines[0].admit(1, lanes[0][1], SIZE);
    send(1, 0, 0, new byte[2]);
    settle();
    engines[0].onLost(1, "has crashed again");

    List<Object> events = new ArrayList<>();
    for (int i = 0; i < 5; i++) {
      Transfer next = receive(0, Transfer.ANY_SOURCE_OR_LOSS, 0, new byte[LONG_BYTES]);
      RuntimeException failure = next.failure();
      events.add(
          failure == null
              ? next.result().count()
              : failure.getMessage().split("rank 1 has ", -1)[1]);
    }
    assertThat(events).containsExactly("crashed.", 1L, "crashed.", 2L, "crashed again.");
    assertThat(receive(0, Transfer.ANY_SOURCE_OR_LOSS, 0, new byte[1]).isDone()).isFalse();
  }

  @Test
  void aReceiveFromAnySourceFailsWithTheLastPeer() {
    Transfer receive = receive(0, ANY, 0, new byte[1]);
    engines[0].onGone(1, "has crashed");
    assertThat(engines[0].awaitedBy(receive)).containsExactly(2);
    assertThat(receive.isDone()).isFalse();

    engines[0].onGone(2, "has left");
    assertThat(receive.failure()).hasMessageEndingWith("every other rank has gone.");
    settle();
    assertThat(engines[0].isIdle()).isTrue();
  }

  @Test
  void aRankThatStopsReceivingFailsItsPeersSendsButFinishesItsOwn() {
    Transfer refused = send(1, 0, 0, new byte[LONG_BYTES]);
    Transfer stopped = receive(0, 2, 0, new byte[1]);
    Transfer own = send(0, 1, 0, new byte[LONG_BYTES]);
    engines[0].stopReceiving(_ -> new MusterException("closing"));
    receive(1, 0, 0, new byte[LONG_BYTES]);
    settle();

    assertThat(stopped.failure()).hasMessage("closing");
    assertThat(refused.failure()).hasMessageEndingWith("rank 0 has closed its group.");
    assertThat(own.result().count()).isEqualTo(LONG_BYTES);
  }

  private List<Transfer> sendBeyondCredit(int excess) {
    List<Transfer> sends =
        IntStream.range(0, EAGER_ON_CREDIT + excess)
            .mapToObj(_ -> send(1, 0, 0, new byte[EAGER_BYTES]))
            .toList();
    settle();
    return sends;
  }

  private Transfer send(int rank, int peer, int tag, byte[] bytes) {
    return post(rank, new Transfer().set(true, memory(bytes), DType.INT8, peer, tag));
  }

  private Transfer receive(int rank, int peer, int tag, byte[] bytes) {
    return post(rank, new Transfer().set(false, memory(bytes), DType.INT8, peer, tag));
  }

  private Transfer post(int rank, Transfer transfer) {
    engines[rank].post(transfer);
    return transfer;
  }

  private static Memory memory(byte[] bytes) {
    return new HostMemory(MemorySegment.ofArray(bytes));
  }

  /** Runs every engine until nothing moves. */
  private void settle() {
    for (int before = -1; before < frames.size(); ) {
      before = frames.size();
      for (int rank = 0; rank < SIZE; rank++) {
        while (Arrays.stream(muxes[rank]).mapToInt(LinkMux::drain).sum()
                + engines[rank].doWork(true)
            > 0) {
          before = -1;
        }
      }
    }
  }

  /** Notes the type of each frame that is sent. */
  private final class RecordingLink implements Link {
    private final Link out;
    private final Link in;
    private Frame claimed;

    RecordingLink(Link out, Link in) {
      this.out = out;
      this.in = in;
    }

    @Override
    public boolean claim(int payloadBytes, Frame frame) {
      claimed = frame;
      return out.claim(payloadBytes, frame);
    }

    @Override
    public void commit() {
      frames.add(P2pFrameType.of(claimed.type()));
      out.commit();
    }

    @Override
    public boolean peek(Frame frame) {
      return in.peek(frame);
    }

    @Override
    public void release() {
      in.release();
    }

    @Override
    public boolean flush() {
      return true;
    }
  }
}
