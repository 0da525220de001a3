/**
 * Internal. Passes what a node does on to the log, to JDK Flight Recorder and to a trace file, and
 * asks a running job how it stands.
 */
@NullMarked
package io.muster.group.telemetry;

import org.jspecify.annotations.NullMarked;
