package io.muster.store.index;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * The part of the index that lists published versions. A version stays for as long as it is the
 * latest of its name, or a reader holds it.
 */
final class VersionTable {
  /** One version of the tensors under a name. */
  static final class Version {
    final VersionId id;

    /** See {@link VersionContents#identity}. */
    final long identity;

    final List<IndexedValue> tensors = new ArrayList<>();

    /** How many readers hold it. */
    private int holds;

    private Version(VersionId id, long identity) {
      this.identity = identity;
      this.id = id;
    }
  }

  private final CopyTable copies;
  private final Map<VersionId, Version> all = new LinkedHashMap<>();
  private final NavigableMap<String, Version> latest = new TreeMap<>();

  /**
   * The highest number that each name has had. It outlives the versions, so numbers never repeat.
   */
  private final Map<String, Long> lastNumbers = new HashMap<>();

  VersionTable(CopyTable copies) {
    this.copies = copies;
  }

  Map<String, Long> lastNumbers() {
    return lastNumbers;
  }

  Collection<Version> all() {
    return all.values();
  }

  @Nullable Version find(VersionId id) {
    return all.get(id);
  }

  @Nullable Version latest(String name) {
    return latest.get(name);
  }

  boolean isLatest(Version version) {
    return version.equals(latest.get(version.id.name()));
  }

  /** Returns the latest versions of the names that follow this one. */
  List<VersionId> latestAfter(String name) {
    return latest.tailMap(name, false).values().stream()
        .limit(CopyTable.PAGE)
        .map(each -> each.id)
        .toList();
  }

  boolean hasOldVersions() {
    return all.size() > latest.size();
  }

  /** Adds a version without tensors as the latest of its name. */
  Version publish(String name, long leastNumber, long identity) {
    long number = Math.max(leastNumber, lastNumbers.getOrDefault(name, 0L) + 1);
    lastNumbers.put(name, number);
    unpublish(name);
    return add(new VersionId(name, number), identity, true);
  }

  Version add(VersionId id, long identity, boolean isLatest) {
    Version version = new Version(id, identity);
    all.put(id, version);
    if (isLatest) {
      latest.put(id.name(), version);
    }
    return version;
  }

  void addTensor(Version version, IndexedValue tensor, long nowUs) {
    tensor.version = version;
    version.tensors.add(tensor);
    copies.add(tensor, nowUs);
  }

  /** Leaves a name without a latest version, and returns whether it had one. */
  boolean unpublish(String name) {
    Version old = latest.remove(name);
    if (old != null && old.holds == 0) {
      discard(old);
    }
    return old != null;
  }

  void hold(VersionId id) {
    Version version = all.get(id);
    if (version != null) {
      version.holds++;
    }
  }

  void release(VersionId id) {
    Version version = all.get(id);
    if (version != null && --version.holds == 0 && !isLatest(version)) {
      discard(version);
    }
  }

  /** Removes a version with all its tensors, unless that has been done. */
  void discard(Version version) {
    if (all.remove(version.id) != null) {
      latest.remove(version.id.name(), version);
      version.tensors.forEach(copies::discard);
    }
  }
}
