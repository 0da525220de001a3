package io.muster.group.membership;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.internal.Operation;
import io.muster.elastic.Revocation;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

class RevocationStateTest {
  private static final class TestGroup implements RevocationState.Host {
    final List<RevocationState> children = new ArrayList<>();
    final RevocationState state;
    int resumptions;

    /** The depth of the one ancestor that has dropped one of its members, or -1. */
    int droppedAtDepth = -1;

    TestGroup(int depth) {
      state = new RevocationState(depth, this);
    }

    void decideWhatIsRequested() {
      state.onDecided(state.requested(), 0);
    }

    @Override
    public List<RevocationState> subgroupRevocations() {
      return children;
    }

    @Override
    public boolean hasMemberToDrop(int ancestorDepth) {
      return ancestorDepth == droppedAtDepth;
    }

    @Override
    public void onRevocationRequested() {}

    @Override
    public void onResumed() {
      resumptions++;
    }
  }

  private final TestGroup root = new TestGroup(0);
  private final TestGroup child = new TestGroup(1);

  RevocationStateTest() {
    root.children.add(child.state);
  }

  @Test
  void aRevokeEndsWithTheDecisionAndSpreadsToSubgroups() {
    Operation<Boolean> call = root.state.revoke("why", 0);
    assertThat(call.isDone()).isFalse();
    assertThat(child.state.isRevokedOrRequested()).isFalse();

    root.decideWhatIsRequested();
    assertThat(call.isDone()).isTrue();
    assertThat(child.state.failure()).hasMessage("why");
    assertThat(root.state.revoke("again", 0).isDone()).as("nothing is left to decide").isTrue();
  }

  @Test
  void aResumeWaitsUntilEverySubgroupHasDecidedAndThenReopensAll() {
    root.state.revoke("why", 0);
    root.decideWhatIsRequested();
    assertThat(root.state.prepareToResume(0)).isFalse();

    child.decideWhatIsRequested();
    assertThat(child.state.mayResume()).as("only the revoked group's resume() ends it").isFalse();
    assertThat(root.state.prepareToResume(0)).isTrue();
    root.state.onResumed();
    assertThat(List.of(root, child))
        .allMatch(group -> !group.state.isRevoked() && group.resumptions == 1);
  }

  @Test
  void aResumeDoesNotWaitForASubgroupThatThisRankHasClosed() {
    root.state.revoke("why", 0);
    root.decideWhatIsRequested();
    child.state.close(LeaveProtocol::closedFailure);
    assertThat(root.state.prepareToResume(0)).isTrue();
  }

  @Test
  void aRevocationThatIsDecidedDuringTheResumeStays() {
    root.state.revoke("first", 0);
    root.decideWhatIsRequested();
    child.decideWhatIsRequested();
    assertThat(root.state.prepareToResume(0)).isTrue();

    child.state.onDecided(new Revocation(0, "second"), 0);
    root.state.onResumed();
    assertThat(root.state.isRevoked()).isFalse();
    assertThat(child.state.failure()).hasMessage("second");
  }

  @Test
  void aResumeWaitsForASubgroupToDropAMemberThatWasLostAfterItsDecision() {
    root.state.revoke("why", 0);
    root.decideWhatIsRequested();
    child.decideWhatIsRequested();
    child.droppedAtDepth = 0;
    assertThat(root.state.prepareToResume(0)).isFalse();

    child.droppedAtDepth = -1;
    child.state.onDecided(new Revocation(0, "why"), 0);
    assertThat(root.state.prepareToResume(0)).isTrue();
    root.state.onResumed();
    assertThat(child.state.isRevokedOrRequested()).isFalse();
  }

  @Test
  void aSubgroupsResumeGoesByItsOwnMembersAndNotByWhatThisRankKnowsOfTheRoot() {
    TestGroup grandchild = new TestGroup(2);
    child.children.add(grandchild.state);
    child.state.revoke("why", 0);
    child.decideWhatIsRequested();
    grandchild.decideWhatIsRequested();
    grandchild.droppedAtDepth = 0;
    assertThat(child.state.prepareToResume(0)).isTrue();
    grandchild.droppedAtDepth = 1;
    assertThat(child.state.prepareToResume(0)).isFalse();
  }
}
