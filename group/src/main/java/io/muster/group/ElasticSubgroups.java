package io.muster.group;

import io.muster.elastic.LossPolicy;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** A rank's open {@link ElasticSubgroup}s, in the order in which the program has made them. */
final class ElasticSubgroups {
  private final NodeSettings settings;
  private final Set<ElasticSubgroup> open = new LinkedHashSet<>();

  /** Those that are retiring a subgroup, and so need ticks. */
  private final Set<ElasticSubgroup> retiring = new LinkedHashSet<>();

  ElasticSubgroups(NodeSettings settings) {
    this.settings = settings;
  }

  /**
   * Returns a new one.
   *
   * @param root null if this rank has yet to be admitted
   */
  GroupOperations add(List<Integer> ranks, @Nullable LossPolicy policy, @Nullable Group root) {
    UnjoinedGroup unjoined =
        new UnjoinedGroup(settings, ranks.indexOf(settings.rank()), ranks.size());
    ElasticSubgroup subgroup = new ElasticSubgroup(ranks, policy, unjoined, open::remove);
    open.add(subgroup);
    if (root != null) {
      subgroup.follow(root);
    }
    return subgroup;
  }

  /** Notes that the root group has admitted ranks, or this one. */
  void onAdmission(Group root) {
    for (ElasticSubgroup subgroup : open) {
      subgroup.follow(root);
      if (subgroup.isRetiring()) {
        retiring.add(subgroup);
      }
    }
  }

  int tick() {
    if (retiring.isEmpty()) {
      return 0;
    }
    int work = retiring.stream().mapToInt(ElasticSubgroup::tick).sum();
    retiring.removeIf(subgroup -> !subgroup.isRetiring());
    return work;
  }

  boolean isIdle() {
    return retiring.isEmpty();
  }
}
