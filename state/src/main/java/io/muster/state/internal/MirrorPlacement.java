package io.muster.state.internal;

import io.muster.transport.host.HostIdentity;
import java.net.InetAddress;
import java.util.List;

/** Chooses the rank that keeps the mirror of each rank's shards. */
final class MirrorPlacement {
  /**
   * Where a rank runs.
   *
   * @param machine equal for the ranks of one kernel
   * @param host equal for those of them that are also in one container
   */
  record Place(long machine, long host) {
    static Place ofThisProcess() {
      long machine = HostIdentity.machineId(InetAddress.getLoopbackAddress());
      return new Place(machine, HostIdentity.hostId(machine));
    }

    private int distanceTo(Place other) {
      return machine != other.machine ? 2 : host != other.host ? 1 : 0;
    }
  }

  private MirrorPlacement() {}

  /**
   * Returns each rank's keeper: of the ranks furthest from it, the one with the fewest mirrors so
   * far. A lone rank keeps its own.
   */
  static int[] keepers(List<Place> places) {
    int size = places.size();
    int[] keepers = new int[size];
    int[] mirrors = new int[size];
    for (int rank = 0; rank < size; rank++) {
      Place own = places.get(rank);
      int best = (rank + 1) % size;
      for (int offset = 2; offset < size; offset++) {
        int other = (rank + offset) % size;
        int further = own.distanceTo(places.get(other)) - own.distanceTo(places.get(best));
        best = further > 0 || (further == 0 && mirrors[other] < mirrors[best]) ? other : best;
      }
      keepers[rank] = best;
      mirrors[best]++;
    }
    return keepers;
  }
}
