package io.muster.launcher;

import io.muster.core.RendezvousException;
import io.muster.elastic.Membership;
import io.muster.group.diagnostics.GroupCounters;
import io.muster.group.diagnostics.RankStatus;
import io.prometheus.metrics.model.registry.MultiCollector;
import io.prometheus.metrics.model.snapshots.CounterSnapshot;
import io.prometheus.metrics.model.snapshots.CounterSnapshot.CounterDataPointSnapshot;
import io.prometheus.metrics.model.snapshots.GaugeSnapshot;
import io.prometheus.metrics.model.snapshots.GaugeSnapshot.GaugeDataPointSnapshot;
import io.prometheus.metrics.model.snapshots.Labels;
import io.prometheus.metrics.model.snapshots.MetricSnapshot;
import io.prometheus.metrics.model.snapshots.MetricSnapshots;
import java.util.List;
import java.util.function.IntPredicate;
import java.util.function.Supplier;
import java.util.function.ToLongFunction;

/**
 * A job's metrics. At each scrape it asks the ranks, as {@code muster status} does, so they need no
 * library for it.
 */
record JobMetrics(Supplier<List<RankStatus>> ranks) implements MultiCollector {
  private static final String MEMBERS = "The filled slots of the group.";

  @Override
  public MetricSnapshots collect() {
    try {
      return of(new JobStatus(ranks.get()));
    } catch (RendezvousException noGroup) {
      return MetricSnapshots.of(gauge("muster_members", MEMBERS, 0));
    }
  }

  private static MetricSnapshots of(JobStatus job) {
    Membership membership = job.membership();
    List<Integer> stragglers = job.stragglers();
    return MetricSnapshots.of(
        gauge("muster_members", MEMBERS, membership.members().size()),
        gauge("muster_size", "The slots of the group.", membership.size()),
        gauge("muster_epoch", "The epoch of the group's view.", membership.epoch()),
        flag(
            "muster_rank_up",
            "Whether the slot's rank has answered.",
            membership,
            job.answers()::containsKey),
        flag(
            "muster_straggler",
            "Whether the rank holds the others up.",
            membership,
            stragglers::contains),
        counter(
            "muster_collectives",
            "Collectives that have succeeded.",
            job,
            GroupCounters::collectives),
        counter("muster_sends", "Sends that have succeeded.", job, GroupCounters::sends),
        counter("muster_receives", "Receives that have succeeded.", job, GroupCounters::receives),
        counter("muster_failures", "Operations that have failed.", job, GroupCounters::failures),
        counter(
            "muster_reruns",
            "Collectives that were undone and started again.",
            job,
            GroupCounters::reruns),
        counter(
            "muster_view_changes",
            "Changes of the members or the size.",
            job,
            GroupCounters::viewChanges),
        counter("muster_sent_bytes", "Payload sent.", job, GroupCounters::bytesSent),
        counter("muster_received_bytes", "Payload received.", job, GroupCounters::bytesReceived),
        waits(job));
  }

  private static MetricSnapshot gauge(String name, String help, long value) {
    return GaugeSnapshot.builder()
        .name(name)
        .help(help)
        .dataPoint(GaugeDataPointSnapshot.builder().value((double) value).build())
        .build();
  }

  private static MetricSnapshot flag(
      String name, String help, Membership membership, IntPredicate isSet) {
    GaugeSnapshot.Builder gauge = GaugeSnapshot.builder().name(name).help(help);
    for (int rank = 0; rank < membership.size(); rank++) {
      gauge.dataPoint(
          GaugeDataPointSnapshot.builder()
              .labels(labelOf(rank))
              .value(isSet.test(rank) ? 1 : 0)
              .build());
    }
    return gauge.build();
  }

  private static MetricSnapshot counter(
      String name, String help, JobStatus job, ToLongFunction<GroupCounters> count) {
    CounterSnapshot.Builder counter = CounterSnapshot.builder().name(name).help(help);
    job.answers()
        .forEach(
            (rank, status) ->
                counter.dataPoint(
                    point(labelOf(rank), (double) count.applyAsLong(status.counters()))));
    return counter.build();
  }

  private static MetricSnapshot waits(JobStatus job) {
    CounterSnapshot.Builder counter =
        CounterSnapshot.builder()
            .name("muster_waited_seconds")
            .help("The time that a rank has waited for a peer, in all its groups.");
    for (RankStatus status : job.answers().values()) {
      for (RankStatus.PeerWaits waits : status.peerWaits()) {
        counter.dataPoint(
            point(labelOf(status.rank()).add("peer", "" + waits.rank()), waits.totalNs() / 1e9));
      }
    }
    return counter.build();
  }

  private static Labels labelOf(int rank) {
    return Labels.of("rank", "" + rank);
  }

  private static CounterDataPointSnapshot point(Labels labels, double value) {
    return CounterDataPointSnapshot.builder().labels(labels).value(value).build();
  }
}
