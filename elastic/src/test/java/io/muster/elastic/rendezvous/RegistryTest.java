package io.muster.elastic.rendezvous;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.elastic.rendezvous.Registration.Role;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class RegistryTest {
  /** A connection, which keeps the replies as text. Addresses show as their clients' numbers. */
  private static final class Client {
    final int number;
    long connection;
    final List<String> replies = new ArrayList<>();

    Client(int number) {
      this.number = number;
    }

    void receive(Encoder message) {
      Decoder in = new Decoder(message.toByteArray());
      ServerReply reply = in.getEnum(ServerReply.class);
      Object body =
          switch (reply) {
            case WAITING ->
                in.getRankSet().stream().boxed().toList() + in.getString(Decoder.MAX_TEXT_BYTES);
            case FOUNDED, DIRECTORY -> in.getList(each -> PeerAddress.decode(each).incarnation());
            case ALIVE, SUPERSEDED -> "";
            default -> in.getString(Decoder.MAX_TEXT_BYTES).strip();
          };
      replies.add(reply + " " + body);
    }

    String last() {
      return replies.getLast();
    }
  }

  private List<Integer> lost = List.of();
  private final List<Runnable> timers = new ArrayList<>();
  private final Registry<Client> registry =
      new Registry<>(Client::receive, (_, task) -> timers.add(task));

  private Client register(Client client, Role role, int rank, int size) {
    registry.onRegistration(
        client,
        new Registration(
            RendezvousServer.ANY,
            role,
            rank,
            size,
            PeerAddress.inMemory(client.number, 1),
            lost,
            client.connection));
    return client;
  }

  private Client founder(int number, int rank, int size) {
    return register(new Client(number), Role.FOUNDER, rank, size);
  }

  private Client joiner(int number) {
    return register(new Client(number), Role.JOINER, -1, 0);
  }

  @Test
  void theLastFounderFoundsTheGroupInRankOrder() {
    Client two = founder(12, 2, 3);
    Client zero = founder(10, 0, 3);
    assertThat(two.last()).isEqualTo("WAITING [0, 2]");
    assertThat(registry.hasFounded()).isFalse();
    Client one = founder(11, 1, 3);
    assertThat(List.of(zero, one, two))
        .extracting(Client::last)
        .containsOnly("FOUNDED [10, 11, 12]");
    assertThat(registry.hasFounded()).isTrue();
    assertThat(registry.hasMembers()).isTrue();
  }

  @Test
  void theAddressOfAFounderThatHasGoneIsNeverHandedOut() {
    registry.onClosed(founder(10, 0, 2));
    Client one = founder(11, 1, 2);
    assertThat(one.last()).isEqualTo("WAITING [1]");
    founder(20, 0, 2);
    assertThat(one.last()).isEqualTo("FOUNDED [20, 11]");
  }

  @Test
  void aDuplicateIsRefusedAfterAGracePeriodAndTheHolderHearsOfIt() {
    Client holder = founder(10, 0, 2);
    Client duplicate = founder(20, 0, 2);
    assertThat(duplicate.last()).isEqualTo("WAITING [] Another process holds rank 0.");
    passTime();
    assertThat(duplicate.last()).startsWith("REFUSED rank 0 is a duplicate");
    assertThat(holder.last())
        .isEqualTo("WAITING [0] A second process claimed rank 0 and was refused.");
    assertThat(founder(11, 1, 2).last()).isEqualTo("FOUNDED [10, 11]");
  }

  @Test
  void aRankThatIsFreedInTheGracePeriodGoesToTheFirstWhoWaitsForIt() {
    Client holder = founder(10, 0, 2);
    Client successor = founder(20, 0, 2);
    Client third = founder(30, 0, 2);
    registry.onClosed(holder);
    passTime();
    founder(11, 1, 2);
    assertThat(successor.last()).isEqualTo("FOUNDED [20, 11]");
    assertThat(third.last()).startsWith("REFUSED");
  }

  @Test
  void conflictingSizesRefuseEveryFounder() {
    assertThat(List.of(founder(10, 0, 3), founder(12, 2, 3), founder(11, 1, 2)))
        .extracting(Client::last)
        .containsOnly(
            "REFUSED rank 1 gives the size as 2, but rank 0 gives it as 3. Set the same WORLD_SIZE"
                + " on every rank.");
    assertThat(founder(20, 0, 1).last()).isEqualTo("FOUNDED [20]");
  }

  @Test
  void aFounderBeyondASmallerGroupIsANewcomerAndIsToldItsMembers() {
    Client newcomer = founder(12, 2, 3);
    Client zero = founder(10, 0, 2);
    assertThat(zero.last()).startsWith("WAITING [0] Rank 2 gives the size as 3, not 2");
    founder(11, 1, 2);
    assertThat(zero.last()).isEqualTo("FOUNDED [10, 11]");
    assertThat(newcomer.last()).isEqualTo("DIRECTORY [10, 11]");
  }

  @Test
  void aJoinerFollowsTheGroupFromBeforeItIsFoundedUntilItEnds() {
    Client joiner = joiner(20);
    Client zero = founder(10, 0, 2);
    Client one = founder(11, 1, 2);
    registry.onClosed(zero);
    registry.onClosed(one);
    passTime();
    assertThat(joiner.replies)
        .containsExactly(
            "WAITING []",
            "NO_GROUP No rank has come.",
            "NO_GROUP Waiting to found one: rank 0. Missing: rank 1.",
            "DIRECTORY [10, 11]",
            "DIRECTORY [11]",
            "NO_GROUP No rank has come.",
            "REFUSED the group has ended: none of its members is left to admit a joiner.");
    assertThat(registry.hasMembers()).isFalse();
  }

  @Test
  void aNewServerLearnsTheGroupFromItsMembersAndAnswersEachRepeat() {
    Client member = register(new Client(11), Role.MEMBER, 1, 2);
    Client joiner = joiner(20);
    register(member, Role.MEMBER, 1, 2);
    assertThat(member.replies).containsExactly("WAITING []", "ALIVE ");
    assertThat(joiner.replies).containsExactly("WAITING []", "DIRECTORY [11]");
    assertThat(founder(10, 0, 2).last()).contains("A group is already running here");
  }

  @Test
  void foundersHearOnceOfProcessesWithAnotherSecret() {
    Client zero = founder(10, 0, 2);
    registry.onTurnedAway(RegistryMessages.WRONG_SECRET);
    registry.onTurnedAway(RegistryMessages.WRONG_SECRET);
    assertThat(zero.replies)
        .containsExactly(
            "WAITING [0]", "WAITING [0] A process with another MUSTER_SECRET was turned away.");
  }

  @Test
  void aJoinerOutlastsAResetOfEveryMembersConnection() {
    Client joiner = joiner(20);
    registry.onClosed(founder(10, 0, 1));
    register(new Client(10), Role.MEMBER, 0, 1);
    passTime();
    assertThat(joiner.replies)
        .noneMatch(reply -> reply.startsWith("REFUSED"))
        .endsWith("DIRECTORY [10]");
  }

  @Test
  void aFounderThatRegistersAgainAfterAResetIsNoDuplicateAndIsToldOfItsGroup() {
    founder(10, 0, 2);
    assertThat(founder(10, 0, 2).last()).isEqualTo("WAITING [0]");
    founder(11, 1, 2);
    assertThat(founder(10, 0, 2).last()).isEqualTo("FOUNDED [10, 11]");
  }

  private Client auto(int number, int rank, int size) {
    return register(new Client(number), Role.AUTO, rank, size);
  }

  private void passTime() {
    List<Runnable> due = List.copyOf(timers);
    timers.clear();
    due.forEach(Runnable::run);
  }

  @Test
  void automaticFoundersGiveARunningGroupTimeToShowItself() {
    Client zero = auto(10, 0, 1);
    assertThat(zero.last()).isEqualTo("WAITING [0]");
    register(new Client(11), Role.MEMBER, 1, 2);
    passTime();
    assertThat(zero.last()).isEqualTo("DIRECTORY [11]");
    assertThat(registry.hasFounded()).as("what a launcher asks").isTrue();
  }

  @Test
  void automaticAndPlainFoundersFoundTogether() {
    Client zero = auto(10, 0, 2);
    founder(11, 1, 2);
    passTime();
    assertThat(zero.last()).isEqualTo("FOUNDED [10, 11]");
    assertThat(auto(21, 1, 2).last()).isEqualTo("DIRECTORY [10, 11]");
  }

  @Test
  void automaticFoundersWaitForAGroupThatIsStoppingAndThenFoundTheNext() {
    Client old = register(new Client(11), Role.LEAVING, 1, 2);
    Client zero = auto(20, 0, 2);
    auto(21, 1, 2);
    register(old, Role.LEAVING, 1, 2);
    passTime();
    assertThat(zero.last()).contains("asked to stop");
    registry.onClosed(old);
    passTime();
    assertThat(zero.last()).isEqualTo("FOUNDED [20, 21]");
  }

  @Test
  void aReplacementWhoseGroupHasGoneWithTheServerIsRefusedOnceAllSlotsWait() {
    Client replacement = register(new Client(11), Role.REPLACEMENT, 1, 3);
    auto(20, 0, 3);
    passTime();
    assertThat(replacement.last()).startsWith("NO_GROUP");
    auto(22, 2, 3);
    assertThat(replacement.last()).startsWith("REFUSED the group has ended before");
    assertThat(auto(21, 1, 3).last()).isEqualTo("FOUNDED [20, 21, 22]");
  }

  @Test
  void anAutomaticFounderDisplacesOneThatMayHaveVanished() {
    Client vanished = auto(10, 0, 2);
    auto(20, 0, 2);
    Client one = auto(11, 1, 2);
    passTime();
    assertThat(vanished.last()).startsWith("REFUSED rank 0 is a duplicate");
    assertThat(one.last()).isEqualTo("FOUNDED [20, 11]");
  }

  @Test
  void membersThatComeAfterTheirGroupHasBeenFoundedAnewAreToldToLeaveIt() {
    auto(20, 0, 1);
    passTime();
    assertThat(register(new Client(11), Role.MEMBER, 1, 2).last()).isEqualTo("SUPERSEDED ");
    Client rejoiner = joiner(21);
    assertThat(rejoiner.last()).isEqualTo("DIRECTORY [20]");
    assertThat(register(rejoiner, Role.MEMBER, 1, 2).last()).isEqualTo("WAITING []");
  }

  @Test
  void aFounderIsRefusedInThePlaceOfALostRankButMayWaitInThatOfOneThatClosed() {
    lost = List.of(1);
    register(new Client(10), Role.MEMBER, 0, 3);
    lost = List.of();
    Client restarted = founder(21, 1, 3);
    Client nextPhase = founder(22, 2, 3);
    passTime();
    assertThat(restarted.last())
        .startsWith("REFUSED the job is already running")
        .contains("MUSTER_JOINING=auto");
    assertThat(nextPhase.last()).startsWith("WAITING [2] A group is already running");
  }

  @Test
  void aMemberThatHasVanishedIsForgottenOnceItsRankIsClaimed() {
    register(new Client(10), Role.MEMBER, 0, 1);
    Client replacement = auto(20, 0, 1);
    passTime();
    passTime();
    assertThat(replacement.last()).startsWith("REFUSED the group has ended before");
    assertThat(auto(30, 0, 1).last()).isEqualTo("FOUNDED [30]");
  }

  @Test
  void aRegistrationThatWasHeldUpOnAnOldConnectionChangesNothing() {
    Client current = new Client(10);
    current.connection = 1;
    register(current, Role.MEMBER, 0, 1);
    registry.onClosed(register(new Client(10), Role.MEMBER, 0, 1));
    assertThat(registry.hasMembers()).isTrue();
  }

  /** They come a millisecond apart, and the timers run on time. */
  private static long repliesToStart(int size) {
    record Timer(long dueMs, Runnable task) {}
    long[] nowMs = {0};
    long[] replies = {0};
    List<Timer> pending = new ArrayList<>();
    Registry<Integer> large =
        new Registry<>(
            (_, _) -> replies[0]++,
            (delay, task) -> pending.add(new Timer(nowMs[0] + delay.toMillis(), task)));
    for (int rank = 0; rank < size; rank++, nowMs[0]++) {
      PeerAddress address = PeerAddress.inMemory(rank, rank);
      large.onRegistration(
          rank,
          new Registration(RendezvousServer.ANY, Role.FOUNDER, rank, size, address, List.of(), 0));
      List<Timer> due = pending.stream().filter(timer -> timer.dueMs <= nowMs[0]).toList();
      pending.removeAll(due);
      due.forEach(timer -> timer.task.run());
    }
    assertThat(large.hasFounded()).isTrue();
    return replies[0];
  }

  @Test
  void theRepliesToALargeGroupGrowOnlyWithItsSize() {
    assertThat(repliesToStart(1024)).isLessThan(4 * 1024).isLessThan(5 * repliesToStart(256));
  }

  @Test
  void aLargeGroupIsToldWhoCameDuringAPauseWhenThatEnds() {
    List<Client> founders =
        IntStream.range(0, 40).mapToObj(rank -> founder(rank, rank, 41)).toList();
    assertThat(founders.getFirst().last()).endsWith(", 32]");
    timers.removeLast().run();
    assertThat(founders).allMatch(founder -> founder.last().endsWith(", 39]"));
  }
}
