package io.muster.group.telemetry;

import io.muster.core.View;
import jdk.jfr.Category;
import jdk.jfr.Description;
import jdk.jfr.Event;
import jdk.jfr.Label;
import jdk.jfr.Name;
import jdk.jfr.StackTrace;

/** A group has decided on other members, or another size. */
@Name("io.muster.ViewChange")
@Label("View Change")
@Category("Muster")
@StackTrace(false)
final class ViewChangeEvent extends Event {
  @Label("Subgroup")
  @Description("Empty for the root group")
  String subgroup = "";

  @Label("Rank")
  int rank;

  @Label("Epoch")
  long epoch;

  @Label("Size")
  int size;

  @Label("Active Ranks")
  String active = "";

  @Label("Cause")
  String cause = "";

  static void emit(String subgroup, int rank, View view, String cause) {
    ViewChangeEvent event = new ViewChangeEvent();
    event.subgroup = subgroup;
    event.rank = rank;
    event.epoch = view.epoch();
    event.size = view.size();
    event.active = view.active().toString();
    event.cause = cause;
    event.commit();
  }
}
