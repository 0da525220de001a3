package io.muster.micrometer;

import static java.util.Objects.requireNonNull;

import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tag;
import io.micrometer.core.instrument.Tags;
import io.micrometer.core.instrument.binder.BaseUnits;
import io.micrometer.core.instrument.binder.MeterBinder;
import io.muster.GroupStats;
import io.muster.ProcessGroup;
import java.util.function.ToDoubleFunction;

/**
 * One rank's {@link GroupStats} and view as meters, whose names start with {@code muster.} and
 * which have the tag {@code rank}.
 *
 * {@snippet :
 * new MusterMetrics(group).bindTo(registry);
 * }
 */
public final class MusterMetrics implements MeterBinder {
  private final ProcessGroup group;
  private final Tags tags;

  /** Creates the meters of a group. */
  public MusterMetrics(ProcessGroup group) {
    this(group, Tags.empty());
  }

  /** Creates meters with further tags. Two groups in one registry need different ones. */
  public MusterMetrics(ProcessGroup group, Iterable<Tag> tags) {
    this.group = requireNonNull(group, "group");
    this.tags = Tags.of(tags);
  }

  /** Registers the meters. A joiner that has no rank yet gets them when it joins. */
  @Override
  public void bindTo(MeterRegistry registry) {
    Binding binding = new Binding(registry);
    group.onViewChange(_ -> binding.update());
    binding.update();
  }

  private final class Binding {
    private final MeterRegistry registry;

    /** The number of slots that have their meters. */
    private int slots;

    Binding(MeterRegistry registry) {
      this.registry = registry;
    }

    synchronized void update() {
      int rank = group.rank();
      if (rank < 0) {
        return;
      }
      Tags own = tags.and("rank", Integer.toString(rank));
      if (slots == 0) {
        registerCounters(own);
        registerGauges(own);
      }
      for (int size = group.size(); slots < size; slots++) {
        if (slots != rank) {
          registerWaits(own, slots);
        }
      }
    }

    private void registerCounters(Tags own) {
      counter("collectives", "Collectives that have succeeded", GroupStats::collectives)
          .tags(own)
          .register(registry);
      counter("sends", "Sends that have succeeded", GroupStats::sends).tags(own).register(registry);
      counter("receives", "Receives that have succeeded", GroupStats::receives)
          .tags(own)
          .register(registry);
      counter("failures", "Operations that have failed", GroupStats::failures)
          .tags(own)
          .register(registry);
      counter("reruns", "Collectives that were undone and started again", GroupStats::reruns)
          .tags(own)
          .register(registry);
      counter("view.changes", "Changes of the members or the size", GroupStats::viewChanges)
          .tags(own)
          .register(registry);
      counter("sent", "Payload sent", GroupStats::bytesSent)
          .baseUnit(BaseUnits.BYTES)
          .tags(own)
          .register(registry);
      counter("received", "Payload received", GroupStats::bytesReceived)
          .baseUnit(BaseUnits.BYTES)
          .tags(own)
          .register(registry);
    }

    private void registerGauges(Tags own) {
      gauge("members", "The filled slots of the group", own, each -> each.view().active().size());
      gauge("size", "The slots of the group", own, ProcessGroup::size);
      gauge("epoch", "The epoch of the group's view", own, each -> each.view().epoch());
      gauge("rank.up", "Whether this rank is a member", own, each -> each.isMember() ? 1 : 0);
    }

    private void registerWaits(Tags own, int peer) {
      counter(
              "waited",
              "The time that this rank has waited for a peer",
              stats -> stats.waitedFor(peer).toNanos() / 1e9)
          .baseUnit("seconds")
          .tags(own.and("peer", Integer.toString(peer)))
          .register(registry);
    }

    private void gauge(
        String name, String description, Tags own, ToDoubleFunction<ProcessGroup> value) {
      Gauge.builder("muster." + name, group, value)
          .description(description)
          .tags(own)
          .register(registry);
    }

    private FunctionCounter.Builder<ProcessGroup> counter(
        String name, String description, ToDoubleFunction<GroupStats> count) {
      return FunctionCounter.builder(
              "muster." + name, group, each -> count.applyAsDouble(each.stats()))
          .description(description);
    }
  }
}
