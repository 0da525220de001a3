package io.muster.group.diagnostics;

/** What one rank has done in one group, at one moment. {@code GroupStats} explains each number. */
public record GroupCounters(
    long collectives,
    long sends,
    long receives,
    long failures,
    long reruns,
    long viewChanges,
    long bytesSent,
    long bytesReceived) {}
