package io.muster.store.cluster;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.store.cluster.IndexQuorum.Verdict;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class IndexMembershipTest {
  @Test
  void noSimulatedFaultUndoesAWrite() {
    assertThat(LongStream.range(0, 150).map(MembershipSimulation::run).min().orElseThrow())
        .isPositive();
  }

  private static IndexMember member(int id) {
    return new IndexMember(id, new InetSocketAddress(InetAddress.getLoopbackAddress(), id), id);
  }

  /** Each letter is a member: present, stalled, unaccounted for, dead, or excused. */
  @ParameterizedTest
  @CsvSource({
    "ppu, PROCEED", "puu, WAIT", "pu, READ_ONLY", "ppuu, READ_ONLY", "pe, PROCEED", "pee, PROCEED",
    "pd, PROCEED", "ppud, PROCEED", "su, WAIT", "ss, PROCEED", "sd, START_OVER", "pdd, START_OVER",
    "pud, WAIT", "psu, READ_ONLY", "peu, READ_ONLY"
  })
  void verdicts(String members, Verdict expected) {
    IntFunction<List<Long>> idsOf =
        letter ->
            LongStream.rangeClosed(1, members.length())
                .filter(id -> members.charAt((int) id - 1) == letter)
                .boxed()
                .toList();
    IndexView view =
        new IndexView(
            1,
            1,
            IntStream.rangeClosed(1, members.length())
                .mapToObj(IndexMembershipTest::member)
                .toList());
    List<MemberStatus> present =
        Stream.concat(idsOf.apply('p').stream(), idsOf.apply('s').stream())
            .map(
                id ->
                    new MemberStatus(
                        member(id.intValue()),
                        view,
                        0,
                        List.of(),
                        idsOf.apply('s').contains(id),
                        1,
                        idsOf.apply('d'),
                        idsOf.apply('e')))
            .toList();
    assertThat(new IndexQuorum(present).verdict()).isEqualTo(expected);
  }
}
