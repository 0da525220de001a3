package io.muster.elastic;

import io.muster.transport.Contact;
import io.muster.transport.Network;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Ends a troubled collective the same way on every rank. A rank that meets a mismatch, its deadline
 * or a death sends all a {@link Report}, and each that hears one sends its own. If any has
 * finished, the result stands; otherwise all fail, for the reason that the reports show.
 */
public final class Arbiter {
  private enum Kind {
    /** "I have waited a while, in this call." Ranks in different calls may exchange no frames. */
    NOTICE,
    REPORT,
    /** "Report now, even if you have not called yet." */
    HURRY,
    /** "I am leaving, and this is the last collective I finished." */
    FAREWELL
  }

  private record Notice(long sequence, long fingerprint) {}

  private final Network network;
  private final List<Contact> members;
  private final int self;
  private final long patienceNs;
  private final NavigableMap<Long, Inquiry> inquiries = new TreeMap<>();
  private final Map<Integer, Notice> notices = new HashMap<>();
  private final Map<Integer, String> fates = new HashMap<>();
  private final Map<Integer, Report> farewells = new HashMap<>();

  private long lastNoticed = -1;

  /** Creates an arbiter that waits {@code patienceNs} for the report of a silent rank. */
  public Arbiter(Network network, List<Contact> members, int self, long patienceNs) {
    this.network = network;
    this.members = members;
    this.self = self;
    this.patienceNs = patienceNs;
  }

  /**
   * Takes a message.
   *
   * @param current the first collective that has not ended here
   * @param finished gives this rank's report on the last collective it finished
   */
  public void onMessage(
      int from, Decoder message, long current, Supplier<Report> finished, long nowNs) {
    switch (message.getEnum(Kind.class)) {
      case NOTICE -> {
        Notice notice = new Notice(message.getLong(), message.getLong());
        notices.put(from, notice);
        lastNoticed = Math.max(lastNoticed, notice.sequence);
      }
      case FAREWELL -> farewells.put(from, Report.decode(message));
      case REPORT -> {
        Report report = Report.decode(message);
        if (report.sequence() >= current) {
          inquiry(report.sequence()).reports.put(from, report);
        } else if (report.standing() != Report.Standing.FINISHED
            && finished.get().sequence() == report.sequence()) {
          network.send(members.get(from), finished.get().encode(Encoder.of(Kind.REPORT)));
        }
      }
      case HURRY -> {
        long sequence = message.getLong();
        if (sequence >= current) {
          makeUrgent(inquiry(sequence), nowNs);
        }
      }
    }
  }

  /** Returns whether a rank has said that it is leaving. */
  public boolean hasSaidFarewell(int rank) {
    return farewells.containsKey(rank);
  }

  /** Notes that a rank has gone, with the end of a sentence about it. */
  public void onGone(int rank, String fate) {
    fates.put(rank, fate);
  }

  /** Tells all what this rank is waiting in. */
  public void giveNotice(long sequence, long fingerprint) {
    broadcast(Encoder.of(Kind.NOTICE).putLong(sequence).putLong(fingerprint));
  }

  /** Tells all that this rank is leaving. */
  public void sayFarewell(Report finished) {
    broadcast(finished.encode(Encoder.of(Kind.FAREWELL)));
  }

  /**
   * Looks into the collective that this rank is in, and returns the verdict once there is one.
   *
   * @param troubled whether this rank has seen for itself that the collective cannot finish
   * @param overdue whether its deadline has passed
   */
  public @Nullable Verdict review(
      long sequence,
      long fingerprint,
      Supplier<Report> own,
      boolean troubled,
      boolean overdue,
      long nowNs) {
    for (Report farewell : farewells.values()) {
      if (farewell.sequence() == sequence) {
        return close(sequence, new Verdict.Stands(farewell.result()));
      }
    }
    boolean contradicted =
        notices.values().stream()
            .anyMatch(notice -> notice.sequence == sequence && notice.fingerprint != fingerprint);
    boolean urgent = overdue || !fates.isEmpty();
    if (!troubled && !contradicted && !urgent && !inquiries.containsKey(sequence)) {
      return null;
    }
    Inquiry inquiry = inquiry(sequence);
    report(inquiry, own);
    if (urgent && makeUrgent(inquiry, nowNs)) {
      broadcast(Encoder.of(Kind.HURRY).putLong(sequence));
    }
    Verdict verdict =
        inquiry.verdict(
            members.size(), fates, inquiry.urgent && nowNs - inquiry.urgentSinceNs >= patienceNs);
    return verdict == null ? null : close(sequence, verdict);
  }

  /**
   * Answers the urgent inquiries into collectives from {@code first} on, which this rank has not
   * begun.
   */
  public void reportAbsence(long first) {
    inquiries
        .tailMap(first, true)
        .forEach(
            (sequence, inquiry) -> {
              if (inquiry.urgent) {
                report(inquiry, () -> Report.absent(sequence));
              }
            });
  }

  /** Returns whether nothing is known that could trouble any collective. */
  public boolean isCalm(long sequence) {
    return inquiries.isEmpty() && fates.isEmpty() && farewells.isEmpty() && lastNoticed < sequence;
  }

  /** Returns whether only a verdict may end a collective. */
  public boolean isUnderInquiry(long sequence) {
    return !inquiries.isEmpty() && inquiries.containsKey(sequence);
  }

  private Verdict close(long sequence, Verdict verdict) {
    inquiries.remove(sequence);
    return verdict;
  }

  private Inquiry inquiry(long sequence) {
    return inquiries.computeIfAbsent(sequence, _ -> new Inquiry());
  }

  private static boolean makeUrgent(Inquiry inquiry, long nowNs) {
    if (inquiry.urgent) {
      return false;
    }
    inquiry.urgent = true;
    inquiry.urgentSinceNs = nowNs;
    return true;
  }

  private void report(Inquiry inquiry, Supplier<Report> own) {
    if (!inquiry.reports.containsKey(self)) {
      Report report = own.get();
      inquiry.reports.put(self, report);
      broadcast(report.encode(Encoder.of(Kind.REPORT)));
    }
  }

  private void broadcast(Encoder message) {
    for (int rank = 0; rank < members.size(); rank++) {
      if (rank != self) {
        network.send(members.get(rank), message);
      }
    }
  }
}
