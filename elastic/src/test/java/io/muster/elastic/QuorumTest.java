package io.muster.elastic;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.List;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** In these tables a set of ranks is written as its digits, and a pair "ab" means "a says of b". */
class QuorumTest {
  private static List<Integer> ranks(String digits) {
    return digits == null ? List.of() : digits.chars().mapToObj(digit -> digit - '0').toList();
  }

  private static List<Integer> saidBy(int rank, String pairs) {
    return Stream.of(String.valueOf(pairs).split(" ", -1))
        .filter(pair -> pair.startsWith("" + rank))
        .map(pair -> pair.charAt(1) - '0')
        .toList();
  }

  @ParameterizedTest(name = "{0}")
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          # case                                      | size | voters | crashed | majority
          all                                         | 3    | 012    |         | true
          most, with one silent                       | 3    | 12     |         | true
          a minority, even with rank 0                | 3    | 0      |         | false
          half, with the lowest rank                  | 4    | 03     |         | true
          half, without it                            | 4    | 12     |         | false
          the only survivor of crashes                | 4    | 3      | 012     | true
          half of the rest, with the lowest of those  | 3    | 1      | 0       | true
          half of the rest, without it                | 3    | 2      | 0       | false
          nobody, when all have crashed               | 2    |        | 01      | false
          """)
  void aMajorityIsOfThoseNotKnownToHaveCrashed(
      String name, int size, String voters, String crashed, boolean majority) {
    Quorum quorum = new Quorum(ranks(voters), ranks(crashed));
    assertThat(quorum.isMajorityOf(Samples.membership(size))).isEqualTo(majority);
  }

  @ParameterizedTest(name = "{0}")
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          # case                                         | promised | crashed | unreachable | voters | counted as crashed
          all who promised vote                          | 012      |         |             | 012    |
          a silent rank is in no conflict                | 01       |         | 02 12       | 01     |
          one report of a crash is enough                | 01       | 12      |             | 01     | 2
          a rank that promised and then crashed is out   | 012      | 12      |             | 01     | 2
          of two in conflict, the higher goes            | 012      |         | 01          | 02     |
          it goes even if it is the one that complains   | 012      |         | 10          | 02     |
          the rank in the most conflicts goes            | 0123     |         | 10 20       | 123    |
          separate conflicts cost one rank each          | 01234    |         | 01 23       | 024    |
          a crash that only a non-voter saw is not proof | 012      | 23      | 12          | 01     |
          """)
  void votersCanAllReachEachOther(
      String name,
      String promised,
      String crashed,
      String unreachable,
      String voters,
      String counted) {
    SortedMap<Integer, Promise> promises = new TreeMap<>();
    for (int rank : ranks(promised)) {
      promises.put(
          rank,
          new Promise(
              Ballot.NONE,
              null,
              saidBy(rank, crashed),
              saidBy(rank, unreachable),
              Samples.idleAt(0)));
    }
    assertThat(Quorum.among(promises)).isEqualTo(new Quorum(ranks(voters), ranks(counted)));
  }

  @Test
  void exactlyOneSideOfAnyPartitionHasTheMajority() {
    for (int size = 1; size <= 6; size++) {
      Membership membership = Samples.membership(size);
      // Each digit of the case, in base 3, puts a rank on one of two sides or among the crashed.
      for (int digits = 0; digits < (int) Math.pow(3, size) - 1; digits++) {
        List<List<Integer>> parts =
            List.of(new ArrayList<>(), new ArrayList<>(), new ArrayList<>());
        for (int rank = 0, rest = digits; rank < size; rank++, rest /= 3) {
          parts.get(rest % 3).add(rank);
        }
        assertThat(new Quorum(parts.get(0), parts.get(2)).isMajorityOf(membership))
            .as("sides and crashed: %s", parts)
            .isNotEqualTo(new Quorum(parts.get(1), parts.get(2)).isMajorityOf(membership));
      }
    }
  }
}
